package policy

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"
)

// An Outcome is what became of a request.
type Outcome string

// The outcomes.
const (
	Fetched  Outcome = "fetched"  // the crawler got the response
	Refused  Outcome = "refused"  // the request never reached the origin
	Filtered Outcome = "filtered" // the response's body was kept from the crawler
	Moved    Outcome = "moved"    // a hook changed the URL, and the crawler was redirected
	Failed   Outcome = "failed"   // there was no usable response
)

// The names under which the engine and the proxy refuse, where no middleware does.
const (
	blockedByLineage = "lineage"
	BlockedByNetwork = "network"
)

// A Decision is the end of one request. With ENFORCE off it tells what would have happened.
type Decision struct {
	Time      time.Time `json:"time"`
	Crawl     string    `json:"crawl"`
	Method    string    `json:"method"`
	URL       string    `json:"url"`
	Parent    string    `json:"parent,omitempty"`
	Referer   string    `json:"referer,omitempty"`
	Kind      Kind      `json:"kind"`
	Depth     int       `json:"depth"`
	Priority  int       `json:"priority"`
	Outcome   Outcome   `json:"outcome"`
	Status    int       `json:"status"`
	BlockedBy string    `json:"blocked_by,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	Enforced  bool      `json:"enforced"`
	// Links counts the links that passed, and LinksDropped those that did not.
	Links        int `json:"links"`
	LinksDropped int `json:"links_dropped"`
	// Dropped holds the latter, for as long as the observer runs.
	Dropped []*Request `json:"-"`
}

// DroppedBy yields the name of a middleware and a count for each run of Dropped that it dropped.
func (d *Decision) DroppedBy(yield func(middleware string, links int) bool) {
	for rest := d.Dropped; len(rest) > 0; {
		by, n := rest[0].dropped, 1
		for n < len(rest) && rest[n].dropped == by {
			n++
		}
		if by != nil && !yield(by.name, n) {
			return
		}
		rest = rest[n:]
	}
}

type observer struct{ see func(*Decision) }

// Observe calls see with each decision, until stop is called. It runs on the request's goroutine,
// before the crawler has its answer, so it must not wait. It may copy the Decision but not keep it.
func (e *Engine) Observe(see func(*Decision)) (stop func()) {
	added := &observer{see}
	e.editObservers(func(all []*observer) []*observer { return append(all, added) })
	return func() {
		e.editObservers(func(all []*observer) []*observer {
			return slices.DeleteFunc(all, func(o *observer) bool { return o == added })
		})
	}
}

func (e *Engine) editObservers(edit func([]*observer) []*observer) {
	e.observing.Lock()
	defer e.observing.Unlock()
	edited := edit(slices.Clone(e.currentObservers()))
	e.observers.Store(&edited)
}

func (e *Engine) currentObservers() []*observer {
	if all := e.observers.Load(); all != nil {
		return *all
	}
	return nil
}

// decide logs and publishes the end of the exchange.
func (x *Exchange) decide(outcome Outcome, status int, block *Block) {
	req, d := &x.Request, &x.decision
	if x.unenforced != nil {
		outcome, block = Refused, x.unenforced
	}
	d.Crawl, d.Method, d.URL, d.Parent = x.crawl.name, req.Method, req.URL.String(), req.Parent.String()
	d.Kind, d.Depth, d.Priority = req.Kind, req.Depth, req.Priority
	d.Outcome, d.Status, d.Enforced = outcome, status, req.section.Enforces
	if referer := req.header["Referer"]; len(referer) > 0 && outcome != Refused {
		d.Referer = referer[0]
	}
	if block != nil {
		d.BlockedBy, d.Reason = block.By, block.Reason
		d.Enforced = d.Enforced || block.By == BlockedByNetwork
	}
	d.log(x.crawl.log, block != nil && block.Failed)
	if observers := x.crawl.engine.currentObservers(); len(observers) > 0 {
		d.Time = time.Now()
		for _, o := range observers {
			o.see(d)
		}
	}
}

func (d *Decision) log(log *slog.Logger, hookFailed bool) {
	level := slog.LevelInfo
	switch {
	case hookFailed:
		level = slog.LevelError
	case d.Outcome == Failed:
		level = slog.LevelWarn
	case d.Outcome == Fetched || d.Outcome == Moved:
		level = slog.LevelDebug
	}
	if !log.Enabled(context.Background(), level) {
		return
	}
	attrs := []slog.Attr{slog.String("method", clip(d.Method)), slog.String("url", clip(d.URL)),
		slog.Int("depth", d.Depth), slog.Int("status", d.Status)}
	if d.BlockedBy != "" {
		attrs = append(attrs, slog.String("blocked_by", d.BlockedBy), slog.Bool("enforced", d.Enforced))
	}
	if d.Reason != "" {
		attrs = append(attrs, slog.String("reason", clip(d.Reason)))
	}
	if d.Links+d.LinksDropped > 0 {
		attrs = append(attrs, slog.Int("links", d.Links), slog.Int("links_dropped", d.LinksDropped))
	}
	log.LogAttrs(context.Background(), level, string(d.Outcome), attrs...)
}

// clip keeps a site from choosing the length of a log line.
func clip(text string) string {
	const longest = 1000
	if len(text) > longest {
		return strings.ToValidUTF8(text[:longest], "") + "..."
	}
	return text
}
