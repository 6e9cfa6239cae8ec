package policy_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/policy/policytest"
)

// A lineageStep is a request, the origin's answer, and what must come of it: "depth N", or the name
// of whoever refuses it. A URL that starts with "/" is on http://a.test.
type lineageStep struct {
	url     string
	page    policytest.Page
	headers []string
	want    string
}

func lineageGet(url, html, want string, headers ...string) lineageStep {
	return lineageStep{url, policytest.Page{Body: html}, headers, want}
}

func lineageMove(url, location, want string, headers ...string) lineageStep {
	return lineageStep{url, policytest.Page{Status: http.StatusFound, Header: http.Header{"Location": {location}}}, headers, want}
}

func (s lineageStep) run(t *testing.T, crawl *policytest.Crawl) {
	t.Helper()
	if strings.HasPrefix(s.url, "/") {
		s.url = "http://a.test" + s.url
	}
	result := crawl.Fetch(s.url, s.page, s.headers...)
	got := fmt.Sprint("depth ", result.Depth)
	if result.Refused {
		got = result.BlockedBy
	}
	if got != s.want {
		t.Fatalf("%s: got %s (%s), want %s", s.url, got, result.Reason, s.want)
	}
}

func TestLineage(t *testing.T) {
	type settings = map[string]any
	type steps = []lineageStep
	get, move := lineageGet, lineageMove
	const home, meta, dest = "http://a.test/", policy.MetaHeader, "Sec-Fetch-Dest"
	limited := settings{"DEPTH_LIMIT": 1}
	strict := settings{"UNKNOWN_URLS": "refuse", "START_URLS": home}
	toLimit := func(html string, then ...lineageStep) steps {
		return append(steps{get("/", `<a href=/1>`, "depth 0"), get("/1", html, "depth 1")}, then...)
	}
	const atLimit = "http://a.test/1"
	stylesheet := policytest.Page{Header: http.Header{"Content-Type": {"text/css"}}}

	for name, test := range map[string]struct {
		settings settings
		steps    steps
	}{
		"robots.txt with a query is an ordinary URL": {limited, toLimit(`<a href="/robots.txt?page=2">`, get("/robots.txt?page=2", "", "depth"))},
		"a prefetched page is as deep as its link":   {limited, toLimit(`<link rel=prefetch href=/2><a href=/2>`, get("/2", "", "depth"))},
		"an unknown URL is a start request":          {nil, steps{get("/x", "", "depth 0")}},
		"depth carries across hosts and schemes": {nil, toLimit(`<a href=https://b.test/>`,
			get("https://b.test/", "", "depth 2"))},
		"a crawler gains nothing by ignoring the rewrite": {limited, toLimit(`<a href=/2>`,
			get("/2", "", "depth"), get("/2", "", "depth", "Referer", home), get("/2", "", "depth", dest, "image"))},
		"or by spelling the URL another way": {limited, toLimit(`<a href="/~x#top">`,
			get("HTTP://A.TEST:80/./%7ex?", "", "depth"))},
		"a link back does not deepen the start": {limited, toLimit(`<a href=/>`, get("/", "", "depth 0"))},
		"the least depth wins": {limited, toLimit(`<a href=/2>`,
			get("/2", "", "depth"), get("/other", `<a href=/2>`, "depth 0"), get("/2", "", "depth 1"),
			get("/1", `<a href=/2>`, "depth 1"), get("/2", "", "depth 1"))},
		"START_URLS come before a recorded link": {settings{"DEPTH_LIMIT": 1, "START_URLS": "http://a.test/2"},
			toLimit(`<a href=/2>`, get("/2", `<a href=/3>`, "depth 0"), get("/3", "", "depth 1"),
				get("/unseen", "", "depth 1", "Referer", "http://a.test/2"))},
		"an unseen URL is the child of its Referer, and stays so": {nil, toLimit("",
			get("/x", "", "depth 2", "Referer", atLimit), get("/x", "", "depth 2"))},
		"even if it was refused": {limited, toLimit("",
			get("/x", "", "depth", "Referer", atLimit), get("/x", "", "depth"))},
		"an unknown Referer is no parent": {nil, toLimit("", get("/x", "", "depth 0", "Referer", "http://b.test/"))},

		"UNKNOWN_URLS refuses only what has no lineage": {strict, toLimit("",
			get("/x", "", "lineage"), get("/x", "", "lineage", "Referer", "http://a.test/x"), get("/x", "", "lineage", dest, "image"),
			get("/x", "", "depth 2", "Referer", atLimit))},
		"a refused unknown URL can be linked later": {strict, steps{
			get("/1", "", "lineage"), get("/", `<a href=/1>`, "depth 0"), get("/1", "", "depth 1")}},

		"redirects keep the depth": {limited, steps{get("/", `<a href=/1>`, "depth 0"),
			move("/1", "moved", "depth 1"), move("/moved", "//b.test/", "depth 1"),
			get("http://b.test/", `<a href=/2>`, "depth 1"), get("http://b.test/2", "", "depth")}},
		"a redirect is a shorter path": {limited, steps{get("/", `<a href=/1><a href=/r>`, "depth 0"),
			get("/1", `<a href=/2>`, "depth 1"), move("/r", "/2", "depth 1"), get("/2", "", "depth 1")}},
		"a redirect off site is refused for that, not for the depth of a link": {settings{"DEPTH_LIMIT": 1, "ALLOWED_DOMAINS": "a.test"},
			steps{get("/", `<a href=/1><a href=/r>`, "depth 0"), get("/1", `<a href=//b.test/>`, "depth 1"),
				move("/r", "//b.test/", "depth 1"), get("http://b.test/", "", "offsite")}},
		"but costs no deeper page its embed": {settings{"ALLOWED_DOMAINS": "a.test", "EMBED_DOMAINS": "cdn.test"}, toLimit(`<img src=//cdn.test/>`,
			move("/r", "//cdn.test/", "depth 0"), get("http://cdn.test/", "", "depth 1"))},
		"a meta refresh keeps the depth": {limited, toLimit(`<meta http-equiv=refresh content="0; url=/next"><a href=/next>`,
			get("/next", "", "depth 1"))},
		"a Refresh header keeps the depth": {limited, steps{get("/", `<a href=/1>`, "depth 0"),
			{url: "/1", page: policytest.Page{Header: http.Header{"Refresh": {"5; URL='/next'"}}}, want: "depth 1"},
			get("/next", "", "depth 1")}},

		"embeds keep the depth": {limited, toLimit(
			`<img src=/i srcset="/i2 2x"><script src=/s></script><link rel=stylesheet href=/c><video src=/v></video><a href=/i>`,
			get("/i", "", "depth 1"), get("/i2", "", "depth 1"), get("/s", "", "depth 1"), get("/c", "", "depth 1"), get("/v", "", "depth 1"))},
		"a frame's links are deeper": {limited, toLimit(`<iframe src=/f></iframe>`,
			get("/f", `<a href=/2>`, "depth 1"), get("/2", "", "depth"))},
		"what a stylesheet refers to is an embed": {limited, toLimit(`<link rel=stylesheet href=/c>`,
			lineageStep{url: "/c", page: stylesheet, want: "depth 1"}, get("/font", "", "depth 1", "Referer", "http://a.test/c"))},
		"Sec-Fetch-Dest tells an embed from a link": {limited, toLimit("",
			get("/i", "", "depth 1", "Referer", atLimit, dest, "image"), get("/xhr", "", "depth 1", "Referer", atLimit, dest, "empty"),
			get("/d", "", "depth", "Referer", atLimit, dest, "document", "Accept", "image/png"))},
		"over plain HTTP, where browsers send none, Accept does": {limited, toLimit("",
			get("/i", "", "depth 1", "Referer", atLimit, "Accept", "image/avif,*/*;q=0.8"),
			get("/c", "", "depth 1", "Referer", atLimit, "Accept", "text/css,*/*;q=0.1"),
			get("/d", "", "depth", "Referer", atLimit, "Accept", "text/html,image/avif"))},
		"the redirect of an embed with no known page is an embed": {settings{"ALLOWED_DOMAINS": "a.test", "EMBED_DOMAINS": "cdn.test"},
			steps{move("/i", "http://cdn.test/i", "depth 0", dest, "image"), get("http://cdn.test/i", "", "depth 0")}},

		"robots.txt is not refused for its depth": {limited, toLimit(`<a href=/robots.txt>`,
			get("/robots.txt", "", "depth 0", "Referer", atLimit))},
		"nor for its lineage, nor is its redirect": {strict, steps{
			move("/robots.txt", "/rules", "depth 0"), get("/rules", "", "depth 0")}},
		"a redirect of robots.txt resets no depth": {limited, toLimit(`<a href=/2>`,
			move("/robots.txt", "/2", "depth 0"), get("/2", "", "depth"))},
		"nor does the page that it leads to give its links a depth": {limited, toLimit(`<a href=/2>`,
			move("http://b.test/robots.txt", "/", "depth 0"), get("http://b.test/", `<a href=http://a.test/2>`, "depth 0"), get("/2", "", "depth"))},
		"nor does that page become known": {strict, steps{move("http://b.test/robots.txt", "/", "depth 0"),
			get("http://b.test/", `<a href=/x>`, "depth 0"), get("http://b.test/x", "", "lineage"), get("http://b.test/", "", "lineage")}},
		"a crawler that was after that page keeps its lineage": {limited, steps{move("/robots.txt", "/", "depth 0"),
			get("/", `<a href=/1>`, "depth 0"), get("/1", "", "depth 1")}},
		"the robots.txt of a start URL is not off site": {settings{"START_URLS": home, "ALLOWED_DOMAINS": "b.test"}, steps{
			get("/robots.txt", "", "depth 0"), get("http://c.test/robots.txt", "", "offsite")}},
		"an unknown URL that a rule forbids is refused by that rule": {
			settings{"UNKNOWN_URLS": "refuse", "START_URLS": home, "ALLOWED_DOMAINS": "a.test"},
			steps{get("/", `<a href=http://c.test/>`, "depth 0"), get("http://c.test/", "", "offsite"), get("/other", "", "lineage")}},
		"nor does it deepen the start page": {limited, steps{move("/robots.txt", "/", "depth 0"),
			get("/", `<a href=/>`, "depth 0"), get("/", "", "depth 0")}},

		"the links of a response sent to an errback have their depth": {limited, steps{get("/", `<a href=/1>`, "depth 0"),
			{"/1", policytest.Page{Status: http.StatusNotFound, Body: `<a href=/2>`}, []string{meta, `{"errback": true}`}, "depth 1"},
			get("/2", "", "depth")}},
		"depth_reset is ignored without TRUST_META": {limited, toLimit(`<a href=/2>`,
			get("/2", "", "depth", meta, `{"depth_reset": true}`))},
		"and starts the count again with it": {settings{"DEPTH_LIMIT": 1, "TRUST_META": true}, toLimit(`<a href=/2>`,
			get("/2", `<a href=/3>`, "depth 0", meta, `{"depth_reset": true}`), get("/3", "", "depth 1"))},
	} {
		t.Run(name, func(t *testing.T) {
			crawl := policytest.New(t, test.settings, builtin.All()...)
			for _, step := range test.steps {
				step.run(t, crawl)
			}
		})
	}
}

func TestLineageEndsChainsThatKeepTheirDepth(t *testing.T) {
	redirect := func(url, next, want string) lineageStep { return lineageMove(url, next, want) }
	page := func(format string) func(url, next, want string) lineageStep {
		return func(url, next, want string) lineageStep { return lineageGet(url, fmt.Sprintf(format, next), want) }
	}
	const endless = 1000
	for name, test := range map[string]struct {
		settings        map[string]any
		step            func(url, next, want string) lineageStep
		period, allowed int
	}{
		"redirects":            {nil, redirect, endless, 20},
		"REDIRECT_MAX_TIMES":   {map[string]any{"REDIRECT_MAX_TIMES": 3}, redirect, endless, 3},
		"a redirect loop":      {nil, redirect, 2, 20},
		"a redirect to itself": {nil, redirect, 1, 20},
		"meta refreshes":       {nil, page(`<meta http-equiv=refresh content="0;url=%s">`), endless, 20},
		"frames":               {nil, page(`<iframe src=%s></iframe>`), endless, 5},
	} {
		t.Run(name, func(t *testing.T) {
			crawl := policytest.New(t, test.settings, builtin.All()...)
			url := func(i int) string { return fmt.Sprint("/", i%test.period) }
			for i := range test.allowed + 1 {
				test.step(url(i), url(i+1), "depth 0").run(t, crawl)
			}
			last := url(test.allowed + 1)
			lineageGet(last, "", "depth").run(t, crawl)

			lineageGet("/elsewhere", "<a href="+last+">", "depth 0").run(t, crawl)
			if got := crawl.Get("http://a.test"+last, ""); got.Refused {
				t.Errorf("a link should start the count again, but: %s", got.Reason)
			}
		})
	}
}

func TestLineageIsJudgedUnderTheSettingsInForce(t *testing.T) {
	crawl := policytest.New(t, map[string]any{"DEPTH_LIMIT": 1}, builtin.All()...)
	lineageGet("/", `<a href=/1><a href=//b.test/>`, "depth 0").run(t, crawl)
	lineageGet("/1", `<a href=/2>`, "depth 1").run(t, crawl)
	crawl.Set(map[string]any{"DEPTH_LIMIT": 2, "ALLOWED_DOMAINS": "a.test"})
	lineageGet("/2", "", "depth 2").run(t, crawl)
	lineageGet("http://b.test/", "", "offsite").run(t, crawl)
}

func TestLineageRewrite(t *testing.T) {
	const page = `<base href=//b.test/><A HREF='x' href=y>b</A><area href=z><link rel=next href=n><img src=i>` +
		`<a href=//a.test/ok></a><a href=mailto:x@b.test></a>`
	const renamed = `<base href=//b.test/><A data-blocked='x' data-blocked=y>b</A><area data-blocked=z><link rel=next data-blocked=n><img src=i>` +
		`<a href=//a.test/ok></a><a href=mailto:x@b.test></a>`
	for name, test := range map[string]struct {
		setting, value, wantBody, wantNext string
	}{
		"rename":        {"BLOCKED_LINKS", "rename", renamed, "offsite"},
		"keep":          {"BLOCKED_LINKS", "keep", page, "offsite"},
		"ENFORCE false": {"ENFORCE", "false", page, "depth 1"},
	} {
		t.Run(name, func(t *testing.T) {
			crawl := policytest.New(t, map[string]any{"ALLOWED_DOMAINS": "a.test", test.setting: test.value}, builtin.All()...)
			if got := crawl.Get("http://a.test/", page).Body; got != test.wantBody {
				t.Errorf("got  %s\nwant %s", got, test.wantBody)
			}
			lineageGet("http://b.test/x", "", test.wantNext).run(t, crawl)
			if stats := crawl.Stats(); stats[policy.StatDropped+"offsite"] != 3 || stats[policy.StatRefused+"offsite"] != 1 {
				t.Errorf("got %v, want 3 links dropped and 1 request refused", stats)
			}
		})
	}
}

func TestLineageWithoutEnforcementChangesNothing(t *testing.T) {
	crawl := policytest.New(t, map[string]any{"ENFORCE": false, "DEPTH_LIMIT": 1, "REFERRER_POLICY": "no-referrer"}, builtin.All()...)
	crawl.Get("http://a.test/", `<a href=/1>`)
	missing := policytest.Page{Status: http.StatusNotFound, Body: `<a href=/2>`}
	got := crawl.Fetch("http://a.test/1", missing, "Referer", "http://a.test/")
	if got.Body != missing.Body || got.BlockedBy != "" || got.Sent.Get("Referer") != "http://a.test/" {
		t.Errorf("got %+v, want the body and the Referer untouched", got)
	}
	lineageGet("/2", "", "depth 2").run(t, crawl)
	if stats := crawl.Stats(); stats["httperror/response_ignored_count"] != 1 || stats[policy.StatRefused+"depth"] != 1 {
		t.Errorf("got %v, want 1 response filtered and 1 request refused", stats)
	}
	if log := crawl.Log(); !strings.Contains(log, "DEPTH_LIMIT is 1") {
		t.Errorf("the log does not say what would have been refused:\n%s", log)
	}
}

func TestLinksFollowTheirPagesLatestReferrerPolicy(t *testing.T) {
	const home, links = "http://a.test/home", `<a href=/plain><a href=/own referrerpolicy=origin><a href="/a//b" rel=noreferrer>`
	crawl := policytest.New(t, nil, builtin.Referer)
	for _, step := range []struct{ pagePolicy, plain string }{{"", home}, {"no-referrer", ""}, {"unsafe-url", home}} {
		crawl.Fetch(home, policytest.Page{Header: http.Header{"Referrer-Policy": {step.pagePolicy}}, Body: links})
		for path, want := range map[string]string{"/plain": step.plain, "/own": "http://a.test/", "/a//b": "", "/a/b": ""} {
			check(t, fmt.Sprintf("the Referer of %s under %q", path, step.pagePolicy), crawl.Get("http://a.test"+path, "").Sent.Get("Referer"), want)
		}
	}
}
