package policy

import (
	"context"
	"errors"
	"net/http"

	"github.com/spidergate/spidergate/internal/state"
)

// Incoming is a request as a crawler sent it.
type Incoming struct {
	Crawl  string
	Method string
	URL    URL
	// Header is edited in place, into what may be sent on.
	Header http.Header
}

// An Exchange is one request's way through the chain. Unless Begin has settled it with Refusal or
// MovedTo, the caller fetches it and calls Respond or Fail. It always ends with Close.
type Exchange struct {
	Request Request
	// Refusal, if not nil, is the answer.
	Refusal *Block
	// MovedTo, if not zero, is where a hook sends the crawler instead.
	MovedTo URL

	lineage
	crawl      *crawl
	chain      *chain
	asked      URL // Request.URL, before any hook
	sent       URL // the crawler's Referer
	unenforced *Block
	gatesDone  []func(*Response)
	response   Response
	harvest    *harvest
	decision   Decision
	figures    state.HostFigures

	// Here rather than on the heap one by one, which passing them to the store would cause.
	keys    [2]string
	records [2]state.Record
	self    state.Sighting
	batch   state.Batch
}

// Begin traces and judges a request. It fails with ErrBadMeta, ErrBadCrawlName or ErrState, or when
// a middleware cannot be built, or ctx ends while the request waits at a gate.
func (e *Engine) Begin(ctx context.Context, in Incoming) (*Exchange, error) {
	x, err := e.start(ctx, in, false)
	if err != nil {
		return nil, err
	}
	if err := x.settle(ctx); err != nil {
		x.Close(0)
		return nil, err
	}
	return x, nil
}

// start returns a traced exchange.
func (e *Engine) start(ctx context.Context, in Incoming, dryRun bool) (*Exchange, error) {
	for retried := false; ; retried = true {
		c, err := e.open(ctx, in.Crawl)
		if err != nil {
			return nil, err
		}
		x, err := c.start(ctx, in, dryRun)
		if retried || !errors.Is(err, state.ErrDeleted) {
			return x, err
		}
		c.close(ClosedDeleted)
	}
}

func (c *crawl) start(ctx context.Context, in Incoming, dryRun bool) (*Exchange, error) {
	if !dryRun && !c.touched.Load() {
		c.touched.Store(true)
	}
	ch, err := c.holdChain()
	if err != nil {
		return nil, err
	}
	x := &Exchange{crawl: c, chain: ch, asked: in.URL}
	req := &x.Request
	req.URL, req.Method, req.header, req.section = in.URL, in.Method, in.Header, ch.sectionOf(in.URL)
	req.Arrived, req.DryRun, req.link = true, dryRun, -1
	if !req.section.Enforces {
		req.header, req.Observed = in.Header.Clone(), true
	}
	if meta := in.Header[MetaHeader]; len(meta) > 0 {
		err = req.Meta.parse(meta)
	}
	if (req.Meta.AllowOffsite || req.Meta.DepthReset) && !req.section.trustMeta {
		req.Meta.AllowOffsite, req.Meta.DepthReset = false, false
		c.stats.Counter("spidergate/untrusted_meta").Inc(req)
	}
	if err == nil {
		err = x.trace(ctx)
	}
	if err != nil {
		ch.release()
		return nil, err
	}
	return x, nil
}

// settle judges the request, and ends the exchange if it is not to be sent.
func (x *Exchange) settle(ctx context.Context) error {
	req, enforces := &x.Request, x.Request.section.Enforces
	block, err := x.judge(ctx, nil)
	if err != nil {
		return err
	}
	target := req.URL
	req.URL = x.asked
	x.figures = state.HostFigures{Host: req.URL.Host()}
	switch {
	case block != nil:
		x.crawl.stats.Counter(StatRefused + block.By).Inc(req)
		x.figures.Blocked = 1
		if enforces {
			x.Refusal = block
			x.decide(Refused, block.Status, block)
			return x.recordUnanswered(ctx)
		}
		x.unenforced = block
	case target.Key() != x.asked.Key() && enforces:
		x.MovedTo = target
		x.decide(Moved, http.StatusTemporaryRedirect, nil)
		return x.recordMove(ctx)
	}
	x.figures.Requests, x.figures.MaxDepth = 1, int64(req.Depth)
	x.crawl.requests.Inc(req)
	x.crawl.numbered(x.crawl.byDepth[:], StatDepth, req.Depth).Inc(req)
	return nil
}

// Transfer returns what the settings ask of whoever fetches this request.
func (x *Exchange) Transfer() Transfer { return x.Request.section.Transfer }

// KnowsLinks reports whether the crawl has nothing to learn from this URL's body unless it has
// changed. If it has, a 304 would hide links that the crawler will follow from its cache.
func (x *Exchange) KnowsLinks() bool {
	return x.KnownAsFile() || x.visit.Stamp == x.stamp()
}

// KnownAsFile reports whether the crawl has fetched this URL, and found it to be no page.
func (x *Exchange) KnownAsFile() bool {
	content := x.visit.Content &^ offsiteVisit
	return content == contentOther || content == contentStylesheet
}

func (x *Exchange) stamp() uint64 {
	return uint64(x.chain.fingerprint)<<32 | uint64(uint32(x.Request.Depth+1))
}

// Fail ends an exchange that had no usable response. By is BlockedByNetwork or empty.
func (x *Exchange) Fail(ctx context.Context, status int, by string, cause error) {
	outcome := Failed
	if by != "" {
		outcome, x.figures.Blocked = Refused, 1
		x.crawl.stats.Counter(StatRefused + by).Inc(nil)
	} else {
		x.figures.Errors = 1
		x.crawl.stats.Counter("downloader/exception_count").Inc(nil)
	}
	x.decide(outcome, status, &Block{By: by, Reason: cause.Error()})
	_ = x.recordUnanswered(ctx) // the crawler is already told of a failure, and learns no link
}

// Cut notes that the body broke off after Respond had passed it.
func (x *Exchange) Cut(cause error) {
	x.figures.Errors = 1
	x.crawl.stats.Counter("downloader/exception_count").Inc(nil)
	x.crawl.log.Warn("body cut short", "url", clip(x.Request.URL.String()), "reason", clip(cause.Error()))
}

// Close ends the exchange, whose response had that many bytes of body. Its Answer is void after this.
func (x *Exchange) Close(bodyBytes int64) {
	var resp *Response
	if x.response.Request != nil {
		resp = &x.response
		resp.reply.Body = nil
	}
	for _, done := range x.gatesDone {
		if err := guard(func() error { done(resp); return nil }); err != nil {
			x.crawl.log.Error("a middleware failed after a request", "error", err)
		}
	}
	if x.figures.Host != "" {
		x.figures.Bytes = bodyBytes
		x.crawl.bytes.Add(nil, bodyBytes)
		x.crawl.hosts.add(x.figures)
	}
	if x.harvest != nil {
		x.harvest.release()
	}
	x.chain.release()
}
