package policy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"
	"unicode/utf8"

	"github.com/spidergate/spidergate/internal/state"
)

const (
	statRequests     = "downloader/request_count"
	maxCrawlName     = 128
	deepestDepthStat = 100 // deeper requests count with these
)

// ErrBadCrawlName marks the errors of CheckCrawlName.
var ErrBadCrawlName = errors.New("bad crawl name")

// CheckCrawlName reports why a crawl cannot have that name.
func CheckCrawlName(name string) error {
	if name == "" || len(name) > maxCrawlName || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("%w %.40q: want 1 to %d bytes of printable UTF-8", ErrBadCrawlName, name, maxCrawlName)
	}
	return nil
}

// A crawl is this process's part in a crawl.
type crawl struct {
	name   string
	engine *Engine
	state  state.Crawl
	log    *slog.Logger
	kept   sync.Map

	redirects pendingRedirects

	chain    atomic.Pointer[chain]
	swapping sync.Mutex
	closed   bool

	stats    *Stats
	hosts    hostTally
	progress progress
	touched  atomic.Bool // there was a request since the last flush

	requests, responses, bytes *Counter
	byStatus                   [1000]atomic.Pointer[Counter]
	byDepth                    [deepestDepthStat + 1]atomic.Pointer[Counter]
}

func newCrawl(e *Engine, name string, stored state.Crawl) *crawl {
	stats := new(Stats)
	return &crawl{name: name, engine: e, state: stored, log: e.Log.With("crawl", name), stats: stats,
		requests:  stats.Counter(statRequests),
		responses: stats.Counter("downloader/response_count"),
		bytes:     stats.Counter("downloader/response_bytes")}
}

// numbered returns the counter named prefix+n, or that of the nearest n that slots has.
func (c *crawl) numbered(slots []atomic.Pointer[Counter], prefix string, n int) *Counter {
	n = max(0, min(n, len(slots)-1))
	counter := slots[n].Load()
	if counter == nil {
		counter = c.stats.Counter(prefix + strconv.Itoa(n))
		slots[n].Store(counter)
	}
	return counter
}

// holdChain returns the chain for the plan in force. The caller releases it.
func (c *crawl) holdChain() (*chain, error) {
	if ch := c.chain.Load(); ch != nil && ch.plan == c.engine.plan.Load() && ch.hold() {
		return ch, nil
	}
	c.swapping.Lock()
	defer c.swapping.Unlock()
	if c.closed {
		return nil, stateError(state.ErrDeleted)
	}
	ch := c.chain.Load()
	if p := c.engine.plan.Load(); ch == nil || ch.plan != p {
		next, err := c.build(p, ch)
		if err == nil {
			err = next.open()
		}
		if err != nil {
			return nil, err
		}
		c.chain.Store(next)
		if ch != nil {
			ch.retire(ClosedReconfigured)
		}
		ch = next
	}
	ch.hold()
	return ch, nil
}

func (c *crawl) busy() bool {
	ch := c.chain.Load()
	return ch != nil && ch.holders.Load() > 1
}

func (c *crawl) close(reason string) {
	c.swapping.Lock()
	defer c.swapping.Unlock()
	c.closed = true
	c.engine.crawls.CompareAndDelete(c.name, c)
	if ch := c.chain.Swap(nil); ch != nil {
		ch.retire(reason)
	}
}

func (c *crawl) write(ctx context.Context, batch *state.Batch) error {
	if err := c.state.Write(ctx, batch); !errors.Is(err, state.ErrDeleted) {
		return stateError(err)
	}
	c.close(ClosedDeleted) // and what this request taught goes with the rest
	return nil
}

func (c *crawl) emit(item Item) error {
	line, err := json.Marshal(item)
	if err == nil && c.engine.Items != nil {
		c.engine.writingItem.Lock()
		_, err = c.engine.Items.Write(append(line, '\n'))
		c.engine.writingItem.Unlock()
	}
	if err != nil {
		return fmt.Errorf("writing an item: %w", err)
	}
	c.stats.Counter("item_scraped_count").Inc(nil)
	return nil
}
