package policy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spidergate/spidergate/internal/state"
	"github.com/spidergate/spidergate/internal/urls"
)

type (
	// CrawlInfo describes a crawl.
	CrawlInfo = state.CrawlInfo
	// HostFigures counts the traffic of one host.
	HostFigures = state.HostFigures
)

var (
	// ErrUnknownCrawl marks the error for a crawl that has neither started nor been configured.
	ErrUnknownCrawl = errors.New("no such crawl")
	// ErrBadCursor marks the error for a cursor that no listing gave.
	ErrBadCursor = state.ErrBadCursor
	// ErrTooManyCrawls marks the error for a new crawl past the store's limit.
	ErrTooManyCrawls = state.ErrTooManyCrawls
)

// Crawls lists the crawls that have started, by name.
func (e *Engine) Crawls(ctx context.Context) ([]CrawlInfo, error) {
	crawls, err := e.Store.Crawls(ctx)
	return crawls, stateError(err)
}

// started reports whether a crawl has state. One that is configured, but has none, is no error.
func (e *Engine) started(ctx context.Context, name string) (bool, error) {
	if _, ok := e.crawls.Load(name); ok {
		return true, nil
	}
	crawls, err := e.Crawls(ctx)
	if err != nil || slices.ContainsFunc(crawls, func(c CrawlInfo) bool { return c.Name == name }) {
		return err == nil, err
	}
	if name == "" || !e.plan.Load().describes(name) {
		return false, fmt.Errorf("%w: %.128q", ErrUnknownCrawl, name)
	}
	return false, nil
}

// inspect calls read with a crawl whose stats are up to date, unless it has not started.
func (e *Engine) inspect(ctx context.Context, name string, read func(*crawl) error) error {
	if started, err := e.started(ctx, name); !started {
		return err
	}
	c, err := e.open(ctx, name)
	if err != nil {
		return err
	}
	if err = c.flush(context.WithoutCancel(ctx)); err == nil {
		err = read(c)
	}
	if errors.Is(err, state.ErrDeleted) {
		c.close(ClosedDeleted)
		return e.inspect(ctx, name, read)
	}
	if errors.Is(err, ErrBadCursor) || errors.Is(err, ErrState) {
		return err
	}
	return stateError(err)
}

// DeleteCrawl forgets a crawl's URLs and stats. Its settings stay.
func (e *Engine) DeleteCrawl(ctx context.Context, name string) error {
	if started, err := e.started(ctx, name); !started {
		return err
	}
	return e.forget(ctx, name, ClosedDeleted)
}

// Stats returns a crawl's counters.
func (e *Engine) Stats(ctx context.Context, name string) (map[string]int64, error) {
	stats := map[string]int64{}
	err := e.inspect(ctx, name, func(c *crawl) (err error) { stats, err = c.state.Stats(ctx); return })
	return stats, err
}

// Hosts pages through a crawl's hosts, by name. An empty cursor is the start, and an empty next the end.
func (e *Engine) Hosts(ctx context.Context, name, cursor string, limit int) (hosts []HostFigures, next string, err error) {
	err = e.inspect(ctx, name, func(c *crawl) (err error) { hosts, next, err = c.state.Hosts(ctx, cursor, limit); return })
	return hosts, next, err
}

// TopHosts returns a crawl's hosts with the most requests, 100 at most.
func (e *Engine) TopHosts(ctx context.Context, name string, limit int) (hosts []HostFigures, err error) {
	err = e.inspect(ctx, name, func(c *crawl) (err error) { hosts, err = c.state.TopHosts(ctx, limit); return })
	return hosts, err
}

// A QueuedLink is an allowed link that has not been fetched.
type QueuedLink struct {
	URL      string `json:"url"`
	Parent   string `json:"parent"`
	Depth    int    `json:"depth"`
	Priority int    `json:"priority"`
}

// Frontier pages through a crawl's queued links, highest priority first. Those that the rules have
// come to forbid are left out, so a page may be short without being the last.
func (e *Engine) Frontier(ctx context.Context, name, cursor string, limit int) (queued []QueuedLink, next string, err error) {
	err = e.inspect(ctx, name, func(c *crawl) error {
		ch, err := c.holdChain()
		if err != nil {
			return err
		}
		defer ch.release()
		var records []state.Record
		if records, next, err = c.state.Frontier(ctx, cursor, limit); err != nil {
			return err
		}
		for _, record := range records {
			link := Request{link: -1}
			if link.URL, err = urls.Parse(record.Key); err != nil {
				return err
			}
			if err := link.restore(&record); err != nil {
				return err
			}
			link.section = ch.sectionOf(link.URL)
			if ch.preview(&link); link.dropped == nil || link.readPage {
				queued = append(queued, QueuedLink{record.Key, record.Parent, link.Depth, int(record.Priority)})
			}
		}
		return nil
	})
	return queued, next, err
}
