package links

import "bytes"

// candidates has a bit for each three-byte beginning of a comment or of a known element. A '<' is
// worth reading if its next three bytes share a bit.
var candidates = func() (table [3][256]uint32) {
	prefixes := []string{
		"!--", "are", "aud", "bas", "emb", "fra", "ifr", "ima", "img", "inp", "lin", "mat", "met",
		"noe", "nof", "obj", "pla", "scr", "sou", "sty", "svg", "tex", "tit", "tra", "vid", "xmp",
	}
	for bit, prefix := range prefixes {
		for i, c := range []byte(prefix) {
			table[i][c] |= 1 << bit
			if isLetter(c) {
				table[i][c&^0x20] |= 1 << bit
			}
		}
	}
	anchor := uint32(1) << len(prefixes)
	table[0]['a'] |= anchor
	table[0]['A'] |= anchor
	for c := range 256 {
		if classes[c]&endsTagName != 0 {
			table[1][c] |= anchor
		}
		table[2][c] |= anchor
	}
	return table
}()

// A skipper serves one walk through a document.
type skipper struct {
	apostrophe int // there is none between the last search and here; most markup has few
}

// toCandidate finds the next '<' that may open a comment or a known element, starting in text
// at from. Most tags are neither, and leaving them unread is most of the scanner's speed.
//
// The '<' could lie inside one of the tags passed over. It certainly does not if a '>' follows the
// previous '<' and no quoted value can be open there. Otherwise the caller must read each tag.
func (s *skipper) toCandidate(doc []byte, from int) (pos int, certain bool) {
	pos, previous := nextCandidate(doc, from)
	if previous < 0 {
		return pos, true
	}
	closed := pos - 1
	if doc[closed] != '>' {
		if closed = indexFrom(doc[:pos], previous, '>'); closed == pos {
			return pos, false
		}
	}
	if s.apostrophe <= from {
		s.apostrophe = indexFrom(doc, from, '\'')
	}
	skipped := doc[:closed]
	return pos, !mayEndInValue(skipped, from, '"') && (s.apostrophe >= closed || !mayEndInValue(skipped, from, '\''))
}

// nextCandidate also returns the last '<' that it passed over, or -1.
func nextCandidate(doc []byte, from int) (pos, previous int) {
	for rest, restAtPrevious := doc[from:], len(doc); ; restAtPrevious = len(rest) {
		i := bytes.IndexByte(rest, '<')
		if uint(i) >= uint(len(rest)) || len(rest)-i <= 3 {
			return len(doc), -1
		}
		rest = rest[i+1:]
		if candidates[0][rest[0]]&candidates[1][rest[1]]&candidates[2][rest[2]] != 0 {
			return len(doc) - len(rest) - 1, len(doc) - restAtPrevious - 1
		}
	}
}

// mayEndInValue reports whether the last quote in markup[from:] follows an '=', as an opening one does.
func mayEndInValue(markup []byte, from int, quote byte) bool {
	i := lastIndex(markup, from, quote) - 1
	for i >= from && isSpace(markup[i]) {
		i--
	}
	return i >= from && markup[i] == '='
}
