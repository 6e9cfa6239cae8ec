package script

import (
	"fmt"
	"regexp"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.starlark.net/starlark"
)

// patterns are a script's compiled regular expressions and CSS queries. Hooks name theirs on each call.
type patterns struct {
	regexps *lru.Cache[string, *regexp.Regexp]
	queries *lru.Cache[string, query]
}

func newPatterns() *patterns {
	const kept = 256
	regexps, _ := lru.New[string, *regexp.Regexp](kept) // only a size below 1 fails
	queries, _ := lru.New[string, query](kept)
	return &patterns{regexps, queries}
}

func cached[T any](cache *lru.Cache[string, T], source string, compile func(string) (T, error)) (compiled T, err error) {
	const longest = 64 << 10
	if len(source) > longest {
		return compiled, fmt.Errorf("a pattern may have %d bytes, and this has %d", longest, len(source))
	}
	compiled, ok := cache.Get(source)
	if !ok {
		if compiled, err = compile(source); err == nil {
			cache.Add(source, compiled)
		}
	}
	return compiled, err
}

// A pattern is what re.compile returns.
type pattern struct {
	object
	source string
}

// Python's flags, by RE2's letters.
var regexpFlags = []struct {
	name, letter string
	bit          int
}{{"IGNORECASE", "i", 2}, {"MULTILINE", "m", 8}, {"DOTALL", "s", 16}}

func newPattern(written starlark.Value, flags int) (*pattern, error) {
	if compiled, ok := written.(*pattern); ok {
		return compiled, nil
	}
	source, ok := starlark.AsString(written)
	if !ok {
		return nil, fmt.Errorf("got %s, want a pattern", written.Type())
	}
	for _, flag := range regexpFlags {
		if flags&flag.bit != 0 {
			source = "(?" + flag.letter + ")" + source
		}
	}
	return &pattern{"Pattern", source}, nil
}

func (p *pattern) compile(a arguments, before, after string) (*regexp.Regexp, error) {
	return cached(a.call().patterns.regexps, before+p.source+after, regexp.Compile)
}

func (p *pattern) AttrNames() []string                      { return patternMethods.namesWith() }
func (p *pattern) Attr(name string) (starlark.Value, error) { return patternMethods.bind(p, name) }

var patternMethods = methods[*pattern]{
	"search": finder("", ""), "match": finder(`\A(?:`, ")"), "fullmatch": finder(`\A(?:`, `)\z`),
	"findall": (*pattern).findall, "sub": (*pattern).sub, "split": (*pattern).split,
}

func newRegexpModule() *namespace {
	fields := starlark.StringDict{
		"compile": function("compile", func(a arguments) (starlark.Value, error) {
			p, _, err := a.pattern(0)
			if err == nil {
				_, err = p.compile(a, "", "")
			}
			return p, err
		}),
		"escape": function("escape", func(a arguments) (starlark.Value, error) {
			var literal string
			err := a.unpack("pattern", &literal)
			return starlark.String(regexp.QuoteMeta(literal)), err
		}),
	}
	for _, flag := range regexpFlags {
		fields[flag.name], fields[strings.ToUpper(flag.letter)] = starlark.MakeInt(flag.bit), starlark.MakeInt(flag.bit)
	}
	for name, method := range patternMethods {
		own := max(1, map[string]int{"sub": 3, "split": 2}[name])
		fields[name] = function(name, func(a arguments) (starlark.Value, error) {
			p, rest, err := a.pattern(own)
			if err != nil {
				return nil, err
			}
			return method(p, rest)
		})
	}
	return module("re", fields)
}

// pattern takes the first argument and the flags off a call, whose own positional arguments are between.
func (a arguments) pattern(own int) (p *pattern, rest arguments, err error) {
	rest = arguments{thread: a.thread, name: a.name}
	written := a.at(own + 1)
	for _, pair := range a.named {
		if text(pair[0]) == "flags" {
			written = pair[1]
		} else {
			rest.named = append(rest.named, pair)
		}
	}
	flags := 0
	if written != starlark.None {
		if flags, err = starlark.AsInt32(written); err != nil {
			return nil, rest, fmt.Errorf("flags: %w", err)
		}
	}
	if p, err = newPattern(a.at(0), flags); err == nil {
		rest.positional = a.positional[1:min(own+1, len(a.positional))]
	}
	return p, rest, err
}

func finder(before, after string) func(*pattern, arguments) (starlark.Value, error) {
	return func(p *pattern, a arguments) (starlark.Value, error) {
		var subject string
		if err := a.unpack("string", &subject); err != nil {
			return nil, err
		}
		compiled, err := p.compile(a, before, after)
		if err != nil {
			return nil, err
		}
		if spans := compiled.FindStringSubmatchIndex(subject); spans != nil {
			return &match{"Match", compiled, subject, spans}, nil
		}
		return starlark.None, nil
	}
}

// all returns the first count matches, or with 0 all of them.
func (p *pattern) all(a arguments, subject string, count int) ([]match, error) {
	compiled, err := p.compile(a, "", "")
	if err != nil {
		return nil, err
	}
	matchBytes := (compiled.NumSubexp() + 4) * elementBytes
	if most := maxValueBytes/matchBytes + 1; count <= 0 || count > most {
		count = most
	}
	var matches []match
	for _, spans := range compiled.FindAllStringSubmatchIndex(subject, count) {
		matches = append(matches, match{"Match", compiled, subject, spans})
	}
	return matches, charge(a.thread, float64(len(matches)*matchBytes))
}

func (p *pattern) findall(a arguments) (starlark.Value, error) {
	var subject string
	if err := a.unpack("string", &subject); err != nil {
		return nil, err
	}
	matches, err := p.all(a, subject, 0)
	found := make([]starlark.Value, len(matches))
	for i, m := range matches {
		switch groups := m.groups(starlark.String("")); len(groups) {
		case 0:
			found[i] = m.group(0, nil)
		case 1:
			found[i] = groups[0]
		default:
			found[i] = groups
		}
	}
	return starlark.NewList(found), err
}

var groupReference = regexp.MustCompile(`\\(?:(\d\d?)|g<(\w+)>|[\\nt])|\$`)

func (p *pattern) sub(a arguments) (starlark.Value, error) {
	var replacement, subject string
	var count int
	if err := a.unpack("repl", &replacement, "string", &subject, "count?", &count); err != nil {
		return nil, err
	}
	matches, err := p.all(a, subject, count)
	if err != nil {
		return nil, err
	}
	references := float64(strings.Count(replacement, `\`))
	if err := charge(a.thread, float64(len(matches))*float64(len(replacement))+(references+1)*float64(len(subject))); err != nil {
		return nil, err
	}
	template := groupReference.ReplaceAllStringFunc(replacement, func(written string) string {
		if plain := map[string]string{`$`: `$$`, `\\`: `\`, `\n`: "\n", `\t`: "\t"}[written]; plain != "" {
			return plain
		}
		return groupReference.ReplaceAllString(written, "$${${1}${2}}")
	})
	var out []byte
	end := 0
	for _, m := range matches {
		out, end = m.regexp.ExpandString(append(out, subject[end:m.spans[0]]...), template, subject, m.spans), m.spans[1]
	}
	return starlark.String(append(out, subject[end:]...)), nil
}

func (p *pattern) split(a arguments) (starlark.Value, error) {
	var subject string
	var count int
	if err := a.unpack("string", &subject, "maxsplit?", &count); err != nil {
		return nil, err
	}
	matches, err := p.all(a, subject, count)
	var parts []starlark.Value
	end := 0
	for _, m := range matches {
		parts, end = append(append(parts, starlark.String(subject[end:m.spans[0]])), m.groups(starlark.None)...), m.spans[1]
	}
	return starlark.NewList(append(parts, starlark.String(subject[end:]))), err
}

type match struct {
	object
	regexp  *regexp.Regexp
	subject string
	spans   []int
}

func (m *match) group(i int, unmatched starlark.Value) starlark.Value {
	if m.spans[2*i] < 0 {
		return unmatched
	}
	return starlark.String(m.subject[m.spans[2*i]:m.spans[2*i+1]])
}

func (m *match) groups(unmatched starlark.Value) starlark.Tuple {
	groups := make(starlark.Tuple, m.regexp.NumSubexp())
	for i := range groups {
		groups[i] = m.group(i+1, unmatched)
	}
	return groups
}

func (m *match) Get(key starlark.Value) (starlark.Value, bool, error) {
	i, err := starlark.AsInt32(key)
	if err != nil {
		i = m.regexp.SubexpIndex(text(key))
	}
	if i < 0 || i > m.regexp.NumSubexp() {
		return nil, false, fmt.Errorf("no such group: %s", key)
	}
	return m.group(i, starlark.None), true, nil
}

var matchMethods = methods[*match]{
	"group": func(m *match, a arguments) (starlark.Value, error) {
		key := starlark.Value(starlark.MakeInt(0))
		if err := a.unpack("group?", &key); err != nil {
			return nil, err
		}
		group, _, err := m.Get(key)
		return group, err
	},
	"groups": func(m *match, a arguments) (starlark.Value, error) { return m.groups(starlark.None), a.unpack() },
}

func (m *match) AttrNames() []string                      { return matchMethods.namesWith() }
func (m *match) Attr(name string) (starlark.Value, error) { return matchMethods.bind(m, name) }
