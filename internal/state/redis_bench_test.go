package state

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/spidergate/spidergate/internal/testenv"
)

// redisUsage returns the server's CPU time in microseconds, and its memory in bytes.
func redisUsage(b *testing.B, admin redis.UniversalClient) (cpu, memory float64) {
	info := admin.Info(b.Context()).Val()
	field := func(name string) float64 {
		n, err := strconv.ParseFloat(regexp.MustCompile(`\n` + name + `:(\S+)`).FindStringSubmatch(info)[1], 64)
		if err != nil {
			b.Fatal(err)
		}
		return n
	}
	return 1e6 * (field("used_cpu_sys") + field("used_cpu_user")), field("used_memory")
}

// BenchmarkRedis measures what Redis spends in a crawl of a million URLs on 100,000 hosts.
func BenchmarkRedis(b *testing.B) {
	url := testenv.Redis(b, "appendfsync everysec", "auto-aof-rewrite-percentage 0").URL
	ctx, admin := b.Context(), redisAdmin(b, url)
	ok := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	open := func(cacheURLs int) Crawl {
		store, err := OpenRedis(ctx, url, Options{CacheURLs: cacheURLs})
		ok(err)
		b.Cleanup(func() { _ = store.Close() })
		crawl, err := store.Open(ctx, "main")
		ok(err)
		return crawl
	}
	crawl, uncached := open(0), open(1)
	const urls = 1_000_000
	for i := 0; i < urls; i += 10_000 {
		tally := Tally{Sums: map[string]int64{fmt.Sprint("stat/", i): 1}}
		for host := range 1000 {
			tally.Hosts = append(tally.Hosts, HostFigures{Host: fmt.Sprintf("h%d.test", i+host), Requests: int64(host)})
		}
		ok(crawl.AddTally(ctx, &tally))
		ok(crawl.Write(ctx, &Batch{Page: numberedLinks(i, 1)[0].Key, Links: numberedLinks(i, 10_000)}))
	}

	fetched, found := 0, urls
	fetch := func(c Crawl, links []Sighting) error {
		key := numberedLinks(fetched, 1)[0].Key
		fetched++
		ok(c.Lookup(ctx, []string{key}, make([]Record, 1)))
		return c.Write(ctx, &Batch{Key: key, Visit: Visit{Content: 1}, Page: key, Links: links})
	}
	for _, load := range []struct {
		name string
		run  func() error
	}{
		{"small", func() error { return fetch(crawl, nil) }},
		{"100-known-cached", func() error { return fetch(crawl, numberedLinks(urls-100, 100)) }},
		{"100-known", func() error { return fetch(uncached, numberedLinks(fetched*100%urls, 100)) }},
		{"200-new", func() error { found += 200; return fetch(crawl, numberedLinks(found, 200)) }},
		{"spend", func() error { _, err := crawl.Spend(ctx, []Quota{{Name: "q", Limit: 1 << 60}}, false); return err }},
		{"turn", func() error {
			release, _, err := crawl.Acquire(ctx, Pace{Name: "p", Concurrent: 8})
			if err == nil {
				release(0)
			}
			return err
		}},
		{"frontier", func() error { _, _, err := crawl.Frontier(ctx, "", 1000); return err }},
		{"hosts", func() error { _, _, err := crawl.Hosts(ctx, "", 1000); return err }},
		{"top-hosts", func() error { _, err := crawl.TopHosts(ctx, maxTopHosts); return err }},
		{"stats", func() error { _, err := crawl.Stats(ctx); return err }},
	} {
		b.Run(load.name, func(b *testing.B) {
			cpuBefore, memoryBefore := redisUsage(b, admin)
			for b.Loop() {
				ok(load.run())
			}
			cpu, memory := redisUsage(b, admin)
			b.ReportMetric((cpu-cpuBefore)/float64(b.N), "redis-µs/op")
			b.ReportMetric((memory-memoryBefore)/float64(b.N), "redis-B/op")
		})
	}
}
