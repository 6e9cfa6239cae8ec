package state

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// A backend makes empty storage. Each call of open starts a Store on that same storage, after the
// one before was closed.
type backend func(t *testing.T) (open func(Options) (Store, error))

// A fixture is a store with one open crawl, and shorthands that fail the test on an error.
type fixture struct {
	*testing.T
	open    func(Options) (Store, error)
	options Options
	store   Store
	crawl   Crawl
}

func newFixture(t *testing.T, b backend, o Options) *fixture {
	f := &fixture{T: t, open: b(t), options: o}
	f.start()
	t.Cleanup(func() { _ = f.store.Close() })
	return f
}

func (f *fixture) start() {
	f.Helper()
	store, err := f.open(f.options)
	f.ok(err)
	f.store = store
	f.crawl = f.openCrawl("main")
}

func (f *fixture) restart() {
	f.Helper()
	f.ok(f.store.Close())
	f.start()
}

func (f *fixture) ok(err error) {
	if err != nil {
		f.Helper()
		f.Fatal(err)
	}
}

func (f *fixture) equal(what string, got, want any) {
	f.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), cmpopts.EquateErrors()); diff != "" {
		f.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func (f *fixture) openCrawl(name string) Crawl {
	f.Helper()
	c, err := f.store.Open(f.Context(), name)
	f.ok(err)
	return c
}

func (f *fixture) write(b Batch) {
	f.Helper()
	f.ok(f.crawl.Write(f.Context(), &b))
}

func (f *fixture) link(page string, links ...Sighting) {
	f.Helper()
	f.write(Batch{Page: page, Links: links})
}

// lookup hands the store a used Record, all of which it must overwrite.
func (f *fixture) lookup(key string) Record {
	f.Helper()
	records := []Record{{Sighting: Sighting{Depth: 99, Notes: "stale"}, Visit: Visit{Content: 9}, Seen: true}}
	f.ok(f.crawl.Lookup(f.Context(), []string{key}, records))
	if !records[0].Seen {
		records[0].Key = "" // unspecified without a sighting
	}
	return records[0]
}

// allPages follows a listing to its end. A page may be short, or empty, before that.
func allPages[T any](f *fixture, limit int, page func(cursor string) ([]T, string, error)) (all []T) {
	f.Helper()
	for cursor := ""; ; {
		items, next, err := page(cursor)
		f.ok(err)
		if len(items) > limit {
			f.Fatalf("got a page of %d, want at most %d", len(items), limit)
		}
		all = append(all, items...)
		if cursor = next; next == "" {
			return all
		}
	}
}

func (f *fixture) frontier(limit int) []Record {
	f.Helper()
	return allPages(f, limit, func(cursor string) ([]Record, string, error) {
		return f.crawl.Frontier(f.Context(), cursor, limit)
	})
}

func (f *fixture) stats() map[string]int64 {
	f.Helper()
	stats, err := f.crawl.Stats(f.Context())
	f.ok(err)
	return stats
}

func (f *fixture) spend(dryRun bool, quotas ...Quota) int {
	f.Helper()
	exhausted, err := f.crawl.Spend(f.Context(), quotas, dryRun)
	f.ok(err)
	return exhausted
}

func keysOf(records []Record) (keys []string) {
	for _, r := range records {
		keys = append(keys, r.Key)
	}
	return keys
}
