package state

import (
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	urlA = "http://a.test/a"
	urlB = "http://a.test/b"
	urlC = "http://c.test/c"
)

// testContract checks what every Store promises.
func testContract(t *testing.T, b backend) {
	for name, check := range map[string]func(*fixture){
		"every field comes back":       contractFields,
		"the first least is kept":      contractRank,
		"the latest visit is kept":     contractVisits,
		"concurrent writes":            contractConcurrentWrites,
		"frontier":                     contractFrontier,
		"bad cursors":                  contractBadCursors,
		"crawls are listed and capped": contractCrawls,
		"delete":                       contractDelete,
		"settings":                     contractSettings,
		"tallies":                      contractTallies,
		"hosts":                        contractHosts,
		"quotas":                       contractQuotas,
		"quotas are exact":             contractQuotaRace,
		"pace":                         contractPace,
		"calls after Close fail":       contractClosed,
	} {
		t.Run(name, func(t *testing.T) { check(newFixture(t, b, Options{CacheURLs: 1000, MaxCrawls: 3})) })
	}
}

func contractFields(f *fixture) {
	link := Sighting{
		Key: urlA, Referrer: "http://c.test/other", Notes: "n\x00\xff", Depth: math.MaxInt32, Priority: math.MinInt32,
		Kind: Refresh, Redirects: 255, Embeds: 2, Hops: 3, ReferrerPolicy: 4, Barred: true, Exempt: true, NoFollow: true, Queued: true,
	}
	self := Sighting{Key: urlC, Referrer: "http://a.test/", Depth: 1, Kind: Link}
	visit := Visit{Stamp: math.MaxUint64, Content: 1, ReferrerPolicy: 2}
	f.equal("before", f.lookup(urlA), Record{})
	f.write(Batch{Self: &self, SelfParent: urlB, Key: urlC, Visit: visit, Page: urlC + "?x", Links: []Sighting{link}, Chain: math.MaxUint32})
	for range 2 {
		got := make([]Record, 3)
		f.ok(f.crawl.Lookup(f.Context(), []string{urlA, urlC, urlB}, got))
		f.equal("link", got[0], Record{Sighting: link, Parent: urlC + "?x", Chain: math.MaxUint32, Seen: true})
		f.equal("self", got[1], Record{Sighting: self, Parent: urlB, Chain: math.MaxUint32, Visit: visit, Seen: true})
		f.equal("unknown is seen", got[2].Seen, false)
		f.restart()
	}
	f.crawl = f.openCrawl("other")
	f.equal("in another crawl", f.lookup(urlA), Record{})
}

func contractRank(f *fixture) {
	worstFirst := []Sighting{
		{Barred: true}, {Depth: 256, Exempt: true}, {Depth: 255}, {Depth: 1}, {Depth: 1, Exempt: true, Hops: 200},
		{Hops: 1}, {Embeds: 200}, {Embeds: 1}, {Redirects: 200}, {Redirects: 1, Queued: true}, {}, {Queued: true},
	}
	for i, s := range worstFirst {
		s.Key = urlA
		f.link("first", s)
		f.link("tie", s)
		for _, worse := range worstFirst[:i] {
			worse.Key = urlA
			f.write(Batch{Self: &worse, Page: "worse", Links: []Sighting{worse}})
		}
		f.equal("best", f.lookup(urlA), Record{Sighting: s, Parent: "first", Seen: true})
	}
	f.link("p", Sighting{Key: urlB, Depth: 2}, Sighting{Key: urlB, Depth: 1, Notes: "first"}, Sighting{Key: urlB, Depth: 1})
	f.equal("best in one batch", f.lookup(urlB).Notes, "first")
	f.restart()
	f.link("p", Sighting{Key: urlB, Depth: 5})
	f.equal("depth after a cold write", f.lookup(urlB).Depth, int32(1))
}

func contractVisits(f *fixture) {
	f.write(Batch{Key: urlA, Visit: Visit{Stamp: 9, Content: 1}})
	f.equal("visit alone", f.lookup(urlA), Record{Visit: Visit{Stamp: 9, Content: 1}})
	f.write(Batch{Key: urlA, Visit: Visit{Stamp: 1, Content: 2}})
	f.write(Batch{Key: urlA, Self: &Sighting{Key: urlA}})
	want := Record{Sighting: Sighting{Key: urlA}, Visit: Visit{Stamp: 1, Content: 2}, Seen: true}
	f.equal("record", f.lookup(urlA), want)
	f.restart()
	f.equal("after a restart", f.lookup(urlA), want)
}

func contractConcurrentWrites(f *fixture) {
	var wg sync.WaitGroup
	for worker := range int32(4) {
		wg.Go(func() {
			for depth := 200 + worker; depth >= 0; depth -= 4 {
				var links []Sighting
				for i := range 12 {
					links = append(links, Sighting{Key: fmt.Sprint(urlA, i), Depth: depth, Queued: true})
				}
				got := make([]Record, 1)
				err := f.crawl.Write(f.Context(), &Batch{Links: links})
				if err == nil {
					err = f.crawl.Lookup(f.Context(), []string{urlA + "0"}, got)
				}
				if err != nil || !got[0].Seen || got[0].Depth > depth {
					f.Errorf("after writing depth %d: got %+v, %v", depth, got[0], err)
				}
			}
		})
	}
	wg.Wait()
	f.equal("depth", f.lookup(urlA+"0").Depth, int32(0))
	f.equal("frontier size", len(f.frontier(5)), 12)
}

func contractFrontier(f *fixture) {
	queued := func(key string, depth, priority int32) Sighting {
		return Sighting{Key: urlA + key, Depth: depth, Priority: priority, Queued: true}
	}
	f.write(Batch{Key: urlA + "early", Visit: Visit{Content: 1}})
	f.link("p", queued("low", 2, -5), queued("mid", 2, 0), queued("mid", 2, 0), queued("moved", 2, 9), queued("early", 2, 0),
		queued("done", 2, 3), queued("unqueued", 2, 3), Sighting{Key: urlB})
	f.link("q", queued("moved", 1, -1), queued("low", 3, 50), Sighting{Key: urlA + "unqueued", Depth: 1})
	self := queued("self", 0, 7)
	f.write(Batch{Self: &self, Key: urlA + "done", Visit: Visit{Content: 1}})
	for _, limit := range []int{1, 3, 100} {
		got := f.frontier(limit)
		f.equal("keys", keysOf(got), []string{urlA + "self", urlA + "mid", urlA + "moved", urlA + "low"})
		f.equal("record", got[2], Record{Sighting: queued("moved", 1, -1), Parent: "q", Seen: true})
		f.restart()
		f.link("again", queued("mid", 2, 0))
	}
}

func contractBadCursors(f *fixture) {
	_, _, err := f.crawl.Frontier(f.Context(), "?!", 10)
	f.equal("Frontier", err, ErrBadCursor)
	_, _, err = f.crawl.Hosts(f.Context(), "?!", 10)
	f.equal("Hosts", err, ErrBadCursor)
}

func contractCrawls(f *fixture) {
	f.openCrawl("z:{\x00}")
	f.openCrawl("a")
	active := time.Now().Add(time.Hour).Truncate(time.Second)
	for _, at := range []time.Time{active, active.Add(-time.Minute), {}} {
		f.ok(f.crawl.AddTally(f.Context(), &Tally{Active: at}))
	}
	f.restart()
	_, err := f.store.Open(f.Context(), "fourth")
	f.equal("past the limit", err, ErrTooManyCrawls)
	crawls, err := f.store.Crawls(f.Context())
	f.ok(err)
	f.equal("count", len(crawls), 3)
	f.equal("names", []string{crawls[0].Name, crawls[1].Name, crawls[2].Name}, []string{"a", "main", "z:{\x00}"})
	f.equal("created lately", time.Since(crawls[0].Created).Abs() < time.Minute, true)
	f.equal("never active", crawls[0].LastActive, crawls[0].Created)
	f.equal("last active", crawls[1].LastActive, active)
	f.ok(f.store.Delete(f.Context(), "a"))
	f.openCrawl("fourth")
}

func contractDelete(f *fixture) {
	fill := func() {
		f.link("p", Sighting{Key: urlA, Queued: true})
		f.ok(f.crawl.AddTally(f.Context(), &Tally{Sums: map[string]int64{"n": 1}, Hosts: []HostFigures{{Host: "a", Requests: 1}}}))
		f.equal("quota", f.spend(false, Quota{Name: "q", Limit: 1}), -1)
		f.equal("seen", f.lookup(urlA).Seen, true)
	}
	old := f.crawl
	fill()
	f.crawl = f.openCrawl("main2")
	fill()
	f.ok(f.store.Delete(f.Context(), "main"))
	f.ok(f.store.Delete(f.Context(), "never made"))
	f.equal("the other crawl is seen", f.lookup(urlA).Seen, true)
	f.crawl = f.openCrawl("main")
	f.equal("Write", old.Write(f.Context(), &Batch{Links: []Sighting{{Key: urlB}}}), ErrDeleted)
	f.equal("Lookup", old.Lookup(f.Context(), []string{urlC}, make([]Record, 1)), ErrDeleted)
	f.equal("AddTally", old.AddTally(f.Context(), &Tally{Sums: map[string]int64{"n": 1}}), ErrDeleted)
	for range 2 {
		f.equal("record", f.lookup(urlA), Record{})
		f.equal("frontier", f.frontier(10), []Record{})
		f.equal("stats", f.stats(), map[string]int64{})
		f.restart()
	}
	fill()
}

func contractSettings(f *fixture) {
	load := func(want string, wantVersion uint64) {
		doc, version, err := f.store.LoadSettings(f.Context())
		f.ok(err)
		f.equal("settings", []any{string(doc), version}, []any{want, wantVersion})
	}
	load("", 0)
	f.ok(f.store.SaveSettings(f.Context(), []byte("one"), 0))
	f.equal("stale save", f.store.SaveSettings(f.Context(), []byte("lost"), 0), ErrConflict)
	load("one", 1)
	f.ok(f.store.SaveSettings(f.Context(), []byte("two"), 1))
	f.restart()
	load("two", 2)
}

func contractTallies(f *fixture) {
	f.ok(f.crawl.AddTally(f.Context(), &Tally{
		Sums: map[string]int64{"sum": 2}, Maxima: map[string]int64{"max": 7, "rising": 1, "zero": 0},
		Distinct: map[string][]string{"set": {"a", "b", "a"}, "se": {"ta"}},
	}))
	f.restart()
	f.ok(f.crawl.AddTally(f.Context(), &Tally{
		Sums: map[string]int64{"sum": 1 << 40}, Maxima: map[string]int64{"max": 3, "rising": 2},
		Distinct: map[string][]string{"set": {"b", "c"}},
	}))
	f.equal("stats", f.stats(), map[string]int64{"sum": 2 + 1<<40, "max": 7, "rising": 2, "zero": 0, "set": 3, "se": 1})
}

func contractHosts(f *fixture) {
	var want []HostFigures
	for i := range int64(150) {
		want = append(want, HostFigures{Host: fmt.Sprintf("h%03d.test", i), Requests: i + 1, Blocked: 1, Errors: 2, Bytes: 3, MaxDepth: 4})
	}
	f.ok(f.crawl.AddTally(f.Context(), &Tally{Hosts: want}))
	f.restart()
	more := HostFigures{Host: "h000.test", Requests: 100, Blocked: 1, Errors: 1, Bytes: 1, MaxDepth: 2}
	f.ok(f.crawl.AddTally(f.Context(), &Tally{Hosts: []HostFigures{more, more}}))
	want[0] = HostFigures{Host: "h000.test", Requests: 201, Blocked: 3, Errors: 4, Bytes: 5, MaxDepth: 4}
	f.equal("hosts", allPages(f, 40, func(cursor string) ([]HostFigures, string, error) {
		return f.crawl.Hosts(f.Context(), cursor, 40)
	}), want)
	top, err := f.crawl.TopHosts(f.Context(), 3)
	f.ok(err)
	f.equal("top hosts", top, []HostFigures{want[0], want[149], want[148]})
}

func contractQuotas(f *fixture) {
	one, two := Quota{Name: "one", Limit: 1}, Quota{Name: "two", Limit: 2}
	member := func(name string) Quota { return Quota{Name: "members", Limit: 1, Member: name} }
	f.equal("dry run", f.spend(true, one, member("b")), -1)
	f.equal("both", f.spend(false, two, one), -1)
	f.equal("second is used up", f.spend(false, two, one), 1)
	f.equal("first member", f.spend(false, member("a")), -1)
	f.restart()
	f.equal("a refusal took nothing", f.spend(false, two), -1)
	f.equal("dry run when used up", f.spend(true, two, one), 0)
	f.equal("paid member", f.spend(false, member("a")), -1)
	f.equal("second member", f.spend(false, member("b")), 0)
	f.equal("raised limit", f.spend(false, Quota{Name: "one", Limit: 2}), -1)
	f.equal("no quotas", f.spend(false), -1)
}

func contractQuotaRace(f *fixture) {
	var wg sync.WaitGroup
	var granted atomic.Int64
	for range 80 {
		wg.Go(func() {
			if exhausted, err := f.crawl.Spend(f.Context(), []Quota{{Name: "q", Limit: 50}}, false); err == nil && exhausted < 0 {
				granted.Add(1)
			}
		})
	}
	wg.Wait()
	f.equal("granted", granted.Load(), int64(50))
}

func contractPace(f *fixture) {
	granted := func(p Pace) func(time.Duration) {
		release, wait, err := f.crawl.Acquire(f.Context(), p)
		if release == nil {
			f.Fatalf("%s: got wait %v, %v, want a turn", p.Name, wait, err)
		}
		return release
	}
	refused := func(p Pace, least time.Duration) {
		release, wait, err := f.crawl.Acquire(f.Context(), p)
		if release != nil || err != nil || wait <= least || wait > time.Hour {
			f.Fatalf("%s: got wait %v, %v, want to wait over %v", p.Name, wait, err, least)
		}
	}
	slow, pair := Pace{Name: "slow", Interval: time.Hour}, Pace{Name: "pair", Concurrent: 2}
	granted(slow)(0)
	refused(slow, 59*time.Minute)
	granted(Pace{Name: "slow"})(0) // a pace that is corrected need not sit out the old interval
	first, second := granted(pair), granted(pair)
	refused(pair, 0)
	first(0)
	granted(pair)(time.Hour)
	second(0)
	refused(pair, 59*time.Minute)
}

func contractClosed(f *fixture) {
	f.link("p", Sighting{Key: urlA})
	f.lookup(urlA)
	f.ok(f.store.Close())
	ctx, errs := f.Context(), map[string]error{}
	_, errs["Open"] = f.store.Open(ctx, "main")
	_, errs["Crawls"] = f.store.Crawls(ctx)
	errs["Delete"] = f.store.Delete(ctx, "main")
	_, _, errs["LoadSettings"] = f.store.LoadSettings(ctx)
	errs["SaveSettings"] = f.store.SaveSettings(ctx, nil, 0)
	errs["Lookup"] = f.crawl.Lookup(ctx, []string{urlB}, make([]Record, 1))
	errs["Write"] = f.crawl.Write(ctx, &Batch{Links: []Sighting{{Key: urlB}}})
	_, _, errs["Frontier"] = f.crawl.Frontier(ctx, "", 1)
	errs["AddTally"] = f.crawl.AddTally(ctx, &Tally{Active: time.Now()})
	_, errs["Stats"] = f.crawl.Stats(ctx)
	_, _, errs["Hosts"] = f.crawl.Hosts(ctx, "", 1)
	_, errs["TopHosts"] = f.crawl.TopHosts(ctx, 1)
	_, errs["Spend"] = f.crawl.Spend(ctx, []Quota{{Name: "q", Limit: 1}}, false)
	_, _, errs["Acquire"] = f.crawl.Acquire(ctx, Pace{Name: "p", Concurrent: 1})
	for call, err := range errs {
		if err == nil {
			f.Errorf("%s: got no error", call)
		}
	}
}
