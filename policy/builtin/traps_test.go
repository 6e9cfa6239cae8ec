package builtin_test

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/internal/state"
	"github.com/spidergate/spidergate/internal/testenv"
	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/policy/policytest"
)

func TestTrapsInPaths(t *testing.T) {
	checkLinks(t, policytest.New(t, object{"TRAPS_ENABLED": true}, builtin.Traps), "http://a.test/", "traps",
		"/django/django/blob/main/django/ /2012/12/12/12 /a/b/a/b/a?x=/a/a /1/2/3/4/5/6/7/8/9/a/b/c/d/e/f/g/h/i/j/k/",
		"/a/a/a/a/a /a/b/a/b/%61/b/ /a//////b /1/2/3/4/5/6/7/8/9/a/b/c/d/e/f/g/h/i/j/k/l")
}

func TestTrapsTellVariantsFromItems(t *testing.T) {
	const links, variants, sessions, token = 30, 10, 5, "0123456789abcdef"
	for name, test := range map[string]struct {
		page, link string
		want       int
	}{
		"a calendar by query":      {"/cal?month=0", "/cal?month=%d", variants},
		"a calendar by path":       {"/cal/2027/01/", "/cal/2027/02/%d/", variants},
		"a calendar by ISO date":   {"/day-2027-01-01.html", "/day-2027-02-%02d.html", variants},
		"facets":                   {"/shop?size=s", "/shop?size=s&tag=%d", variants},
		"views of one item":        {"/item?id=1", "/item?id=1&view=%d", variants},
		"a bare query":             {"/x?0", "/x?%d", variants},
		"a short session id":       {"/a?sid=0", "/b?sid=%d", variants},
		"a token of any name":      {"/a?t=" + token, "/b?t=" + token + "%d", variants},
		"a session id":             {"/", "/b?PHPSESSID=" + token + "%d", sessions},
		"a session id in the path": {"/", "/b;jsessionid=" + token + "%d", sessions},
		"pages of one session":     {"/?sid=" + token, "/b?n=%d&sid=" + token, links},
		"items of a listing":       {"/list?page=2", "/item?n=%d", links},
		"items by UUID":            {"/list?id=" + token, "/item?id=" + token + "%d", links},
		"related items":            {"/item?id=0", "/item?id=%d", links},
		"one front controller":     {"/?paged=2", "/?p=%d", links},
		"numbered paths":           {"/item/0", "/item/%d", links},
		"a month's posts":          {"/2027/01/", "/2027/01/02/post-%d", links},
		"an index of archives":     {"/archive", "/2027/01/%d", links},
	} {
		t.Run(name, func(t *testing.T) {
			crawl := policytest.New(t, object{"TRAPS_ENABLED": true, "TRAPS_MAX_VARIANTS": variants}, builtin.Traps)
			var page strings.Builder
			for i := range links {
				fmt.Fprintf(&page, `<a href="`+test.link+`">`, i+1)
			}
			for range 2 { // links that were let through once stay so
				if got := links - len(crawl.Get("http://a.test"+test.page, page.String()).Dropped); got != test.want {
					t.Errorf("got %d links kept, want %d", got, test.want)
				}
			}
		})
	}
}

func TestTrapsEndAChainOfAnyShape(t *testing.T) {
	crawl := policytest.New(t, object{"TRAPS_ENABLED": true, "TRAPS_MAX_DEPTH": 1}, builtin.Traps)
	crawl.Get("http://a.test/", "<a href=/jan>")
	checkLinks(t, crawl, "http://a.test/jan", "traps", "", "/feb")
	checkScrapyStats(t, crawl, map[string]int64{"traps/filtered": 2, "traps/filtered/depth": 2})
}

func TestTrapsVerdictsHoldInAnotherProxy(t *testing.T) {
	store, err := state.OpenMemory(state.Options{CacheURLs: 100, MaxCrawls: 1})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	config := policy.Config{Middlewares: builtin.All(), Settings: object{"TRAPS_ENABLED": true, "TRAPS_MAX_VARIANTS": 1}}
	one, other := policytest.NewWith(t, config, policy.Options{Store: store}), policytest.NewWith(t, config, policy.Options{Store: store})
	one.Get("http://a.test/?n=0", "<a href=?n=1><a href=?n=2>")
	checkRefusedBy(t, other, "http://a.test/?n=2", policytest.Page{}, "traps")
	other.Get("http://a.test/?n=9", "<a href=?n=8>")
	checkRefusedBy(t, other, "http://a.test/?n=1", policytest.Page{}, "")
	other.Set(object{"TRAPS_MAX_VARIANTS": 5})
	checkRefusedBy(t, other, "http://a.test/?n=2", policytest.Page{}, "")
}

func TestTrapsDropNothingFromManuals(t *testing.T) {
	for _, dir := range []string{"/usr/share/doc/python3.11/html", "/usr/share/doc/postgresql-doc-15/html"} {
		t.Run(dir, func(t *testing.T) {
			if _, err := os.Stat(dir); err != nil {
				testenv.Missing(t, dir)
			}
			crawl, files, pages := policytest.New(t, object{"TRAPS_ENABLED": true}, builtin.Traps), os.DirFS(dir), 0
			err := fs.WalkDir(files, ".", func(path string, _ fs.DirEntry, err error) error {
				if err != nil || !strings.HasSuffix(path, ".html") {
					return err
				}
				html, err := fs.ReadFile(files, path)
				if got := crawl.Get("http://a.test/"+path, string(html)); got.Refused || got.Dropped != nil {
					t.Errorf("%s: got %v dropped %s, want none", path, got.Dropped, got.Reason)
				}
				pages++
				return err
			})
			if err != nil || pages < 500 {
				t.Errorf("got %d pages and error %v, want 500 or more", pages, err)
			}
		})
	}
}
