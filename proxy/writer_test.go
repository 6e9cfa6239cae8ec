package proxy

import (
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/spidergate/spidergate/policy"
)

type countingListener struct {
	net.Listener
	writes atomic.Int64
}

type countingConn struct {
	net.Conn
	writes *atomic.Int64
}

func (l *countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return countingConn{conn, &l.writes}, err
}

func (c countingConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestARewrittenPageTakesOneWrite(t *testing.T) {
	t.Parallel()
	for _, size := range []int{1000, 200_000} {
		page, ln := samplePage+strings.Repeat(" ", size), &countingListener{Listener: listen(t)}
		r := start(t, setup{route: route{http1TLS, http1TLS}, settings: onSite, handler: serveHTML(page)})
		go r.server.Serve(ln, "") //nolint:errcheck // it ends with the test
		r.client = r.clientAs(nil, ln.Addr().String())
		r.get("/")
		ln.writes.Store(0)
		if r.get("/").is(200, rewritten(page)); ln.writes.Load() != 1 {
			t.Errorf("%d bytes: got %d writes, want 1", size, ln.writes.Load())
		}
	}
}

func TestAHookThatPanicsCostsOneResponse(t *testing.T) {
	onRoutes(t, allRoutes, func(t *testing.T, via route) {
		hooks := policy.Hooks{Input: func(resp *policy.Response) error {
			if resp.Request.URL.Path() == "/bad" {
				panic("on purpose")
			}
			return nil
		}}
		r := start(t, setup{route: via, handler: echo,
			extra: []policy.Definition{{Name: "faulty", Priority: 1, New: func(*policy.Crawler) (policy.Middleware, error) { return hooks, nil }}}})
		r.get("/bad").fails(500, internalError, "").has(blockedByHeader, "faulty")
		r.get("/").is(200, "GET / ")
	})
}
