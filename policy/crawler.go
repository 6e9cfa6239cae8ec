package policy

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/spidergate/spidergate/internal/state"
)

// A Crawler is what a middleware is built from, and may be kept by it.
type Crawler struct {
	// Name is the crawl's name.
	Name  string
	Stats *Stats
	Log   *slog.Logger
	// Transport reaches origins as proxied requests do, through the address guard, but unjudged.
	// It follows no redirect and has no timeout of its own. Its errors are OriginErrors.
	Transport http.RoundTripper

	crawl    *crawl
	settings view
	read     map[string]string // the JSON of each setting read; nil once built
	opened   []func()
	closed   []func(reason string)
}

// noNetwork is the transport of an engine that was given none.
type noNetwork struct{}

func (noNetwork) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("the engine has no transport")
}

// Why a middleware is closed.
const (
	ClosedShutdown     = "shutdown"
	ClosedDeleted      = "deleted"
	ClosedIdle         = "idle"
	ClosedReconfigured = "reconfigured" // the crawl goes on, with this middleware rebuilt or removed
)

// OnOpened registers, in a constructor, a function that runs before the first hook does.
func (c *Crawler) OnOpened(f func()) { c.opened = append(c.opened, f) }

// OnClosed registers, in a constructor, a function that runs after the last hook has.
func (c *Crawler) OnClosed(f func(reason string)) { c.closed = append(c.closed, f) }

// Emit writes an item that belongs to no response, such as a summary when the crawl closes.
func (c *Crawler) Emit(item Item) error { return c.crawl.emit(item) }

// Keep returns the crawl's value for key, made on first use. It outlives changes of settings and is
// shared by all hosts, which suits caches and queues.
func Keep[T any](c *Crawler, key string, create func() T) T {
	value, ok := c.crawl.kept.Load(key)
	if !ok {
		value, _ = c.crawl.kept.LoadOrStore(key, create())
	}
	return value.(T)
}

type (
	// A Quota is a named allowance of Limit units. If Member is not empty, it pays only once.
	Quota = state.Quota
	// A Pace allows turns of one Name no closer than Interval, and Concurrent (0: any) at a time.
	Pace = state.Pace
)

// Spend takes one unit from each quota, or from none, exactly across all proxies of the crawl. It
// returns the index of the first quota that is used up, or -1. For a dry run it only answers.
func (c *Crawler) Spend(ctx context.Context, req *Request, quotas ...Quota) (exhausted int, err error) {
	exhausted, err = c.crawl.state.Spend(ctx, quotas, req.DryRun)
	return exhausted, stateError(err)
}

// Acquire takes a turn if the pace, across all proxies of the crawl, allows one now. If not, release
// is nil and wait says when to ask again. Release ends the turn, and holds others back for pause.
func (c *Crawler) Acquire(ctx context.Context, pace Pace) (release func(pause time.Duration), wait time.Duration, err error) {
	release, wait, err = c.crawl.state.Acquire(ctx, pace)
	return release, wait, stateError(err)
}

// AskLaterGates puts a request to the gates after this middleware's own, in a dry run. A gate that
// is about to wait returns the error, if there is one: the request is then refused at once, in the
// name of the gate that would have refused it after the wait.
func (c *Crawler) AskLaterGates(ctx context.Context, req *Request) error {
	instances := req.section.instances
	own := slices.IndexFunc(instances, func(in *instance) bool { return in.crawler == c })
	for _, in := range instances[own+1:] {
		if in.Admit == nil {
			continue
		}
		question := *req
		question.DryRun, question.header = true, req.header.Clone()
		// Any other error comes up again, under its own name, when that gate is asked in earnest.
		if verdict := asVerdict(guard(func() error { return askGate(ctx, in, &question) })); verdict != nil {
			theirs := *verdict
			theirs.by = in.name
			return &theirs
		}
	}
	return nil
}

func askGate(ctx context.Context, in *instance, req *Request) error {
	done, err := in.Admit(ctx, req)
	if done != nil {
		done(nil)
	}
	return err
}
