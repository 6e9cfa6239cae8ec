package state

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// One in recordShare of the cache's URLs is held as a whole record, which takes some 230 bytes
	// to a rank's 16.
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
}

type cacheShard struct {
	mu       sync.Mutex
	records  *simplelru.LRU[uint64, cachedRecord]
	spare    int    // bytes left for the values of records
	changes  uint64 // counts writes, as a version of records
	ranks    []rankSet
	maxSets  int
	newRanks int // since ranks last grew
}

type cachedRecord struct {
	value string // as in urlTable, or a folder's bundle
	begun uint64 // engine.begun when it had been read
}

// A rankSet is a tiny LRU in one line of the processor's cache, most recent first.
type rankSet [4]struct{ hash, rank uint64 }

func newURLCache(urls int) *urlCache {
	c := &urlCache{shards: make([]cacheShard, 1)}
	if urls >= 1000*cacheShards {
		c.shards = make([]cacheShard, cacheShards)
	}
	each := urls / len(c.shards)
	records := max(each/recordShare, 1)
	for i := range c.shards {
		s := &c.shards[i]
		s.spare, s.maxSets = records*recordBytes, (each-records)/len(rankSet{})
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
	s.forget(hash)
	s.mu.Unlock()
}

func (s *cacheShard) forget(hash uint64) {
	s.changes++
	s.records.Remove(hash)
}

// covers reports whether a sighting at least as good as rank is durable.
func (c *urlCache) covers(hash, rank uint64) (covered bool) {
	s := c.lock(hash)
	if len(s.ranks) > 0 {
		set := s.set(hash)
		if i := set.find(hash); set[i].hash == hash {
			covered = set[i].rank <= rank
			set.putFirst(i, hash, set[i].rank)
		}
	}
	s.mu.Unlock()
	return covered
}

// wrote notes that a sighting is durable.
func (c *urlCache) wrote(hash, rank uint64) {
	s := c.lock(hash)
	s.forget(hash)
	if s.newRanks++; s.newRanks > len(s.ranks)/4 && len(s.ranks) < s.maxSets {
		s.grow()
	}
	if len(s.ranks) > 0 {
		s.put(hash, rank)
	}
	s.mu.Unlock()
}

func (s *cacheShard) set(hash uint64) *rankSet {
	return &s.ranks[(hash>>32)*uint64(len(s.ranks))>>32]
}

func (s *cacheShard) put(hash, rank uint64) {
	set := s.set(hash)
	set.putFirst(set.find(hash), hash, rank)
}

func (s *cacheShard) grow() {
	old := s.ranks
	s.ranks, s.newRanks = make([]rankSet, min(max(2*len(old), 64), s.maxSets)), 0
	for _, set := range old {
		for _, entry := range set {
			if entry.hash != 0 {
				s.put(entry.hash, entry.rank)
			}
		}
	}
}

// find returns the place of hash, or else of the entry to evict.
func (set *rankSet) find(hash uint64) (i int) {
	for i < len(set)-1 && set[i].hash != hash {
		i++
	}
	return i
}

func (set *rankSet) putFirst(replaced int, hash, rank uint64) {
	for i := replaced; i > 0; i-- {
		set[i] = set[i-1]
	}
	set[0].hash, set[0].rank = hash, rank
}

func (c *urlCache) purge() {
	for i := range c.shards {
		s := c.lock(uint64(i))
		s.records.Purge()
		s.ranks = nil
		s.mu.Unlock()
	}
}
