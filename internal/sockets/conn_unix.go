//go:build unix

package sockets

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
)

// A Conn is a TCP connection. Package net still does its waiting, its deadlines and its closing.
type Conn struct {
	*net.TCPConn
	raw           syscall.RawConn
	reads, writes transfer
}

// A transfer holds the arguments and results of a read or a write, so that neither allocates a closure.
type transfer struct {
	sync.Mutex
	buffer  []byte
	done    int
	err     error
	mayWait bool
	attempt func(fd uintptr) (finished bool)
}

// New takes over tcp.
func New(tcp *net.TCPConn) *Conn {
	c := &Conn{TCPConn: tcp}
	c.raw, _ = tcp.SyscallConn() // it fails only for nil
	c.reads.attempt, c.writes.attempt = c.reads.receive, c.writes.send
	return c
}

func (c *Conn) Read(p []byte) (int, error) { return c.read(p, true) }

// ReadNow reads what has already arrived.
func (c *Conn) ReadNow(p []byte) (int, error) { return c.read(p, false) }

func (c *Conn) read(p []byte, mayWait bool) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	switch n, err := c.reads.run(c.raw.Read, p, mayWait); {
	case wouldWait(err):
		return 0, ErrWouldWait
	case err != nil:
		return 0, c.failure("read", err)
	case n == 0:
		return 0, io.EOF
	default:
		return n, nil
	}
}

func (c *Conn) Write(p []byte) (int, error) {
	n, err := c.writes.run(c.raw.Write, p, true)
	if err != nil {
		err = c.failure("write", err)
	}
	return n, err
}

// failure words an error as package net would, since net/http goes by that.
func (c *Conn) failure(op string, err error) error {
	if waiting, ok := errors.AsType[*net.OpError](err); ok {
		err = waiting.Err
	} else {
		err = os.NewSyscallError(op, err)
	}
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}

func (t *transfer) run(untilFinished func(func(uintptr) bool) error, p []byte, mayWait bool) (int, error) {
	t.Lock()
	defer t.Unlock()
	t.buffer, t.done, t.err, t.mayWait = p, 0, nil, mayWait
	err := untilFinished(t.attempt)
	if t.buffer = nil; err == nil {
		err = t.err
	}
	return t.done, err
}

func (t *transfer) receive(fd uintptr) bool {
	t.done, t.err = receive(int(fd), t.buffer)
	return !t.mayWait || !wouldWait(t.err)
}

func (t *transfer) send(fd uintptr) bool {
	for t.err = nil; t.err == nil && t.done < len(t.buffer); {
		var n int
		n, t.err = send(int(fd), t.buffer[t.done:])
		t.done += max(n, 0)
	}
	return !wouldWait(t.err)
}

// A socket that never blocks is never interrupted either, so EINTR needs no case.
func wouldWait(err error) bool { return err == syscall.EAGAIN } //nolint:errorlint // straight from the system call
