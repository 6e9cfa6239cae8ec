package admin

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/policy"
)

type object = map[string]any

func TestCrawlNamesInPaths(t *testing.T) {
	f := newFixture(t)
	names := []string{"100%", "a b+c", "a%2Fb", "a/b", "a/b/stats", "q?#>", "日本"}
	for _, name := range names {
		f.startCrawl(name)
	}
	for i, name := range names {
		var listed []string
		for _, c := range decode[[]crawlSummary](t, f.ok("GET /v1/crawls", "").Text) {
			listed = append(listed, c.Name)
		}
		if !slices.Equal(listed, names[i:]) {
			t.Errorf("got crawls %q, want %q", listed, names[i:])
		}
		path := "/v1/crawls/" + url.PathEscape(name)
		if got := decode[map[string]int](t, f.ok("GET "+path+"/stats", "").Text)["offsite/filtered"]; got != 1 {
			t.Errorf("%s: got offsite/filtered %d, want 1", name, got)
		}
		f.ok("DELETE "+path, "")
		checkProblem(t, f.do("GET "+path+"/stats", ""), http.StatusNotFound, name)
	}
}

func TestEmptyAnswersAreNotNull(t *testing.T) {
	f := newFixture(t)
	const crawl = "/v1/crawls/default"
	for path, want := range map[string]string{
		crawl + "/stats": "{}", crawl + "/hosts": "[]", crawl + "/hosts?sort=requests": "[]", crawl + "/frontier": "[]", "/v1/crawls": "[]",
	} {
		if got := f.ok("GET "+path, "").Text; got != want+"\n" {
			t.Errorf("%s: got %s, want %s", path, got, want)
		}
	}
}

func TestPaging(t *testing.T) {
	f := newFixture(t)
	f.Set(object{"DEPTH_PRIORITY": -1}) // deeper first
	var hosts, shallow []string
	for i := range 7 {
		hosts = append(hosts, fmt.Sprintf("h%d.a.test", i))
		shallow = append(shallow, "https://"+hosts[i]+"/next")
		f.Get("https://"+hosts[i]+"/", rig.Links("/next"))
	}
	f.Get(shallow[6], rig.Links("/deep"))
	for _, c := range []struct {
		list, field string
		want        []string
		pages       int
	}{
		{"hosts?limit=3", "host", hosts, 3},
		{"hosts?sort=host", "host", hosts, 1},
		{"hosts?sort=requests&limit=1", "host", hosts[6:], 1},
		{"frontier?limit=4", "url", append([]string{"https://h6.a.test/deep"}, shallow[:6]...), 2},
	} {
		var got []string
		pages := 0
		for path := "/v1/crawls/default/" + c.list; path != ""; pages++ {
			resp := f.ok("GET "+path, "")
			for _, item := range decode[[]object](t, resp.Text) {
				got = append(got, item[c.field].(string))
			}
			path = nextPage(resp)
		}
		if !slices.Equal(got, c.want) || pages != c.pages {
			t.Errorf("%s: got %q on %d pages, want %q on %d", c.list, got, pages, c.want, c.pages)
		}
	}
}

func TestExplain(t *testing.T) {
	f := newFixture(t)
	f.crawlSite()
	const crawl, site = "GET /v1/crawls/default/", "https://a.test/"
	snapshot := func() string {
		return f.ok(crawl+"stats", "").Text + f.ok(crawl+"hosts", "").Text + f.ok(crawl+"frontier", "").Text
	}
	type summary struct {
		Allowed, Fetched bool
		By, Referer      string
		Depth            int
		Path, Against    []string
	}
	before := snapshot()
	for target, want := range map[string]summary{
		site + "one":          {true, true, "", site, 1, []string{site, site + "one"}, nil},
		site + "queued":       {true, false, "", site, 1, []string{site, site + "queued"}, nil},
		site + "new?a=1&b=2":  {true, false, "", "", 0, []string{site + "new?a=1&b=2"}, nil},
		site + "three":        {false, false, "depth", site + "two", 3, []string{site, site + "one", site + "two", site + "three"}, []string{"depth"}},
		"https://never.test/": {false, false, "offsite", "", 0, []string{"https://never.test/"}, []string{"offsite"}},
	} {
		answer := decode[struct {
			policy.Explanation
			Kind string `json:"kind"`
		}](t, f.ok(crawl+"explain?url="+url.QueryEscape(target), "").Text)
		got := summary{answer.Allowed, answer.Fetched, answer.BlockedBy, answer.Referer, answer.Depth, answer.Path, nil}
		for _, verdict := range answer.Verdicts {
			if !verdict.Allowed {
				got.Against = append(got.Against, verdict.Middleware)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" || len(answer.Verdicts) != 5 {
			t.Errorf("%s: %d verdicts (-want +got):\n%s", target, len(answer.Verdicts), diff)
		}
	}
	if diff := cmp.Diff(before, snapshot()); diff != "" {
		t.Errorf("explaining changed the crawl:\n%s", diff)
	}
}
