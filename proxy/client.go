package proxy

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spidergate/spidergate/internal/buffers"
	"github.com/spidergate/spidergate/internal/sockets"
	"github.com/spidergate/spidergate/proxy/upstream"
)

// A client is a crawler's TCP connection, beneath any TLS.
type client struct {
	net.Conn
	listener *listener
	tunnel   *tunnel // set by CONNECT

	unread   []byte // what came in with the CONNECT
	deadline struct {
		sync.Mutex
		wanted, applied time.Time
		reading         bool
	}

	writing sync.Mutex // TLS may write from the goroutine that reads
	// corked, while not nil, gathers writes, so that a body's TLS records take few system calls.
	corked *buffers.Buffer
	// writeBy is the write deadline, which is renewed only when it is getting near.
	writeBy time.Time
	secured atomic.Pointer[time.Time] // when the TLS handshake ended
	closed  atomic.Bool
}

type clientKey struct{}

// A layer is what net/http is given: a client, perhaps within TLS, behind a repair of its requests.
type layer interface{ client() *client }

func withClient(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, clientKey{}, c.(layer))
}

func (c *client) peer() netip.Addr {
	return c.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap().WithZone("")
}

func (c *client) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		c.setReading(true)
		defer c.setReading(false)
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	if c.unread = c.unread[n:]; len(c.unread) == 0 {
		c.unread = nil
	}
	return n, nil
}

func (c *client) Write(p []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.corked == nil {
		return c.send(p)
	}
	if len(p) > cap(c.corked.Bytes)-len(c.corked.Bytes) {
		_, err := c.send(c.corked.Bytes)
		if c.corked.Bytes = c.corked.Bytes[:0]; err != nil {
			return 0, err
		}
	}
	c.corked.Bytes = append(c.corked.Bytes, p...)
	return len(p), nil
}

// cork holds back writes until uncork, or until they fill a buffer.
func (c *client) cork() {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.corked == nil {
		c.corked = buffers.New(pieceBuffer)
	}
}

func (c *client) uncork() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.corked == nil {
		return nil
	}
	_, err := c.send(c.corked.Bytes)
	c.corked.Free()
	if c.corked = nil; err != nil {
		c.Close() // net/http takes it all for sent
	}
	return err
}

// send gives up on a crawler that takes nothing for the client timeout, however slow it is otherwise.
func (c *client) send(p []byte) (sent int, err error) {
	// A large write would go cold in the cache meanwhile. The steps of a handshake, if gathered, would
	// leave the proxy and the crawlers idle by turns.
	if len(p) <= recordBytes && (c.tunnel == nil || c.tunnel.used.Load()) {
		upstream.GatherWrites()
	}
	timeout := c.listener.server.pipeline.limits.ClientTimeout
	for {
		if now := time.Now(); c.writeBy.Sub(now) < timeout {
			c.writeBy = now.Add(timeout + timeout/8)
			_ = c.Conn.SetWriteDeadline(c.writeBy) // it fails only on a closed connection, as will the write
		}
		n, err := c.Conn.Write(p[sent:])
		if sent += n; !errors.Is(err, os.ErrDeadlineExceeded) {
			return sent, err
		}
		if n == 0 {
			c.reset() // or TLS's goodbye would wait as long again
			return sent, err
		}
	}
}

// SetReadDeadline takes effect when there is a read for it to end. net/http sets several for each
// request that no read meets, and each would cost a change of a timer.
func (c *client) SetReadDeadline(t time.Time) error {
	c.deadline.Lock()
	defer c.deadline.Unlock()
	c.deadline.wanted = t
	return c.applyDeadline()
}

func (c *client) setReading(reading bool) {
	c.deadline.Lock()
	defer c.deadline.Unlock()
	c.deadline.reading = reading
	_ = c.applyDeadline() // it fails only on a closed connection, as will the read
}

func (c *client) applyDeadline() error {
	d := &c.deadline
	if !d.reading || d.wanted.Equal(d.applied) {
		return nil
	}
	d.applied = d.wanted
	return c.Conn.SetReadDeadline(d.applied)
}

// SetDeadline and SetWriteDeadline leave the write deadline to send.
func (c *client) SetDeadline(t time.Time) error    { return c.SetReadDeadline(t) }
func (c *client) SetWriteDeadline(time.Time) error { return nil }

// CloseWrite lets net/http finish a response before it hangs up on an unread request.
func (c *client) CloseWrite() error {
	if tcp, ok := c.Conn.(*sockets.Conn); ok {
		return tcp.CloseWrite()
	}
	return nil
}

func (c *client) Close() error {
	if c.closed.Swap(true) {
		return nil
	}
	s := c.listener.server
	if secured := c.secured.Load(); secured != nil && !c.tunnel.used.Load() && s.draining.Err() == nil {
		s.distrust.noteHangUp(c, *secured)
	}
	s.connections.Add(-1)
	return c.Conn.Close()
}

// keepAlive has the kernel notice a crawler that vanishes. Timeouts do that for all but endless
// responses, so listeners need not spend system calls on it for every connection.
func (c *client) keepAlive() {
	if tcp, ok := c.Conn.(*sockets.Conn); ok {
		_ = tcp.SetKeepAliveConfig(net.KeepAliveConfig{Enable: true}) // it fails only on a closed connection
	}
}

// reset hangs up so that the crawler sees an error, where a plain close would end a body.
func (c *client) reset() {
	if tcp, ok := c.Conn.(*sockets.Conn); ok {
		_ = tcp.SetLinger(0)
	}
	c.Close()
}
