package state

import (
	"encoding/binary"
	"errors"
)

const (
	// formatVersion names the layout of everything that a store keeps.
	formatVersion = 1
	// rankSize is the width of the big-endian rank with which an encoded sighting starts. Of two
	// sightings the better has the bytewise lesser rank, so a store can choose without decoding.
	rankSize = 8
	// visitSize is the width of an encoded Visit.
	visitSize = 10
)

var errCorrupt = errors.New("a stored record is damaged")

// rank orders sightings as Sighting describes: less is better.
func (s *Sighting) rank() uint64 {
	depth := uint64(uint32(s.Depth) ^ 1<<31)
	return bit(s.Barred)<<58 | depth<<26 | bit(!s.Exempt)<<25 |
		uint64(s.Hops)<<17 | uint64(s.Embeds)<<9 | uint64(s.Redirects)<<1 | bit(!s.Queued)
}

func (s *Sighting) setRank(rank uint64) {
	s.Barred = rank>>58&1 == 1
	s.Depth = int32(uint32(rank>>26) ^ 1<<31)
	s.Exempt = rank>>25&1 == 0
	s.Hops, s.Embeds, s.Redirects = uint8(rank>>17), uint8(rank>>9), uint8(rank>>1)
	s.Queued = rank&1 == 0
}

func bit(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// appendSighting encodes all of a sighting but its key. The referrer is nearly always the parent
// or its origin, so only what it does not share with the parent is spelled out.
func appendSighting(dst []byte, s *Sighting, parent string, chain uint32) []byte {
	dst = binary.BigEndian.AppendUint64(dst, s.rank())
	dst = append(dst, byte(s.Kind), s.ReferrerPolicy, byte(bit(s.NoFollow)))
	dst = binary.AppendUvarint(dst, uint64(chain))
	dst = binary.AppendVarint(dst, int64(s.Priority))
	dst = appendText(dst, parent)
	shared := sharedPrefix(parent, s.Referrer)
	dst = binary.AppendUvarint(dst, uint64(shared))
	dst = appendText(dst, s.Referrer[shared:])
	return appendText(dst, s.Notes)
}

// decodeSighting fills all of r but Key and Visit, with strings that point into encoded.
func decodeSighting(encoded string, r *Record) error {
	d := decoder{rest: encoded}
	r.setRank(d.fixed(rankSize))
	r.Kind, r.ReferrerPolicy, r.NoFollow = Kind(d.fixed(1)), uint8(d.fixed(1)), d.fixed(1) == 1
	r.Chain = uint32(d.uvarint())
	r.Priority = int32(d.varint())
	r.Parent = d.text()
	shared := d.uvarint()
	if shared > uint64(len(r.Parent)) {
		return errCorrupt
	}
	r.Referrer = r.Parent[:shared] + d.text()
	r.Notes = d.text()
	r.Seen = true
	return d.err
}

func appendVisit(dst []byte, v Visit) []byte {
	return append(binary.BigEndian.AppendUint64(dst, v.Stamp), v.Content, v.ReferrerPolicy)
}

func decodeVisit(encoded string) (Visit, error) {
	d := decoder{rest: encoded}
	v := Visit{Stamp: d.fixed(8), Content: uint8(d.fixed(1)), ReferrerPolicy: uint8(d.fixed(1))}
	return v, d.err
}

func appendText(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

// sharedPrefix returns how many leading bytes a and b have in common.
func sharedPrefix(a, b string) int {
	n, most := 0, min(len(a), len(b))
	for n+8 <= most && a[n:n+8] == b[n:n+8] {
		n += 8
	}
	for n < most && a[n] == b[n] {
		n++
	}
	return n
}

// A decoder reads fields off a string. Past the end it gives zeros and sets err.
type decoder struct {
	rest string
	err  error
}

func (d *decoder) take(n uint64) string {
	if n > uint64(len(d.rest)) {
		d.rest, d.err = "", errCorrupt
		return ""
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

// fixed reads a big-endian number of the given width.
func (d *decoder) fixed(width uint64) (n uint64) {
	for _, b := range []byte(d.take(width)) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (d *decoder) uvarint() uint64 {
	if d.rest != "" && d.rest[0] < 0x80 {
		return uint64(d.take(1)[0])
	}
	n, width := binary.Uvarint([]byte(d.rest[:min(len(d.rest), binary.MaxVarintLen64)]))
	if width <= 0 {
		d.rest, d.err = "", errCorrupt
		return 0
	}
	d.rest = d.rest[width:]
	return n
}

func (d *decoder) varint() int64 {
	zigzag := d.uvarint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

func (d *decoder) text() string { return d.take(d.uvarint()) }
