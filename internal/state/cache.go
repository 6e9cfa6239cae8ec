package state

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// One in recordShare of the cache's URLs is held as a whole record, which takes some 230 bytes
	// to a rank's 8.
	recordShare = 20
	// recordBytes is the allowance for each record's value. Long URLs mean fewer records, not more memory.
	recordBytes = 128
	cacheShards = 64
)

// A urlCache stands in front of Pebble for all crawls, keyed by a seeded hash of the URL. It has
// two parts. Records are exact, and answer look-ups. Ranks are left by writes, which read nothing,
// so they say only that something at least this good is durable; they let repeated links be skipped.
type urlCache struct {
	shards []cacheShard // a power of two
	ranks  rankTable
}

type cacheShard struct {
	mu      sync.Mutex
	records *simplelru.LRU[uint64, cachedRecord]
	spare   int    // bytes left for the values of records
	changes uint64 // counts writes, as a version of records
}

type cachedRecord struct {
	value string // as in urlTable, or a folder's bundle
	begun uint64 // scribe.begun when it had been read
}

func newURLCache(urls int) *urlCache {
	c := &urlCache{shards: make([]cacheShard, 1)}
	if urls >= 1000*cacheShards {
		c.shards = make([]cacheShard, cacheShards)
	}
	each := urls / len(c.shards)
	records := max(each/recordShare, 1)
	c.ranks = newRankTable(urls - records*len(c.shards))
	for i := range c.shards {
		s := &c.shards[i]
		s.spare = records * recordBytes
		// NewLRU fails only for a size of 0.
		s.records, _ = simplelru.NewLRU(records, func(_ uint64, r cachedRecord) { s.spare += len(r.value) })
	}
	return c
}

func (c *urlCache) lock(hash uint64) *cacheShard {
	s := &c.shards[hash&uint64(len(c.shards)-1)]
	s.mu.Lock()
	return s
}

// record returns a cached record, or else the version to give to remember.
func (c *urlCache) record(hash uint64) (r cachedRecord, version uint64, ok bool) {
	s := c.lock(hash)
	defer s.mu.Unlock()
	r, ok = s.records.Get(hash)
	return r, s.changes, ok
}

// remember caches a record, unless a write may have changed it while it was being read.
func (c *urlCache) remember(hash, version uint64, r cachedRecord) {
	s := c.lock(hash)
	defer s.mu.Unlock()
	if s.changes != version || s.records.Contains(hash) {
		return
	}
	s.records.Add(hash, r)
	for s.spare -= len(r.value); s.spare < 0 && s.records.Len() > 1; {
		s.records.RemoveOldest()
	}
}

// forget drops a record that a write has changed.
func (c *urlCache) forget(hash uint64) {
	s := c.lock(hash)
	s.changes++
	s.records.Remove(hash)
	s.mu.Unlock()
}

// wrote notes that a sighting is durable.
func (c *urlCache) wrote(hash, rank uint64) {
	c.forget(hash)
	c.ranks.add(hash, rank)
}

func (c *urlCache) purge() {
	for i := range c.shards {
		s := c.lock(uint64(i))
		s.records.Purge()
		s.mu.Unlock()
	}
	c.ranks.clear()
}
