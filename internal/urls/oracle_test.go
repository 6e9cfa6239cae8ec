package urls

import (
	"errors"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	whatwg "github.com/nlnwa/whatwg-url/url"
)

var bases = []string{
	"", "http://a.test/", "https://a.test:8443/b/c/d.html?q=1", "http://[::1]/b//%7e|/?", "https://a.test/b/c/",
	"http://a.test/b//c/d", "http://a.test/b/?",
}

var acePrefix = regexp.MustCompile(`(?i)x\s*n\s*-\s*-`)

// webPart returns what a URL holds of a serialised http(s) URL, and "" for any other.
func webPart(href string) string {
	scheme, rest, _ := strings.Cut(href, "://")
	if scheme != "http" && scheme != "https" {
		return ""
	}
	rest, _, _ = strings.Cut(rest, "#")
	rest = rest[strings.LastIndexByte(rest[:strings.IndexByte(rest, '/')], '@')+1:]
	return scheme + "://" + rest
}

// checkResolve holds both ways to resolve equal to each other and to the library, keys stable,
// and the short cut in Aliases harmless.
func checkResolve(t *testing.T, r *Resolver, baseText, href string) {
	t.Helper()
	base, _ := Parse(baseText)
	r.Reset(base, nil)
	got, err := r.Resolve([]byte(href))
	if oneOff, oneOffErr := base.Resolve(href); oneOff != got || (err == nil) != (oneOffErr == nil) {
		t.Fatalf("%q from %q: Resolver got %#v, %v; URL got %#v, %v", href, base, got, err, oneOff, oneOffErr)
	}
	if raw := r.ResolveMarkup([]byte(href)); !raw.IsZero() {
		beforeFragment, _, _ := strings.Cut(href, "#")
		if raw != got || strings.Contains(beforeFragment, "&") || classify(beforeFragment)&nonASCII != 0 || r.appendAliases(nil, href, got.Key()) != nil {
			t.Fatalf("%q from %q: ResolveMarkup got %#v; want nothing, or %#v if it is plain", href, base, raw, got)
		}
	}
	// The library turns bytes that are not UTF-8 into U+FFFD, and has no limit on hosts.
	if utf8.ValidString(href) && !errors.Is(err, errLongHost) {
		want := ""
		if u, err := whatwg.ParseRef(baseText, href); err == nil {
			want = webPart(u.Href(true))
		}
		// The library refuses bad punycode in an ASCII host, and the Standard's vectors do not.
		if want == "" && strings.Contains(got.Host(), "xn--") && acePrefix.MatchString(href) {
			checkResolve(t, new(Resolver), baseText, acePrefix.ReplaceAllString(href, "ab--"))
		} else if got.String() != want {
			t.Fatalf("%q from %q: got %q, %v; want %q", href, base, got, err, want)
		}
	}
	if err != nil || len(got.Authority()) > maxAuthority {
		return
	}
	if again := mustParse(t, got.String()); again != got {
		t.Fatalf("%q from %q: got %#v, which parses to %#v", href, base, got, again)
	}
	if key := mustParse(t, got.Key()); key.Key() != got.Key() || key.String() != got.Key() {
		t.Fatalf("%q from %q: the key %q parses to %#v", href, base, got.Key(), key)
	}
	aliases, want := r.Aliases(nil, []byte(href), got), r.appendAliases(nil, href, got.Key())
	if len(aliases) != len(want) {
		t.Fatalf("%q from %q: got aliases %q, want %q", href, base, aliases, want)
	}
}

func TestResolveEqualsLibrary(t *testing.T) {
	starts := []string{"", "", "", "/", "//", "http://", "https://", "HTTP:", "https:", "http:/", "//a.test", "//b.test:", "../",
		"https://a.test/", "http://b.test/", "//a.test/", "../../"}
	pieces := append(strings.Fields(`/ / / / // \ . .. ./ ../ /. /.. %2e %2E%2e ? ? # : @ a b.test Z 0 1 80 443 65536 0x
		% %4 %41 %2f %2F %C3 %2E %zz é ß 中 longer-segment xn-- xn--bcher-kva [::1] [ ] - _ ~ + | ^ ' " < { & = ; http: ftp:`),
		" ", "\t", "\n", "\x00", "\x7f", "`", "\xe9")
	random := rand.New(rand.NewPCG(1, 2))
	var r Resolver
	for range 80_000 {
		href := starts[random.IntN(len(starts))]
		for range random.IntN(8) {
			href += pieces[random.IntN(len(pieces))]
		}
		checkResolve(t, &r, bases[random.IntN(len(bases))], href)
	}
}

func TestEveryByteEqualsLibrary(t *testing.T) {
	var r Resolver
	for c := range rune(256) {
		for _, shape := range []string{"_", "a_b:c", "/a_b", "?a_b", "//a_b.test", "//a._", "//a:1_", "//a_@b", "/%_0", "//a_b.test/", "//a._/", "/%2_", "/a/_", "_a", "../_a"} {
			checkResolve(t, &r, bases[2], strings.Replace(shape, "_", string(c), 1))
		}
	}
}

func FuzzResolve(f *testing.F) {
	for i, href := range []string{"http://u@a.test:81/b?c#d", "../a/%2e/b c", "//faß.test", `\\[::1]\a`, "?é%7e", "https:0x7f.1"} {
		f.Add(uint8(i), href)
	}
	f.Fuzz(func(t *testing.T, base uint8, href string) {
		checkResolve(t, new(Resolver), bases[int(base)%len(bases)], href)
	})
}
