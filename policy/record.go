package policy

import (
	"context"
	"net/http"
	"slices"

	"github.com/spidergate/spidergate/internal/links"
	"github.com/spidergate/spidergate/internal/state"
	"github.com/spidergate/spidergate/internal/urls"
)

// record stores what a response taught, in one batch, before the crawler can read it.
func (x *Exchange) record(ctx context.Context, h *harvest, delivered bool) error {
	req, resp := &x.Request, &x.response
	h.sightings = slices.Grow(h.sightings[:0], len(h.result.Requests))
	if resp.IsRedirect() {
		if target, err := req.URL.Resolve(resp.reply.Header["Location"][0]); err == nil {
			next := x.redirect(target, req.ReferrerPolicy.orHeader(resp.reply.Header["Referrer-Policy"]))
			h.added, h.sightings = append(h.added, next), x.appendRedirectAsides(h.sightings, next)
		}
	} else if refresh := resp.reply.Header["Refresh"]; len(refresh) > 0 {
		if target, err := req.URL.Resolve(string(links.RefreshTarget([]byte(refresh[0])))); err == nil && target.Key() != req.URL.Key() {
			h.added = append(h.added, new(Request))
			resp.follow(h.added[len(h.added)-1], target, Refresh)
		}
	}
	for link := range h.all {
		if link.Kind != Link {
			x.chain.preview(link)
		} else if link.dropped != nil {
			h.dropped = append(h.dropped, link)
		}
		h.sight(link)
	}
	batch := x.newBatch()
	// A HEAD tells nothing of a page's links, so the URL stays in the frontier.
	if visit := x.visited(delivered); visit != x.visit && (req.Method != http.MethodHead || resp.IsRedirect()) {
		batch.Visit = visit
	}
	if x.forRobots {
		h.sightings = x.keepOutOfCrawl(batch, h.sightings)
	}
	if batch.Links = h.sightings; batch.Self == nil && batch.Visit.Content == 0 && len(batch.Links) == 0 {
		return nil
	}
	return x.crawl.write(ctx, batch)
}

// keepOutOfCrawl stops a page that a robots.txt redirects to from having depth 0. Its links rank below
// all others, so that they count only if the crawler was after the page itself.
func (x *Exchange) keepOutOfCrawl(batch *state.Batch, sightings []state.Sighting) []state.Sighting {
	if !x.Request.IsRobotsTxt() {
		batch.Self, batch.Visit = nil, state.Visit{}
	}
	if x.response.IsRedirect() || x.Request.section.refuseUnknown {
		return sightings[:0]
	}
	for i := range sightings {
		sightings[i].Barred, sightings[i].Queued = true, false
	}
	return slices.DeleteFunc(sightings, func(s state.Sighting) bool { return s.Key == batch.Key })
}

func (x *Exchange) newBatch() *state.Batch {
	req := &x.Request
	x.batch = state.Batch{Key: req.URL.Key(), Page: req.URL.String(), Chain: x.chain.fingerprint}
	if !x.announced {
		req.describe(&x.self, req.URL.Key())
		x.batch.Self, x.batch.SelfParent = &x.self, req.Parent.String()
	}
	return &x.batch
}

// recordUnanswered keeps the lineage that only a Referer gave. Otherwise the crawler could ask again
// without one, and have a start request.
func (x *Exchange) recordUnanswered(ctx context.Context) error {
	if x.announced || x.Request.Parent.IsZero() || !x.Request.needsRecord() {
		return nil
	}
	return x.crawl.write(ctx, x.newBatch())
}

func (x *Exchange) recordMove(ctx context.Context) error {
	batch := x.newBatch()
	if x.visit.Content == 0 {
		batch.Visit.Content = contentUnread
	}
	next := x.redirect(x.MovedTo, x.Request.ReferrerPolicy)
	sightings := make([]state.Sighting, 1)
	next.describe(&sightings[0], next.URL.Key())
	batch.Links = x.appendRedirectAsides(sightings, next)
	return x.crawl.write(ctx, batch)
}

// redirect returns the request that follows a redirect. It refers to what this one referred to.
func (x *Exchange) redirect(target URL, policy ReferrerPolicy) *Request {
	req := &x.Request
	referrer, _ := urls.Parse(req.header.Get("Referer")) // zero if there was none
	next := &Request{URL: target, ReferrerPolicy: policy, referrer: &referrer, section: x.chain.sectionOf(target),
		notes: req.notesForRedirect(req.URL, target), link: -1}
	next.descend(req, Redirect)
	x.crawl.redirects.put(target, pendingRedirect{next.Redirects, x.forRobots})
	return next
}

// appendRedirectAsides makes a link's referrer policy outlast a redirect, whichever Referer the
// crawler then sends: the URL that redirected, or once more the one that it sent for that URL.
func (x *Exchange) appendRedirectAsides(sightings []state.Sighting, next *Request) []state.Sighting {
	aside := state.Sighting{Barred: true, ReferrerPolicy: uint8(next.ReferrerPolicy)}
	if next.ReferrerPolicy != NoPolicy {
		aside.Key = asideKey(next.URL.Key(), next.Parent, 0)
		sightings = append(sightings, aside)
	}
	if !x.sent.IsZero() && (next.ReferrerPolicy != NoPolicy || next.Referrer().Key() != x.sent.Key()) {
		aside.Key, aside.Kind, aside.Referrer = asideKey(next.URL.Key(), x.sent, 0), state.Redirect, next.Referrer().String()
		sightings = append(sightings, aside)
	}
	return sightings
}

// preview asks the rules, in a dry run, about a URL that is no link and so is only judged in earnest
// when it arrives. The answer tells whether it needs a record, and how that ranks.
func (ch *chain) preview(req *Request) {
	req.DryRun = true
	_ = guard(func() error { // a rule that fails now will fail on arrival too, and close the gate then
		for _, st := range ch.stages {
			if judge := req.section.instances[st.index].Judge; judge != nil {
				if err := judge(req); err != nil {
					req.dropped, req.verdict = st, asVerdict(err)
					break
				}
			}
		}
		return nil
	})
}

// needsRecord is false for a request that its URL alone condemns, whatever it is later taken for.
// A redirect cannot be renamed, so it will be asked for, and its refusal should tell its true lineage.
func (r *Request) needsRecord() bool {
	return r.verdict == nil || r.verdict.Cause != CauseURL || r.notes != nil || r.isRedirect() ||
		!r.section.Enforces || r.section.trustMeta
}

// sight adds the records of one URL to the batch.
func (h *harvest) sight(link *Request) {
	written, aliases := &link.URL, []string(nil)
	if link.link >= 0 { // the crawler will ask for what the page says, whatever a hook made of it
		written, aliases = &h.page.Links[link.link].URL, h.page.Links[link.link].Aliases
	}
	if aliases == nil && !link.needsRecord() {
		return
	}
	for _, alias := range aliases {
		h.store(link, alias, false)
	}
	h.store(link, written.Key(), link.Kind == Link && link.dropped == nil)
}

// store adds a sighting, and the records of what is particular to this link on this page.
func (h *harvest) store(link *Request, key string, queued bool) {
	h.sightings = append(h.sightings, state.Sighting{})
	s := &h.sightings[len(h.sightings)-1]
	link.describe(s, key)
	s.Queued = queued
	if link.Kind != Redirect && link.ReferrerPolicy != h.resp.policy {
		h.sightings = append(h.sightings, state.Sighting{Key: asideKey(s.Key, link.Parent, 0), Barred: true, ReferrerPolicy: s.ReferrerPolicy})
	}
	if link.Kind == Link && s.Notes != "" {
		h.sightings = append(h.sightings, state.Sighting{Key: asideKey(s.Key, link.Parent, h.resp.chain.fingerprint), Barred: true, Notes: s.Notes})
	}
}
