package links

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

// span is a range of the document.
type span struct{ start, end int }

func (s span) of(doc []byte) []byte { return doc[s.start:s.end] }

const spaces = " \t\n\f\r"

// The classes of a byte.
const (
	space = 1 << iota
	endsTagName
	endsAttributeName
	endsUnquotedValue
)

var classes = func() (table [256]uint8) {
	for _, c := range spaces {
		table[c] = space | endsTagName | endsAttributeName | endsUnquotedValue
	}
	table['>'] = endsTagName | endsAttributeName | endsUnquotedValue
	table['/'] = endsTagName | endsAttributeName
	table['='] = endsAttributeName
	return table
}()

func isSpace(c byte) bool  { return classes[c]&space != 0 }
func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }
func isDigit(c byte) bool  { return c-'0' < 10 }

func toLower(c byte) byte {
	if c-'A' < 26 {
		return c | 0x20
	}
	return c
}

// is reports whether b, in any ASCII case, is the lower-case word.
func is(b []byte, word string) bool {
	if len(b) != len(word) {
		return false
	}
	for i, c := range b {
		if toLower(c) != word[i] {
			return false
		}
	}
	return true
}

// startsWith reports whether b, in any ASCII case, begins with the lower-case word.
func startsWith(b []byte, word string) bool {
	return len(b) >= len(word) && is(b[:len(word)], word)
}

// keyword holds a name in lower case, for a switch. No name that matters is longer.
type keyword [32]byte

// fold returns name in lower case, or nothing if it is too long to be a keyword.
func (k *keyword) fold(name []byte) []byte {
	if len(name) > len(k) {
		return nil
	}
	for i, c := range name {
		k[i] = toLower(c)
	}
	return k[:len(name)]
}

// The searches below return len(b) when they find nothing.

func indexFrom(b []byte, pos int, c byte) int {
	if i := bytes.IndexByte(b[pos:], c); i >= 0 {
		return pos + i
	}
	return len(b)
}

func after(b []byte, pos int, text string) int {
	if i := bytes.Index(b[pos:], []byte(text)); i >= 0 {
		return pos + i + len(text)
	}
	return len(b)
}

func indexClass(b []byte, pos int, class uint8) int {
	for ; pos+8 < len(b); pos++ {
		if pos += countLetterLike(b[pos:]); classes[b[pos]]&class != 0 {
			return pos
		}
	}
	for pos < len(b) && classes[b[pos]]&class == 0 {
		pos++
	}
	return pos
}

func skipSpace(b []byte, pos int) int {
	for pos < len(b) && isSpace(b[pos]) {
		pos++
	}
	return pos
}

// Masks for working on eight bytes at once.
const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// countLetterLike returns how many bytes at the start of b, up to eight, have the bit 0x40. All letters
// have it and no byte with a class does, so a name is passed over in one step.
func countLetterLike(b []byte) int {
	return bits.TrailingZeros64(lowBits<<6&^binary.LittleEndian.Uint64(b)) / 8
}

// foldStart returns up to eight bytes of name as a number, each with the bit that makes a letter lower
// case. It reads on into name's capacity where it can, and masks that off.
func foldStart(name []byte) uint64 {
	var padded [8]byte
	start := padded[:]
	if cap(name) >= 8 {
		start = name[:8]
	} else {
		copy(start, name)
	}
	return (binary.LittleEndian.Uint64(start) | lowBits<<5) & (1<<(8*min(uint(len(name)), 8)) - 1)
}

// zeroBytes has the high bit set of each byte of word that is zero.
func zeroBytes(word uint64) uint64 {
	return ^(word&^highBits + ^uint64(highBits) | word) & highBits
}

// lastIndex is bytes.LastIndexByte, which would go a byte at a time. Any result below from means none.
func lastIndex(b []byte, from int, c byte) int {
	end, wanted := len(b), lowBits*uint64(c)
	for stop := max(from, 7); end > stop; end -= 8 {
		if word := binary.LittleEndian.Uint64(b[end-8:end]) ^ wanted; (word-lowBits)&^word&highBits != 0 {
			return end - 1 - bits.LeadingZeros64(zeroBytes(word))/8
		}
	}
	if end <= from {
		return -1
	}
	return bytes.LastIndexByte(b[:end], c)
}

// isPlain reports whether b is all ASCII without NUL, and so reads the same in any encoding.
func isPlain(b []byte) bool {
	if len(b) < 8 {
		return !slices.ContainsFunc(b, func(c byte) bool { return c-1 >= 0x7f })
	}
	word := binary.LittleEndian.Uint64(b[len(b)-8:])
	seen := word | (word - lowBits)
	for ; len(b) > 8; b = b[8:] {
		word = binary.LittleEndian.Uint64(b)
		seen |= word | (word - lowBits)
	}
	return seen&highBits == 0
}
