package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/testenv"
)

// policiesWget crawls every host with no rule of its own.
func policiesWget(t *testing.T, proxy *rig.Proxy, start string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "wget"), "--no-config", "-nv", "-r", "-l", "inf", "-H", "-nd", "--delete-after",
		"-t", "1", "-e", "robots=off", "--ca-certificate", proxy.CAFile, start)
	cmd.Dir, cmd.Env = t.TempDir(), []string{"http_proxy=" + proxy.URL, "https_proxy=" + proxy.URL}
	const someWereRefused = 8
	output, err := cmd.CombinedOutput()
	if exit, ok := errors.AsType[*exec.ExitError](err); err != nil && (!ok || exit.ExitCode() != someWereRefused) {
		t.Errorf("wget: %v\n%s", err, output[max(0, len(output)-2000):])
	}
}

func policiesPage(w http.ResponseWriter, hrefs ...string) {
	w.Header().Set("Content-Type", "text/html")
	_, _ = io.WriteString(w, rig.Links(hrefs...))
}

func TestPoliciesShapeACrawlByWget(t *testing.T) {
	t.Parallel()
	pages := rig.Pages{
		"https://a.test/robots.txt": "User-agent: wget\nDisallow: /private\nDisallow: /*.pdf$",
		"https://b.test/robots.txt": "User-agent: *\nDisallow: /",
		"https://a.test/":           rig.Links("/private", "/a.pdf", "/docs", "//b.test/", "//blog.a.test/") + "<a rel=nofollow href=/ad>",
		"https://a.test/docs":       rig.Links("/docs/2"),
		"https://blog.a.test/":      rig.Links("/2"),
		"https://b.test/":           rig.Links("//c.test/"),
		"https://c.test/":           rig.Links("/2"),
	}
	everything := strings.Fields("a.test/ a.test/a.pdf a.test/ad a.test/docs a.test/docs/2 a.test/private b.test/ blog.a.test/ blog.a.test/2 c.test/ c.test/2")
	for name, test := range map[string]struct {
		config  rig.Object
		missing string
		stats   map[string]int64
	}{
		"none": {rig.Object{}, "", nil},
		"robots": {rig.Settings(rig.Object{"ROBOTSTXT_OBEY": true}), "a.test/a.pdf a.test/private b.test/ c.test/ c.test/2",
			map[string]int64{"robotstxt/request_count": 3, "robotstxt/forbidden": 3, "spidergate/dropped/robots": 2, "spidergate/refused/robots": 1}},
		"rules": {rig.Settings(rig.Object{"LINK_ALLOW": `a\.test/`, "LINK_DENY": `/\d{1,3}$`, "LINK_DENY_EXTENSIONS": "pdf", "LINK_OBEY_NOFOLLOW": true}),
			"a.test/a.pdf a.test/ad a.test/docs/2 b.test/ blog.a.test/2 c.test/ c.test/2", map[string]int64{"rules/filtered": 5}},
		"rules, with pages kept": {rig.Settings(rig.Object{"LINK_DENY": "docs", "BLOCKED_LINKS": "keep"}), "a.test/docs a.test/docs/2",
			map[string]int64{"spidergate/refused/rules": 1}},
		"budget": {rig.Settings(rig.Object{"HOST_PAGECOUNT": 1}), "a.test/a.pdf a.test/ad a.test/docs a.test/docs/2 a.test/private blog.a.test/2 c.test/2",
			map[string]int64{"budget/page_count": 4}},
		"one hop":  {rig.Settings(rig.Object{"ALLOWED_DOMAINS": "a.test", "OFFSITE_HOPS": 1}), "c.test/ c.test/2", map[string]int64{"offsite/filtered": 1}},
		"two hops": {rig.Settings(rig.Object{"ALLOWED_DOMAINS": "a.test", "OFFSITE_HOPS": 2}), "c.test/2", map[string]int64{"offsite/filtered": 1}},
		"hosts": {rig.Object{"hosts": rig.Object{"a.test": rig.Object{"DEPTH_LIMIT": 1}, "blog.a.test": rig.Object{"DEPTH_LIMIT": 2}, "c.test": rig.Object{"HOST_PAGECOUNT": 1}}},
			"a.test/docs/2 c.test/2", nil},
		"observed": {rig.Settings(rig.Object{"ENFORCE": false, "ROBOTSTXT_OBEY": true, "DOWNLOAD_DELAY": 3600, "CLOSESPIDER_PAGECOUNT": 1, "LINK_DENY": "docs"}),
			"", map[string]int64{"spidergate/refused/rules": 2, "budget/page_count": 1}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := rig.NewSite(t, pages)
			proxy := rig.Start(t, site.Config(), test.config)
			policiesWget(t, proxy, "https://a.test/")
			var want []string
			for _, url := range everything {
				if !slices.Contains(strings.Fields(test.missing), url) {
					want = append(want, "https://"+url)
				}
			}
			if got := site.URLs(); !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
			stats := proxy.Stats("default")
			for stat, want := range test.stats {
				if stats[stat] != want {
					t.Errorf("%s: got %d, want %d", stat, stats[stat], want)
				}
			}
		})
	}
}

func TestPoliciesSayWhyRobotsTxtIsUnreachable(t *testing.T) {
	t.Parallel()
	forbidden := rig.NewSite(t, rig.Pages{})
	site := rig.NewSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Host {
		case "dead.test":
			panic(http.ErrAbortHandler)
		case "luring.test":
			http.Redirect(w, r, "http://"+forbidden.Plain.String(), http.StatusFound)
		default:
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	client := rig.Start(t, site.Config(), rig.Settings(rig.Object{"ROBOTSTXT_OBEY": true})).Client("")
	for host, want := range map[string]struct {
		status     int
		by, detail string
	}{
		"failing.test":           {403, "robots", "status 500"},
		"dead.test":              {502, "robots", "is unreachable"},
		"luring.test":            {403, "robots", "not a public address"},
		forbidden.Plain.String(): {403, "network", "allow_networks"},
	} {
		got := rig.Get(t, client, "http://"+host+"/")
		if got.StatusCode != want.status || got.BlockedBy() != want.by || !strings.Contains(got.Text, want.detail) ||
			(got.Header.Get("Retry-After") != "") != (want.by == "robots") {
			t.Errorf("%s: got %d %v %s, want %+v", host, got.StatusCode, got.Header, got.Text, want)
		}
	}
	if got := len(site.URLs()) + len(forbidden.Hits()); got != 0 {
		t.Errorf("got %v and %v fetched, want nothing", site.URLs(), forbidden.Hits())
	}
}

func TestPoliciesEndTrapsAtTheirDefaults(t *testing.T) {
	t.Parallel()
	calendar := func(layout string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			month, err := time.Parse(layout, r.RequestURI)
			if err != nil {
				month = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)
			}
			policiesPage(w, month.AddDate(0, -1, 0).Format(layout), month.AddDate(0, 1, 0).Format(layout))
		}
	}
	var sessions atomic.Int64
	for name, test := range map[string]struct {
		site        http.HandlerFunc
		least, most int
		stat        string
	}{
		"a calendar by query": {calendar("/cal?year=2006&month=1"), 500, 505, "variants"},
		"a calendar by path":  {calendar("/cal/2006/01/"), 500, 505, "variants"},
		"a faceted shop": {func(w http.ResponseWriter, r *http.Request) {
			var hrefs []string
			for i := range 40 {
				query := r.URL.Query()
				query.Set(fmt.Sprint("facet", i/5), strconv.Itoa(i%5))
				hrefs = append(hrefs, "/shop?"+query.Encode())
			}
			policiesPage(w, hrefs...)
		}, 500, 545, "variants"},
		"session ids": {func(w http.ResponseWriter, _ *http.Request) {
			id := fmt.Sprintf("?PHPSESSID=%032x", sessions.Add(1))
			policiesPage(w, "/a"+id, "/b"+id, "/c"+id)
		}, 16, 16, "sessions"},
		"a relative-link loop": {func(w http.ResponseWriter, _ *http.Request) { policiesPage(w, "docs/", "more/") }, 10, 70, "repeats"},
		"a listing of items is none": {func(w http.ResponseWriter, r *http.Request) {
			hrefs := []string{"/list?page=1"}
			if id, _ := strconv.Atoi(r.FormValue("id")); id > 0 {
				hrefs = append(hrefs, fmt.Sprint("/item?id=", id%700+1))
			}
			if page, _ := strconv.Atoi(r.FormValue("page")); page > 0 {
				hrefs = append(hrefs, fmt.Sprint("/list?page=", min(page+1, 35)))
				for i := range 20 {
					hrefs = append(hrefs, fmt.Sprint("/item?id=", page*20-i))
				}
			}
			policiesPage(w, hrefs...)
		}, 736, 736, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := rig.NewSite(t, test.site)
			// The budget ends the test if the trap is not caught.
			proxy := rig.Start(t, site.Config(), rig.Settings(rig.Object{"TRAPS_ENABLED": true, "CLOSESPIDER_PAGECOUNT": 2000}))
			policiesWget(t, proxy, "http://a.test/")
			if got := len(site.Hits()); got < test.least || got > test.most {
				t.Errorf("got %d pages, want %d to %d", got, test.least, test.most)
			}
			if stats := proxy.Stats("default"); stats["traps/filtered/"+test.stat] != stats["traps/filtered"] || (stats["traps/filtered"] > 0) != (test.stat != "") {
				t.Errorf("got %v, want links dropped for %q alone", stats, test.stat)
			}
		})
	}
}

func TestPoliciesFindNoTrapInManuals(t *testing.T) {
	t.Parallel()
	for _, dir := range []string{"/usr/share/doc/python3.11/html", "/usr/share/doc/postgresql-doc-15/html"} {
		t.Run(dir, func(t *testing.T) {
			t.Parallel()
			if _, err := os.Stat(dir); err != nil {
				testenv.Missing(t, dir)
			}
			site := rig.NewSite(t, http.FileServer(http.Dir(dir)))
			proxy := rig.Start(t, site.Config(), rig.Settings(rig.Object{"TRAPS_ENABLED": true, "ALLOWED_DOMAINS": "a.test"}))
			policiesWget(t, proxy, "http://a.test/")
			if pages, dropped := len(site.URLs()), proxy.Stats("default")["traps/filtered"]; pages < 500 || dropped != 0 {
				t.Errorf("got %d pages and %d links dropped, want 500 or more and none", pages, dropped)
			}
		})
	}
}

func TestPoliciesThrottleQueueOverflowsUntilAClientHangsUp(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, rig.Pages{"https://a.test/": ""})
	proxy := rig.Start(t, site.Config(), rig.Settings(rig.Object{"DOWNLOAD_DELAY": 3600, "THROTTLE_QUEUE_SIZE": 1}))
	client := proxy.Client("")
	awaitExplained := func(want bool) {
		t.Helper()
		for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); {
			var got struct{ Allowed bool }
			if proxy.API(http.MethodGet, "/v1/crawls/default/explain?url=https://a.test/", "", &got); got.Allowed == want {
				return
			}
		}
		t.Fatalf("explain never gave allowed: %v", want)
	}
	rig.Get(t, client, "https://a.test/")
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	go func() {
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "https://a.test/waits", nil)
		_, _ = client.Do(req) // it is never answered
	}()
	awaitExplained(false)
	got := rig.Get(t, client, "https://a.test/more")
	if got.StatusCode != http.StatusTooManyRequests || got.BlockedBy() != "throttle" || got.Header.Get("Retry-After") != "3600" {
		t.Errorf("got %d %v, want 429 from throttle with Retry-After: 3600", got.StatusCode, got.Header)
	}
	hangUp()
	awaitExplained(true)
	if got := site.URLs(); len(got) != 1 {
		t.Errorf("got %v, want only the first", got)
	}
}
