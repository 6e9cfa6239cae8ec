// Package policytest runs middlewares in the real engine, with no network.
package policytest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/spidergate/spidergate/internal/state"
	"github.com/spidergate/spidergate/policy"
)

// A Crawl is the default crawl of an engine that lasts as long as its test.
type Crawl struct {
	Engine *policy.Engine

	t          testing.TB
	items, log syncBuffer
	config     policy.Config
	close      func()
}

// New starts a crawl with the given settings, and no middlewares but the given ones.
func New(t testing.TB, settings map[string]any, middlewares ...policy.Definition) *Crawl {
	t.Helper()
	return NewWith(t, policy.Config{Middlewares: middlewares, Settings: settings}, policy.Options{})
}

// NewWith is New for any configuration. It supplies the options' Log and Items, and a Store if need be.
func NewWith(t testing.TB, config policy.Config, o policy.Options) *Crawl {
	t.Helper()
	c := &Crawl{t: t, config: config}
	if o.Store == nil {
		var err error
		o.Store, err = state.OpenMemory(state.Options{CacheURLs: 10_000, MaxCrawls: 100})
		c.check(err)
		t.Cleanup(func() { c.check(o.Store.Close()) })
	}
	o.Log, o.Items = slog.New(slog.NewTextHandler(&c.log, nil)), &c.items
	c.open(o)
	return c
}

func (c *Crawl) open(o policy.Options) {
	c.t.Helper()
	engine, err := policy.NewEngine(c.t.Context(), c.config, o)
	c.check(err)
	c.Engine, c.close = engine, sync.OnceFunc(func() { c.check(engine.Close()) })
	c.t.Cleanup(c.close)
}

// Restart closes the crawl, and takes it up again with a new engine on the same state.
func (c *Crawl) Restart() {
	c.t.Helper()
	c.close()
	c.open(c.Engine.Options)
}

// Reload replaces the middlewares, as SIGHUP would after a script was edited.
func (c *Crawl) Reload(middlewares ...policy.Definition) {
	c.t.Helper()
	c.config.Middlewares = middlewares
	c.check(c.Engine.Reload(c.t.Context(), c.config))
}

func (c *Crawl) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// Close closes the crawl, as a shutdown would.
func (c *Crawl) Close() { c.close() }

// A Page is what the origin answers. The zero value is an empty HTML page with status 200.
type Page struct {
	Status int
	Header http.Header
	Body   string
}

// A Result is what became of a request.
type Result struct {
	// Refused is whether the request was kept from the origin.
	Refused bool
	// BlockedBy and Reason say who refused the request or failed the response, and why.
	BlockedBy, Reason string
	// MovedTo is where a hook sent the crawler instead.
	MovedTo         string
	Depth, Priority int
	// Sent is the headers that went to the origin.
	Sent http.Header
	// Body is what the crawler got, with dropped links renamed. It is empty if the response was filtered.
	Body string
	// Dropped lists the URLs of the links that were dropped.
	Dropped []string
}

// Get requests url with the given headers (name, value, ...), and answers with an HTML page.
func (c *Crawl) Get(url, html string, headers ...string) Result {
	c.t.Helper()
	return c.Fetch(url, Page{Body: html}, headers...)
}

// Fetch requests url with the given headers (name, value, ...), and answers with page.
func (c *Crawl) Fetch(url string, page Page, headers ...string) Result {
	c.t.Helper()
	target, err := policy.ParseURL(url)
	c.check(err)
	sent := http.Header{}
	for pair := range slices.Chunk(headers, 2) {
		sent.Add(pair[0], pair[1])
	}
	x, err := c.Engine.Begin(c.t.Context(), policy.Incoming{Crawl: policy.DefaultCrawl, Method: http.MethodGet, URL: target, Header: sent})
	c.check(err)
	defer x.Close(int64(len(page.Body)))
	result := Result{Depth: x.Request.Depth, Priority: x.Request.Priority, MovedTo: x.MovedTo.String()}
	if x.Refusal != nil {
		result.Refused, result.BlockedBy, result.Reason = true, x.Refusal.By, x.Refusal.Reason
	} else if result.MovedTo == "" {
		result.Sent = sent
		c.respond(x, page, &result)
	}
	return result
}

func (c *Crawl) respond(x *policy.Exchange, page Page, result *Result) {
	c.t.Helper()
	header := http.Header{"Content-Type": {"text/html; charset=utf-8"}}
	for name, values := range page.Header {
		header[http.CanonicalHeaderKey(name)] = values
	}
	answer, err := x.Respond(c.t.Context(), policy.Reply{Status: cmp.Or(page.Status, http.StatusOK), Header: header,
		HTML: strings.Contains(header.Get("Content-Type"), "html"),
		Body: func() ([]byte, error) { return []byte(page.Body), nil }})
	c.check(err)
	for _, link := range answer.Dropped {
		result.Dropped = append(result.Dropped, link.URL.String())
	}
	if block := cmp.Or(answer.Block, answer.Errback); block != nil {
		result.BlockedBy, result.Reason = block.By, block.Reason
	}
	if answer.Block == nil {
		result.Body = page.Body
		for _, edit := range slices.Backward(answer.Edits) {
			result.Body = result.Body[:edit.Start] + string(edit.Text) + result.Body[edit.End:]
		}
	}
}

// Set changes settings, as the API would.
func (c *Crawl) Set(settings map[string]any) {
	c.t.Helper()
	c.check(c.Engine.Change(c.t.Context(), "", settings, nil))
}

// Explain says what would become of a request for url.
func (c *Crawl) Explain(url string) *policy.Explanation {
	c.t.Helper()
	target, err := policy.ParseURL(url)
	c.check(err)
	explanation, err := c.Engine.Explain(c.t.Context(), policy.DefaultCrawl, target)
	c.check(err)
	return explanation
}

// Stats returns the crawl's stats.
func (c *Crawl) Stats() map[string]int64 {
	c.t.Helper()
	stats, err := c.Engine.Stats(c.t.Context(), policy.DefaultCrawl)
	c.check(err)
	return stats
}

// Items returns the items so far, as encoding/json decodes them.
func (c *Crawl) Items() (items []any) {
	c.t.Helper()
	for line := range strings.Lines(c.items.String()) {
		var item any
		c.check(json.Unmarshal([]byte(line), &item))
		items = append(items, item)
	}
	return items
}

// Log returns what has been logged so far.
func (c *Crawl) Log() string { return c.log.String() }

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
