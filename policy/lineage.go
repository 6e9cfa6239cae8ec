package policy

import (
	"context"
	"fmt"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/spidergate/spidergate/internal/state"
	"github.com/spidergate/spidergate/internal/urls"
)

// What a visit found. The numbers are stored.
const (
	contentUnread uint8 = iota + 1 // there was no body to learn from
	contentOther
	contentPage
	contentStylesheet

	offsiteVisit uint8 = 0x80 // added if the request was Offsite
)

// lineage is what the crawl knew of a request when it arrived.
type lineage struct {
	visit state.Visit
	// announced is whether the crawl already has this sighting of the URL.
	announced bool
	// seenOnPage is whether the hooks have had the link with its page, and judged whether they had
	// it under this very chain.
	seenOnPage, judged bool
	// forRobots marks a robots.txt, and an unknown URL that one has just redirected to.
	forRobots bool
}

// asideKey names a record about one link on one page. A URL's own record is of its best link only,
// so what is particular to another is kept aside. No URL's key holds a space.
func asideKey(linkKey string, page URL, chain uint32) string {
	return fmt.Sprintf("%s %x %x", linkKey, xxh3.HashString(page.Key()), chain)
}

// trace works out where the request came from.
func (x *Exchange) trace(ctx context.Context) error {
	req := &x.Request
	record, err := x.lookUp(ctx, req.URL.Key())
	if err != nil {
		return err
	}
	x.visit = record.Visit
	var pending pendingRedirect
	if !req.DryRun {
		pending = x.crawl.redirects.take(req.URL)
	}
	req.Exempt = x.chain.starts[req.URL.Key()]
	x.forRobots = req.IsRobotsTxt() || pending.forRobots && !record.Seen && !req.Exempt
	isStart := req.Exempt || x.forRobots
	if isStart || record.Parent == "" {
		x.announced = record.Seen && record.Depth == 0 && record.Parent == ""
	} else if err := x.adopt(ctx, &record); err != nil {
		return err
	}
	unseen := !isStart && !record.Seen
	if err := x.traceReferer(ctx, unseen); err != nil {
		return err
	}
	if !isStart && req.Parent.IsZero() && x.fetchesEmbed() {
		req.Kind, req.Embeds = Embed, 1
	}
	req.Redirects = max(req.Redirects, pending.count)
	if req.Meta.DepthReset {
		req.Depth, x.announced = 0, x.announced && req.Depth == 0
	}
	return nil
}

func (x *Exchange) lookUp(ctx context.Context, key string) (state.Record, error) {
	x.keys[0] = key
	err := x.crawl.state.Lookup(ctx, x.keys[:1], x.records[:1])
	return x.records[0], stateError(err)
}

// adopt gives the request the lineage of its record.
func (x *Exchange) adopt(ctx context.Context, record *state.Record) error {
	req := &x.Request
	if err := req.restore(record); err != nil {
		return err
	}
	if err := x.followPagePolicy(ctx); err != nil {
		return err
	}
	// A barred redirect that is fetched after all is recorded afresh, or any link would outrank it.
	x.announced = !record.Barred || req.Kind != Redirect
	x.seenOnPage = record.Queued || req.notes != nil
	x.judged = x.seenOnPage && record.Chain == x.chain.fingerprint
	if x.judged || req.Kind != Link || !x.chain.editsLinks {
		return nil
	}
	// The page may have been fetched again, under this chain.
	again, err := x.lookUp(ctx, asideKey(req.URL.Key(), req.Parent, x.chain.fingerprint))
	if err == nil && again.Seen {
		x.seenOnPage, x.judged = true, true
		req.notes, err = decodeNotes(again.Notes)
	}
	return err
}

// followPagePolicy brings the request's referrer policy up to date with the latest fetch of its page.
// Its record has the policy of the first, since a sighting that is no better replaces nothing.
func (x *Exchange) followPagePolicy(ctx context.Context) error {
	req := &x.Request
	if req.Kind == Redirect {
		return nil
	}
	page, err := x.lookUp(ctx, req.Parent.Key())
	latest := ReferrerPolicy(page.Visit.ReferrerPolicy)
	if err != nil || page.Visit.Content&^offsiteVisit != contentPage || latest == req.ReferrerPolicy {
		return err
	}
	own, err := x.lookUp(ctx, asideKey(req.URL.Key(), req.Parent, 0))
	if req.ReferrerPolicy = latest; own.Seen {
		req.ReferrerPolicy = ReferrerPolicy(own.ReferrerPolicy)
	}
	return err
}

// traceReferer takes what the crawler's Referer adds: a parent for an unseen URL, and the policy of
// a page other than the recorded one.
func (x *Exchange) traceReferer(ctx context.Context, unseen bool) error {
	req := &x.Request
	header := req.header["Referer"]
	if len(header) == 0 {
		return nil
	}
	recorded := req.Referrer()
	x.sent, _ = urls.Parse(header[0]) // one that is no http URL stays zero, and names no page
	req.referrer = &x.sent
	if x.sent.IsZero() || x.sent.Key() == recorded.Key() || isTrimmed(x.sent, recorded, req.URL) || isTrimmed(x.sent, req.Parent, req.URL) {
		return nil
	}
	x.keys = [2]string{x.sent.Key(), asideKey(req.URL.Key(), x.sent, 0)}
	if err := x.crawl.state.Lookup(ctx, x.keys[:], x.records[:]); err != nil {
		return stateError(err)
	}
	page, link := &x.records[0], &x.records[1]
	switch {
	case link.Seen:
		if req.ReferrerPolicy = ReferrerPolicy(link.ReferrerPolicy); Kind(link.Kind) == Redirect {
			req.restoreReferrer(link)
		}
	case page.Seen:
		req.ReferrerPolicy = ReferrerPolicy(page.Visit.ReferrerPolicy)
	default:
		req.ReferrerPolicy = req.ReferrerPolicy.withoutPermissions()
	}
	if unseen && page.Seen {
		parent := Request{URL: x.sent, Depth: int(page.Depth), Redirects: page.Redirects, Embeds: page.Embeds,
			Hops: page.Hops, Offsite: page.Visit.Content&offsiteVisit != 0}
		kind := Link
		if page.Visit.Content&^offsiteVisit == contentStylesheet || x.fetchesEmbed() {
			kind = Embed
		}
		req.descend(&parent, kind)
	}
	return nil
}

// isTrimmed reports whether sent is what a browser leaves of page when it crosses origins.
func isTrimmed(sent, page, target URL) bool {
	return sent.Path() == "/" && sent.Query() == "" && sent.Origin() == page.Origin() && page.Origin() != target.Origin()
}

// fetchesEmbed reports whether a browser wants the URL as a part of a page. Over plain HTTP it sends
// no Sec-Fetch-Dest, and only Accept tells, for images and stylesheets.
func (x *Exchange) fetchesEmbed() bool {
	if dest := x.Request.header.Get("Sec-Fetch-Dest"); dest != "" {
		return dest != "document"
	}
	accept := x.Request.header.Get("Accept")
	return strings.HasPrefix(accept, "image/") || strings.HasPrefix(accept, "text/css")
}

// describe puts the request's lineage in a zero sighting, and restore reads it back.
func (r *Request) describe(s *state.Sighting, key string) {
	s.Key, s.Depth, s.Priority, s.Kind = key, max(clamp(r.Depth), 0), clamp(r.Priority), state.Kind(r.Kind)
	s.Redirects, s.Embeds, s.Hops, s.ReferrerPolicy = r.Redirects, r.Embeds, r.Hops, uint8(r.ReferrerPolicy)
	s.Exempt, s.NoFollow, s.Barred, s.Notes = r.Exempt, r.NoFollow, r.barred(), encodeNotes(r.notes)
	if r.Kind == Redirect {
		s.Referrer = r.Referrer().String()
	}
}

// barred reports whether the request was dropped for a reason that a longer path may escape.
func (r *Request) barred() bool {
	if r.dropped == nil || r.verdict == nil {
		return r.dropped != nil
	}
	return r.verdict.Cause != CauseDepth && (r.verdict.Cause != CauseURL || !r.isRedirect())
}

func (r *Request) isRedirect() bool { return r.Kind == Redirect || r.Kind == Refresh }

func (r *Request) restore(record *state.Record) (err error) {
	r.Kind, r.Depth = Kind(record.Kind), int(record.Depth)
	r.Redirects, r.Embeds, r.Hops = record.Redirects, record.Embeds, record.Hops
	r.ReferrerPolicy, r.Exempt, r.NoFollow = ReferrerPolicy(record.ReferrerPolicy), record.Exempt, record.NoFollow
	if r.Kind == Redirect {
		r.restoreReferrer(record)
	}
	if r.Parent, err = urls.Parse(record.Parent); err == nil {
		r.notes, err = decodeNotes(record.Notes)
	}
	if err != nil {
		return stateError(fmt.Errorf("the record of %s is damaged: %w", clip(record.Key), err))
	}
	return nil
}

func (r *Request) restoreReferrer(redirect *state.Record) {
	referrer, _ := urls.Parse(redirect.Referrer) // zero if the redirected request had none
	r.referrer = &referrer
}

func clamp(n int) int32 { return int32(max(-1<<31, min(n, 1<<31-1))) }
