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
	// Every letter has this bit, and no byte with a class does. So a name is passed over in one step.
	const letterBit = lowBits << 6
	for pos+8 <= len(b) {
		others := letterBit &^ binary.LittleEndian.Uint64(b[pos:])
		if others == 0 {
			pos += 8
		} else if pos += bits.TrailingZeros64(others) / 8; classes[b[pos]]&class != 0 {
			return pos
		} else {
			pos++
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

// zeroBytes has the high bit set of each byte of word that is zero.
func zeroBytes(word uint64) uint64 {
	return ^(word&^highBits + ^uint64(highBits) | word) & highBits
}

// lastIndex returns the index of the last c in b, or any number below from if there is none from there on.
func lastIndex(b []byte, from int, c byte) int {
	for ; len(b) >= 8; b = b[:len(b)-8] {
		if len(b) <= from {
			return -1
		}
		if found := zeroBytes(binary.LittleEndian.Uint64(b[len(b)-8:]) ^ lowBits*uint64(c)); found != 0 {
			return len(b) - 1 - bits.LeadingZeros64(found)/8
		}
	}
	return bytes.LastIndexByte(b, c)
}

// isPlain reports whether b is all ASCII without NUL, and so reads the same in any encoding.
func isPlain(b []byte) bool { return isPlainWithout(b, 0) }

// isPlainWithout reports whether b is plain, and has no c.
func isPlainWithout(b []byte, c byte) bool {
	if len(b) < 8 {
		return !slices.ContainsFunc(b, func(each byte) bool { return each-1 >= 0x7f || each == c })
	}
	odd := func(word uint64) uint64 { return word | (word - lowBits) | (word ^ lowBits*uint64(c) - lowBits) }
	seen := odd(binary.LittleEndian.Uint64(b[len(b)-8:]))
	for ; len(b) > 8; b = b[8:] {
		seen |= odd(binary.LittleEndian.Uint64(b))
	}
	return seen&highBits == 0
}
