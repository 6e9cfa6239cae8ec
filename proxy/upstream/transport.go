// Package upstream reaches origins: pooled HTTP/1.1 and HTTP/2, directly or through another proxy,
// and never at an address that the guard forbids.
//
// HTTP/2 is net/http's. HTTP/1.1 is spoken here, because net/http cannot send every request target
// byte for byte, and refuses sloppy response heads that crawlers accept.
package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// Options say how origins are reached. The zero value dials public addresses directly.
type Options struct {
	// Proxy is an http, https, socks5 or socks5h URL, as ParseProxy returns it.
	Proxy *url.URL
	// RootCAs verify origins; nil means the system's.
	RootCAs *x509.CertPool
	// AllowNetworks are exceptions to the ban on non-public addresses.
	AllowNetworks []netip.Prefix
	ConnectTo     Routes

	ConnectTimeout time.Duration
	MaxHeaderBytes int
}

const (
	idleTimeout     = 60 * time.Second
	rememberedHosts = 16_384
)

// A Transport is an http.RoundTripper that changes nothing: it adds no header, follows no redirect and
// decodes no body. A request's context bounds the whole exchange. Errors are of type *Error.
type Transport struct {
	Options
	guard guard
	tls   *tls.Config
	idle  *pool

	http2     *http.Transport
	http2Seen *lru.Cache[origin, struct{}]
}

// An origin is where a connection leads.
type origin struct {
	host, port string
	secure     bool
}

func (o origin) address() string { return net.JoinHostPort(o.host, o.port) }

// New returns a Transport. Close frees it.
func New(o Options) *Transport {
	o.ConnectTimeout = cmp.Or(o.ConnectTimeout, 30*time.Second)
	o.MaxHeaderBytes = cmp.Or(o.MaxHeaderBytes, http.DefaultMaxHeaderBytes)
	t := &Transport{Options: o, guard: guard{allowed: o.AllowNetworks}, idle: newPool(),
		tls: &tls.Config{RootCAs: o.RootCAs, ClientSessionCache: tls.NewLRUClientSessionCache(1024)}}
	t.http2Seen, _ = lru.New[origin, struct{}](rememberedHosts) // only a size below 1 fails
	t.http2 = &http.Transport{
		DialTLSContext:         t.dialHTTP2,
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: int64(o.MaxHeaderBytes),
		// The window is what a slow crawler can make us hold for each stream.
		HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 20, SendPingTimeout: 30 * time.Second},
	}
	return t
}

// Forbid adds one of our own listeners to the addresses that nothing can allow.
func (t *Transport) Forbid(listener net.Addr) { t.guard.forbid(listener) }

// Close closes the idle connections.
func (t *Transport) Close() {
	t.idle.close()
	t.http2.CloseIdleConnections()
}

// SetTarget makes u send target as it is, where url.URL would re-encode it.
func SetTarget(u *url.URL, target string) {
	if u.Opaque = target; strings.HasPrefix(target, "//") { // which Opaque would take for an authority
		u.Opaque = "//" + u.Host + target
	}
}

func targetOf(u *url.URL) string {
	target := u.RequestURI()
	if strings.HasPrefix(u.Opaque, "//") {
		return strings.TrimPrefix(target, u.Scheme+"://"+u.Host)
	}
	return target
}

// RoundTrip sends a request.
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.roundTrip(req)
	if err != nil {
		return nil, Classify(req.Context(), err)
	}
	return resp, nil
}

func (t *Transport) roundTrip(req *http.Request) (*http.Response, error) {
	to := origin{host: req.URL.Hostname(), port: cmp.Or(req.URL.Port(), "80"), secure: req.URL.Scheme == "https"}
	if to.secure && req.URL.Port() == "" {
		to.port = "443"
	}
	for c := t.idle.take(to); c != nil; c = t.idle.take(to) {
		if !c.isQuiet() {
			c.Close()
			continue
		}
		resp, err := c.roundTrip(req)
		if !errors.Is(err, errNoResponse) && !errors.Is(err, errNotHTTP) || !canRepeat(req) || req.Context().Err() != nil {
			return resp, err
		}
		break // the origin closed it as we sent, or was not done with its last response: take a new one
	}
	mayUseHTTP2 := to.secure && req.Header["Upgrade"] == nil
	if mayUseHTTP2 && t.http2Seen.Contains(to) {
		return t.roundTripHTTP2(req, nil)
	}
	c, err := t.connect(req.Context(), to, mayUseHTTP2)
	if err != nil {
		return nil, err
	}
	if secured, ok := c.Conn.(*tls.Conn); ok && to.secure && secured.ConnectionState().NegotiatedProtocol == "h2" {
		t.http2Seen.Add(origin{strings.Clone(to.host), strings.Clone(to.port), true}, struct{}{})
		return t.roundTripHTTP2(req, secured)
	}
	return c.roundTrip(req)
}

func hasBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

func canRepeat(req *http.Request) bool {
	switch req.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return !hasBody(req)
	}
	return false
}

// dialedKey is the context key of a channel with the connection that turned out to speak HTTP/2.
type dialedKey struct{}

func (t *Transport) roundTripHTTP2(req *http.Request, dialed *tls.Conn) (*http.Response, error) {
	if req.Header["User-Agent"] == nil {
		req.Header["User-Agent"] = []string{""} // or net/http sends its own
	}
	if dialed != nil {
		handover := make(chan net.Conn, 1)
		handover <- dialed
		close(handover)
		req = req.WithContext(context.WithValue(req.Context(), dialedKey{}, handover))
		defer func() {
			if unused, ok := <-handover; ok {
				unused.Close()
			}
		}()
	}
	resp, err := t.http2.RoundTrip(req)
	if err != nil {
		// net/http has no error value for these.
		if text := err.Error(); strings.Contains(text, "header list") || strings.Contains(text, "headers exceeded") {
			err = headTooLarge(t.MaxHeaderBytes)
		}
		return nil, err
	}
	// Trailers are dropped, and net/http would add them to the original as the body ends.
	plain := *resp
	if plain.Trailer = nil; plain.ContentLength < 0 {
		delete(plain.Header, "Content-Length") // one that is there is not to be believed
	}
	return &plain, nil
}

func (t *Transport) dialHTTP2(ctx context.Context, _, address string) (net.Conn, error) {
	if handover, ok := ctx.Value(dialedKey{}).(chan net.Conn); ok {
		if dialed, ok := <-handover; ok {
			return dialed, nil
		}
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	to := origin{host, port, true}
	c, err := t.connect(ctx, to, true)
	if err != nil {
		return nil, err
	}
	if c.Conn.(*tls.Conn).ConnectionState().NegotiatedProtocol != "h2" {
		t.http2Seen.Remove(to)
	}
	return c.Conn, nil
}
