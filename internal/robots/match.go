package robots

import (
	"strconv"
	"strings"
)

// A Rule is an Allow or Disallow line.
type Rule struct {
	// Pattern is as the file has it.
	Pattern string

	parts    []string // decoded: what stands between the asterisks
	rank     int      // the longer wins, and of two as long the Allow
	allows   bool
	anchored bool
	hasQuery bool
}

func newRule(pattern string, allows bool) Rule {
	body, anchored := strings.CutSuffix(pattern, "$")
	r := Rule{Pattern: pattern, allows: allows, anchored: anchored}
	length := strings.Count(body, "*") + len(pattern) - len(body)
	for part := range strings.SplitSeq(body, "*") {
		decoded := decodeTarget(part, r.hasQuery)
		if decoded != "" || r.parts == nil {
			r.parts = append(r.parts, decoded)
		}
		r.hasQuery = r.hasQuery || strings.Contains(part, "?")
		length += len(decoded)
	}
	r.anchored = anchored && !strings.HasSuffix(body, "*")
	if r.rank = 2 * length; allows {
		r.rank++
	}
	return r
}

// Forbidding returns the Disallow rule that decides for a path and query, or nil if it is allowed.
func (r *Rules) Forbidding(target string) *Rule {
	if len(r.groups) == 0 || target == "/robots.txt" {
		return nil
	}
	// A rule with no "?" cannot know which of its slashes lie in the query, so it takes them as they are.
	plain, inQuery, has := target, target, byteSet(target)
	if strings.Contains(target, "%") {
		plain, inQuery = decode(target, pathDelimiters), decodeTarget(target, false)
		has = byteSet(plain) | byteSet("/") // all that inQuery can have besides
	}
	var best *Rule
	for _, g := range r.groups {
		for i, needs := range g.needs {
			if needs&^has != 0 {
				continue
			}
			rule, text := &g.rules[i], plain
			if best != nil && rule.rank <= best.rank {
				break
			}
			if rule.hasQuery {
				text = inQuery
			}
			if rule.matches(text) {
				best = rule
				break
			}
		}
	}
	if best == nil || best.allows {
		return nil
	}
	return best
}

// matches takes each part at its first occurrence. That is never wrong, so nothing is tried twice.
func (r *Rule) matches(text string) bool {
	text, ok := strings.CutPrefix(text, r.parts[0])
	rest := r.parts[1:]
	if ok && r.anchored {
		if len(rest) == 0 {
			return text == ""
		}
		text, ok = strings.CutSuffix(text, rest[len(rest)-1])
		rest = rest[:len(rest)-1]
	}
	for ; ok && len(rest) > 0; rest = rest[1:] {
		_, text, ok = strings.Cut(text, rest[0])
	}
	return ok
}

func byteSet(text string) (set uint64) {
	for i := range len(text) {
		set |= 1 << (text[i] & 63)
	}
	return set
}

// These mean something else when escaped. Any other byte equals its escape.
const (
	queryDelimiters = "%?&=;+"
	pathDelimiters  = queryDelimiters + "/"
)

func decodeTarget(text string, inQuery bool) string {
	at := 0
	if !inQuery {
		at = strings.IndexByte(text+"?", '?')
	}
	return decode(text[:at], pathDelimiters) + decode(text[at:], queryDelimiters)
}

// decode undoes the escapes of all but the delimiters, whose escapes it puts in upper case.
func decode(text, delimiters string) string {
	if !strings.Contains(text, "%") {
		return text
	}
	decoded := make([]byte, 0, len(text))
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '%' && i+2 < len(text) {
			if n, err := strconv.ParseUint(text[i+1:i+3], 16, 8); err == nil {
				if c, i = byte(n), i+2; strings.IndexByte(delimiters, c) >= 0 {
					decoded = append(decoded, strings.ToUpper(text[i-2:i+1])...)
					continue
				}
			}
		}
		decoded = append(decoded, c)
	}
	return string(decoded)
}
