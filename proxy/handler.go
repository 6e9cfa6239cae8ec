package proxy

import (
	"bufio"
	"context"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/elazarl/goproxy"
	"golang.org/x/net/http/httpguts"

	"github.com/spidergate/spidergate/internal/urls"
)

// A visit is one request from a crawler, on its way through goproxy. It is the ResponseWriter too.
type visit struct {
	http.ResponseWriter
	flow
	server   *Server
	layer    layer
	client   *client
	http1    bool
	closing  bool // the connection can serve no further request
	hijacked *bufio.ReadWriter
}

type visitKey struct{}

// newGoproxy sets goproxy up to route CONNECTs, run the exchange and relay the response or WebSocket,
// with none of its own changes to what passes.
func (s *Server) newGoproxy() *goproxy.ProxyHttpServer {
	p := goproxy.NewProxyHttpServer()
	p.Tr, p.ConnectDial = nil, nil // these would follow the environment's proxy variables, and trust anyone
	p.KeepHeader, p.KeepAcceptEncoding, p.KeepDestinationHeaders = true, true, true
	p.Logger = log.New(serverLog{s.log}, "", 0)
	intercept := &goproxy.ConnectAction{Action: goproxy.ConnectHijack, Hijack: s.intercept}
	p.OnRequest().HandleConnectFunc(func(host string, _ *goproxy.ProxyCtx) (*goproxy.ConnectAction, string) {
		return intercept, host
	})
	p.OnRequest().DoFunc(func(req *http.Request, ctx *goproxy.ProxyCtx) (*http.Request, *http.Response) {
		v := req.Context().Value(visitKey{}).(*visit)
		ctx.RoundTripper = v
		return req, v.judge(req)
	})
	return p
}

// RoundTrip is goproxy's way to the origin. Failures come back as responses.
func (v *visit) RoundTrip(req *http.Request, _ *goproxy.ProxyCtx) (*http.Response, error) {
	if v.upload != nil && v.http1 {
		_ = http.NewResponseController(v.ResponseWriter).EnableFullDuplex()
	}
	resp := v.fetch(req)
	if v.upload != nil && v.http1 && !v.upload.done.Load() {
		v.Header().Set("Connection", "close") // the rest of the upload stands before the next request
	}
	if v.endless {
		v.client.keepAlive()
		v.stopOnShutdown = context.AfterFunc(v.server.draining, func() { v.cancel(errShuttingDown) })
	}
	return resp, nil
}

// serveHTTP is the one path of all requests, plain or from inside a tunnel.
func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor > 1 { // each stream has a new goroutine
		growStack(0)
	}
	conn := r.Context().Value(clientKey{}).(layer)
	v := &visit{ResponseWriter: w, server: s, layer: conn, client: conn.client(), http1: r.ProtoMajor == 1}
	if v.crawler = v; v.http1 {
		if v.closing = conn.(*http1Conn).nextIsLast(); hasBody(r) {
			// Whatever becomes of the request, net/http reads on in its body, and must not wait for ever.
			v.readBy(time.Now().Add(s.pipeline.limits.ClientTimeout))
		}
	}
	if refusal := v.address(r); refusal != nil {
		if s.pipeline.complaints.allow(s.log) {
			s.log.Info("request rejected", "client", v.client.peer(), "status", refusal.Status, "reason", refusal.Detail)
		}
		refusal.write(v)
		return
	}
	ctx := v.begin(context.WithValue(r.Context(), visitKey{}, v), s.pipeline)
	defer v.finish(r)
	if framed, ok := conn.(*http1Conn); ok && framed.startWatch(v.cancel) {
		defer framed.stopWatch()
	}
	r = r.WithContext(ctx)
	if r.Method != http.MethodConnect {
		v.aim(r)
	}
	s.goproxy.ServeHTTP(v, r)
}

func (v *visit) finish(r *http.Request) {
	v.end()
	if v.hijacked != nil && r.Method != http.MethodConnect {
		v.layer.(net.Conn).Close() // goproxy leaves the crawler's end of a WebSocket open
	}
	if v.cut != nil {
		// A body that was cut short must not look complete.
		_ = http.NewResponseController(v.ResponseWriter).Flush()
		if !r.ProtoAtLeast(1, 1) {
			v.client.reset()
		}
		panic(http.ErrAbortHandler)
	}
}

// address works out the request's crawl and URL.
func (v *visit) address(r *http.Request) (refusal *problem) {
	s, tunnel := v.server, v.client.tunnel
	target := s.restore(r.RequestURI)
	switch limits := &s.pipeline.limits; {
	case target == headTooLarge:
		return badRequest(http.StatusRequestHeaderFieldsTooLarge, "the request's head is larger than limits.header_bytes (%d)", limits.HeaderBytes)
	case len(target) > limits.URLBytes:
		return badRequest(http.StatusRequestURITooLong, "the request's target is longer than limits.url_bytes (%d)", limits.URLBytes)
	case !v.http1 && (strings.Contains(target, " ") || !httpguts.ValidHeaderFieldName(r.Method)):
		// HTTP/2 can carry these, but they would split the request line of HTTP/1.1.
		return badRequest(http.StatusBadRequest, "%.20q %.100q is not a method and a target", r.Method, target)
	}
	if tunnel != nil {
		if !tunnel.used.Load() {
			s.distrust.noteUse(v.client)
		}
		v.crawl = tunnel.crawl
		return v.addressInTunnel(r, tunnel, target)
	}
	if v.crawl, refusal = s.access.Load().admit(v.client, r.Header); refusal != nil {
		return refusal
	}
	if r.Method == http.MethodConnect {
		if _, port, err := urls.ParseHost(target); err != nil || port == 0 {
			return badRequest(http.StatusBadRequest, "CONNECT needs a host and a port, not %.100q", target)
		}
		return v.setURL("https://"+target, "/")
	}
	origin, path, ok := splitAbsolute(target)
	if !ok {
		refusal = badRequest(http.StatusBadRequest, "this is a proxy, and %.100q is not an absolute http or https URL", target)
		refusal.Remedy = "set http_proxy and https_proxy to this address; the dashboard and the API are at the admin address"
		return refusal
	}
	return v.setURL(origin, path)
}

func (v *visit) addressInTunnel(r *http.Request, t *tunnel, target string) *problem {
	named := r.Host
	if origin, path, ok := splitAbsolute(target); ok {
		_, named, _ = strings.Cut(origin, "://")
		target = path
	} else if r.Method == http.MethodConnect || !strings.HasPrefix(target, "/") && (target != "*" || r.Method != http.MethodOptions) {
		return badRequest(http.StatusBadRequest, "%.20s %.100q cannot be sent inside a tunnel", r.Method, target)
	}
	if named != "" && named != t.root.Authority() {
		if host, port, err := urls.ParseHost(named); err != nil || host != t.root.Host() || port != 0 && port != t.root.Port() {
			return badRequest(http.StatusMisdirectedRequest, "the tunnel leads to %s, but the request is for %.100q", t.root.Authority(), named)
		}
	}
	if target == "*" {
		v.url, v.target = t.root, target
		return nil
	}
	return v.setURL(t.root.Origin(), target)
}

func (v *visit) setURL(origin, target string) *problem {
	var err error
	// A fragment is not part of what is judged, so it must not be part of what is sent.
	v.target, _, _ = strings.Cut(target, "#")
	if v.url, err = urls.Parse(origin + v.target); err != nil {
		return badRequest(http.StatusBadRequest, "bad URL %.200q: %v", origin+target, err)
	}
	return nil
}

// splitAbsolute splits an http or https URL into its origin, less user info, and its target.
func splitAbsolute(raw string) (origin, target string, ok bool) {
	scheme, _, _ := strings.Cut(raw[:min(len(raw), len("https://"))], "://")
	if !strings.EqualFold(scheme, "http") && !strings.EqualFold(scheme, "https") || len(raw) <= len(scheme)+len("://") {
		return "", "", false
	}
	rest := raw[len(scheme)+len("://"):]
	end := strings.IndexAny(rest, "/?#")
	if end < 0 {
		end = len(rest)
	}
	origin, target = raw[:len(raw)-len(rest)+end], rest[end:]
	if at := strings.LastIndexByte(rest[:end], '@'); at >= 0 {
		origin = scheme + "://" + rest[at+1:end]
	}
	if !strings.HasPrefix(target, "/") {
		target = "/" + target
	}
	// The URL Standard would skip an empty host and end one at a backslash, and so judge another URL.
	return origin, target, len(origin) > len(scheme)+len("://") && !strings.Contains(origin, `\`)
}
