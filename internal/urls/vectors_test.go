package urls

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/net/html"
	"golang.org/x/net/html/charset"

	"github.com/spidergate/spidergate/internal/testenv"
)

func readVectors[T any](t *testing.T, name string) (cases []T) {
	t.Helper()
	data, err := os.ReadFile(testenv.Shared(t, "vectors/"+name))
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(data, &cases); err != nil {
		t.Fatal(err)
	}
	return cases
}

func TestWebPlatformVectors(t *testing.T) {
	checked := 0
	for _, entry := range readVectors[any](t, "wpt-urltestdata.json") {
		tc, ok := entry.(map[string]any)
		if !ok {
			continue // a comment
		}
		input, _ := tc["input"].(string)
		baseText, _ := tc["base"].(string)
		href, _ := tc["href"].(string)
		// A base of another scheme is no base: it plays no part in an http(s) result.
		base, _ := Parse(baseText)
		want := webPart(href)
		if got, err := base.Resolve(input); got.String() != want {
			t.Errorf("%q from %q: got %q, %v; want %q", input, baseText, got, err, want)
		}
		if want != "" {
			checked++
		}
	}
	t.Logf("%d http(s) results", checked)
	if checked < 200 {
		t.Errorf("got %d http(s) results, want at least 200", checked)
	}
}

// hrefsIn returns the href and src values of an HTML text.
func hrefsIn(page []byte) (hrefs [][]byte) {
	for z := html.NewTokenizer(bytes.NewReader(page)); z.Next() != html.ErrorToken; {
		for _, attr := range z.Token().Attr {
			if attr.Key == "href" || attr.Key == "src" {
				hrefs = append(hrefs, []byte(attr.Val))
			}
		}
	}
	return hrefs
}

func TestCrawlerSpellings(t *testing.T) {
	type spelling struct {
		Page      string `json:"page_url"`
		Charset   string `json:"page_charset"`
		Base      string `json:"base_href"`
		Source    string `json:"href_source"`
		Requested map[string]string
	}
	rawByte, entity := regexp.MustCompile(`\\x[0-9a-fA-F]{2}`), regexp.MustCompile(`&#?\w+;`)
	checked := 0
	for _, tc := range readVectors[spelling](t, "url-spellings.json") {
		if strings.Contains(tc.Source, "&reg_id") {
			continue // crawlers differ on whether this is an entity
		}
		base, err := mustParse(t, tc.Page).Resolve(tc.Base)
		if err != nil {
			t.Fatal(err)
		}
		enc, _ := charset.Lookup(tc.Charset)
		r, href := newResolver(t, base.String(), enc), hrefsIn([]byte(`<a href="` + tc.Source + `">`))[0]
		primary, err := r.Resolve(href)
		if err != nil {
			t.Fatalf("%q: %v", href, err)
		}
		keys := r.Aliases([]string{primary.Key()}, href, primary)
		for client, requested := range tc.Requested {
			// wget knows few entities, and converts even escaped bytes from the page's encoding.
			wgetQuirk := entity.MatchString(tc.Source) || tc.Charset != "utf-8" && strings.Contains(tc.Source, "%")
			if client == "httrack" || client == "wget" && wgetQuirk {
				continue
			}
			requested = rawByte.ReplaceAllStringFunc(requested, func(escape string) string {
				raw, _ := strconv.Unquote(`"` + escape + `"`)
				return raw
			})
			if got := mustParse(t, requested).Key(); !slices.Contains(keys, got) {
				t.Errorf("%s on %q: got %q, want one of %q", client, tc.Source, got, keys)
			}
			checked++
		}
	}
	t.Logf("%d requests", checked)
	if checked < 900 {
		t.Errorf("got %d requests, want at least 900", checked)
	}
}

func realHrefs(t testing.TB) (hrefs [][]byte) {
	names, _ := filepath.Glob(filepath.Join(testenv.Shared(t, "pages"), "*.html"))
	for _, name := range names {
		page, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		hrefs = append(hrefs, hrefsIn(page)...)
	}
	return hrefs
}

func TestRealPagesSeldomNeedTheLibrary(t *testing.T) {
	hrefs, base, slow := realHrefs(t), mustParse(t, typicalBase), 0
	var r Resolver
	for _, href := range hrefs {
		checkResolve(t, &r, typicalBase, string(href))
		var ref reference
		if ref.split(string(href), &base) == nil && ref.hasAuthority {
			if _, _, plain := cutPlainAuthority(ref.authority); !plain {
				slow++
			}
		}
	}
	t.Logf("%d of %d hrefs need the library", slow, len(hrefs))
	if slow*200 >= len(hrefs) {
		t.Errorf("got %d of %d hrefs, want under 0.5%%", slow, len(hrefs))
	}
}

func BenchmarkRealPages(b *testing.B) {
	hrefs, r := realHrefs(b), newResolver(b, typicalBase, nil)
	var aliases []string
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		href := hrefs[i%len(hrefs)]
		if u, err := r.Resolve(href); err == nil {
			aliases = r.Aliases(aliases[:0], href, u)
		}
	}
}
