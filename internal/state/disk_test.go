package state

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

func onDisk(dir string) backend {
	return func(*testing.T) func(Options) (Store, error) {
		return func(o Options) (Store, error) { return OpenDisk(dir, o) }
	}
}

func onFS(fs vfs.FS) backend {
	return func(*testing.T) func(Options) (Store, error) {
		return func(o Options) (Store, error) { return openStore(fs, "", o, func() error { return nil }) }
	}
}

func inMemory(*testing.T) func(Options) (Store, error) { return OpenMemory }

func (f *fixture) disk() *diskStore { return f.store.(*diskStore) }

// flush moves what is in memory into Pebble's tables.
func (f *fixture) flush() {
	e := &f.disk().engine
	if e.enter() == nil {
		err := errors.Join(e.scribe.catchUp(), e.db.Flush())
		e.leave(&err)
	}
}

func (f *fixture) wantError(what string, err error, want string) {
	f.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		f.Fatalf("%s: got error %v, want one with %q", what, err, want)
	}
}

// numberedPage has enough links in one folder for a bundle, and one outside it.
func numberedPage(n int) *Batch {
	b := &Batch{Page: fmt.Sprint("http://a.test/", n), Visit: Visit{Content: 1}}
	b.Key = b.Page
	for i := range minBundle {
		b.Links = append(b.Links, Sighting{Key: fmt.Sprint(b.Page, "/", i), Depth: int32(n), Queued: true})
	}
	b.Links = append(b.Links, Sighting{Key: b.Page + "?next", Depth: int32(n), Queued: true})
	return b
}

func (f *fixture) wantPages(count int) {
	f.Helper()
	for n := range count {
		b := numberedPage(n)
		f.equal(b.Key, f.lookup(b.Key).Visit, b.Visit)
		for _, link := range b.Links {
			if got, want := f.lookup(link.Key), (Record{Sighting: link, Parent: b.Page, Seen: true}); got != want {
				f.equal(link.Key, got, want)
			}
		}
	}
}

func dirSize(t testing.TB, dir string) (size int64) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
	}
	return size
}

func TestDiskContract(t *testing.T) {
	testContract(t, func(t *testing.T) func(Options) (Store, error) { return onDisk(t.TempDir())(t) })
}

func TestDiskModel(t *testing.T) {
	testModel(t, func(t *testing.T) func(Options) (Store, error) { return onFS(vfs.NewMem())(t) })
}

func TestDiskSurvivesKill(t *testing.T) {
	const dirVariable = "STATE_TEST_CHILD_DIR"
	if dir := os.Getenv(dirVariable); dir != "" {
		f := newFixture(t, onDisk(dir), Options{})
		for n := 0; ; n++ {
			f.write(*numberedPage(n))
			fmt.Println(n)
		}
	}
	dir := t.TempDir()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestDiskSurvivesKill$")
	child.Env = append(os.Environ(), dirVariable+"="+dir)
	out, err := child.StdoutPipe()
	if err := errors.Join(err, child.Start()); err != nil {
		t.Fatal(err)
	}
	f, acknowledged := &fixture{T: t}, 0
	for lines := bufio.NewScanner(out); lines.Scan(); {
		f.equal("the child's line", lines.Text(), fmt.Sprint(acknowledged))
		switch acknowledged++; acknowledged {
		case 1:
			_, err := OpenDisk(dir, Options{})
			f.wantError("a second process", err, "another spidergate is using "+dir)
		case 1000:
			f.ok(child.Process.Kill())
		}
	}
	_ = child.Wait()
	newFixture(t, onDisk(dir), Options{}).wantPages(max(acknowledged, 1000))
}

func TestDiskRefusesOtherFormats(t *testing.T) {
	for content, want := range map[string]string{
		"spidergate crawl state, format 2\n": "it has format 2, and this spidergate reads format 1",
		"something else":                     "FORMAT file names no format",
	} {
		f, dir := &fixture{T: t}, t.TempDir()
		f.ok(os.WriteFile(filepath.Join(dir, "FORMAT"), []byte(content), 0o600))
		_, err := OpenDisk(dir, Options{})
		f.wantError(content, err, want)
	}
}

func TestDiskDeleteFreesSpace(t *testing.T) {
	dir := t.TempDir()
	f := newFixture(t, onDisk(dir), Options{})
	noise := make([]byte, 4096)
	random := rand.NewChaCha8([32]byte{})
	for n := range 1000 {
		_, _ = random.Read(noise)
		f.link("p", Sighting{Key: fmt.Sprint(urlA, n), Notes: string(noise)})
	}
	f.restart()
	before := dirSize(t, dir)
	f.ok(f.store.Delete(t.Context(), "main"))
	f.disk().tidy(t.Context())
	f.ok(f.store.Close())
	if after := dirSize(t, dir); before < 4e6 || after > before/20 {
		t.Errorf("got %d bytes before and %d after, want over 4 MB and next to none", before, after)
	}
}

func TestDiskCommitsOnlyWhatIsNew(t *testing.T) {
	f := newFixture(t, inMemory, Options{})
	page, small := numberedPage(1), Batch{Key: urlA, Visit: Visit{Content: 1}}
	repeats := Batch{Key: urlA, Visit: small.Visit, Page: urlA, Links: append(page.Links, page.Links...)}
	for _, step := range []struct {
		name  string
		batch Batch
		want  uint64
	}{
		{"new links", *page, 1},
		{"no links", small, 0},
		{"known links, with a visit that is still buffered", repeats, 1},
		{"nothing new", repeats, 0},
	} {
		f.disk().upkeep.Lock() // keeps the timer's commits out of the count
		f.lookup(step.batch.Key)
		before := f.disk().scribe.begun.Load()
		f.write(step.batch)
		got := f.disk().scribe.begun.Load() - before
		f.disk().upkeep.Unlock()
		f.equal("durable commits for "+step.name, got, step.want)
	}
}

func TestDiskKeepsLinksPastAFullBundle(t *testing.T) {
	f := newFixture(t, inMemory, Options{})
	var links []Sighting
	for i := range maxBundle + 10 {
		links = append(links, Sighting{Key: fmt.Sprint(urlA, i), Queued: true})
	}
	f.link("p", links...)
	f.equal("frontier size", len(f.frontier(100)), len(links))
}

func TestDiskPrunesTheFrontier(t *testing.T) {
	f := newFixture(t, inMemory, Options{})
	const pages = maxStaleChecks / minBundle * 2
	for n := range pages {
		f.write(*numberedPage(n))
	}
	for n := range pages - 1 {
		for _, link := range numberedPage(n).Links {
			f.write(Batch{Key: link.Key, Visit: Visit{Content: 1}})
		}
	}
	c := f.crawl.(*diskCrawl)
	c.visits.Add(pruneAfter) // in case the timer came first
	f.disk().tidy(t.Context())
	entries := 0
	f.ok(c.engine.scan(c.table(frontierTable), "", func(_, _ string) bool { entries++; return true }))
	f.equal("entries", entries, 1)
	f.equal("frontier size", len(f.frontier(100)), minBundle+1)
}

func TestCacheStaysWithinItsLimit(t *testing.T) {
	for _, limit := range []int{1, 7, 1000, 70_000} {
		cache, rng := newURLCache(limit), rand.New(rand.NewPCG(1, 1))
		for range 3 * limit {
			cache.wrote(rng.Uint64(), 1)
			hash := rng.Uint64()
			_, version, _ := cache.record(hash)
			cache.remember(hash, version, cachedRecord{})
		}
		held := len(cache.ranks) * len(rankSet{})
		for i := range cache.shards {
			held += cache.shards[i].records.Len()
		}
		if held > limit || held < limit/2 {
			t.Errorf("got room for %d URLs, want close to %d and no more", held, limit)
		}
	}
}

func TestCacheHoldsFewerLongRecords(t *testing.T) {
	cache := newURLCache(100 * recordShare)
	for hash := range uint64(100) {
		cache.remember(hash, 0, cachedRecord{value: strings.Repeat("x", 10*recordBytes)})
	}
	if got := cache.shards[0].records.Len(); got != 10 {
		t.Errorf("got %d records, want 10", got)
	}
}

func TestCacheRefusesARecordReadDuringAWrite(t *testing.T) {
	cache := newURLCache(100)
	_, version, _ := cache.record(1)
	cache.wrote(1, 0)
	cache.remember(1, version, cachedRecord{value: "stale"})
	if got, _, ok := cache.record(1); ok {
		t.Errorf("got %q, want nothing", got.value)
	}
}

func TestPacerDropsOnlyIdleLanes(t *testing.T) {
	var p pacer
	held := []Pace{{Name: "running", Concurrent: 1}, {Name: "waiting", Interval: time.Hour}}
	p.acquire(held[0])
	release, _ := p.acquire(held[1])
	release(0)
	for n := range 10_000 {
		release, _ := p.acquire(Pace{Name: fmt.Sprint(n)})
		release(0)
	}
	if len(p.lanes) > 100 {
		t.Errorf("got %d lanes, want at most 100", len(p.lanes))
	}
	for _, pace := range held {
		if release, _ := p.acquire(pace); release != nil {
			t.Errorf("%s: got a turn, want none", pace.Name)
		}
	}
}

// TestDiskFormat pins every kind of stored key and value. A change here needs a new formatVersion.
func TestDiskFormat(t *testing.T) {
	f := newFixture(t, inMemory, Options{})
	self := Sighting{
		Key: "h/", Referrer: "g/r", Notes: "n", Depth: 2, Priority: -2, Kind: Redirect,
		Redirects: 3, Embeds: 4, Hops: 5, ReferrerPolicy: 6, Barred: true, Exempt: true, NoFollow: true,
	}
	b := Batch{Self: &self, SelfParent: "g/p", Key: "h/", Visit: Visit{7, 8, 9}, Page: "h/", Chain: 10}
	for i := range 6 {
		b.Links = append(b.Links, Sighting{Key: fmt.Sprint("h/", i, ".x"), Depth: 3, Kind: Link, Queued: i < 2})
	}
	f.write(b)
	f.spend(false, Quota{Name: "q", Limit: 1, Member: "m"})
	f.ok(f.store.SaveSettings(t.Context(), []byte("{}"), 0))
	f.ok(f.crawl.AddTally(t.Context(), &Tally{Distinct: map[string][]string{"s": {"m"}}, Hosts: []HostFigures{{"h", 1, 2, 3, 4, 5}}}))
	crawls, err := f.store.Crawls(t.Context())
	f.ok(err)
	created := string(encodeNumbers(crawls[0].Created.UnixNano()))

	got := map[string]string{}
	it, err := f.disk().db.NewIter(&pebble.IterOptions{})
	f.ok(err)
	for ok := it.First(); ok; ok = it.Next() {
		got[string(it.Key())] = fmt.Sprintf("%x", strings.ReplaceAll(string(it.Value()), created, "\xee"))
	}
	f.ok(it.Close())
	f.equal("stored bytes", got, map[string]string{
		"\x00\x00\x00\x00cmain":   "02eeee",
		"\x00\x00\x00\x00n":       "02",
		"\x00\x00\x00\x00r":       "02",
		"\x00\x00\x00\x00s":       "027b7d",
		"\x00\x00\x00\x01bh/":     "000003302e781b020000000e0000000100000a0002682f00000000000000000000020002013100000201321b020000000e0000010100000a0002682f0000000000000000000002000201330000020134000002013500",
		"\x00\x00\x00\x01d\x01sm": "02",
		"\x00\x00\x00\x01f\x7f\xff\xff\xff\x00\x00\x00\x00\x00\x00\x00\x02": "000005682f302e78000202013100",
		"\x00\x00\x00\x01hh":      "020406080a",
		"\x00\x00\x00\x01p\x01qm": "02",
		"\x00\x00\x00\x01qq":      "02",
		"\x00\x00\x00\x01ss":      "02",
		"\x00\x00\x00\x01t":       "0168020406080a",
		"\x00\x00\x00\x01uh/":     "0000000000000007080906000000080a08070306010a0303672f70020172016e0000000000000001",
	})
}

func FuzzDecodeStored(f *testing.F) {
	var p packer
	p.add("name", appendClaim(nil, &Sighting{Referrer: "ab", Notes: "n"}, "ac", 1, 1))
	f.Add(string(p.list), "name", "nave")
	f.Fuzz(func(t *testing.T, junk, a, b string) {
		if value, err := withBundle(junk, junk, a); err == nil {
			_ = decodeRecord(a, value, &Record{})
		}
		var p packer
		p.add(a, []byte("v"))
		p.add(b, nil)
		var got []string
		err := unpack(string(p.list)+string(p.list), func(name []byte, value string) { got = append(got, string(name)+value) })
		(&fixture{T: t}).equal("two lists joined", []any{got, err}, []any{[]string{a + "v", b + "v", a + "v", b + "v"}, nil})
	})
}
