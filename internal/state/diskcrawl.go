package state

import (
	"sync"
	"sync/atomic"
)

// A diskCrawl is a crawl in the embedded store.
type diskCrawl struct {
	engine *engine
	name   string
	number uint32 // never reused
	seed   uint64 // of its hashes in the cache
	// filtered means that the crawl is no older than the engine's keyFilter, which so has all its keys.
	filtered bool

	life    sync.RWMutex // shared by calls, so that none writes after the crawl is deleted
	deleted bool

	visits  atomic.Int64 // since the frontier was pruned
	tallyMu sync.Mutex
	quotaMu sync.Mutex
	pacer   pacer
}

func (c *diskCrawl) table(letter byte) table { return tableOf(c.number, letter) }

func (c *diskCrawl) enter() error {
	err := c.engine.enter()
	if err != nil {
		return err
	}
	c.life.RLock()
	if c.deleted {
		err = ErrDeleted
		c.leave(&err)
	}
	return err
}

func (c *diskCrawl) leave(err *error) {
	c.life.RUnlock()
	c.engine.leave(err)
}
