package urls

import (
	"errors"
	"strings"
	"testing"

	whatwg "github.com/nlnwa/whatwg-url/url"
)

func mustParse(t testing.TB, raw string) URL {
	t.Helper()
	u, err := Parse(raw)
	if err != nil {
		t.Fatalf("Parse(%q): %v", raw, err)
	}
	return u
}

func TestParts(t *testing.T) {
	type parts struct {
		scheme, origin, authority, host string
		port                            int
		path, query                     string
		secure                          bool
	}
	for raw, want := range map[string]parts{
		"http://a.test":                  {"http", "http://a.test", "a.test", "a.test", 80, "/", "", false},
		"HTTPS://u:p@A.test.:443/x?y?#z": {"https", "https://a.test.", "a.test.", "a.test", 443, "/x", "y?", true},
		"https://bücher.test:80/?":       {"https", "https://xn--bcher-kva.test:80", "xn--bcher-kva.test:80", "xn--bcher-kva.test", 80, "/", "", true},
		"http://0x7f.1:8080/a/b":         {"http", "http://127.0.0.1:8080", "127.0.0.1:8080", "127.0.0.1", 8080, "/a/b", "", false},
		"http://[0:0::1]:81/":            {"http", "http://[::1]:81", "[::1]:81", "::1", 81, "/", "", false},
		"http://[::ffff:10.0.0.1]/":      {"http", "http://[::ffff:a00:1]", "[::ffff:a00:1]", "10.0.0.1", 80, "/", "", false},
		"not a URL":                      {},
	} {
		u, err := Parse(raw)
		got := parts{u.Scheme(), u.Origin(), u.Authority(), u.Host(), u.Port(), u.Path(), u.Query(), u.Secure()}
		if bad := want == (parts{}); got != want || u.IsZero() != bad || (err != nil) != bad {
			t.Errorf("Parse(%q): got %+v, %v; want %+v", raw, got, err, want)
		}
	}
}

func TestKey(t *testing.T) {
	for name, tc := range map[string]struct{ target, want string }{
		"empty query":         {"/a?", "/a"},
		"query of one ?":      {"/a??", "/a??"},
		"unreserved decoded":  {"/%7e%41%2d?%5F%30", "/~A-?_0"},
		"other escapes kept":  {"/a%2fb%3b?%26%2b", "/a%2Fb%3B?%26%2B"},
		"delimiters kept":     {"//:@!$&()*+,;=?b=/?&a=+%20", "//:@!$&()*+,;=?b=/?&a=+%20"},
		"all else escaped":    {`/|^[]'?|^{}\`, "/%7C%5E%5B%5D%27?%7C%5E%7B%7D%5C"},
		"stray percent":       {"/100%/%zz%4?%", "/100%25/%25zz%254?%25"},
		"no double decoding":  {"/%2541/%%34%31", "/%2541/%2541"},
		"raw bytes":           {"/caf\xe9?\xd6\xd0\xff", "/caf%E9?%D6%D0%FF"},
		"escaped dot segment": {"/a/b/%2E%2e/c", "/a/c"},
	} {
		const origin = "http://a.test"
		if got := mustParse(t, origin+tc.target).Key(); got != origin+tc.want {
			t.Errorf("%s: got %q, want %q", name, got, origin+tc.want)
		}
	}
}

func TestErrors(t *testing.T) {
	for raw, want := range map[string]string{
		"mailto:a@b.test":      ErrScheme.Error(),
		" Java\nScript:go()":   ErrScheme.Error(),
		"/path":                "not an absolute URL",
		"http://user@/":        "the host is missing",
		"http://a b/":          `bad host or port "a b"`,
		"http://a.test:65536/": `bad host or port "a.test:65536"`,
		"http://" + strings.Repeat("a", maxAuthority+1): "longer than 1024 bytes",
	} {
		_, err := Parse(raw)
		if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, ErrScheme) != (want == ErrScheme.Error()) {
			t.Errorf("Parse(%.40q): got %v, want %q", raw, err, want)
		}
	}
}

func TestLibraryPanicIsAnError(t *testing.T) {
	_, err := parseAuthority("a.test", func(string) (*whatwg.Url, error) { panic("boom") })
	if err == nil || !strings.Contains(err.Error(), "boom") {
		t.Errorf("got %v, want an error that names the panic", err)
	}
}

func TestParseHost(t *testing.T) {
	type result struct {
		host string
		port int
	}
	for text, want := range map[string]result{
		"Example.COM.\r\n": {"example.com", 0},
		"example.com:80":   {"example.com", 80},
		"Bücher.test:443":  {"xn--bcher-kva.test", 443},
		"0:0::1":           {"::1", 0},
		"[::1]":            {"::1", 0},
		"[::1]:80":         {"::1", 80},
		"2130706433:8080":  {"127.0.0.1", 8080},
		"::ffff:127.0.0.1": {"127.0.0.1", 0},
	} {
		host, port, err := ParseHost(text)
		if got := (result{host, port}); err != nil || got != want {
			t.Errorf("ParseHost(%q): got %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", ".", ":80", "a:", "a:0", "a:x", "a:65536", "a/b", "u@a", "a b", "a\nb", "http://a", "fe80::1%eth0"} {
		if host, port, err := ParseHost(text); err == nil {
			t.Errorf("ParseHost(%q): got %q, %d; want an error", text, host, port)
		}
	}
}

func TestParseOfCanonicalURLDoesNotAllocate(t *testing.T) {
	for _, raw := range []string{
		"https://a.test/b/c.html?d=e", "http://a.test:8080/a%20b/.well-known", "http://127.0.0.1:81/",
		"http://[::1]/", "https://xn--bcher-kva.test/", "http://a.test/" + strings.Repeat("a", 2000),
	} {
		if got := testing.AllocsPerRun(20, func() { mustParse(t, raw) }); got != 0 {
			t.Errorf("Parse(%.40q): got %v allocations, want 0", raw, got)
		}
	}
}

func BenchmarkParse(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		_, _ = Parse("https://www.example.com/news/2020/some-story.html?page=2")
	}
}
