// Package proxy is spidergate's HTTP side: it takes requests from crawlers, plain or inside
// intercepted tunnels, puts them to the policy engine, and carries out what that decides.
package proxy

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/elazarl/goproxy"

	"github.com/spidergate/spidergate/certs"
	"github.com/spidergate/spidergate/internal/sockets"
)

// A Server serves crawlers on any number of listeners.
type Server struct {
	pipeline  *Pipeline
	authority *certs.Authority
	access    atomic.Pointer[Access]
	log       *slog.Logger

	goproxy *goproxy.ProxyHttpServer
	// front serves the listeners, and inside the tunnels that front hands over. Both lead to goproxy.
	front, inside *http.Server
	tunnels       *handover
	tls           *tls.Config
	distrust      *distrustWatch
	// escapePrefix starts a target that was disguised to get past net/http. No real one starts so.
	escapePrefix string

	connections atomic.Int64
	draining    context.Context
	drain       context.CancelFunc
	serving     context.Context // of every request
	abort       context.CancelCauseFunc
}

// NewServer returns a server that has no listener yet.
func NewServer(pipeline *Pipeline, authority *certs.Authority, access Access) *Server {
	s := &Server{pipeline: pipeline, authority: authority, log: pipeline.engine.Log,
		tunnels: newHandover(), escapePrefix: "/" + rand.Text() + "/"}
	s.SetAccess(access)
	s.draining, s.drain = context.WithCancel(context.Background())
	s.serving, s.abort = context.WithCancelCause(context.Background())
	s.distrust = newDistrustWatch(s.log, authority.Path())
	s.tls = &tls.Config{GetCertificate: s.certificate, NextProtos: []string{"h2", "http/1.1"}, DynamicRecordSizingDisabled: true}
	s.goproxy = s.newGoproxy()
	s.front, s.inside = s.newHTTPServer(), s.newHTTPServer()
	s.inside.Protocols = new(http.Protocols)
	s.inside.Protocols.SetHTTP1(true)
	s.inside.Protocols.SetUnencryptedHTTP2(true) // TLS has been taken off by then
	go s.inside.Serve(s.tunnels)                 //nolint:errcheck // a handover fails only by being shut down
	return s
}

func (s *Server) newHTTPServer() *http.Server {
	limits := s.pipeline.limits
	return &http.Server{
		Handler:           http.HandlerFunc(s.serveHTTP),
		BaseContext:       func(net.Listener) context.Context { return s.serving },
		ConnContext:       withClient,
		ReadHeaderTimeout: limits.ClientTimeout,
		IdleTimeout:       limits.IdleTimeout,
		// Room for a disguised target: the limit proper is applied, with its name, before this one.
		MaxHeaderBytes:               3 * limits.HeaderBytes,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     log.New(serverLog{s.log}, "", 0),
	}
}

// serverLog keeps net/http's remarks on clients at debug level, but not the panics that it caught.
type serverLog struct{ *slog.Logger }

func (l serverLog) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); strings.Contains(text, "panic serving") || strings.Contains(text, "Accept error") {
		l.Error("server", "error", text)
	} else {
		l.Debug("server", "error", text)
	}
	return len(line), nil
}

// SetAccess replaces who may connect. Tunnels that are open stay so.
func (s *Server) SetAccess(access Access) { s.access.Store(&access) }

// Connections returns the number of open connections from crawlers.
func (s *Server) Connections() int { return int(s.connections.Load()) }

// Serve serves ln until Shutdown. If crawl is not empty, every request on it belongs to that crawl.
func (s *Server) Serve(ln net.Listener, crawl string) error {
	public := !IsLoopback(ln.Addr())
	if !public {
		sockets.SkipPacing(ln)
	}
	defer context.AfterFunc(s.draining, func() { ln.Close() })()
	err := s.front.Serve(&listener{Listener: ln, server: s, crawl: crawl, public: public})
	if s.draining.Err() != nil {
		return nil
	}
	return err
}

// Shutdown stops listening, and waits until ctx ends for the requests in flight. Event streams and
// WebSockets, which have no end to wait for, are closed. Requests that are still unanswered when ctx
// ends get 503.
func (s *Server) Shutdown(ctx context.Context) error {
	s.drain()
	// Closing an idle connection races with its next request. So responses first say Connection: close
	// for a moment, which busy crawlers heed, and tunnels that are being set up get their request in.
	const grace, poll = 500 * time.Millisecond, 5 * time.Millisecond
	for start := time.Now(); s.Connections() > 0 && time.Since(start) < grace && ctx.Err() == nil; {
		time.Sleep(poll)
	}
	const lastWords = time.Second
	final, stop := context.WithCancel(context.Background())
	defer stop()
	inTime := context.AfterFunc(ctx, func() {
		s.abort(errShuttingDown)
		time.AfterFunc(lastWords, stop)
	})
	var closing sync.WaitGroup
	for _, server := range []*http.Server{s.front, s.inside} {
		closing.Go(func() {
			_ = server.Shutdown(final) // its errors are of time, which ctx tells, and of closed listeners
			_ = server.Close()
		})
	}
	s.tunnels.Close()
	if closing.Wait(); !inTime() {
		return fmt.Errorf("requests were still in flight, and were cut: %w", ctx.Err())
	}
	return nil
}

// A listener wraps what it accepts, and turns away what is past the limit.
type listener struct {
	net.Listener
	server *Server
	crawl  string
	public bool
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		tcp, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		s := l.server
		if limit := s.pipeline.limits.Connections; s.connections.Add(1) > int64(limit) {
			s.connections.Add(-1)
			go turnAway(tcp, limit)
			continue
		}
		c := &client{Conn: tcp, listener: l}
		if plain, ok := tcp.(*net.TCPConn); ok {
			c.Conn = sockets.New(plain)
		}
		return newHTTP1Conn(c, c), nil
	}
}

func turnAway(tcp net.Conn, limit int) {
	defer tcp.Close()
	_ = tcp.SetDeadline(time.Now().Add(time.Second))
	_, _ = tcp.Read(make([]byte, 8<<10)) // closing on an unread request would reset the answer
	resp := problem{Status: http.StatusServiceUnavailable, errorType: "connection_limit_reached", retryAfter: time.Second,
		Detail: fmt.Sprintf("the proxy already has limits.connections (%d) open", limit)}.response()
	resp.Close = true
	_ = resp.Write(tcp)
}
