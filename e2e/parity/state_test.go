package parity

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/spidergate/spidergate/certs"
	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/testenv"
)

func TestFleetCrawlsAsOneProxyDoes(t *testing.T) {
	t.Parallel()
	pages := randomWeb(4, forAnyOrder)
	site, verbose := rig.NewSite(t, pages), rig.Settings(rig.Object{"DEPTH_STATS_VERBOSE": true})
	single := rig.Start(t, site.Config(), modelSettings, verbose)
	client := single.Client("")
	wantDepths := unrulyCrawl(t, home, func() *http.Client { return client })
	wantReferers := referersSeen(site)
	check(t, "URLs through one proxy", site.URLs(), slices.Sorted(maps.Keys(pages.allowed(false))))
	site.Reset()

	caDir := t.TempDir()
	authority, err := certs.Open(caDir)
	if err != nil {
		t.Fatal(err)
	}
	shared := rig.Object{"state": rig.Object{"redis_url": testenv.Redis(t).URL},
		"ca": rig.Object{"cert_file": authority.Path(), "key_file": filepath.Join(caDir, "ca.key")}}
	var fleet []*rig.Proxy
	var clients []*http.Client
	for range 3 {
		proxy := rig.Start(t, site.Config(), modelSettings, verbose, shared)
		check(t, "the CA that each client trusts", proxy.CAFile, authority.Path())
		fleet, clients = append(fleet, proxy), append(clients, proxy.Client(""))
	}
	sent := 0
	gotDepths := unrulyCrawl(t, home, func() *http.Client {
		if sent++; sent == len(wantDepths)/2 {
			fleet[0].Stats("default") // asking saves them; a kill loses the last half second's
			fleet[0].Stop(syscall.SIGKILL)
			fleet, clients = fleet[1:], clients[1:]
		}
		return clients[sent%len(clients)]
	})
	check(t, "proxies left", len(fleet), 2)
	check(t, "depths", gotDepths, wantDepths)
	check(t, "Referers by URL", referersSeen(site), wantReferers)
	fleet[0].Stats("default")
	check(t, "stats", fleet[1].Stats("default"), single.Stats("default"))
}

var chainOfThree = web{home: linksTo(first), first: linksTo(second), second: {}}

func TestNothingPassesWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	site, redis := rig.NewSite(t, chainOfThree), testenv.Redis(t)
	proxy := rig.Start(t, site.Config(), rig.Object{"state": rig.Object{"redis_url": redis.URL}}, rig.Settings(rig.Object{"DEPTH_LIMIT": 1}))
	client := proxy.Client("")
	rig.Get(t, client, home)

	redis.Stop()
	for _, c := range []*http.Client{client, proxy.Client("new-crawl")} {
		if got := rig.Get(t, c, first); got.StatusCode != http.StatusServiceUnavailable || !strings.Contains(got.Text, redis.Addr) ||
			!strings.Contains(strings.ToLower(got.Text), "redis") {
			t.Errorf("got %s %s, want a 503 that names Redis at %s", got.Status, got.Text, redis.Addr)
		}
	}
	check(t, "URLs while it is down", site.URLs(), []string{home})
	proxy.Await(regexp.MustCompile("cannot keep in step"))

	redis.Start()
	proxy.Await(regexp.MustCompile("in step with the store again"))
	check(t, "depth afterwards", rig.Get(t, client, first).Depth(), "1")
	check(t, "the next link is blocked by", rig.Get(t, client, second).BlockedBy(), "depth")
}

func TestDepthsSurviveEvictionAndAKill(t *testing.T) {
	t.Parallel()
	const leaves = 500
	pages := web{home: linksTo(first), first: {}}
	for i := range leaves {
		pages[first].links = append(pages[first].links, link{url: fmt.Sprint(home, i)})
	}
	site := rig.NewSite(t, pages)
	config := rig.WriteConfig(t, site.Config(), rig.Object{"state": rig.Object{"cache_urls": 4}}, rig.Settings(rig.Object{"DEPTH_LIMIT": 1}))
	proxy := rig.Serve(t, rig.Command(t, "--config", config))
	rig.Get(t, proxy.Client(""), home)
	rig.Get(t, proxy.Client(""), first)
	proxy.Stop(syscall.SIGKILL)

	client := rig.Serve(t, rig.Command(t, "--config", config)).Client("")
	for _, leaf := range pages[first].links {
		if got := rig.Get(t, client, leaf.url); got.Depth() != "2" || got.BlockedBy() != "depth" {
			t.Fatalf("%s: got depth %s, blocked by %q; want 2, and depth", leaf.url, got.Depth(), got.BlockedBy())
		}
	}
}

func TestSecondProcessOnADataDirIsToldSo(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, chainOfThree)
	config := rig.WriteConfig(t, site.Config())
	proxy := rig.Serve(t, rig.Command(t, "--config", config))
	output, err := rig.Command(t, "--config", config).CombinedOutput()
	want := "another spidergate is using " + filepath.Dir(config) + string(os.PathSeparator)
	if err == nil || !strings.Contains(string(output), want) {
		t.Errorf("got %v and %q, want a failure with %q", err, output, want)
	}
	check(t, "status from the first process", rig.Get(t, proxy.Client(""), home).StatusCode, http.StatusOK)
}

func TestIdleCrawlsExpire(t *testing.T) {
	t.Parallel()
	for name, state := range map[string]func(*testing.T) rig.Object{
		"embedded": func(*testing.T) rig.Object { return rig.Object{} },
		"Redis":    func(t *testing.T) rig.Object { return rig.Object{"redis_url": testenv.Redis(t).URL} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy := rig.Start(t, rig.NewSite(t, chainOfThree).Config(),
				rig.Object{"state": state(t), "crawls": rig.Object{"brief": rig.Settings(rig.Object{"CRAWL_IDLE_TIMEOUT": 1})}})
			brief, lasting := proxy.Client("brief"), proxy.Client("lasting")
			rig.Get(t, lasting, home)
			rig.Get(t, brief, home)
			proxy.Await(regexp.MustCompile(`crawl forgotten.*brief.*idle`))
			check(t, "depth in the expired crawl", rig.Get(t, brief, first).Depth(), "0")
			check(t, "depth in the other", rig.Get(t, lasting, first).Depth(), "1")
		})
	}
}
