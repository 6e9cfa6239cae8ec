package check

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/spidergate/spidergate/internal/state"
	"github.com/spidergate/spidergate/internal/traffic"
	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/proxy"
)

// A player puts recorded requests through an engine, one at a time, and is the origin of each.
type player struct {
	archive  *traffic.Archive
	store    state.Store
	engine   *policy.Engine
	pipeline *proxy.Pipeline
	// onSighting hears of each URL that the engine takes note of in a response, and says whether to
	// store it. Most links are never requested, and storing and finding them would cost more than all else.
	onSighting func(s *state.Sighting, chain uint32) (store bool)
	// unstored is what a look-up of its key finds, in place of asking the store.
	unstored state.Record

	entry    *traffic.Entry
	brokeOff bool
	damage   error
}

func newPlayer(ctx context.Context, archive *traffic.Archive, config policy.Config, o Options) (*player, error) {
	store, err := state.OpenMemory(state.Options{CacheURLs: cacheURLs})
	if err != nil {
		return nil, err
	}
	p := &player{archive: archive, store: store}
	p.engine, err = policy.NewEngine(ctx, config, policy.Options{
		Store: watchedStore{state.Unpaced(store), p}, Log: o.Log, Items: o.Items, Transport: archive, MaxLinks: o.MaxLinks})
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	p.pipeline = proxy.NewPipeline(p.engine, p, o.Limits)
	return p, nil
}

func (p *player) close() error { return errors.Join(p.engine.Close(), p.store.Close()) }

// Those that would make the pipeline ask again, or answer 304 for a response that is recorded whole.
var conditionalHeaders = []string{"Range", "If-Range", "If-None-Match", "If-Modified-Since"}

// play sends a recorded request, with another Referer unless that is empty. The response that it
// returns has been closed.
func (p *player) play(ctx context.Context, crawl string, ref traffic.Ref, referer string) (_ *http.Response, err error) {
	if p.entry, err = p.archive.Load(ref); err != nil {
		return nil, err
	}
	req := &http.Request{Method: p.entry.Method, Header: p.entry.Header}
	for _, name := range conditionalHeaders {
		delete(req.Header, name)
	}
	if referer != "" {
		req.Header.Set("Referer", referer)
	}
	p.brokeOff = false
	resp := p.pipeline.Do(crawl, p.entry.URL, req.WithContext(ctx))
	return resp, errors.Join(resp.Body.Close(), p.damage)
}

// RoundTrip answers with the entry that is being played.
func (p *player) RoundTrip(*http.Request) (*http.Response, error) {
	resp, err := p.entry.Response()
	if err != nil {
		return nil, p.note(err)
	}
	p.brokeOff = traffic.BrokeOff(resp)
	if resp.StatusCode != http.StatusSwitchingProtocols {
		resp.Body = watchedBody{resp.Body, p}
	}
	return resp, nil
}

// note keeps a fault of the file from passing as a fault of the origin.
func (p *player) note(err error) error {
	if _, damaged := errors.AsType[*traffic.DamageError](err); damaged && !errors.Is(err, io.ErrUnexpectedEOF) {
		p.damage = err
	}
	return err
}

type watchedBody struct {
	io.ReadCloser
	player *player
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	return n, b.player.note(err)
}

type watchedStore struct {
	state.Store
	player *player
}

func (s watchedStore) Open(ctx context.Context, name string) (state.Crawl, error) {
	crawl, err := s.Store.Open(ctx, name)
	return watchedCrawl{crawl, s.player}, err
}

type watchedCrawl struct {
	state.Crawl
	player *player
}

func (c watchedCrawl) Write(ctx context.Context, batch *state.Batch) error {
	kept := *batch
	kept.Links = nil
	for i := range batch.Links {
		// A key with a space is the engine's note on the link that it starts with, and no URL.
		if s := &batch.Links[i]; strings.Contains(s.Key, " ") || c.player.onSighting(s, batch.Chain) {
			kept.Links = append(kept.Links, *s)
		}
	}
	return c.Crawl.Write(ctx, &kept)
}

func (c watchedCrawl) Lookup(ctx context.Context, keys []string, records []state.Record) error {
	if len(keys) == 1 && keys[0] == c.player.unstored.Key {
		records[0] = c.player.unstored
		return nil
	}
	return c.Crawl.Lookup(ctx, keys, records)
}
