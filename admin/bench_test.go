package admin

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/state"
	"github.com/spidergate/spidergate/internal/testenv"
	"github.com/spidergate/spidergate/policy"
)

const (
	benchURLs    = 1_000_000
	benchHosts   = 10_000
	linksPerPage = 100
)

func benchURL(n int) string {
	return fmt.Sprintf("https://h%d.a.test/articles/%d/item-%d", n/linksPerPage%benchHosts, n%7, n)
}

// BenchmarkMillionURLs times every call over a socket. The slowest call, which is often the first, is worst-ms.
func BenchmarkMillionURLs(b *testing.B) {
	b.Run("disk", func(b *testing.B) {
		store, err := state.OpenDisk(b.TempDir(), state.Options{})
		benchmarkCrawl(b, store, err)
	})
	b.Run("redis", func(b *testing.B) {
		store, err := state.OpenRedis(b.Context(), testenv.Redis(b, "appendonly no").URL, state.Options{})
		benchmarkCrawl(b, store, err)
	})
}

func benchmarkCrawl(b *testing.B, store state.Store, err error) {
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { store.Close() })
	f := newFixtureWith(b, policy.Options{Store: store})
	f.Set(map[string]any{"DEPTH_LIMIT": 0})
	const hubs = benchURLs / linksPerPage
	links := make([]string, linksPerPage)
	for hub := range hubs {
		for i := range links {
			links[i] = benchURL(hub*linksPerPage + i + 1)
		}
		f.Get(benchURL(hub), rig.Links(links...))
	}
	b.Run("1%-fetched", func(b *testing.B) { benchmarkCalls(b, f) })

	// One in ten is passed over, so that live links lie scattered among the fetched.
	var crawlers sync.WaitGroup
	var next atomic.Int64
	for range 32 {
		crawlers.Go(func() {
			for n := hubs + next.Add(1); n <= benchURLs; n = hubs + next.Add(1) {
				if n%10 != 0 {
					f.Get(benchURL(int(n)), "")
				}
			}
		})
	}
	crawlers.Wait()
	b.Run("90%-fetched", func(b *testing.B) {
		benchmarkCalls(b, f)
		timeCall(b, "delete", func() { f.ok("DELETE /v1/crawls/default", "") })
	})
}

func benchmarkCalls(b *testing.B, f *fixture) {
	if err := f.Engine.Sync(b.Context()); err != nil {
		b.Fatal(err)
	}
	const crawl = "/v1/crawls/default"
	for _, c := range []struct{ name, path string }{
		{"middlewares", "/v1/middlewares"}, {"settings", "/v1/settings"}, {"changes", "/v1/settings/changes"},
		{"help", "/v1/settings/help"}, {"crawls", "/v1/crawls"}, {"stats", crawl + "/stats"},
		{"hosts", crawl + "/hosts"}, {"hosts-1000", crawl + "/hosts?limit=1000"}, {"top-hosts", crawl + "/hosts?sort=requests"},
		{"frontier", crawl + "/frontier"}, {"frontier-1000", crawl + "/frontier?limit=1000"},
		{"metrics", "/metrics"}, {"openapi", "/openapi.json"}, {"healthz", "/healthz"}, {"ca", "/ca.pem"}, {"dashboard", "/"},
	} {
		path := c.path
		timeCall(b, c.name, func() {
			if path = nextPage(f.ok("GET "+path, "")); path == "" {
				path = c.path
			}
		})
	}
	random := rand.New(rand.NewPCG(1, 2))
	timeCall(b, "explain", func() { f.ok("GET "+crawl+"/explain?url="+url.QueryEscape(benchURL(random.IntN(benchURLs))), "") })
	timeCall(b, "put-priority", func() { f.ok("PUT /v1/middlewares/depth", fmt.Sprintf(`{"priority": %d}`, 900+random.IntN(99))) })
	timeCall(b, "patch-settings", func() { f.ok("PATCH /v1/settings", fmt.Sprintf(`{"DEPTH_LIMIT": %d}`, 10+random.IntN(99))) })
	timeCall(b, "events", func() {
		s := f.listen("")
		s.await(": listening")
		s.Body.Close()
	})
}

func timeCall(b *testing.B, name string, call func()) {
	b.Run(name, func(b *testing.B) {
		var worst time.Duration
		for b.Loop() {
			start := time.Now()
			call()
			worst = max(worst, time.Since(start))
		}
		b.ReportMetric(worst.Seconds()*1000, "worst-ms")
	})
}

// BenchmarkCountDecision is what the metrics add to a request, the engine's reading of the clock included.
func BenchmarkCountDecision(b *testing.B) {
	count := newDecisionCounter(nil)
	d := &policy.Decision{Crawl: "news", Outcome: policy.Filtered, Status: 404, BlockedBy: "httperror", Links: 50}
	b.ReportAllocs()
	for b.Loop() {
		d.Time = time.Now()
		count(d)
	}
}
