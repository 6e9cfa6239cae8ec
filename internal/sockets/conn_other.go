//go:build !unix

package sockets

import (
	"net"
	"time"
)

// A Conn is a TCP connection.
type Conn struct{ *net.TCPConn }

// New takes over tcp.
func New(tcp *net.TCPConn) *Conn { return &Conn{tcp} }

// ReadNow reads what has already arrived. Sockets here have no read that never waits, so this one
// waits very briefly.
func (c *Conn) ReadNow(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(200 * time.Microsecond)); err != nil {
		return 0, err
	}
	defer c.SetReadDeadline(time.Time{})
	return c.Read(p)
}
