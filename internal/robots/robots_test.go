package robots

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestPaths(t *testing.T) {
	for name, test := range map[string]struct{ rules, allowed, forbidden string }{
		"a prefix, by case":      {"disallow: /a", "/ /A /b/a", "/a /ab /a/b /a?q"},
		"an empty rule":          {"disallow:", "/ /a", ""},
		"all but robots.txt":     {"disallow: /", "/robots.txt", "/ /robots.txt2"},
		"the longest wins":       {"disallow: /a/b/c\nallow: /a/b\ndisallow: /a", "/a/b /a/b/d", "/a/c /a/b/c"},
		"allow wins a tie":       {"disallow: /a\nallow: /a\ndisallow: /%62\nallow: /b", "/a /b", ""},
		"asterisks":              {"disallow: /a*b**c\ndisallow: *.gif", "/acb /x/abc", "/abc /a/b/c/d /x.gif?y"},
		"an anchor":              {"disallow: /\nallow: /$\nallow: /*.htm$", "/ /a.htm /a.htm.htm", "/?q /a.html /a.htm?q"},
		"an anchor overlaps not": {"disallow: /ab*b$\ndisallow: /c*$", "/ab", "/abb /c /cd"},
		"literal specials":       {"disallow: /a-%2A.html\ndisallow: /b-%24\ndisallow: /c$d", "/a-x.html /b- /c", "/a-*.html /a-%2a.html /b-$ /c$d"},
		"non-ASCII":              {"disallow: /ツ\ndisallow: /x%e3%83%84", "/%E3%83%85", "/%E3%83%84 /%e3%83%84 /x%E3%83%84"},
		"unreserved escapes":     {"disallow: /%62az\ndisallow: /~q", "/bay", "/baz /b%61%7A /%7Eq"},
		"escaped delimiters":     {"disallow: /a/b\ndisallow: /c%2fd\ndisallow: /e?", "/a%2Fb /c/d /c%252Fd /e%3F", "/c%2Fd /e?"},
		"a URL in a query":       {"disallow: /a?u=https://x\ndisallow: /b?u=%2Fy\ndisallow: /*v=%2Fz", "/a?u=x", "/a?u=https%3A%2F%2Fx /b?u=/y /c?v=%2Fz"},
		"a stray percent":        {"disallow: /100%", "/100", "/100% /100%25"},
		"comments and blanks":    {" DisAllow\t: /a # not /b\r\n\r\n#disallow: /c\rdisallow:/d", "/b /c", "/a /d"},
		"lines that are no rule": {"sitemap: /s\n<html>\ndisallow: a\ndisallow: /b", "/s /a", "/b"},
	} {
		t.Run(name, func(t *testing.T) {
			rules := Parse("\uFEFFUser-agent: *\n" + test.rules).For("bot")
			for want, targets := range map[bool]string{true: test.allowed, false: test.forbidden} {
				for target := range strings.FieldsSeq(targets) {
					if got := rules.Forbidding(target) == nil; got != want {
						t.Errorf("%s: got allowed %v, want %v", target, got, want)
					}
				}
			}
		})
	}
}

func TestGroups(t *testing.T) {
	file := Parse(`disallow: /0
user-agent: *
disallow: /1
crawl-delay: 0.5
user-agent: FooBot/1.2

sitemap: /s
user-agent: MJ12bot
disallow: /2
user-agent: foobot
disallow: /3
allow: /2/open
user-agent: slow
crawl-delay: 1e99
user-agent: mozilla
crawl-delay: NaN
disallow: /4
user-agent: *
disallow: /5
user-agent: empty`)
	const star, year = "/1 /5", 365 * 24 * time.Hour
	for agent, want := range map[string]struct {
		forbidden string
		delay     time.Duration
	}{
		"":           {star, time.Second / 2},
		"foo":        {star, time.Second / 2},
		"foobot-new": {star, time.Second / 2},
		"FOOBOT":     {"/2 /3", 0},
		"mj12bot/v1": {"/2 /2/open", 0},
		"slow":       {"/4", year},
		"empty":      {"", 0},
		"Mozilla/5.0 (compatible; FooBot; +http://x.test)": {"/2 /3", 0},
		"Mozilla/5.0 (X11) Chrome/1 FooBot/2":              {"/2 /3", 0},
		"Mozilla/5.0 (X11) Chrome/1":                       {"/4", 0},
		"other/1 (not slow; +http://foobot/)":              {star, time.Second / 2},
	} {
		rules := file.For(agent)
		var forbidden []string
		for _, target := range []string{"/0", "/1", "/2", "/2/open", "/3", "/4", "/5"} {
			if rules.Forbidding(target) != nil {
				forbidden = append(forbidden, target)
			}
		}
		if got := strings.Join(forbidden, " "); got != want.forbidden || rules.Delay != want.delay {
			t.Errorf("%q: got %q and %v, want %q and %v", agent, got, rules.Delay, want.forbidden, want.delay)
		}
	}
}

func TestOnlyWholeLinesWithinTheLimitCount(t *testing.T) {
	const head, last, cut = "user-agent: *\n", "\ndisallow: /a\n", "disallow: /"
	rules := Parse(head + strings.Repeat("#", maxBytes-len(head+last+cut)) + last + cut + "b\n").For("")
	for target, want := range map[string]bool{"/a": false, "/b": true, "/c": true} {
		if got := rules.Forbidding(target) == nil; got != want {
			t.Errorf("%s: got allowed %v, want %v", target, got, want)
		}
	}
}

func TestMatchingEqualsRegexp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	text := func(alphabet string) string {
		b := []byte("/")
		for range random.IntN(7) {
			b = append(b, alphabet[random.IntN(len(alphabet))])
		}
		return string(b)
	}
	for range 5000 {
		pattern, anchor, target := text("ab?**"), []string{"", "$"}[random.IntN(2)], text("ab?")
		want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + anchor).MatchString(target)
		if got := Parse("user-agent: *\ndisallow: "+pattern+anchor).For("").Forbidding(target) != nil; got != want {
			t.Fatalf("%s%s on %s: got %v, want %v", pattern, anchor, target, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("user-agent: a\ndisallow: /*%2f$\nallow: /?%\ncrawl-delay: 1", "A/1 (b)", "/x%2F?%2f")
	f.Add("user-agent: *\ndisallow: /"+strings.Repeat("*a", 50)+"b", "", "/"+strings.Repeat("a", 200))
	f.Fuzz(func(t *testing.T, text, agent, target string) {
		rules := Parse(text).For(agent)
		if rule := rules.Forbidding(target); rules.Delay < 0 || rule != nil && !strings.Contains(text, rule.Pattern) {
			t.Errorf("got delay %v and rule %v, which the file does not have", rules.Delay, rule)
		}
	})
}

func TestCacheExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := NewCache()
		down, closed := Result{File: new(File), Err: errors.New("down")}, Result{File: Parse("user-agent: *\ndisallow: /"), Status: 200}
		for i, step := range []struct {
			result Result
			want   string
			lasts  time.Duration
		}{
			{Result{File: new(File), Status: 429}, "allowed", time.Second},
			{down, "unreachable", 2 * time.Second},
			{down, "unreachable", 4 * time.Second},
			{closed, "forbidden", 24 * time.Hour},
			{down, "forbidden", time.Second},
			{Result{File: new(File), Status: 404}, "allowed", 24 * time.Hour},
		} {
			<-cache.Refresh("o", func() Result { return step.result }).Done
			<-cache.Refresh("o", func() Result { t.Errorf("step %d: a fresh entry was fetched again", i); return down }).Done
			entry, got := cache.Get("o"), ""
			if entry.Err != nil {
				got = "unreachable"
			} else if entry.For("").Forbidding("/") != nil {
				got = "forbidden"
			}
			if got, lasts := cmp.Or(got, "allowed"), time.Until(entry.Expires); got != step.want || lasts != step.lasts {
				t.Errorf("step %d: got %s for %v, want %s for %v", i, got, lasts, step.want, step.lasts)
			}
			time.Sleep(step.lasts) // on the test's own clock
		}
	})
}

func TestCacheIsBounded(t *testing.T) {
	cache, big := NewCache(), &File{size: cacheBytes / 10}
	for i := range 30 {
		<-cache.Refresh(fmt.Sprint(i), func() Result { return Result{File: big} }).Done
	}
	if got := cache.entries.Len(); got != 9 || cache.Get("0") != nil || cache.Get("29") == nil {
		t.Errorf("got %d entries, want the last 9", got)
	}
}
