package proxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/spidergate/spidergate/internal/traffic"
	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/proxy/upstream"
)

// A Pipeline takes a request through policy, to the origin and back. It knows nothing of listeners.
type Pipeline struct {
	engine     *policy.Engine
	transport  http.RoundTripper
	limits     Limits
	memory     *memory
	complaints throttle
	// WithLineage puts a traffic.Lineage in each request's context, for recording and replay.
	WithLineage bool
}

// NewPipeline returns a pipeline that reaches origins through transport.
func NewPipeline(engine *policy.Engine, transport http.RoundTripper, limits Limits) *Pipeline {
	return &Pipeline{engine: engine, transport: transport, limits: limits, memory: newMemory(limits)}
}

// Do answers req, whose URL is target, as it would a crawler. Refusals and failures are responses too.
// The caller closes the body.
func (p *Pipeline) Do(crawl string, target policy.URL, req *http.Request) *http.Response {
	f := &flow{crawl: crawl, url: target, target: target.Target()}
	req = req.WithContext(f.begin(req.Context(), p))
	f.aim(req)
	resp := f.judge(req)
	if resp == nil {
		resp = f.fetch(req)
	}
	resp.Body = endingBody{resp.Body, f}
	return resp
}

type endingBody struct {
	io.Reader
	flow *flow
}

func (b endingBody) Close() error {
	b.flow.end()
	return nil
}

// A flow is one request in the pipeline: begin, aim, judge, fetch unless that answered, and end.
type flow struct {
	*Pipeline
	crawler *visit // nil under Pipeline.Do
	crawl   string
	url     policy.URL
	target  string // byte for byte, as the crawler sent it

	ctx      context.Context
	cancel   context.CancelCauseFunc
	exchange *policy.Exchange
	transfer policy.Transfer
	watchdog *time.Timer
	outURL   url.URL

	webSocket bool
	upload    *upload

	source         source
	endless        bool // an event stream or WebSocket
	stopOnShutdown func() bool
	cut            error       // why the body broke off after its head had gone out
	sending        atomic.Bool // the crawler is being sent a body
	over           bool
}

func (f *flow) begin(ctx context.Context, p *Pipeline) context.Context {
	f.Pipeline, f.source.flow, f.source.account.flow = p, f, f
	f.ctx, f.cancel = context.WithCancelCause(ctx)
	return f.ctx
}

func (f *flow) end() {
	if f.over {
		return
	}
	f.over = true
	if f.watchdog != nil {
		f.watchdog.Stop()
	}
	if f.stopOnShutdown != nil {
		f.stopOnShutdown()
	}
	if f.upload != nil {
		f.upload.stop()
	}
	f.source.close()
	f.closeExchange()
	f.cancel(nil)
}

func (f *flow) closeExchange() {
	if f.exchange != nil {
		f.exchange.Close(f.source.received)
		f.exchange = nil
	}
}

// aim points req at the origin.
func (f *flow) aim(req *http.Request) {
	f.outURL = url.URL{Scheme: f.url.Scheme(), Host: f.url.Authority()}
	upstream.SetTarget(&f.outURL, f.target)
	req.URL, req.Host, req.RequestURI, req.Close, req.Trailer = &f.outURL, "", "", false, nil
}

// judge returns the answer to a request that is not to be sent, or readies it and returns nil.
func (f *flow) judge(req *http.Request) *http.Response {
	f.webSocket = isWebSocket(req.Header)
	dropListedHopByHop(req.Header)
	delete(req.Header, "Proxy-Authorization")

	x, err := f.engine.Begin(f.ctx, policy.Incoming{Crawl: f.crawl, Method: req.Method, URL: f.url, Header: req.Header})
	if err != nil {
		p := problemWithEngine(cmp.Or(context.Cause(f.ctx), err))
		if f.ctx.Err() == nil && f.complaints.allow(f.engine.Log) {
			f.engine.Log.Warn("request not judged", "crawl", f.crawl, "status", p.Status, "reason", p.Detail)
		}
		return f.answer(p)
	}
	f.exchange, f.transfer = x, x.Transfer()
	if x.Refusal != nil {
		return f.answer(refusalFor(x.Refusal))
	}
	if !x.MovedTo.IsZero() {
		return f.withLineageHeaders(&http.Response{StatusCode: http.StatusTemporaryRedirect, Body: http.NoBody,
			Header: http.Header{"Location": {x.MovedTo.String()}, "Content-Length": {"0"}}})
	}
	if cleanRequest(req.Header); f.webSocket {
		setWebSocket(req.Header)
	}
	if hasBody(req) {
		f.upload = &upload{flow: f, body: req.Body}
		req.Body = f.upload
	} else {
		req.Body = http.NoBody
	}
	return nil
}

func hasBody(req *http.Request) bool {
	return req.ContentLength != 0 && req.Body != nil && req.Body != http.NoBody
}

func problemWithEngine(err error) problem {
	p := problem{Status: http.StatusInternalServerError, errorType: internalError, Detail: clip(err.Error())}
	switch {
	case errors.Is(err, policy.ErrBadMeta), errors.Is(err, policy.ErrBadCrawlName):
		return *badRequest(http.StatusBadRequest, "%v", err)
	case errors.Is(err, policy.ErrTooManyCrawls):
		p.Status, p.Remedy = http.StatusServiceUnavailable, "delete a crawl, or raise limits.crawls"
	case errors.Is(err, policy.ErrState), errors.Is(err, errShuttingDown):
		p.Status, p.retryAfter = http.StatusServiceUnavailable, time.Second
	}
	return p
}

func (f *flow) answer(p problem) *http.Response {
	p.Crawl, p.URL = f.crawl, f.url.String()
	return f.withLineageHeaders(p.response())
}

func (f *flow) withLineageHeaders(resp *http.Response) *http.Response {
	if x := f.exchange; x != nil {
		values := []string{strconv.Itoa(x.Request.Depth), strconv.Itoa(x.Request.Priority)}
		resp.Header[depthHeader], resp.Header[priorityHeader] = values[:1:1], values[1:]
	}
	return resp
}

// fetch gets the response from the origin, and returns what policy makes of it.
func (f *flow) fetch(req *http.Request) *http.Response {
	if x := &f.exchange.Request; f.WithLineage {
		req = req.WithContext(traffic.WithLineage(f.ctx, traffic.Lineage{Crawl: f.crawl, URL: f.url, Depth: x.Depth, Parent: x.Parent.String()}))
	}
	resp, err := f.respond(req)
	if err != nil {
		resp = f.fail(err)
		f.source.letGo()
	} else if resp = f.withLineageHeaders(resp); f.source.holdsLinks() {
		f.closeExchange() // so that a slow crawler does not keep the links in memory
		f.source.account.endWork()
	}
	f.sending.Store(true)
	return resp
}

// Nginx's name for a request whose client has gone. It is only ever logged.
const statusClientGone = 499

func (f *flow) fail(err error) *http.Response {
	var p problem
	if broken := f.upload.failure(); broken != nil {
		p, err = *badRequest(broken.status(), "%v", broken), broken
	} else if cause := cmp.Or(context.Cause(f.ctx), err); errors.Is(cause, policy.ErrState) || errors.Is(cause, errShuttingDown) {
		p, err = problemWithEngine(cause), cause
	} else {
		failure := upstream.Classify(f.ctx, err)
		err = failure
		p = problem{Status: failure.Status(), errorType: failure.Type, Detail: clip(failure.Error()), Remedy: failure.Remedy}
		if failure.Type == upstream.Forbidden {
			p.Status, p.BlockedBy = f.transfer.RefusalStatus, policy.BlockedByNetwork
		} else if errors.Is(failure, context.Canceled) {
			p.Status, err = statusClientGone, errors.New("the crawler hung up")
		}
	}
	f.exchange.Fail(context.WithoutCancel(f.ctx), p.Status, p.BlockedBy, err)
	return f.answer(p)
}
