package urls

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
)

func newResolver(t testing.TB, base string, enc encoding.Encoding) *Resolver {
	r := new(Resolver)
	r.Reset(mustParse(t, base), enc)
	return r
}

func TestQueryEncoding(t *testing.T) {
	for _, tc := range []struct{ charset, query, want string }{
		{"utf-8", "é", "%C3%A9"},
		{"utf-16le", "é", "%C3%A9"},
		{"windows-1252", "é&中", "%E9&%26%2320013%3B"},
		{"gbk", "中文", "%D6%D0%CE%C4"},
		{"shift_jis", "表", `%95\`},
		{"iso-2022-jp", "ぃa", "%1B$B$%23%1B(Ba"},
	} {
		strict, _ := htmlindex.Get(tc.charset)
		lenient, _ := charset.Lookup(tc.charset)
		for _, enc := range []encoding.Encoding{strict, lenient} {
			got, err := newResolver(t, "http://a.test/", enc).Resolve([]byte("é?" + tc.query))
			if want := "http://a.test/%C3%A9?" + tc.want; got.String() != want {
				t.Errorf("%s (%T): got %q, %v; want %q", tc.charset, enc, got, err, want)
			}
		}
	}
}

func TestAliases(t *testing.T) {
	latin1, _ := charset.Lookup("latin1")
	for name, tc := range map[string]struct {
		base, href string
		want       []string
	}{
		"ordinary":            {"/d/", "é.html?a=b", nil},
		"legacy query":        {"/d/", "?é", []string{"http://a.test/d/?%C3%A9"}},
		"backslash":           {"/d/", `a\b`, []string{"http://a.test/d/a%5Cb"}},
		"backslash in query":  {"/d/", `?a\b`, nil},
		"tab":                 {"/d/", "\ta\tb", []string{"http://a.test/d/a%09b"}},
		"double slash":        {"/d/", "a//b?//", []string{"http://a.test/d/a/b?//"}},
		"double slash, base":  {"/d//e/", "a", []string{"http://a.test/d/e/a"}},
		"double slash, root":  {"/d/", "/a//b", nil},
		"older IDNA":          {"/d/", "//faß.test/ß", []string{"http://fass.test/%C3%9F"}},
		"several differences": {"/", "a//b?é", []string{"http://a.test/a//b?%C3%A9", "http://a.test/a/b?%E9", "http://a.test/a/b?%C3%A9"}},
	} {
		r := newResolver(t, "http://a.test"+tc.base, latin1)
		primary, err := r.Resolve([]byte(tc.href))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		_, _ = r.Resolve([]byte(primary.String())) // a plain href in between must not hide aliases
		got, want := r.Aliases([]string{"kept"}, []byte(tc.href), primary), append([]string{"kept"}, tc.want...)
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestResultsOutliveHrefAndReset(t *testing.T) {
	var (
		r    Resolver
		href []byte
		got  []URL
		want []URL
	)
	for i := range 3000 {
		base := mustParse(t, "http://a.test/"+strconv.Itoa(i)+"/")
		text := []string{"", "//10.0.0." + strconv.Itoa(i%256) + "/"}[i%2] + strings.Repeat("| ", i%40*i%700)
		href = append(href[:0], text...)
		r.Reset(base, nil)
		u, err := r.Resolve(href)
		oneOff, oneOffErr := base.Resolve(text)
		if err != nil || oneOffErr != nil {
			t.Fatal(err, oneOffErr)
		}
		got, want = append(got, u), append(want, oneOff)
	}
	for i := range got {
		if got[i] != want[i] {
			t.Fatalf("link %d: got %#v, want %#v", i, got[i], want[i])
		}
	}
}

// Quadratic work on any of these would take minutes.
func TestHugeHrefs(t *testing.T) {
	huge := func(s string) string { return strings.Repeat(s, (2<<20)/len(s)) }
	r := newResolver(t, "http://a.test/b/c", nil)
	for name, tc := range map[string]struct{ href, want string }{
		"segments":    {huge("a/"), "http://a.test/b/" + huge("a/")},
		"dot files":   {huge(".a/"), "http://a.test/b/" + huge(".a/")},
		"climbing":    {huge("../") + "x", "http://a.test/x"},
		"up and down": {huge("aaaa/../"), "http://a.test/b/"},
		"backslashes": {huge(`a\`), "http://a.test/b/" + huge("a/")},
		"newlines":    {"x" + huge("\n") + "y", "http://a.test/b/xy"},
		"user info":   {"//" + huge("u@") + "b.test", "http://b.test/"},
		"host":        {"//" + huge("中文"), ""},
		"scheme":      {huge("a") + ":", ""},
	} {
		if got, err := r.Resolve([]byte(tc.href)); got.String() != tc.want {
			t.Errorf("%s: got %.40q, %v; want %.40q", name, got, err, tc.want)
		}
	}
}

func TestHugeBaseIsCopiedOnlySoOften(t *testing.T) {
	base := "http://a.test/" + strings.Repeat("a", 1<<20)
	r := newResolver(t, base, nil)
	for i := range 100 {
		_, err := r.Resolve([]byte("?x"))
		if want := i >= copyBudget/len(base); errors.Is(err, errLongBase) != want {
			t.Fatalf("link %d: got %v, want refusal %v", i, err, want)
		}
	}
	if _, err := r.Resolve([]byte("//b.test/")); err != nil {
		t.Errorf("a link with its own host: %v", err)
	}
	r.Reset(mustParse(t, base), nil)
	if _, err := r.Resolve([]byte("?x")); err != nil {
		t.Errorf("the next page: %v", err)
	}
}

var typicalHrefs = []struct{ name, href string }{
	{"relative", "some-story.html"},
	{"parent", "../../2019/other-story.html"},
	{"root", "/news/2020/some-story.html?page=2"},
	{"absolute", "https://www.example.org/news/2020/some-story.html"},
	{"address", "http://127.0.0.1:8080/news/2020/some-story.html"},
	{"fragment", "#top"},
	{"escapes", "/wiki/Caf%c3%a9 au lait"},
	{"mailto", "mailto:someone@example.com"},
}

const typicalBase = "https://www.example.com/news/2020/index.html"

func TestResolverDoesNotAllocatePerLink(t *testing.T) {
	r := newResolver(t, typicalBase, nil)
	for _, tc := range typicalHrefs {
		href := []byte(tc.href)
		got := testing.AllocsPerRun(1000, func() {
			if u, err := r.Resolve(href); err == nil {
				r.Aliases(nil, href, u)
			}
		})
		if got != 0 {
			t.Errorf("%s: got %v allocations, want 0", tc.name, got)
		}
	}
}

func BenchmarkResolver(b *testing.B) {
	for _, tc := range typicalHrefs {
		b.Run(tc.name, func(b *testing.B) {
			r, href := newResolver(b, typicalBase, nil), []byte(tc.href)
			b.ReportAllocs()
			for b.Loop() {
				_, _ = r.Resolve(href)
			}
		})
	}
}
