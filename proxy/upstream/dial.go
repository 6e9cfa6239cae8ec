package upstream

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/proxy"

	"github.com/spidergate/spidergate/internal/sockets"
)

var proxyPorts = map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}

// ParseProxy parses the URL of an upstream proxy. Its error never shows the password.
func ParseProxy(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	if err != nil || proxyPorts[u.Scheme] == "" || u.Hostname() == "" {
		return nil, errors.New("want a URL such as http://user:password@host:3128 or socks5://host:1080")
	}
	u.Host = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), proxyPorts[u.Scheme]))
	return u, nil
}

// connect returns a new connection to the origin, after any proxy and TLS handshakes.
func (t *Transport) connect(ctx context.Context, to origin, offerHTTP2 bool) (*conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, t.ConnectTimeout, &Error{Type: "connection_timeout",
		Err: fmt.Errorf("no connection to %s within limits.connect_timeout (%v)", to.address(), t.ConnectTimeout)})
	defer cancel()
	c := &conn{transport: t, origin: origin{strings.Clone(to.host), strings.Clone(to.port), to.secure}}
	err := c.dial(ctx)
	if err == nil && to.secure {
		protocols := []string{"h2", "http/1.1"}
		if !offerHTTP2 {
			protocols = protocols[1:]
		}
		err = c.secure(ctx, c.origin.host, protocols)
	}
	if err != nil {
		if c.Conn != nil {
			c.Close()
		}
		return nil, Classify(ctx, err)
	}
	c.reader, c.writer = bufio.NewReader(c.Conn), bufio.NewWriter(c.Conn)
	return c, nil
}

func (c *conn) dial(ctx context.Context) error {
	t := c.transport
	address, routed := t.ConnectTo.find(c.origin)
	if t.Proxy == nil {
		return c.dialTCP(ctx, address, routed)
	}
	if err := t.guard.checkName(ctx, address, routed); err != nil {
		return err
	}
	if err := c.dialTCP(ctx, t.Proxy.Host, true); err != nil {
		return fmt.Errorf("upstream proxy: %w", err)
	}
	var err error
	switch t.Proxy.Scheme {
	case "socks5", "socks5h":
		err = c.tunnelBySOCKS(ctx, address)
	case "https":
		if err = c.secure(ctx, t.Proxy.Hostname(), nil); err != nil {
			break
		}
		fallthrough
	default:
		// As in curl, a routed request needs a tunnel, since its URL would lead the proxy elsewhere.
		if c.viaProxy = !c.origin.secure && !routed; !c.viaProxy {
			err = c.tunnelByConnect(ctx, address)
		}
	}
	if err != nil {
		return fmt.Errorf("upstream proxy: %w", err)
	}
	return nil
}

func (c *conn) dialTCP(ctx context.Context, address string, trusted bool) error {
	tcp, err := c.transport.guard.dial(ctx, address, trusted)
	if err != nil {
		return err
	}
	quick := sockets.New(tcp.(*net.TCPConn))
	c.socket = &socket{Conn: quick, tcp: quick}
	c.Conn = c.socket
	return nil
}

func (c *conn) secure(ctx context.Context, host string, protocols []string) error {
	config := c.transport.tls.Clone()
	config.ServerName, config.NextProtos = host, protocols
	secured := tls.Client(c.Conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		return handshakeError{err}
	}
	c.Conn = secured
	return nil
}

// dialed is a proxy.Dialer whose connection is already made.
type dialed struct{ net.Conn }

func (d dialed) Dial(string, string) (net.Conn, error) { return d.Conn, nil }

func (c *conn) tunnelBySOCKS(ctx context.Context, address string) error {
	socks, err := proxy.FromURL(c.transport.Proxy, dialed{c.Conn})
	if err == nil {
		_, err = socks.(proxy.ContextDialer).DialContext(ctx, "tcp", address)
	}
	return err
}

func (c *conn) tunnelByConnect(ctx context.Context, address string) error {
	defer context.AfterFunc(ctx, func() { _ = c.socket.SetDeadline(time.Unix(1, 0)) })()
	if _, err := fmt.Fprintf(c.Conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n%s\r\n", address, c.transport.proxyAuthorization()); err != nil {
		return err
	}
	// The origin says nothing until we do, so this reader cannot take too much.
	resp, err := readHead(bufio.NewReader(c.Conn), c.transport.MaxHeaderBytes)
	if err == nil && resp.StatusCode/100 != 2 {
		return proxyRefusal(resp)
	}
	return err
}

func proxyRefusal(resp *http.Response) error {
	err := fmt.Errorf("it answered %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	if resp.StatusCode == http.StatusProxyAuthRequired {
		return &Error{Type: "proxy_configuration_error", Err: fmt.Errorf("%w; check the user and password in upstream.proxy", err)}
	}
	return err
}

// proxyAuthorization returns a header line, or nothing.
func (t *Transport) proxyAuthorization() string {
	if t.Proxy.User == nil {
		return ""
	}
	password, _ := t.Proxy.User.Password()
	return "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(t.Proxy.User.Username()+":"+password)) + "\r\n"
}
