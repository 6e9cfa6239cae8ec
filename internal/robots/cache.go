package robots

import (
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	lifetime = 24 * time.Hour
	// A failed fetch is tried again after firstRetry, and after twice as long each time up to lastRetry.
	firstRetry, lastRetry = time.Second, time.Minute

	cacheBytes    = 32 << 20
	bytesPerEntry = 512
)

// An Entry is what is known of one origin's robots.txt.
type Entry struct {
	// Err, if not nil, is why the file is unreachable, which forbids everything.
	Err     error
	Expires time.Time

	origin string
	file   *File
	retry  time.Duration // 0 unless the latest fetch failed
	chosen atomic.Pointer[choice]
}

type choice struct {
	userAgent string
	rules     *Rules
}

// For is File.For, but quick when asked the same again. Err must be nil.
func (e *Entry) For(userAgent string) *Rules {
	last := e.chosen.Load()
	if last == nil || last.userAgent != userAgent {
		last = &choice{strings.Clone(userAgent), e.file.For(userAgent)}
		e.chosen.Store(last)
	}
	return last.rules
}

// IsFresh reports whether the entry has yet to expire.
func (e *Entry) IsFresh() bool { return time.Now().Before(e.Expires) }

func (e *Entry) size() int { return bytesPerEntry + len(e.origin) + e.file.size }

// A Cache holds the entries of the origins last used, in bounded memory. It is safe for concurrent use.
type Cache struct {
	latest atomic.Pointer[Entry] // most of a page's links share an origin, and need take no lock

	mu      sync.Mutex
	entries *simplelru.LRU[string, *Entry]
	size    int
	loading map[string]*Load
}

// A Load is a fetch under way. Entry is set when Done is closed.
type Load struct {
	Done  chan struct{}
	Entry *Entry
}

// NewCache returns an empty Cache.
func NewCache() *Cache {
	c := &Cache{loading: map[string]*Load{}}
	c.entries, _ = simplelru.NewLRU(math.MaxInt, func(_ string, e *Entry) { c.size -= e.size() }) // only a size below 1 fails
	return c
}

// Get returns an origin's entry, fresh or not, or nil.
func (c *Cache) Get(origin string) *Entry {
	if e := c.latest.Load(); e != nil && e.origin == origin {
		return e
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	e, ok := c.entries.Get(origin)
	if ok {
		c.latest.Store(e)
	}
	return e
}

// Refresh gets an origin a fresh entry, by one call of fetch however many ask. The call runs on its
// own, so none of them can fail it by leaving.
func (c *Cache) Refresh(origin string, fetch func() Result) *Load {
	c.mu.Lock()
	defer c.mu.Unlock()
	if load := c.loading[origin]; load != nil {
		return load
	}
	load := &Load{Done: make(chan struct{})}
	old, _ := c.entries.Peek(origin)
	if old != nil && old.IsFresh() {
		load.Entry = old
		close(load.Done)
		return load
	}
	origin = strings.Clone(origin)
	c.loading[origin] = load
	go func() {
		defer close(load.Done)
		load.Entry = newEntry(origin, fetch(), old)
		c.put(load.Entry)
	}()
	return load
}

func newEntry(origin string, result Result, old *Entry) *Entry {
	e := &Entry{origin: origin, file: result.File, Err: result.Err, Expires: time.Now().Add(lifetime)}
	if !result.isTransient() {
		return e
	}
	e.retry = firstRetry
	if old != nil {
		e.retry = min(max(2*old.retry, firstRetry), lastRetry)
		if old.Err == nil && old.file.agents != nil { // the RFC lets an old copy stand in
			e.file, e.Err = old.file, nil
		}
	}
	e.Expires = time.Now().Add(e.retry)
	return e
}

func (c *Cache) put(e *Entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.loading, e.origin)
	c.entries.Remove(e.origin)
	for c.size += e.size(); c.size > cacheBytes && c.entries.Len() > 0; {
		c.entries.RemoveOldest()
	}
	c.entries.Add(e.origin, e)
	c.latest.Store(e)
}
