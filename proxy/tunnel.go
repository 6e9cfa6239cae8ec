package proxy

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/elazarl/goproxy"

	"github.com/spidergate/spidergate/internal/urls"
)

// A tunnel is what a CONNECT settled. It holds for every request inside.
type tunnel struct {
	crawl string
	// root is the origin's "/". The CONNECT alone picks it, so that no Host or SNI can lead elsewhere.
	root    urls.URL
	secure  bool
	offered bool        // the crawler has been sent a certificate
	used    atomic.Bool // by a request
}

const tlsHandshakeRecord = 0x16

// intercept takes a connection from goproxy after its CONNECT, and hands it to the inside server.
// Nothing is dialled and nothing refused yet: a crawler can read a refusal only inside the tunnel.
func (s *Server) intercept(req *http.Request, hijacked net.Conn, _ *goproxy.ProxyCtx) {
	v := req.Context().Value(visitKey{}).(*visit)
	c := v.client
	outside := hijacked.(*http1Conn)
	c.unread = append(v.readAhead(), outside.unread()...)
	c.tunnel = &tunnel{crawl: strings.Clone(v.crawl), root: v.url}
	inside, err := s.openTunnel(c, req.Host, outside.buffer[:cap(outside.buffer)])
	if err != nil {
		s.distrust.noteFailedHandshake(c, err)
		c.Close()
		return
	}
	s.tunnels.give(inside)
}

// openTunnel reads the first bytes into spare, which is the CONNECT's own buffer.
func (s *Server) openTunnel(c *client, authority string, spare []byte) (net.Conn, error) {
	// Browsers open tunnels before they need them, so the first byte may be long in coming.
	_ = c.SetReadDeadline(time.Now().Add(s.pipeline.limits.ClientTimeout))
	if _, err := io.WriteString(c, "HTTP/1.1 200 Connection established\r\n\r\n"); err != nil {
		return nil, err
	}
	if len(c.unread) == 0 {
		n, err := c.Read(spare)
		if err != nil {
			return nil, err
		}
		c.unread = spare[:n]
	}
	if c.unread[0] != tlsHandshakeRecord { // as for ws://, and clients that tunnel everything
		var err error
		c.tunnel.root, err = urls.Parse("http://" + authority + "/")
		return newHTTP1Conn(c, c), err
	}
	c.tunnel.secure = true
	secured := tls.Server(c, s.tls)
	if err := secured.Handshake(); err != nil {
		return nil, err
	}
	now := time.Now()
	c.secured.Store(&now)
	if secured.ConnectionState().NegotiatedProtocol == "h2" {
		return newHTTP2Conn(secured, c), nil
	}
	return newHTTP1Conn(secured, c), nil
}

// certificate follows the SNI, so that a crawler that names another host gets as far as being told so.
func (s *Server) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	t := hello.Conn.(*client).tunnel
	t.offered = true
	if host, _, err := urls.ParseHost(hello.ServerName); err == nil {
		return s.authority.Leaf(host)
	}
	return s.authority.Leaf(t.root.Host())
}

// A handover is a net.Listener of connections that are already open.
type handover struct {
	conns  chan net.Conn
	closed chan struct{}
	close  func()
}

func newHandover() *handover {
	h := &handover{conns: make(chan net.Conn), closed: make(chan struct{})}
	h.close = sync.OnceFunc(func() { close(h.closed) })
	return h
}

func (h *handover) give(c net.Conn) {
	select {
	case h.conns <- c:
	case <-h.closed:
		c.Close()
	}
}

func (h *handover) Accept() (net.Conn, error) {
	select {
	case c := <-h.conns:
		return c, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handover) Close() error   { h.close(); return nil }
func (h *handover) Addr() net.Addr { return &net.TCPAddr{} }
