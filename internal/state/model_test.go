package state

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// A model is a crawl as a plain map. It shares no code with the stores.
type model map[string]Record

func (m model) see(s Sighting, parent string, chain uint32) {
	order := func(s Sighting) []int {
		number := map[bool]int{true: 1}
		return []int{number[s.Barred], int(s.Depth), number[!s.Exempt], int(s.Hops), int(s.Embeds), int(s.Redirects), number[!s.Queued]}
	}
	if old := m[s.Key]; !old.Seen || slices.Compare(order(s), order(old.Sighting)) < 0 {
		m[s.Key] = Record{Sighting: s, Parent: parent, Chain: chain, Visit: old.Visit, Seen: true}
	}
}

func (m model) write(b Batch) {
	if b.Self != nil {
		m.see(*b.Self, b.SelfParent, b.Chain)
	}
	for _, s := range b.Links {
		m.see(s, b.Page, b.Chain)
	}
	if b.Visit != (Visit{}) {
		r := m[b.Key]
		r.Visit = b.Visit
		m[b.Key] = r
	}
}

// testModel crawls random graphs in random order, with restarts, and compares a Store with a map.
func testModel(t *testing.T, b backend) {
	for seed, cacheURLs := range []int{1, 8, 64, 300, 100_000} {
		t.Run(fmt.Sprint("cache of ", cacheURLs), func(t *testing.T) {
			f := newFixture(t, b, Options{CacheURLs: cacheURLs, MaxCrawls: 3})
			rng, want := rand.New(rand.NewPCG(uint64(seed), 1)), model{}
			for range 400 {
				key := modelURL(rng, rng.IntN(modelFolders))
				if got := f.lookup(key); got != want[key] {
					f.equal(key, got, want[key])
				}
				batch := randomBatch(rng, key, want[key])
				f.write(batch)
				want.write(batch)
				switch rng.IntN(100) {
				case 0:
					f.restart()
				case 1, 2:
					checkModel(f, want, 1+rng.IntN(50))
				}
			}
			checkModel(f, want, 7)
		})
	}
}

const modelFolders = 12

func modelURL(rng *rand.Rand, folder int) string {
	leaf := []string{"%d", "%d/", "p%d.html?from=/x/"}[rng.IntN(3)]
	return fmt.Sprintf("http://h%d.test/%d/"+leaf, folder%3, folder, rng.IntN(12))
}

func randomBatch(rng *rand.Rand, key string, known Record) Batch {
	rarely := func() bool { return rng.IntN(8) == 0 }
	sighting := func(key string, depth int32) Sighting {
		s := Sighting{Key: key, Depth: depth, Priority: -depth, Kind: Link, Referrer: "http://h0.test/", Queued: !rarely()}
		if rarely() {
			s.Barred, s.Exempt, s.NoFollow, s.Priority = rarely(), rarely(), rarely(), rng.Int32N(5)
			s.Hops, s.Embeds, s.Redirects = uint8(rng.IntN(2)), uint8(rng.IntN(2)), uint8(rng.IntN(2))
			s.Notes = fmt.Sprint(rng.IntN(3))
		}
		return s
	}
	b, depth := Batch{Key: key, Page: key, Chain: rng.Uint32N(3)}, known.Depth
	if !known.Seen || rarely() {
		depth = rng.Int32N(12)
		self := sighting(key, depth)
		b.Self, b.SelfParent = &self, modelURL(rng, 0)
	}
	if !rarely() {
		b.Visit = Visit{Stamp: rng.Uint64N(2), Content: 1}
	}
	folder := rng.IntN(modelFolders)
	for range rng.IntN(3) * rng.IntN(20) {
		if rarely() {
			folder = rng.IntN(modelFolders)
		}
		b.Links = append(b.Links, sighting(modelURL(rng, folder), depth+1))
	}
	return b
}

func checkModel(f *fixture, want model, pageSize int) {
	f.Helper()
	frontier := f.frontier(pageSize)
	if !slices.IsSortedFunc(frontier, func(a, b Record) int { return cmp.Compare(b.Priority, a.Priority) }) {
		f.Fatal("the frontier is not in order of priority")
	}
	listed := model{}
	for _, r := range frontier {
		listed[r.Key] = r
	}
	f.equal("distinct URLs in the frontier", len(listed), len(frontier))
	for key, record := range want {
		if got := f.lookup(key); got != record {
			f.equal(key, got, record)
		}
		if !record.Queued || record.Visit != (Visit{}) {
			record = Record{}
		}
		if listed[key] != record {
			f.equal(key+" in the frontier", listed[key], record)
		}
		delete(listed, key)
	}
	f.equal("unknown URLs in the frontier", listed, model{})
}
