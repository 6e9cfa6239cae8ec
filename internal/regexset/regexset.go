// Package regexset searches ASCII text, such as a URL, for any of several regular expressions.
//
// Package regexp takes microseconds for each pattern and URL, which on a page of links is more than
// all the rest of the proxy's work. So patterns are joined into tables that take one look-up a byte.
package regexset

import (
	"encoding/binary"
	"regexp"
	"regexp/syntax"
	"slices"
)

const (
	patternsPerTable = 16
	// A table that outgrows either bound is split, and a lone pattern that does is left to regexp.
	maxStates = 1024
	maxSteps  = 2_000_000
)

// A Set is safe for concurrent use. The zero value matches nothing.
type Set struct {
	tables []*table
	others []*regexp.Regexp
}

// New returns the set of the patterns, which regexp.Compile has made.
func New(patterns []*regexp.Regexp) Set {
	var s Set
	for some := range slices.Chunk(patterns, patternsPerTable) {
		s.add(some)
	}
	return s
}

func (s *Set) add(patterns []*regexp.Regexp) {
	if t := newTable(patterns); t != nil {
		s.tables = append(s.tables, t)
	} else if half := len(patterns) / 2; half > 0 {
		s.add(patterns[:half])
		s.add(patterns[half:])
	} else {
		s.others = append(s.others, patterns[0])
	}
}

// Matches reports whether any pattern occurs in text, which must be printable ASCII.
func (s *Set) Matches(text string) bool {
	for _, t := range s.tables {
		if t.matches(text) {
			return true
		}
	}
	return slices.ContainsFunc(s.others, func(re *regexp.Regexp) bool { return re.MatchString(text) })
}

// A table is a deterministic automaton. Bytes that the patterns do not tell apart share a column, so
// that it fits in the processor's nearest cache.
type table struct {
	column [256]uint8
	next   []uint32 // by state and column; a state is the offset of its row
	start  uint32
}

// A row gives one state's successors, by byte.
type row [128]uint16

const (
	matched, initial = 0, 1 // states
	endOfText        = 0    // stands in a row for the end, since text cannot hold that byte
)

func pack(rows []row) *table {
	t, columns := new(table), map[string]uint8{}
	for c := range len(row{}) {
		var key []byte
		for i := range rows {
			key = binary.LittleEndian.AppendUint16(key, rows[i][c])
		}
		if _, ok := columns[string(key)]; !ok {
			columns[string(key)] = uint8(len(columns))
		}
		t.column[c] = columns[string(key)]
	}
	width := len(columns)
	t.next, t.start = make([]uint32, len(rows)*width), uint32(initial*width)
	for i := range rows {
		for c, next := range rows[i] {
			t.next[i*width+int(t.column[c])] = uint32(int(next) * width)
		}
	}
	return t
}

func (t *table) matches(text string) bool {
	state, next := t.start, t.next
	for i := 0; i < len(text) && state != matched; i++ {
		state = next[state+uint32(t.column[text[i]])]
	}
	return next[state+uint32(t.column[endOfText])] == matched
}

// A position is a state of the table: the instructions that are under way, and the kind of the last
// byte, which \b and ^ ask about.
type position struct {
	pcs  []uint32
	last rune
}

// newTable makes the subset construction, or returns nil if that is past the bounds.
func newTable(patterns []*regexp.Regexp) *table {
	either := &syntax.Regexp{Op: syntax.OpAlternate}
	for _, re := range patterns {
		parsed, _ := syntax.Parse(re.String(), syntax.Perl) // as regexp.Compile has done
		either.Sub = append(either.Sub, parsed.Simplify())
	}
	prog, err := syntax.Compile(either)
	if err != nil {
		return nil
	}
	rows, positions, states := make([]row, initial), []position{initial: {last: -1}}, map[string]uint16{}
	var next []uint32
	var key []byte
	for steps := 0; len(rows) < len(positions); {
		from := positions[len(rows)]
		var row row
		if _, found := from.reach(prog, -1); !found {
			row[endOfText] = initial
		}
		for _, kind := range [...]rune{'a', '/'} {
			waiting, found := from.reach(prog, kind)
			for c := ' '; c <= '~' && !found; c++ {
				if syntax.IsWordChar(c) != syntax.IsWordChar(kind) {
					continue
				}
				next, key = next[:0], append(key[:0], byte(kind))
				for _, pc := range waiting {
					if inst := &prog.Inst[pc]; inst.MatchRune(c) {
						next, key = append(next, inst.Out), binary.LittleEndian.AppendUint32(key, inst.Out)
					}
				}
				if row[c] = states[string(key)]; row[c] == matched {
					row[c] = uint16(len(positions))
					states[string(key)], positions = row[c], append(positions, position{slices.Clone(next), kind})
				}
				steps += len(waiting)
			}
		}
		if rows = append(rows, row); len(positions) > maxStates || steps > maxSteps {
			return nil
		}
	}
	return pack(rows)
}

// reach returns the instructions that wait for a byte when next comes next, or that a match is found.
func (p position) reach(prog *syntax.Prog, next rune) (waiting []uint32, found bool) {
	context, seen := syntax.EmptyOpContext(p.last, next), map[uint32]bool{}
	for stack := append([]uint32{uint32(prog.Start)}, p.pcs...); len(stack) > 0; { // a match may start anywhere
		pc := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; seen[pc] {
			continue
		}
		seen[pc] = true
		switch inst := &prog.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			return nil, true
		case syntax.InstAlt, syntax.InstAltMatch:
			stack = append(stack, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			stack = append(stack, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^context == 0 {
				stack = append(stack, inst.Out)
			}
		case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			waiting = append(waiting, pc)
		}
	}
	slices.Sort(waiting)
	return waiting, false
}
