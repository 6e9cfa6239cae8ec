package check

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/spidergate/spidergate/internal/state"
	"github.com/spidergate/spidergate/internal/traffic"
	"github.com/spidergate/spidergate/policy"
)

// A page is a URL of one crawl, with the requests that were recorded for it. It need not be HTML.
type page struct {
	url      policy.URL
	order    int // of its first request, within the crawl
	requests []request

	// As recorded.
	start    bool
	depth    int
	parent   policy.URL
	children []*page

	// As judged now.
	place     place
	queued    bool
	judged    bool
	delivered bool
	redirects bool
	sighted   bool // the engine has a record of it
	barred    bool // a link to it was dropped
	via       *page
	blockedBy string
}

type request struct {
	ref    traffic.Ref
	method string
	// conditional is whether the response holds only for the request's Range or validators.
	conditional bool
	// traced is whether the recording gives depth and parent. If not, parent is the Referer.
	traced bool
	depth  int
	parent policy.URL
	// location is where an untraced request was redirected to.
	location policy.URL
}

// telling returns the requests to judge. A 206, 304 or 416 tells nothing beside a whole response.
func (p *page) telling() []request {
	whole := map[string]bool{}
	for _, r := range p.requests {
		whole[r.method] = whole[r.method] || !r.conditional
	}
	return slices.DeleteFunc(slices.Clone(p.requests), func(r request) bool { return r.conditional && whole[r.method] })
}

// A recordedCrawl is the requests of one crawl, by URL.
type recordedCrawl struct {
	name  string
	pages []*page
	byKey map[string]*page
}

// readCrawls reads the head of each entry. If only is not empty, all of them belong to that crawl.
func readCrawls(archive *traffic.Archive, only string) (map[string]*recordedCrawl, error) {
	crawls, ours := map[string]*recordedCrawl{}, map[int]bool{}
	for entry, err := range archive.Entries() {
		if err != nil {
			return nil, err
		}
		r := newRequest(entry)
		if r.traced {
			ours[entry.Ref.File] = true
		}
		name := cmp.Or(only, entry.Crawl, policy.DefaultCrawl)
		if crawls[name] == nil {
			crawls[name] = &recordedCrawl{name: name, byKey: map[string]*page{}}
		}
		crawls[name].add(entry.URL, r)
	}
	// In spidergate's own files, a request with no lineage was a middleware's and not the crawler's.
	for _, c := range crawls {
		c.forget(func(r request) bool { return !r.traced && ours[r.ref.File] })
	}
	return crawls, nil
}

func newRequest(entry *traffic.Entry) request {
	r := request{ref: entry.Ref, method: entry.Method, conditional: entry.Conditional, traced: entry.Depth >= 0, depth: max(entry.Depth, 0)}
	parent := entry.Parent
	if !r.traced {
		parent = entry.Header.Get("Referer")
		if resp, err := entry.Response(); err == nil { // an error comes again when it is judged
			r.location = location(entry.URL, resp)
			resp.Body.Close()
		}
	}
	r.parent, _ = policy.ParseURL(parent) // zero if there is none
	return r
}

// location returns where a response redirects to, or zero.
func location(from policy.URL, resp *http.Response) (to policy.URL) {
	if written := resp.Header.Get("Location"); written != "" && resp.StatusCode/100 == 3 {
		to, _ = from.Resolve(written)
	}
	return to
}

func (c *recordedCrawl) add(url policy.URL, r request) {
	p := c.byKey[url.Key()]
	if p == nil {
		p = &page{url: url, order: len(c.pages)}
		c.pages, c.byKey[url.Key()] = append(c.pages, p), p
	}
	p.requests = append(p.requests, r)
}

func (c *recordedCrawl) forget(unwanted func(request) bool) {
	all := c.pages
	c.pages, c.byKey = nil, make(map[string]*page, len(all))
	for _, p := range all {
		for _, r := range p.requests {
			if !unwanted(r) {
				c.add(p.url, r)
			}
		}
	}
}

// trace finds each page's recorded parents, and so the pages that the crawl began with. Where the
// recording has no lineage, a page's parent is the redirect to it, else its Referer, else the first
// earlier page that mentions it, as a proxy with no rules would have found.
func (c *recordedCrawl) trace(ctx context.Context, neutral *player) error {
	redirected, mentioned, scanned := map[string]*page{}, map[*page]*page{}, 0
	findMention := func(p *page) (*page, error) {
		for ; mentioned[p] == nil && scanned < p.order; scanned++ {
			earlier := c.pages[scanned]
			neutral.onSighting = func(s *state.Sighting, _ uint32) bool {
				if seen := c.byKey[s.Key]; seen != nil && mentioned[seen] == nil {
					mentioned[seen] = earlier
				}
				return false
			}
			for _, r := range earlier.requests {
				if _, err := neutral.play(ctx, c.name, r.ref, ""); err != nil {
					return nil, err
				}
			}
		}
		return mentioned[p], nil
	}
	for _, p := range c.pages {
		for i, r := range p.requests {
			parent := c.byKey[r.parent.Key()]
			switch {
			case r.traced:
			case i > 0: // a repeat comes about as the first did
				continue
			case redirected[p.url.Key()] != nil:
				parent = redirected[p.url.Key()]
			case p.url.Path() == "/robots.txt":
				parent = nil
			case parent == nil || parent.order >= p.order:
				var err error
				if parent, err = findMention(p); err != nil {
					return err
				}
			}
			if parent != nil && parent != p {
				parent.children = append(parent.children, p)
			} else if !p.start || r.depth < p.depth {
				p.start, p.depth, p.parent = true, r.depth, policy.URL{}
				if r.traced {
					p.parent = r.parent // the recording began in the middle of the crawl
				}
			}
		}
		for _, r := range p.requests {
			if !r.location.IsZero() {
				redirected[r.location.Key()], p.redirects = p, true
			}
		}
	}
	return nil
}
