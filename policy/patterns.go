package policy

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/spidergate/spidergate/internal/regexset"
)

// Patterns is a set of regular expressions, in RE2 syntax, to search URLs for.
type Patterns struct {
	each []*regexp.Regexp
	set  regexset.Set
}

// PatternList declares a setting that is a list of regular expressions, empty by default. As text it
// is a JSON list, or is separated by the commas that are neither escaped nor inside brackets.
func PatternList(name, help string) *Setting[Patterns] {
	return &Setting[Patterns]{Name: name, Help: help, Parse: parsePatterns}
}

func parsePatterns(value any) (Patterns, error) {
	if text, ok := value.(string); ok {
		var list []string
		if err := json.Unmarshal([]byte(text), &list); err != nil {
			if strings.HasPrefix(strings.TrimSpace(text), `["`) { // or it would pass for a character class
				return Patterns{}, fmt.Errorf(`not a JSON list, in which a backslash is written \\: %w`, err)
			}
			list = splitPatterns(text)
		}
		value = list
	}
	each, err := parseList(value, parsePattern)
	return Patterns{each, regexset.New(each)}, err
}

func splitPatterns(text string) (list []string) {
	start, depth, inClass := 0, 0, false
	cut := func(end int) {
		if part := strings.TrimSpace(text[start:end]); part != "" {
			list = append(list, part)
		}
		start = end + 1
	}
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case inClass || c == '[':
			inClass = c != ']'
		case c == '(' || c == '{':
			depth++
		case c == ')' || c == '}':
			depth--
		case c == ',' && depth <= 0:
			cut(i)
		}
	}
	cut(len(text))
	return list
}

var (
	pythonOnly = regexp.MustCompile(`\(\?(<?[=!]|P=|>|\()|\\[1-9Z]|[*+?]\+`)
	// Python reads {,3} as {0,3}, and RE2 as four literal characters.
	openRepeat = regexp.MustCompile(`(^|[^\\])\{,\d+\}`)
)

func parsePattern(value any) (*regexp.Regexp, error) {
	text, err := ParseString(value)
	if err != nil {
		return nil, err
	}
	re, err := regexp.Compile(text)
	switch {
	case err != nil && pythonOnly.MatchString(text):
		return nil, fmt.Errorf(`%w; patterns are RE2, which has no lookahead, lookbehind, backreference, possessive repeat or \Z`, err)
	case openRepeat.MatchString(text):
		return nil, want("{0,n} for {,n}, which RE2 lacks", text)
	}
	return re, err
}

// IsEmpty reports whether the set has no pattern.
func (p *Patterns) IsEmpty() bool { return len(p.each) == 0 }

// Matches reports whether a pattern occurs in the URL, as it is written or as its Key spells it.
func (p *Patterns) Matches(u URL) bool {
	return p.set.Matches(u.String()) || u.Key() != u.String() && p.set.Matches(u.Key())
}

// First returns the first pattern that Matches the URL, or "". It is far slower than Matches.
func (p *Patterns) First(u URL) string {
	for _, re := range p.each {
		if re.MatchString(u.String()) || re.MatchString(u.Key()) {
			return re.String()
		}
	}
	return ""
}

// MarshalJSON gives the patterns as they were written.
func (p Patterns) MarshalJSON() ([]byte, error) {
	return json.Marshal(append([]*regexp.Regexp{}, p.each...))
}
