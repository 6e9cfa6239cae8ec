package upstream

import (
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	poolShards   = 16
	idlePerShard = 256
)

// A pool holds idle HTTP/1.1 connections. When it is full, the origin longest unused loses its own.
type pool struct {
	seed   maphash.Seed
	shards [poolShards]poolShard
	stop   chan struct{}
}

type poolShard struct {
	sync.Mutex
	byOrigin *simplelru.LRU[origin, *[]*conn] // each the most recently used last
	count    int
	closed   bool
}

func newPool() *pool {
	p := &pool{seed: maphash.MakeSeed(), stop: make(chan struct{})}
	for i := range p.shards {
		shard := &p.shards[i]
		shard.byOrigin, _ = simplelru.NewLRU(idlePerShard, func(_ origin, idle *[]*conn) { // only a size below 1 fails
			shard.closeOldest(idle, len(*idle))
		})
	}
	go p.expire()
	return p
}

func (p *pool) shardOf(to origin) *poolShard {
	return &p.shards[maphash.String(p.seed, to.host)%poolShards]
}

func (p *pool) take(to origin) *conn {
	shard := p.shardOf(to)
	shard.Lock()
	defer shard.Unlock()
	idle, ok := shard.byOrigin.Peek(to)
	if !ok || len(*idle) == 0 {
		return nil
	}
	last := len(*idle) - 1
	c := (*idle)[last]
	*idle = slices.Delete(*idle, last, last+1)
	shard.count--
	return c
}

func (p *pool) put(c *conn) {
	c.idleSince = time.Now()
	shard := p.shardOf(c.origin)
	shard.Lock()
	defer shard.Unlock()
	if shard.closed {
		c.Close()
		return
	}
	idle, ok := shard.byOrigin.Get(c.origin)
	if !ok {
		idle = new([]*conn)
		shard.byOrigin.Add(c.origin, idle)
	}
	*idle = append(*idle, c)
	for shard.count++; shard.count > idlePerShard; {
		if _, oldest, _ := shard.byOrigin.GetOldest(); len(*oldest) > 0 {
			shard.closeOldest(oldest, 1)
		} else {
			shard.byOrigin.RemoveOldest()
		}
	}
}

func (s *poolShard) closeOldest(idle *[]*conn, n int) {
	for _, c := range (*idle)[:n] {
		c.Close()
	}
	*idle, s.count = slices.Delete(*idle, 0, n), s.count-n
}

func (p *pool) expire() {
	ticker := time.NewTicker(idleTimeout / 4)
	defer ticker.Stop()
	for {
		select {
		case <-p.stop:
			return
		case now := <-ticker.C:
			for i := range p.shards {
				p.shards[i].closeIdleBefore(now.Add(-idleTimeout))
			}
		}
	}
}

func (s *poolShard) closeIdleBefore(cutoff time.Time) {
	s.Lock()
	defer s.Unlock()
	for _, idle := range s.byOrigin.Values() {
		stale, _ := slices.BinarySearchFunc(*idle, cutoff, func(c *conn, t time.Time) int { return c.idleSince.Compare(t) })
		s.closeOldest(idle, stale)
	}
}

func (p *pool) close() {
	close(p.stop)
	for i := range p.shards {
		shard := &p.shards[i]
		shard.Lock()
		shard.byOrigin.Purge()
		shard.closed = true
		shard.Unlock()
	}
}
