package proxy

import (
	"bytes"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
)

// An http1Conn repairs each request head before net/http reads it, and passes bodies through.
type http1Conn struct {
	net.Conn
	beneath *client

	buffer   []byte // read from the crawler
	taken    int    // how much of buffer has been dealt with
	searched int    // how much after that is known to hold no end of a head
	ready    []byte // a head that net/http has yet to read
	bodyLeft int64
	// unframed is set at a request after which the next head cannot be found without parsing more than
	// heads: a chunked one, an upgrade, or nonsense. Bytes then pass as they are, and the handler closes
	// the connection after that request, which RFC 9112 asks for ambiguous framing anyway.
	unframed bool
	// Heads are counted, since one may be read while the request before it is still being served.
	heads, served int64
	lastHead      atomic.Int64 // the count at which unframed was set

	hangUp hangUpWatch
	left   atomic.Bool // the crawler closed the connection between requests
}

const (
	usualHead = 2 << 10
	// malformed is a head that net/http answers with 400.
	malformed = "not HTTP at all\r\n\r\n"
)

func newHTTP1Conn(c net.Conn, beneath *client) *http1Conn {
	return &http1Conn{Conn: c, beneath: beneath}
}

func (c *http1Conn) client() *client { return c.beneath }

// RemoteAddr is the first thing that net/http asks on a connection's own goroutine.
func (c *http1Conn) RemoteAddr() net.Addr {
	growStack(0)
	return c.Conn.RemoteAddr()
}

// Close spares TLS's goodbye to a crawler that has already left.
func (c *http1Conn) Close() error {
	if c.left.Load() {
		return c.beneath.Close()
	}
	return c.Conn.Close()
}

// CloseWrite is asked for by net/http.
func (c *http1Conn) CloseWrite() error {
	return c.Conn.(interface{ CloseWrite() error }).CloseWrite()
}

// nextIsLast is called once for each request, and reports whether the connection must close after it.
func (c *http1Conn) nextIsLast() bool {
	c.served++
	return c.served == c.lastHead.Load()
}

// unread returns what has come from the crawler and not been read.
func (c *http1Conn) unread() []byte { return c.buffer[c.taken:] }

func (c *http1Conn) Read(p []byte) (n int, err error) {
	if len(p) == 1 && len(c.ready) == 0 && c.hangUp.takenOver.Load() {
		return 0, nil
	}
	if len(c.ready) == 0 && c.bodyLeft == 0 && !c.unframed {
		if err := c.readHead(); err != nil {
			c.left.Store(isEnd(err))
			return 0, err
		}
		if c.heads++; c.unframed {
			c.lastHead.Store(c.heads)
		}
		// A head that was begun by the one-byte read belongs to a request after the one being served.
		c.hangUp.takenOver.Store(len(p) > 1 && !c.unframed && c.bodyLeft == 0 && len(c.unread()) == 0)
	}
	if len(c.ready) > 0 {
		n = copy(p, c.ready)
		c.ready = c.ready[n:]
		return n, nil
	}
	if c.bodyLeft > 0 {
		p = p[:min(int64(len(p)), c.bodyLeft)]
	}
	if n = copy(p, c.unread()); n > 0 {
		c.taken += n
	} else {
		n, err = c.Conn.Read(p)
	}
	c.bodyLeft = max(0, c.bodyLeft-int64(n))
	return n, err
}

// readHead makes the next head ready. After a timeout it can be called again.
func (c *http1Conn) readHead() error {
	server := c.beneath.listener.server
	for {
		if c.searched == 0 {
			c.taken = len(c.buffer) - len(bytes.TrimLeft(c.unread(), "\r\n"))
		}
		pending := c.unread()
		end := c.findEnd(pending)
		switch {
		case max(end, c.searched) > server.pipeline.limits.HeaderBytes:
			c.giveUp(slices.Concat([]byte("GET "), server.disguise([]byte(headTooLarge)), []byte(" HTTP/1.1\r\nHost: \r\n\r\n")))
			return nil
		case end > 0:
			c.taken, c.searched = c.taken+end, 0
			c.ready = c.repair(pending[:end])
			return nil
		case !mayBeHTTP(pending):
			c.giveUp([]byte(malformed)) // rather than wait for more
			return nil
		}
		if err := c.fill(); err != nil {
			return err
		}
	}
}

func (c *http1Conn) giveUp(substitute []byte) {
	c.ready, c.buffer, c.taken = substitute, nil, 0
	c.unframed = true
}

// findEnd returns the length of the head that pending starts with, or 0 if it is not all there.
func (c *http1Conn) findEnd(pending []byte) int {
	for at := max(c.searched-2, 0); ; {
		i := bytes.IndexByte(pending[at:], '\n')
		if i < 0 {
			c.searched = len(pending)
			return 0
		}
		at += i + 1
		if rest := pending[at:]; bytes.HasPrefix(rest, []byte("\r\n")) {
			return at + 2
		} else if len(rest) > 0 && rest[0] == '\n' {
			return at + 1
		}
	}
}

// mayBeHTTP looks at the start of a head for signs of another protocol, such as TLS or SSH.
func mayBeHTTP(pending []byte) bool {
	start := pending[:min(len(pending), 256)]
	line, _, whole := bytes.Cut(start, []byte("\n"))
	return len(start) == 0 || start[0] > ' ' && start[0] < 0x7f && (!whole || bytes.Contains(line, []byte(" HTTP/")))
}

func (c *http1Conn) fill() error {
	pending := c.unread()
	if len(pending) == 0 && cap(c.buffer) != usualHead {
		c.buffer = make([]byte, 0, usualHead)
	}
	if c.taken > 0 {
		c.buffer, c.taken = append(c.buffer[:0], pending...), 0
	}
	c.buffer = slices.Grow(c.buffer, 1)
	n, err := c.Conn.Read(c.buffer[len(c.buffer):cap(c.buffer)])
	if c.buffer = c.buffer[:len(c.buffer)+n]; n > 0 {
		return nil
	}
	return err
}

// repair returns the head as net/http can take it, and notes how its body is framed.
func (c *http1Conn) repair(head []byte) []byte {
	requestLine, fields, _ := bytes.Cut(head, []byte("\n"))
	for at := len(requestLine) + 1; len(fields) > 0; {
		var line []byte
		line, fields, _ = bytes.Cut(fields, []byte("\n"))
		name, value, _ := bytes.Cut(line, []byte(":"))
		switch {
		case isNamed(name, "Content-Length"):
			length, err := strconv.ParseUint(string(bytes.TrimSpace(value)), 10, 63)
			if c.bodyLeft = int64(length); err != nil {
				c.unframed = true
			}
		case isNamed(name, "Transfer-Encoding") && bytes.HasSuffix(bytes.TrimSpace(requestLine), []byte("/1.0")):
			c.unframed = true // net/http would ignore the field, and send the request on without its body
			return []byte(malformed)
		case isNamed(name, "Transfer-Encoding"), isNamed(name, "Upgrade") && !isNamed(bytes.TrimSpace(value), "h2c"):
			c.unframed = true
		case isNamed(name, "Host"):
			userInfo := head[at+len(name)+1:][:len(value)-len(withoutUserInfo(value))]
			for i := range userInfo {
				userInfo[i] = ' '
			}
		}
		at += len(line) + 1
	}
	method, rest, _ := bytes.Cut(requestLine, []byte(" "))
	target, _, _ := bytes.Cut(rest, []byte(" "))
	if string(method) == "CONNECT" || string(method) == "PRI" {
		c.unframed = true
	} else if needsDisguise(target) {
		return slices.Concat(head[:len(method)+1], c.beneath.listener.server.disguise(target), head[len(method)+1+len(target):])
	}
	return head
}

func isNamed(name []byte, want string) bool {
	return len(name) == len(want) && bytes.EqualFold(name, []byte(want))
}
