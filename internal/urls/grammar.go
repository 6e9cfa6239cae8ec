package urls

// A place is a state of the automaton that tells whether an href can be taken verbatim. It can if it
// ends at inFirstSegment or later.
type place uint8

const (
	needsWork place = iota * placeBits
	atLabel
	inWordLabel
	inOtherLabel // as the last, it could make the host an IPv4 address
	atQuery      // an empty query is no part of a key

	inFirstSegment // of a relative path, where a colon would end a scheme
	atSegment
	inPath
	inQuery
	inFragment

	placeBits = 6
)

// next is the automaton.
func (p place) next(c byte) place {
	ordinary := classes[c]&escapedInKey == 0
	switch p {
	case atLabel, inWordLabel, inOtherLabel:
		switch {
		case c == '/' && p == inWordLabel:
			return atSegment
		case c == '.':
			return atLabel
		case classes[c]&(reserved|capital) != 0:
		case p != atLabel:
			return p
		case isLetter(c):
			return inWordLabel
		default:
			return inOtherLabel
		}
	case inFirstSegment, atSegment, inPath:
		switch {
		case c == '#':
			return inFragment
		case c == '?':
			return atQuery
		case !ordinary, p == atSegment && (c == '.' || c == '/'), p == inFirstSegment && c == ':':
		case c == '/':
			return atSegment
		case p == inFirstSegment:
			return p
		default:
			return inPath
		}
	case atQuery, inQuery:
		if c == '#' && p == inQuery {
			return inFragment
		} else if ordinary {
			return inQuery
		}
	case inFragment:
		return p
	}
	return needsWork
}

// A grammar is the automaton as a table. A byte's entry holds, at the offset that is a place's number,
// the place that comes next. So a step is one shift, with no branch.
type grammar [256]uint64

var hrefGrammar, markupGrammar = grammars()

func grammars() (href, markup grammar) {
	for c := range href {
		for p := needsWork; p <= inFragment; p += placeBits {
			href[c] |= uint64(p.next(byte(c))) << p
		}
	}
	markup = href
	markup['&'] = uint64(inFragment) << inFragment // elsewhere it may start a character reference
	return href, markup
}

func (g *grammar) run(from place, b []byte) place {
	const mask = 1<<placeBits - 1
	p := uint64(from)
	step := func(p uint64, c byte) uint64 { return g[c] >> (p & mask) }
	for ; len(b) > 8; b = b[8:] {
		if place(p&mask) == needsWork {
			return needsWork
		}
		p = step(step(step(step(p, b[0]), b[1]), b[2]), b[3])
		p = step(step(step(step(p, b[4]), b[5]), b[6]), b[7])
	}
	for _, c := range b {
		p = step(p, c)
	}
	return place(p & mask)
}
