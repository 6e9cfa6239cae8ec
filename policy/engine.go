package policy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/spidergate/spidergate/internal/state"
)

const (
	// syncInterval is how soon other proxies see this one's stats, and this one sees their settings.
	syncInterval = 500 * time.Millisecond
	// DefaultMaxLinks is the default of Options.MaxLinks.
	DefaultMaxLinks = 1_000_000
)

// Options are what an Engine works with. Only Store is required.
type Options struct {
	Store state.Store
	Log   *slog.Logger
	// Items gets each item as a line of JSON, in one Write.
	Items io.Writer
	// Transport is what middlewares reach origins through.
	Transport http.RoundTripper
	// MaxLinks is the most links and embeds that a page may have.
	MaxLinks int
	// Now is the clock by which crawls grow idle.
	Now func() time.Time
}

// An Engine applies a policy to any number of crawls. It is safe for concurrent use.
type Engine struct {
	Options

	plan     atomic.Pointer[plan]
	changing sync.Mutex // held while the next plan is made

	crawls  sync.Map // of *crawl, by name
	opening singleflight.Group

	observers   atomic.Pointer[[]*observer]
	observing   sync.Mutex
	writingItem sync.Mutex

	stop    context.CancelFunc
	stopped chan struct{}
}

// NewEngine starts an engine, with the live settings that the store holds. Close stops it.
func NewEngine(ctx context.Context, config Config, o Options) (*Engine, error) {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	o.MaxLinks = cmp.Or(o.MaxLinks, DefaultMaxLinks)
	if o.Now == nil {
		o.Now = time.Now
	}
	e := &Engine{Options: o, stopped: make(chan struct{})}
	if err := e.Reload(ctx, config); err != nil {
		return nil, err
	}
	if err := e.Sync(ctx); err != nil {
		return nil, err
	}
	ctx, e.stop = context.WithCancel(context.WithoutCancel(ctx))
	go e.keepInSync(ctx)
	return e, nil
}

// Close closes each crawl and saves its stats. Requests should have ended. The store stays open.
func (e *Engine) Close() (err error) {
	e.stop()
	<-e.stopped
	for c := range e.openCrawls {
		c.close(ClosedShutdown)
		if flushErr := c.flush(context.Background()); !errors.Is(flushErr, state.ErrDeleted) {
			err = cmp.Or(err, stateError(flushErr))
		}
		c.progress.report(c.log)
	}
	return err
}

func (e *Engine) openCrawls(yield func(*crawl) bool) {
	e.crawls.Range(func(_, c any) bool { return yield(c.(*crawl)) })
}

// open returns the named crawl, which it starts if need be.
func (e *Engine) open(ctx context.Context, name string) (*crawl, error) {
	if c, ok := e.crawls.Load(name); ok {
		return c.(*crawl), nil
	}
	if err := CheckCrawlName(name); err != nil {
		return nil, err
	}
	c, err, _ := e.opening.Do(name, func() (any, error) {
		// Others may be waiting for this, so one client's hang-up must not fail it.
		stored, err := e.Store.Open(context.WithoutCancel(ctx), name)
		if err != nil {
			return nil, stateError(err)
		}
		c, _ := e.crawls.LoadOrStore(name, newCrawl(e, name, stored))
		return c, nil
	})
	if err != nil {
		return nil, err
	}
	return c.(*crawl), nil
}

func (e *Engine) keepInSync(ctx context.Context) {
	defer close(e.stopped)
	syncs, reports := time.NewTicker(syncInterval), time.NewTicker(progressInterval)
	defer syncs.Stop()
	defer reports.Stop()
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-reports.C:
			for c := range e.openCrawls {
				c.progress.report(c.log)
			}
		case <-syncs.C:
			// A flush that is cut short may or may not have counted, so Close waits for it.
			err := e.Sync(context.WithoutCancel(ctx))
			if err != nil && !failing {
				e.Log.Error("cannot keep in step with the store", "error", err)
			} else if err == nil && failing {
				e.Log.Info("in step with the store again")
			}
			failing = err != nil
		}
	}
}

// Sync saves stats, forgets idle crawls, and takes up what other proxies have changed. The engine
// does this by itself twice a second.
func (e *Engine) Sync(ctx context.Context) error {
	return errors.Join(e.syncCrawls(ctx), e.syncSettings(ctx))
}

func (e *Engine) syncCrawls(ctx context.Context) error {
	unlisted := map[string]*crawl{}
	for c := range e.openCrawls {
		if err := c.flush(ctx); errors.Is(err, state.ErrDeleted) {
			c.close(ClosedDeleted)
		} else if err != nil {
			return stateError(err)
		}
		unlisted[c.name] = c
	}
	stored, err := e.Store.Crawls(ctx)
	if err != nil {
		return stateError(err)
	}
	for _, info := range stored {
		c := unlisted[info.Name]
		delete(unlisted, info.Name)
		timeout := idleTimeout.in(e.plan.Load().view(info.Name)).Duration
		// The activity of other proxies arrives a flush late.
		if timeout > 0 && e.Now().Sub(info.LastActive) > timeout+syncInterval && (c == nil || !c.touched.Load()) {
			if err := e.forget(ctx, info.Name, ClosedIdle); err != nil {
				return err
			}
		}
	}
	for _, c := range unlisted {
		c.close(ClosedDeleted)
	}
	return nil
}

func (e *Engine) forget(ctx context.Context, name, reason string) error {
	c, open := e.crawls.Load(name)
	if err := e.Store.Delete(ctx, name); err != nil {
		return stateError(err)
	}
	if open {
		c.(*crawl).close(reason)
	}
	e.Log.Info("crawl forgotten", "crawl", name, "reason", reason)
	return nil
}
