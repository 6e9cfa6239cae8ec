package upstream

import (
	"net"
	"runtime"

	"github.com/spidergate/spidergate/internal/buffers"
	"github.com/spidergate/spidergate/internal/sockets"
)

const readAheadBytes = 256 << 10

// GatherWrites lets the requests that are ready run up to their own writes. Most of a small write's
// cost is in waking whoever takes it, and writes that come in a burst share one wake-up. With nothing
// else ready it returns at once.
func GatherWrites() { runtime.Gosched() }

// A socket is a TCP connection, beneath any TLS, with two tricks.
type socket struct {
	net.Conn
	tcp *sockets.Conn // the same; embedding it would let its WriteTo get around Read

	// noWait makes Read fail with sockets.ErrWouldWait rather than wait.
	noWait bool
	// readAhead, lent for the length of a large body, saves the system call for each TLS record.
	readAhead *buffers.Buffer
	unread    []byte
}

func (s *socket) Read(p []byte) (n int, err error) {
	if len(s.unread) == 0 {
		if s.readAhead == nil {
			return s.read(p)
		}
		n, err = s.read(s.readAhead.Room())
		s.unread = s.readAhead.Bytes[:n]
	}
	n = copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, err
}

func (s *socket) read(p []byte) (int, error) {
	if s.noWait {
		return s.tcp.ReadNow(p)
	}
	return s.Conn.Read(p)
}

// returnReadAhead reports whether all that it held was read.
func (s *socket) returnReadAhead() (drained bool) {
	drained = len(s.unread) == 0
	if s.readAhead != nil {
		s.readAhead.Free()
	}
	s.readAhead, s.unread = nil, nil
	return drained
}
