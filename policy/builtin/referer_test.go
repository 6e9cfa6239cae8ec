package builtin_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/policy/policytest"
)

const refererPage, refererOrigin = "https://a.test/page?q", "https://a.test/"

var refererRoutes = [...]struct{ from, to string }{
	{"https://a.test", "https://a.test"}, {"https://a.test", "https://b.test"}, {"https://a.test", "https://a.test:8443"},
	{"https://a.test", "http://a.test"}, {"http://a.test", "https://a.test"}, {"http://a.test", "http://b.test"},
}

// What each policy tells on each route: 2 is the whole URL, 1 its origin and 0 nothing.
var refererTable = map[string][len(refererRoutes)]int{
	"no-referrer":                     {0, 0, 0, 0, 0, 0},
	"no-referrer-when-downgrade":      {2, 2, 2, 0, 2, 2},
	"same-origin":                     {2, 0, 0, 0, 0, 0},
	"origin":                          {1, 1, 1, 1, 1, 1},
	"strict-origin":                   {1, 1, 1, 0, 1, 1},
	"origin-when-cross-origin":        {2, 1, 1, 1, 1, 1},
	"strict-origin-when-cross-origin": {2, 1, 1, 0, 1, 1},
	"unsafe-url":                      {2, 2, 2, 2, 2, 2},
	"scrapy-default":                  {2, 2, 2, 0, 2, 2},
	"":                                {2, 1, 1, 0, 1, 1},
}

func pageWithPolicy(header, html string) policytest.Page {
	return policytest.Page{Header: http.Header{"Referrer-Policy": {header}}, Body: html}
}

// Each way to choose a policy, with each policy, under each ceiling, filled in and as sent.
func TestRefererTable(t *testing.T) {
	for ceiling, ceilingTells := range refererTable {
		crawl, n := policytest.New(t, map[string]any{"REFERRER_POLICY": ceiling}, builtin.Referer), 0
		for chosen, tells := range refererTable {
			for _, way := range []string{"header", "tag", "attribute", "meta"} {
				for i, route := range refererRoutes {
					n++
					from, to := fmt.Sprint(route.from, "/page?", n), fmt.Sprint(route.to, "/link?", n)
					by := map[string]string{way: chosen}
					crawl.Fetch(from, pageWithPolicy(by["header"],
						fmt.Sprintf("<meta name=referrer content=%q><a referrerpolicy=%q href=%q>", by["tag"], by["attribute"], to)))
					told := tells[i]
					if chosen == "" || chosen == "scrapy-default" && way != "meta" { // a site cannot name Scrapy's
						told = ceilingTells[i]
					} else if ceiling != "" {
						told = min(told, ceilingTells[i])
					}
					want := [...]string{"", route.from + "/", from}[told]
					meta := []string{policy.MetaHeader, fmt.Sprintf(`{"referrer_policy": %q}`, by["meta"])}
					for _, headers := range [][]string{meta, append([]string{"Referer", from}, meta...)} {
						if got := crawl.Get(to, "", headers...).Sent.Get("Referer"); got != want {
							t.Fatalf("%q by %s, ceiling %q, %s to %s, sending %q: got %q, want %q", chosen, way, ceiling, from, to, headers, got, want)
						}
					}
				}
			}
		}
	}
}

func TestRefererPrecedence(t *testing.T) {
	for name, test := range map[string]struct{ header, head, attributes, meta, want string }{
		"the header's last known name": {header: "no-referrer, UNSAFE-URL, new-policy", want: refererPage},
		"a tag beats the header":       {header: "unsafe-url", head: "<meta name=referrer content=origin>", want: refererOrigin},
		"an older keyword":             {head: "<meta name=Referrer content=Never>"},
		"an attribute beats a tag":     {head: "<meta name=referrer content=no-referrer>", attributes: "referrerpolicy=unsafe-url", want: refererPage},
		"an unknown attribute":         {header: "no-referrer", attributes: "referrerpolicy=always"},
		"noreferrer beats those":       {attributes: `rel="noopener NoReferrer" referrerpolicy=unsafe-url`},
		"the request beats the page":   {header: "unsafe-url", meta: "scrapy.spidermiddlewares.referer.OriginPolicy", want: refererOrigin},
	} {
		t.Run(name, func(t *testing.T) {
			crawl := policytest.New(t, nil, builtin.Referer)
			crawl.Fetch(refererPage, pageWithPolicy(test.header, test.head+"<a href=//b.test/ "+test.attributes+">"))
			got := crawl.Get("https://b.test/", "", policy.MetaHeader, fmt.Sprintf(`{"referrer_policy": %q}`, test.meta))
			if got := got.Sent.Get("Referer"); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestRefererSentByTheCrawler(t *testing.T) {
	long := "https://b.test/" + strings.Repeat("x", 4096)
	for name, test := range map[string]struct{ url, sent, want string }{
		"loses user info and fragment":           {"/loose", "https://u:p@a.test/page?q#top", refererPage},
		"is not lengthened":                      {"/loose", refererOrigin, refererOrigin},
		"obeys its own page, not the first":      {"/loose", "https://a.test/private", ""},
		"obeys its own link, not the first":      {"/loose", "https://a.test/careful", ""},
		"obeys its page for an unseen URL":       {"/unseen", "https://a.test/private", ""},
		"from an unknown page gets the default":  {"/unseen", "https://c.test/secret", "https://c.test/"},
		"and borrows no other page's permission": {"/loose", "https://c.test/secret", "https://c.test/"},
		"but is held to its restriction":         {"/tight", "https://c.test/secret", ""},
		"is removed if it is no http URL":        {"/loose", "file:///home/me/list.html", ""},
		"is cut to its origin if very long":      {"/unseen", long, "https://b.test/"},
	} {
		t.Run(name, func(t *testing.T) {
			crawl := policytest.New(t, nil, builtin.Referer)
			crawl.Fetch(refererPage, pageWithPolicy("unsafe-url", "<a href=//b.test/loose><a rel=noreferrer href=//b.test/tight>"))
			crawl.Fetch("https://a.test/private", pageWithPolicy("no-referrer", "<a href=//b.test/loose>"))
			crawl.Fetch("https://a.test/careful", pageWithPolicy("unsafe-url", "<a rel=noreferrer href=//b.test/loose>"))
			if got := crawl.Get("https://b.test"+test.url, "", "Referer", test.sent).Sent.Get("Referer"); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

// After a redirect, Scrapy sends the URL that redirected, wget the page, and others nothing.
func TestRefererAcrossRedirects(t *testing.T) {
	const second = "https://b.test/second"
	for name, test := range map[string]struct {
		header, attributes, redirectHeader, target string
		want, wantOfRedirector                     string
	}{
		"the default":                {target: "https://c.test/", want: refererOrigin, wantOfRedirector: "https://b.test/"},
		"a downgrade":                {target: "http://c.test/"},
		"trimmed once, trimmed ever": {target: "https://a.test/back", want: refererOrigin, wantOfRedirector: "https://b.test/"},
		"the page's permission":      {header: "unsafe-url", target: "http://c.test/", want: refererPage, wantOfRedirector: second},
		"the page's restriction":     {header: "no-referrer", target: "https://b.test/end"},
		"the link's restriction":     {header: "unsafe-url", attributes: "rel=noreferrer", target: "https://b.test/end"},
		"the link's trimming": {header: "unsafe-url", attributes: "referrerpolicy=origin", target: "https://b.test/end",
			want: refererOrigin, wantOfRedirector: "https://b.test/"},
		"a redirect can tighten": {header: "unsafe-url", redirectHeader: "no-referrer", target: "https://c.test/"},
		"but not win back":       {redirectHeader: "unsafe-url", target: "https://c.test/", want: refererOrigin, wantOfRedirector: second},
	} {
		for _, sends := range []string{"nothing", "the page", "the redirector"} {
			t.Run(name+", sending "+sends, func(t *testing.T) {
				crawl := policytest.New(t, nil, builtin.Referer)
				crawl.Fetch(refererPage, pageWithPolicy(test.header, "<a href=//b.test/first "+test.attributes+">"))
				referer := func(previous string) []string {
					return map[string][]string{"the page": {"Referer", refererPage}, "the redirector": {"Referer", previous}}[sends]
				}
				crawl.Fetch("https://b.test/first", redirectPage(second), referer(refererPage)...)
				redirect := redirectPage(test.target)
				redirect.Header.Set("Referrer-Policy", test.redirectHeader)
				crawl.Fetch(second, redirect, referer("https://b.test/first")...)
				want := test.want
				if sends == "the redirector" {
					want = test.wantOfRedirector
				}
				if got := crawl.Get(test.target, "", referer(second)...).Sent.Get("Referer"); got != want {
					t.Errorf("got %q, want %q", got, want)
				}
			})
		}
	}
}

func TestRefererOfAStartRequestIsNotMadeUp(t *testing.T) {
	crawl := policytest.New(t, map[string]any{"START_URLS": refererOrigin}, builtin.Referer)
	crawl.Get(refererPage, "<a href=/>")
	for _, url := range []string{refererOrigin, "https://a.test/moved"} {
		if got := crawl.Fetch(url, redirectPage("/moved")).Sent["Referer"]; got != nil {
			t.Errorf("%s: got %q, want none", url, got)
		}
	}
}

func TestRefererDisabled(t *testing.T) {
	crawl := policytest.New(t, map[string]any{"REFERER_ENABLED": false}, builtin.Referer)
	crawl.Fetch(refererPage, pageWithPolicy("origin", "<a href=/1>"))
	for want, headers := range map[string][]string{"": nil, refererPage: {"Referer", refererPage}} {
		if got := crawl.Get("https://a.test/1", "", headers...).Sent.Get("Referer"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// Crawlee names the URL that redirected, and cuts it to its origin across origins.
func TestRefererTrimmedByTheCrawlerAfterARedirect(t *testing.T) {
	crawl := policytest.New(t, nil, builtin.Referer)
	crawl.Get(refererOrigin, "<a rel=noreferrer href=/old>")
	crawl.Fetch("https://a.test/old", redirectPage("https://b.test/"))
	if got := crawl.Get("https://b.test/", "", "Referer", "https://a.test").Sent["Referer"]; got != nil {
		t.Errorf("got %q, want none", got)
	}
}
