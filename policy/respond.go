package policy

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/spidergate/spidergate/internal/links"
	"github.com/spidergate/spidergate/internal/state"
)

// ErrTooManyLinks means that a page is past Options.MaxLinks.
var ErrTooManyLinks = links.ErrTooManyLinks

// A Reply is an origin's response, on its way to Respond.
type Reply struct {
	Status int
	Header http.Header
	// HTML is whether the body is a page, whose links are to be judged.
	HTML bool
	// Body, if not nil, returns the whole body with its content coding undone. It may be called
	// again, or never.
	Body func() ([]byte, error)
}

// An Edit replaces bytes Start to End of a page with Text.
type Edit = links.Edit

// An Answer is what policy makes of a response.
type Answer struct {
	// Block, if not nil, is why the body must be kept from the crawler.
	Block *Block
	// Errback, if not nil, is the failure with which the crawler gets the response, as it asked.
	Errback *Block
	// Edits, in ascending order, rename the dropped links in what Reply.Body returned.
	Edits []Edit
	// Dropped holds the links that were dropped.
	Dropped []*Request
}

// Respond puts a response through the chain, and records its links. It fails with the error of
// Reply.Body, ErrTooManyLinks or ErrState; the caller then calls Fail.
func (x *Exchange) Respond(ctx context.Context, reply Reply) (Answer, error) {
	req, c := &x.Request, x.crawl
	c.responses.Inc(req)
	c.numbered(c.byStatus[:], "downloader/response_status_count/", reply.Status).Inc(req)
	x.response = Response{Request: req, reply: reply, chain: x.chain, policy: NoPolicy.orHeader(reply.Header["Referrer-Policy"])}
	if !req.section.Enforces {
		x.response.reply.Header = reply.Header.Clone()
	}
	h := newHarvest(&x.response)
	x.harvest = h

	answer, err := x.runHooks(h)
	if err = errors.Join(x.response.bodyErr, err); err != nil {
		return Answer{}, err
	}
	if err := x.record(ctx, h, answer.Block == nil); err != nil {
		return Answer{}, err
	}
	for _, item := range h.result.Items {
		if err := c.emit(item); err != nil {
			c.stats.Counter("item_dropped_count").Inc(req)
			c.log.Error("item lost", "url", clip(req.URL.String()), "error", err)
		}
	}

	x.decision.Links, x.decision.LinksDropped, x.decision.Dropped = len(h.result.Requests), len(h.dropped), h.dropped
	if answer.Block != nil {
		x.figures.Blocked = 1
		c.stats.Counter(StatFiltered + answer.Block.By).Inc(req)
		x.decide(Filtered, reply.Status, answer.Block)
	} else {
		x.decide(Fetched, reply.Status, nil)
	}
	if !req.section.Enforces {
		return Answer{Dropped: h.dropped}, nil
	}
	if answer.Dropped = h.dropped; answer.Block == nil && req.section.Rewrites {
		answer.Edits = h.edit()
	}
	return answer, nil
}

// runHooks routes the response through the input, output and exception hooks, as Scrapy does.
func (x *Exchange) runHooks(h *harvest) (answer Answer, err error) {
	req := &x.Request
	failed := h.runInput()
	switch {
	case req.IsRobotsTxt():
		return answer, nil
	case failed != nil && req.Meta.Errback:
		answer.Errback = x.filter(failed)
	case failed != nil:
		if answer.Block = x.filter(failed); !req.section.Enforces {
			// The crawler gets the page after all, so its links need their lineage.
			err = h.scanUnjudged(x.crawl.engine.MaxLinks)
		}
		if untaken := h.recover(failed, 0); untaken != nil {
			answer.Block = x.withhold(untaken)
		}
		return answer, err
	}
	if !x.hasContent() {
		return answer, nil
	}
	if err := h.scan(x.crawl.engine.MaxLinks); err != nil {
		return answer, err
	}
	if untaken := h.runOutput(0); untaken != nil {
		answer.Block = x.withhold(untaken)
	}
	return answer, nil
}

// hasContent reports whether the response is one that Scrapy would hand to a spider's callback.
func (x *Exchange) hasContent() bool {
	status := x.response.reply.Status
	return status >= http.StatusOK && status != http.StatusNotModified && !x.response.IsRedirect() && x.Request.Method != http.MethodHead
}

// filter describes a failure after which the response keeps its status and headers.
func (x *Exchange) filter(f *failure) *Block {
	if verdict := asVerdict(f.err); verdict != nil {
		return &Block{By: f.at.name, Reason: verdict.explain(&x.Request), Remedy: verdict.Remedy}
	}
	return &Block{By: f.at.name, Reason: f.err.Error()}
}

// withhold describes a failure that no exception hook took.
func (x *Exchange) withhold(f *failure) *Block {
	x.harvest.result.Requests, x.harvest.result.Items = x.harvest.result.Requests[:0], nil
	if asVerdict(f.err) != nil || x.response.bodyErr != nil {
		return x.filter(f)
	}
	return x.hookFailure(f.at, f.err)
}

// visited returns what the response showed of the URL.
func (x *Exchange) visited(delivered bool) state.Visit {
	reply, req := &x.response.reply, &x.Request
	visit := state.Visit{Content: contentUnread, ReferrerPolicy: uint8(x.response.policy)}
	whole := delivered && req.Method == http.MethodGet && reply.Status == http.StatusOK
	switch contentType := reply.Header["Content-Type"]; {
	case reply.HTML && x.harvest.scanned:
		if visit.Content = contentPage; whole {
			visit.Stamp = x.stamp()
		}
	case !whole && x.visit.Content != 0:
		return x.visit
	case whole && len(contentType) > 0 && strings.HasPrefix(strings.ToLower(contentType[0]), "text/css"):
		visit.Content = contentStylesheet
	case whole:
		visit.Content = contentOther
	}
	if req.Offsite {
		visit.Content |= offsiteVisit
	}
	return visit
}
