package check

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/spidergate/spidergate/internal/report"
	"github.com/spidergate/spidergate/internal/state"
	"github.com/spidergate/spidergate/policy"
)

// A walk judges one recorded crawl.
type walk struct {
	*recordedCrawl
	player *player
	queue  queue
	rows   []*report.Row
	// unrecorded has the rows of the links and redirect targets that were never requested, by key.
	unrecorded   map[string]*report.Row
	missing      []missingLink
	hasGates     bool
	lastSighting *state.Sighting
	chain        uint32 // the engine's name for its settings

	current *page
	decided bool
}

func newWalk(c *recordedCrawl, p *player) *walk {
	w := &walk{recordedCrawl: c, player: p, unrecorded: map[string]*report.Row{}}
	p.onSighting = w.sight
	p.engine.Observe(w.decide)
	return w
}

func (w *walk) run(ctx context.Context) error {
	middlewares, err := w.player.engine.Middlewares(w.name)
	if err != nil {
		return err
	}
	for _, m := range middlewares {
		w.hasGates = w.hasGates || m.Enabled && slices.Contains(m.Hooks, "admit")
	}
	if err := w.seed(ctx); err != nil {
		return err
	}
	for p := w.queue.next(); p != nil; p = w.queue.next() {
		if err := w.visit(ctx, p); err != nil {
			return err
		}
	}
	w.listUnreached()
	return w.judgeMissing(ctx)
}

// seed queues the start requests. The engine is told of them first, as a link from one to another
// would otherwise make that one deeper than it was.
func (w *walk) seed(ctx context.Context) error {
	settings, _ := w.player.engine.Settings(w.name)
	var configured []string
	if err := json.Unmarshal(settings["START_URLS"], &configured); err != nil {
		return err
	}
	for _, text := range configured {
		url, _ := policy.ParseURL(text) // the setting has been checked
		if p := w.byKey[url.Key()]; p != nil {
			p.start, p.depth, p.parent = true, 0, policy.URL{}
		} else {
			w.noteMissing(state.Sighting{Key: url.Key()}, policy.URL{})
		}
	}
	stored, err := w.player.store.Open(ctx, w.name)
	if err != nil {
		return err
	}
	for _, p := range w.pages {
		if !p.start {
			continue
		}
		w.queue.offer(p, nil, place{depth: p.depth})
		self := &state.Sighting{Key: p.url.Key(), Depth: int32(min(p.depth, 1<<30))}
		if !p.parent.IsZero() {
			self.Kind = state.Link
		}
		if err := stored.Write(ctx, &state.Batch{Self: self, SelfParent: p.parent.String()}); err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) visit(ctx context.Context, p *page) error {
	w.current, p.judged = p, true
	// The engine has only the Referer to go by, and the recorded one may have been trimmed or removed.
	var referer string
	if p.via != nil && !p.sighted && !p.via.redirects {
		referer = p.via.url.String()
	}
	for _, r := range p.telling() {
		w.decided = false
		resp, err := w.player.play(ctx, w.name, r.ref, referer)
		if err != nil {
			return err
		}
		if !w.decided {
			return fmt.Errorf("%.200s could not be judged: %s", p.url, resp.Header.Get("Proxy-Status"))
		}
		if target := location(p.url, resp); !target.IsZero() {
			p.redirects = true
			// The engine takes no note of a target that its URL alone condemns.
			if next := w.byKey[target.Key()]; next != nil {
				w.queue.offer(next, p, place{depth: p.place.depth})
			} else {
				w.noteMissing(state.Sighting{Key: target.Key(), Kind: state.Redirect, Depth: int32(p.place.depth)}, p.url)
			}
		}
	}
	// A crawler also finds URLs in scripts, stylesheets, forms and sitemaps, where the engine sees none.
	for _, child := range p.children {
		if p.delivered && !child.sighted {
			w.queue.offer(child, p, place{last: child.barred, depth: p.place.depth + 1})
		}
	}
	return nil
}

func (w *walk) sight(s *state.Sighting, chain uint32) (recorded bool) {
	p := w.byKey[s.Key]
	if w.chain = chain; p != nil {
		p.sighted = true
		w.queue.offer(p, w.current, place{last: s.Barred, depth: int(s.Depth)})
	} else if s.Queued || s.Kind == state.Redirect {
		w.noteMissing(*s, w.current.url)
	}
	return p != nil
}

func (w *walk) decide(d *policy.Decision) {
	p := w.current
	w.decided, p.place.depth = true, d.Depth
	row := w.add(report.Row{Method: d.Method, URL: p.url.Key(), Outcome: report.Outcome(d.Outcome), BlockedBy: d.BlockedBy,
		Unenforced: d.BlockedBy != "" && !d.Enforced, Status: d.Status, Depth: d.Depth, Priority: d.Priority,
		Referer: d.Referer, Parent: d.Parent, Reason: d.Reason})
	// The engine decides on a download by its head, and reading each to its end would be slow.
	if w.player.brokeOff && d.Outcome == policy.Fetched {
		row.Outcome, row.Reason = report.Failed, "the body was cut short when it was recorded"
	}
	if w.player.entry.Conditional && row.Reason == "" {
		row.Reason = "only the answer to a Range or validators is recorded, so the whole response is unknown"
	}
	p.delivered = p.delivered || d.Outcome == policy.Fetched || d.Outcome != policy.Failed && !d.Enforced
	p.blockedBy = cmp.Or(d.BlockedBy, p.blockedBy)
	for _, link := range d.Dropped {
		if recorded := w.byKey[link.URL.Key()]; recorded != nil {
			recorded.barred = true
			w.queue.offer(recorded, p, place{last: true, depth: link.Depth})
		} else {
			w.noteDropped(link, d.Enforced)
		}
	}
}

func (w *walk) add(row report.Row) *report.Row {
	if w.name != policy.DefaultCrawl {
		row.Crawl = w.name
	}
	w.rows = append(w.rows, &row)
	return &row
}

// listUnreached adds the pages that nothing led to, each with the rule that stopped its nearest ancestor.
func (w *walk) listUnreached() {
	var lost []*page
	claim := func(p *page) {
		for _, child := range p.children {
			if !child.judged && !child.queued {
				child.queued, child.via, child.blockedBy = true, p, p.blockedBy
				if child.place.depth = p.place.depth; !p.redirects {
					child.place.depth++
				}
				lost = append(lost, child)
			}
		}
	}
	for _, p := range w.pages {
		if p.judged {
			claim(p)
		}
	}
	for ; len(lost) > 0; lost = lost[1:] {
		claim(lost[0])
	}
	for _, p := range w.pages {
		if p.judged {
			continue
		}
		for _, r := range p.requests {
			row := report.Row{Method: r.method, URL: p.url.Key(), Outcome: report.Unreached, BlockedBy: p.blockedBy,
				Depth: p.place.depth, Reason: "no page that is fetched leads here"}
			if r.traced {
				row.Depth = r.depth
			}
			if p.via != nil {
				row.Parent = p.via.url.String()
			}
			w.add(row)
		}
	}
}
