package state

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/spidergate/spidergate/internal/testenv"
)

// redisAt is a backend on whatever the server at url holds.
func redisAt(url string) backend {
	return func(t *testing.T) func(Options) (Store, error) {
		return func(o Options) (Store, error) { return OpenRedis(t.Context(), url, o) }
	}
}

// flushedRedisAt is a backend that empties the test's own server first.
func flushedRedisAt(url string) backend {
	return func(t *testing.T) func(Options) (Store, error) {
		flush := func(ctx context.Context, node *redis.Client) error { return node.FlushAll(ctx).Err() }
		if err := eachRedisMaster(t.Context(), redisAdmin(t, url), flush); err != nil {
			t.Fatal(err)
		}
		return redisAt(url)(t)
	}
}

func redisAdmin(t testing.TB, url string) redis.UniversalClient {
	options, err := parseRedisURL(url)
	if err != nil {
		t.Fatal(err)
	}
	client := redis.NewUniversalClient(options)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// redisFleet returns n proxies' stores on one server.
func redisFleet(t *testing.T, url string, n int, o Options) (fleet []*fixture) {
	for range n {
		fleet = append(fleet, newFixture(t, redisAt(url), o))
	}
	return fleet
}

// awaitRedis polls for a change in another process, which nothing announces.
func awaitRedis(t testing.TB, what string, happened func() bool) {
	t.Helper()
	deadline := time.After(30 * time.Second)
	for tick := time.Tick(10 * time.Millisecond); !happened(); {
		select {
		case <-tick:
		case <-deadline:
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func wantRedisError(t *testing.T, err error, wants ...string) {
	t.Helper()
	for _, want := range append(wants, "Redis") {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Fatalf("got %v, want an error with %q", err, want)
		}
	}
}

func numberedLinks(from, n int) []Sighting {
	links := make([]Sighting, n)
	for i := range links {
		key := fmt.Sprintf("https://www.example.test/articles/%08x/a-page-about-things", uint32(from+i)*2654435761)
		links[i] = Sighting{Key: key, Referrer: "https://www.example.test/", Depth: 2, Kind: Link, Queued: true}
	}
	return links
}

func TestRedisContract(t *testing.T) {
	t.Parallel()
	testContract(t, flushedRedisAt(testenv.Redis(t).URL))
}

func TestRedisModel(t *testing.T) {
	t.Parallel()
	testModel(t, flushedRedisAt(testenv.Redis(t).URL))
}

func TestRedisFleetMatchesModel(t *testing.T) {
	t.Parallel()
	fleet := redisFleet(t, testenv.Redis(t).URL, 3, Options{})
	rng, want := rand.New(rand.NewPCG(1, 1)), model{}
	for range 600 {
		f, key := fleet[rng.IntN(len(fleet))], modelURL(rng, rng.IntN(modelFolders))
		f.equal(key, f.lookup(key), want[key])
		batch := randomBatch(rng, key, want[key])
		f.write(batch)
		want.write(batch)
	}
	checkModel(fleet[0], want, 50)
}

// A tripCounter counts round trips, and the arguments sent in them.
type tripCounter struct{ trips, args, mostArgs int }

func (c *tripCounter) DialHook(next redis.DialHook) redis.DialHook { return next }

func (c *tripCounter) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		c.trips++
		return next(ctx, cmd)
	}
}

func (c *tripCounter) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		c.trips++
		for _, cmd := range cmds {
			c.args += len(cmd.Args())
			c.mostArgs = max(c.mostArgs, len(cmd.Args()))
		}
		return next(ctx, cmds)
	}
}

func TestRedisTakesOneRoundTrip(t *testing.T) {
	t.Parallel()
	f := newFixture(t, redisAt(testenv.Redis(t).URL), Options{})
	f.link("loads the scripts", numberedLinks(-2*redisChunk, 2*redisChunk)...)
	f.lookup(urlA)
	var count tripCounter
	f.store.(*redisStore).client.AddHook(&count)
	for _, n := range []int{1, redisChunk, redisChunk + 1, 20_000} {
		links, keys, got := numberedLinks(n*10, n), make([]string, n), make([]Record, n)
		for i := range links {
			keys[i] = links[i].Key
		}
		count = tripCounter{}
		f.write(Batch{Key: keys[0], Visit: Visit{Content: 1}, Page: urlA, Links: links})
		f.equal("trips to write", count.trips, 1)
		f.ok(f.crawl.Lookup(f.Context(), keys, got))
		f.equal("trips to write and look up", count.trips, 2)
		f.equal("scripts are bounded", count.mostArgs <= 2*redisChunk+10, true)
		f.equal("visit", got[0].Visit, Visit{Content: 1})
		for i := range links {
			if got[i].Sighting != links[i] {
				f.equal("link", got[i].Sighting, links[i])
			}
		}
		count = tripCounter{}
		f.link(urlB, links...)
		f.equal("trips and arguments for known links", []int{count.trips, count.args}, []int{1, 10})
	}
}

func TestRedisLimitsHoldAcrossProxies(t *testing.T) {
	t.Parallel()
	fleet := redisFleet(t, testenv.Redis(t).URL, 3, Options{MaxCrawls: 5})
	var opened, granted, turns atomic.Int64
	var wg sync.WaitGroup
	for i := range 90 {
		f := fleet[i%len(fleet)]
		wg.Go(func() {
			if _, err := f.store.Open(f.Context(), fmt.Sprint(i)); err == nil {
				opened.Add(1)
			}
			if exhausted, err := f.crawl.Spend(f.Context(), []Quota{{Name: "q", Limit: 50}}, false); err == nil && exhausted < 0 {
				granted.Add(1)
			}
			if release, _, _ := f.crawl.Acquire(f.Context(), Pace{Name: "p", Concurrent: 7}); release != nil {
				turns.Add(1)
			}
			if err := f.crawl.AddTally(f.Context(), &Tally{Sums: map[string]int64{"n": 1}}); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	f := fleet[0]
	f.equal("new crawls, units, turns and sum", []int64{opened.Load(), granted.Load(), turns.Load(), f.stats()["n"]}, []int64{4, 50, 7, 90})
}

func TestRedisTurnOutlivesItsLeaseButNotItsProxy(t *testing.T) {
	t.Parallel()
	fleet := redisFleet(t, testenv.Redis(t).URL, 2, Options{})
	const lease = 600 * time.Millisecond
	fleet[0].store.(*redisStore).lease = lease
	takes := func(f *fixture) bool {
		release, _, err := f.crawl.Acquire(f.Context(), Pace{Name: "p", Concurrent: 1})
		f.ok(err)
		return release != nil
	}
	start := time.Now()
	fleet[0].equal("first turn", takes(fleet[0]), true)
	awaitRedis(t, "two leases to pass", func() bool {
		fleet[1].equal("a second turn", takes(fleet[1]), false)
		return time.Since(start) > 2*lease
	})
	fleet[0].ok(fleet[0].store.Close())
	awaitRedis(t, "the lease to run out", func() bool { return takes(fleet[1]) })
}

func TestRedisDeleteLeavesNoKey(t *testing.T) {
	t.Parallel()
	url := testenv.Redis(t).URL
	f, admin := newFixture(t, redisAt(url), Options{}), redisAdmin(t, url)
	f.write(Batch{Key: urlA, Visit: Visit{Content: 1}, Links: numberedLinks(0, 1000)})
	f.ok(f.crawl.AddTally(f.Context(), &Tally{Distinct: map[string][]string{"s": {"a"}}, Hosts: []HostFigures{{Host: "a"}}}))
	f.spend(false, Quota{Name: "q", Limit: 1, Member: "a"})
	release, _, err := f.crawl.Acquire(f.Context(), Pace{Name: "p", Concurrent: 1})
	f.ok(err)
	f.equal("keys under the crawl's tag", len(admin.Keys(f.Context(), "*{crawl:main}*").Val()), len(redisCrawlKeys))
	f.ok(f.store.Delete(f.Context(), "main"))
	release(time.Second)
	f.equal("keys left", admin.Keys(f.Context(), "*").Val(), []string{fleetPrefix + "format"})
}

func TestRedisCrawlMadeDuringDeleteIsListed(t *testing.T) {
	t.Parallel()
	fleet := redisFleet(t, testenv.Redis(t).URL, 2, Options{})
	f := fleet[0]
	for range 200 {
		var wg sync.WaitGroup
		var deleteErr error
		wg.Go(func() { deleteErr = fleet[1].store.Delete(f.Context(), "main") })
		f.openCrawl("main")
		crawl := f.openCrawl("main")
		wg.Wait()
		f.ok(deleteErr)
		crawls, err := f.store.Crawls(f.Context())
		f.ok(err)
		if _, err := crawl.Stats(f.Context()); err == nil && len(crawls) == 0 {
			t.Fatal("got a crawl that works and is not listed")
		}
	}
}
