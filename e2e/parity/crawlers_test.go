package parity

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/e2e/rig"
)

// referersSeen returns the Referers that the origin saw for each URL, but for the two files that
// crawlers ask for unbidden.
func referersSeen(site *rig.Site) map[string][]string {
	seen := map[string][]string{}
	for _, hit := range site.Hits() {
		referer := hit.Header.Get("Referer")
		if !strings.HasSuffix(hit.URL, "/robots.txt") && !strings.HasSuffix(hit.URL, "/favicon.ico") && !slices.Contains(seen[hit.URL], referer) {
			seen[hit.URL] = append(seen[hit.URL], referer)
		}
	}
	return seen
}

func TestCrawlersFetchAllThatIsAllowedAndNoMore(t *testing.T) {
	t.Parallel()
	pages := randomWeb(4, forAnyOrder)
	if allowed := pages.allowed(false); len(allowed) < 25 || len(allowed) > len(pages)/2 {
		t.Fatalf("policy allows %d of %d URLs, which would show little", len(allowed), len(pages))
	}
	for name, crawl := range map[string]crawler{"wget": wget, "colly": colly, "Crawlee": crawlee, "Chromium": chromium, "unruly": unruly} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := rig.NewSite(t, pages)
			crawl(t, rig.Start(t, site.Config(), modelSettings), home)
			seen, allowed := referersSeen(site), pages.allowed(name == "colly" || name == "Crawlee")
			check(t, "URLs", slices.Sorted(maps.Keys(seen)), slices.Sorted(maps.Keys(allowed)))
			for url, referers := range seen {
				for _, got := range referers {
					if !slices.Contains(allowed[url], got) {
						t.Errorf("%s: got Referer %q, want one of %q", url, got, allowed[url])
					}
				}
			}
		})
	}
}

func TestOriginSeesExactlyWhatPolicyAllows(t *testing.T) {
	t.Parallel()
	const start = "https://a.test/start"
	pages := web{
		start: linksTo("/same", "http://a.test/plain", "https://www.a.test/sub", "https://off.test/", "/"+strings.Repeat("x", 100),
			"/missing", "/moved", "/leaves", "/open", "/private"),
		"https://a.test/same":    linksTo("/limit"),
		"https://a.test/limit":   {links: []link{{url: "/too-deep"}}, markup: `<img src="/picture"><img src="https://off.test/ad">`},
		"http://a.test/plain":    linksTo("http://b.test/cross", "https://a.test/upgraded"),
		"https://a.test/missing": {status: http.StatusNotFound, links: []link{{url: "/behind-an-error"}}},
		"https://a.test/moved":   redirectTo("https://b.test/arrived"),
		"https://b.test/arrived": linksTo("/after-redirect"),
		"https://a.test/leaves":  redirectTo("http://off.test/landing"),
		"https://a.test/open": {policy: "unsafe-url", links: []link{{url: "http://b.test/told"}},
			markup: `<a rel=noreferrer href="/hop">link</a>`},
		"https://a.test/hop":     redirectTo("/untold"),
		"https://a.test/private": {tagPolicy: "no-referrer", links: []link{{url: "/secret"}, {"/origin-only", "origin"}}},
	}
	want := map[string][]string{
		start:                           {""},
		"https://a.test/same":           {start},
		"https://a.test/limit":          {"https://a.test/same"},
		"https://a.test/picture":        {"https://a.test/limit"},
		"http://a.test/plain":           {""},
		"http://b.test/cross":           {"http://a.test/"},
		"https://a.test/upgraded":       {"http://a.test/"},
		"https://www.a.test/sub":        {home},
		"https://a.test/missing":        {start},
		"https://a.test/moved":          {start},
		"https://b.test/arrived":        {home},
		"https://b.test/after-redirect": {"https://b.test/arrived"},
		"https://a.test/leaves":         {start},
		"https://a.test/open":           {start},
		"http://b.test/told":            {"https://a.test/open"},
		"https://a.test/hop":            {""},
		"https://a.test/untold":         {""},
		"https://a.test/private":        {start},
		"https://a.test/secret":         {""},
		"https://a.test/origin-only":    {home},
	}
	for name, crawl := range map[string]crawler{"wget": wget, "unruly": unruly} {
		for _, blockedLinks := range []string{"rename", "keep"} {
			t.Run(name+"/"+blockedLinks, func(t *testing.T) {
				t.Parallel()
				site := rig.NewSite(t, pages)
				crawl(t, rig.Start(t, site.Config(), modelSettings, rig.Settings(rig.Object{"DEPTH_LIMIT": 2, "BLOCKED_LINKS": blockedLinks})), start)
				check(t, "Referers by URL", referersSeen(site), want)
			})
		}
	}
}

func TestPriorityChangesTheNextDecision(t *testing.T) {
	t.Parallel()
	const target = "https://a.test/too-deep-and-too-long"
	site := rig.NewSite(t, web{home: linksTo(first), first: linksTo(target)})
	proxy := rig.Start(t, site.Config(), rig.Settings(rig.Object{"DEPTH_LIMIT": 1, "URLLENGTH_LIMIT": len(target) - 1}))
	client := proxy.Client("") // whose tunnel stays open throughout
	rig.Get(t, client, home)
	rig.Get(t, client, first)
	for _, step := range []struct{ middleware, priority, want string }{
		{"depth", "900", "depth"}, {"urllength", "950", "urllength"}, {"urllength", "0", "depth"}, {"depth", "null", "httperror"},
	} {
		check(t, "URLs before "+step.want+" answers", site.URLs(), []string{home, first})
		proxy.API(http.MethodPut, "/v1/middlewares/"+step.middleware, `{"priority": `+step.priority+`}`, nil)
		check(t, "blocked by, with "+step.middleware+" at "+step.priority, rig.Get(t, client, target).BlockedBy(), step.want)
	}
	check(t, "URLs", site.URLs(), []string{home, first, target})
}
