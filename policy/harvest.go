package policy

import (
	"slices"
	"strings"
	"sync"

	"github.com/spidergate/spidergate/internal/links"
	"github.com/spidergate/spidergate/internal/state"
)

// A harvest is the URLs and items that one response gives. Harvests are pooled, so that a link costs
// no allocation.
type harvest struct {
	resp    *Response
	page    links.Page
	scanned bool
	found   []Request  // one for each of page.Links
	added   []*Request // by hooks and headers
	result  Result
	dropped []*Request

	before    []linkBefore
	passes    int32
	sightings []state.Sighting
	edits     []Edit
}

// A harvest grown past this many links is left to the collector, rather than pinned by the pool.
const maxPooledLinks = 20_000

var harvests = sync.Pool{New: func() any { return new(harvest) }}

func newHarvest(resp *Response) *harvest {
	h := harvests.Get().(*harvest)
	h.resp = resp
	return h
}

func (h *harvest) release() {
	if cap(h.found) > maxPooledLinks || cap(h.result.Requests) > maxPooledLinks {
		return
	}
	if h.scanned {
		h.page.Release()
	}
	h.resp, h.scanned, h.passes, h.added, h.result.Items = nil, false, 0, nil, nil
	h.found, h.result.Requests, h.dropped = h.found[:0], h.result.Requests[:0], h.dropped[:0]
	harvests.Put(h)
}

// all yields every URL found or added, dropped or not.
func (h *harvest) all(yield func(*Request) bool) {
	for i := range h.found {
		if !yield(&h.found[i]) {
			return
		}
	}
	for _, link := range h.added {
		if !yield(link) {
			return
		}
	}
}

var kindOfLink = [...]Kind{links.Anchor: Link, links.Embed: Embed, links.Refresh: Refresh}

// scan reads the page, if the response is one, and makes its links the result.
func (h *harvest) scan(maxLinks int) error {
	resp := h.resp
	if !resp.reply.HTML {
		return nil
	}
	body, err := resp.Body()
	if err != nil {
		return nil // Respond finds it in the response
	}
	h.scanned = true
	if err := h.page.Scan(resp.Request.URL, resp.reply.Header.Get("Content-Type"), body, maxLinks); err != nil {
		return err
	}
	resp.policy = resp.policy.orMeta(h.page.ReferrerPolicies)
	noFollow := h.page.NoFollow || slices.ContainsFunc(resp.reply.Header["X-Robots-Tag"], saysNoFollow)
	h.found = slices.Grow(h.found, len(h.page.Links))[:len(h.page.Links)]
	h.result.Requests = slices.Grow(h.result.Requests, len(h.found))
	for i := range h.page.Links {
		link, req := &h.page.Links[i], &h.found[i]
		resp.follow(req, link.URL, kindOfLink[link.Kind])
		req.found, req.link = h, int32(i)
		if req.ReferrerPolicy = req.ReferrerPolicy.orToken(link.ReferrerPolicy); link.NoReferrer {
			req.ReferrerPolicy = NoReferrer
		}
		if req.Kind == Link {
			req.NoFollow = noFollow || link.NoFollow
			h.result.Requests = append(h.result.Requests, req)
		}
	}
	return nil
}

// scanUnjudged reads the page for lineage alone: no output hook sees its links.
func (h *harvest) scanUnjudged(maxLinks int) error {
	err := h.scan(maxLinks)
	h.result.Requests = h.result.Requests[:0]
	return err
}

// saysNoFollow reads an X-Robots-Tag value. Directives after "name:" are for that robot alone.
func saysNoFollow(value string) bool {
	for directive := range strings.SplitSeq(strings.ToLower(value), ",") {
		name, _, scoped := strings.Cut(strings.TrimSpace(directive), ":")
		if scoped && !strings.HasPrefix(name, "max-") && name != "unavailable_after" {
			return false
		}
		if name == "nofollow" || name == "none" {
			return true
		}
	}
	return false
}

// edit returns the edits that take the dropped links out of the page.
func (h *harvest) edit() []Edit {
	// A hook may drop a link and add one of its own making for the same URL.
	var remade map[string]bool
	if h.added != nil {
		remade = map[string]bool{}
		for _, link := range h.added {
			if link.dropped == nil && link.Kind == Link {
				remade[link.URL.Key()] = true
			}
		}
	}
	h.edits = slices.Grow(h.edits[:0], len(h.dropped))
	for _, link := range h.dropped {
		if link.link >= 0 && link.section.Rewrites && (remade == nil || !remade[link.URL.Key()]) {
			h.edits = h.page.Block(h.edits, int(link.link))
		}
	}
	return h.edits
}
