package proxy

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spidergate/spidergate/certs"
	"github.com/spidergate/spidergate/internal/state"
	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/proxy/upstream"
)

const (
	// patience is how long a test waits for what should be prompt.
	patience = 20 * time.Second
	// brief is the value of a timeout that a test means to run into.
	brief = 300 * time.Millisecond
)

// A protocol is what a crawler or an origin speaks.
type protocol string

const (
	plain    protocol = "http"
	http1TLS protocol = "h1"
	http2TLS protocol = "h2"
)

// A route is the protocols on the two sides of the proxy.
type route struct{ crawler, origin protocol }

var (
	allRoutes     = []route{{plain, plain}, {http1TLS, http1TLS}, {http1TLS, http2TLS}, {http2TLS, http1TLS}, {http2TLS, http2TLS}}
	http1Origins  = []route{{plain, plain}, {http1TLS, http1TLS}, {http2TLS, http1TLS}}
	http1Crawlers = []route{{plain, plain}, {http1TLS, http1TLS}, {http1TLS, http2TLS}}
)

func onRoutes(t *testing.T, routes []route, test func(*testing.T, route)) {
	t.Parallel()
	for _, r := range routes {
		t.Run(string(r.crawler+"-"+r.origin), func(t *testing.T) {
			t.Parallel()
			test(t, r)
		})
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var proxyCA, originCA = must(certs.New()), must(certs.New())

func trusting(authority *certs.Authority) *x509.CertPool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(authority.PEM())
	return roots
}

func listen(t testing.TB) net.Listener {
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { ln.Close() })
	return ln
}

type settings = map[string]any

// A setup describes a proxy and the origin that every host leads to.
type setup struct {
	route
	// The origin is handler, or script, which gets each connection.
	handler  http.HandlerFunc
	script   func(*wire)
	settings settings
	limits   func(*Limits)
	upstream func(*upstream.Options)
	access   Access
	maxLinks int
	extra    []policy.Definition
}

// A rig is a running setup.
type rig struct {
	setup
	t       testing.TB
	server  *Server
	network *upstream.Transport
	address string
	origin  net.Listener
	client  *http.Client

	mu  sync.Mutex
	log bytes.Buffer
}

func start(t testing.TB, s setup) *rig {
	s.crawler, s.origin = cmp.Or(s.crawler, plain), cmp.Or(s.origin, plain)
	r := &rig{setup: s, t: t, origin: listen(t)}
	r.serveOrigin()
	limits := DefaultLimits()
	if s.limits != nil {
		s.limits(&limits)
	}
	to := r.origin.Addr().String()
	options := upstream.Options{RootCAs: trusting(originCA), MaxHeaderBytes: limits.HeaderBytes,
		ConnectTo: must(upstream.ParseRoutes(map[string]string{"*:80": to, "*:443": to}))}
	if s.upstream != nil {
		s.upstream(&options)
	}
	r.network = upstream.New(options)
	store := must(state.OpenMemory(state.Options{CacheURLs: 10_000, MaxCrawls: 10}))
	engine := must(policy.NewEngine(t.Context(), policy.Config{Middlewares: append(builtin.All(), s.extra...), Settings: s.settings},
		policy.Options{Store: store, Log: slog.New(slog.NewTextHandler(r, nil)), Transport: r.network, MaxLinks: s.maxLinks}))
	r.server = NewServer(NewPipeline(engine, r.network, limits), proxyCA, s.access)
	r.address = r.listenFor("")
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		if err := r.server.Shutdown(ctx); err != nil {
			t.Errorf("shutdown: %v", err)
		}
		r.checkNothingIsOwed()
		r.network.Close()
		engine.Close()
		store.Close()
		if strings.Contains(r.logged(), "panic serving") {
			t.Errorf("the log has a panic:\n%s", r.logged())
		}
	})
	r.client = r.clientAs(nil, r.address)
	return r
}

func (r *rig) listenFor(crawl string) string {
	ln := listen(r.t)
	r.network.Forbid(ln.Addr())
	go r.server.Serve(ln, crawl) //nolint:errcheck // it ends with the test
	return ln.Addr().String()
}

func (r *rig) checkNothingIsOwed() {
	m := r.server.pipeline.memory
	for _, b := range []*budget{&m.small, &m.large, &m.work} {
		r.eventually("the budget is repaid", func() (repaid bool) {
			b.locked(func() { repaid = b.free.Load() == b.size && b.debtor == nil })
			return repaid
		})
	}
	r.eventually("no connection is left", func() bool { return r.server.Connections() == 0 })
}

func (r *rig) eventually(what string, holds func() bool) {
	r.t.Helper()
	ticker := time.NewTicker(2 * time.Millisecond)
	defer ticker.Stop()
	for deadline := time.Now().Add(patience); !holds(); <-ticker.C {
		if time.Now().After(deadline) {
			r.t.Fatalf("it never came true that %s; the log:\n%s", what, r.logged())
		}
	}
}

func (r *rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) serveOrigin() {
	ln := r.origin
	if r.route.origin != plain {
		ln = tls.NewListener(ln, &tls.Config{NextProtos: []string{map[protocol]string{http1TLS: "http/1.1", http2TLS: "h2"}[r.route.origin]},
			GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return originCA.Leaf(hello.ServerName) }})
	}
	if r.script != nil {
		serveScript(r.t, ln, r.script)
		return
	}
	server := &http.Server{Handler: r.handler, ErrorLog: log.New(io.Discard, "", 0)}
	r.t.Cleanup(func() { server.Close() })
	go server.Serve(ln) //nolint:errcheck // it ends with the test
}

func serveScript(t testing.TB, ln net.Listener, script func(*wire)) {
	go func() {
		for conn, err := ln.Accept(); err == nil; conn, err = ln.Accept() {
			go func() {
				defer conn.Close()
				defer context.AfterFunc(t.Context(), func() { conn.Close() })()
				script(newWire(conn))
			}()
		}
	}()
}

func (r *rig) clientAs(user *url.Userinfo, address string) *http.Client {
	transport := &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: address, User: user}), DisableCompression: true,
		TLSClientConfig: &tls.Config{RootCAs: trusting(proxyCA)}, ForceAttemptHTTP2: r.crawler == http2TLS,
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 256 << 10}}
	r.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: patience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// url returns the URL of a path on site.test.
func (r *rig) url(path string) string {
	switch {
	case strings.HasPrefix(path, "http"):
		return path
	case r.crawler == plain:
		return "http://site.test" + path
	}
	return "https://site.test" + path
}

// A result is a response that has been read as far as it goes.
type result struct {
	*http.Response
	t    testing.TB
	body string
	err  error // of reading the body
}

// request takes headers as name, value, name, value.
func (r *rig) request(method, path string, body io.Reader, headers ...string) *http.Request {
	req := must(http.NewRequestWithContext(r.t.Context(), method, r.url(path), body))
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	return req
}

func (r *rig) open(req *http.Request) *http.Response {
	r.t.Helper()
	resp, err := r.client.Do(req)
	if err != nil {
		r.t.Fatalf("%v; the log:\n%s", err, r.logged())
	}
	if r.crawler == http2TLS && resp.ProtoMajor != 2 {
		r.t.Fatalf("got %s, want HTTP/2", resp.Proto)
	}
	return resp
}

func (r *rig) read(resp *http.Response) result {
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return result{resp, r.t, string(body), err}
}

func (r *rig) do(method, path string, body io.Reader, headers ...string) result {
	r.t.Helper()
	return r.read(r.open(r.request(method, path, body, headers...)))
}

func (r *rig) get(path string, headers ...string) result {
	r.t.Helper()
	return r.do(http.MethodGet, path, nil, headers...)
}

func (got result) is(status int, body string) result {
	got.t.Helper()
	if got.StatusCode != status || got.body != body || got.err != nil {
		got.t.Errorf("got %d, %d bytes %.300q, error %v; want %d, %d bytes %.300q", got.StatusCode, len(got.body), got.body, got.err, status, len(body), body)
	}
	return got
}

// has takes headers as name, value, name, value. An empty value means that there is none.
func (got result) has(headers ...string) result {
	got.t.Helper()
	for i := 0; i < len(headers); i += 2 {
		if value := strings.Join(got.Header.Values(headers[i]), "|"); value != headers[i+1] {
			got.t.Errorf("%s: got %q, want %q", headers[i], value, headers[i+1])
		}
	}
	return got
}

// fails checks an answer of the proxy's own.
func (got result) fails(status int, errorType, mention string) result {
	got.t.Helper()
	if said := got.Header.Get(statusHeader); got.StatusCode != status || !strings.Contains(said, "spidergate; error="+errorType) ||
		!strings.Contains(said, mention) || got.Header.Get("Content-Type") != "application/problem+json" {
		got.t.Errorf("got %d with Proxy-Status %q, want %d with %s and %q", got.StatusCode, said, status, errorType, mention)
	}
	return got
}

func (got result) isCut() {
	got.t.Helper()
	if timeout, ok := got.err.(net.Error); got.err == nil || ok && timeout.Timeout() { //nolint:errorlint // the client's own is bare
		got.t.Errorf("got %d and %d bytes with error %v, want a body that is visibly cut", got.StatusCode, len(got.body), got.err)
	}
}

func serveHTML(page string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		_, _ = io.WriteString(w, page)
	}
}

// A wire is a connection on which a test speaks HTTP/1 by hand.
type wire struct {
	net.Conn
	reader *bufio.Reader
}

func newWire(conn net.Conn) *wire {
	_ = conn.SetDeadline(time.Now().Add(patience))
	return &wire{conn, bufio.NewReader(conn)}
}

func (w *wire) Read(p []byte) (int, error) { return w.reader.Read(p) }

func (w *wire) say(text string) *wire {
	_, _ = io.WriteString(w, text) // what follows finds out
	return w
}

// head returns the next head as it was sent, or "" if there is none.
func (w *wire) head() (head string) {
	for !strings.HasSuffix(head, "\r\n\r\n") {
		line, err := w.reader.ReadString('\n')
		if head += line; err != nil {
			return ""
		}
	}
	return head
}

// awaitClose reports whether the peer hung up.
func (w *wire) awaitClose() bool {
	_, err := io.Copy(io.Discard, w.reader)
	timeout, ok := err.(net.Error) //nolint:errorlint // it comes bare
	return !ok || !timeout.Timeout()
}

func (w *wire) reset() {
	conn := w.Conn
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	_ = conn.(*net.TCPConn).SetLinger(0)
	conn.Close()
}

func (r *rig) dial() *wire {
	conn := must(net.Dial("tcp", r.address))
	r.t.Cleanup(func() { conn.Close() })
	return newWire(conn)
}

func (r *rig) tunnel(authority string) *wire {
	r.t.Helper()
	w := r.dial().say("CONNECT " + authority + " HTTP/1.1\r\nHost: " + authority + "\r\n\r\n")
	if head := w.head(); !strings.HasPrefix(head, "HTTP/1.1 200 ") {
		r.t.Fatalf("CONNECT %s: got %q, want 200", authority, head)
	}
	return w
}

func secure(conn net.Conn, name string, protocols ...string) *wire {
	return newWire(tls.Client(conn, &tls.Config{ServerName: name, RootCAs: trusting(proxyCA), NextProtos: protocols}))
}

// connect returns a wire that leads to site.test, and what its targets start with.
func (r *rig) connect() (w *wire, prefix string) {
	if r.crawler == plain {
		return r.dial(), "http://site.test"
	}
	return secure(r.tunnel("site.test:443").Conn, "site.test"), ""
}

// raw sends text on a new connection, with each @@ replaced by what targets start with.
func (r *rig) raw(text string) *wire {
	w, prefix := r.connect()
	return w.say(strings.ReplaceAll(text, "@@", prefix))
}

func (r *rig) answer(w *wire) result {
	r.t.Helper()
	resp, err := http.ReadResponse(w.reader, nil)
	if err != nil {
		r.t.Fatalf("%v; the log:\n%s", err, r.logged())
	}
	return r.read(resp)
}
