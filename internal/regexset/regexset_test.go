package regexset

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func compare(t *testing.T, patterns []*regexp.Regexp, set Set, text string) {
	t.Helper()
	want := slices.ContainsFunc(patterns, func(re *regexp.Regexp) bool { return re.MatchString(text) })
	if got := set.Matches(text); got != want {
		t.Fatalf("%v on %q: got %v, want %v", patterns, text, got, want)
	}
}

func TestEqualsRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(most int, pieces ...string) string {
		var b strings.Builder
		for range random.IntN(most + 1) {
			b.WriteString(pieces[random.IntN(len(pieces))])
		}
		return b.String()
	}
	for range 500 {
		var patterns []*regexp.Regexp
		for len(patterns) == 0 || random.IntN(2) == 0 {
			pattern := text(8, strings.Fields(`a a b b A / 1 . * + ? | ^ $ \b \B \d [^/] (a|b/) (?i) {2} {1,3} é`)...)
			if re, err := regexp.Compile(pattern); err == nil {
				patterns = append(patterns, re)
			}
		}
		set := New(patterns)
		for range 100 {
			compare(t, patterns, set, text(8, "a", "b", "A", "B", "/", "1", "~"))
		}
	}
}

func TestAPatternTooBigForATableIsLeftToRegexp(t *testing.T) {
	patterns := []*regexp.Regexp{regexp.MustCompile(`x`), regexp.MustCompile(`a.{20}$`), regexp.MustCompile(`y`)}
	set := New(patterns)
	if len(set.others) != 1 {
		t.Errorf("got %v without a table, want only the second", set.others)
	}
	for _, text := range []string{"x", "y", "z", "a" + strings.Repeat("b", 20), "a" + strings.Repeat("b", 21)} {
		compare(t, patterns, set, text)
	}
}

func FuzzEqualsRegexp(f *testing.F) {
	f.Add(`(?i)\.pdf$`, `\bpage=\d+`, "http://a.test/x.PDF")
	f.Fuzz(func(t *testing.T, first, second, text string) {
		a, errA := regexp.Compile(first)
		b, errB := regexp.Compile(second)
		if errA == nil && errB == nil && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
			patterns := []*regexp.Regexp{a, b}
			compare(t, patterns, New(patterns), text)
		}
	})
}
