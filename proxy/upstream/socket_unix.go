//go:build unix

package upstream

import (
	"errors"
	"io"
	"os"
	"syscall"
)

// A readAttempt holds the arguments and results of one read, so that it allocates no closure.
type readAttempt struct {
	buffer []byte
	n      int
	err    error
	run    func(fd uintptr) bool
}

// readNow reads what has already arrived.
func (s *socket) readNow(p []byte) (int, error) {
	a := &s.attempt
	if a.buffer = p; a.run == nil {
		a.run = func(fd uintptr) bool {
			a.n, a.err = syscall.Read(int(fd), a.buffer)
			return true
		}
	}
	err := s.raw.Read(a.run)
	a.buffer = nil
	switch {
	case err != nil:
		return 0, err
	case errors.Is(a.err, syscall.EAGAIN), errors.Is(a.err, syscall.EINTR):
		return 0, errWouldWait
	case a.err != nil:
		return 0, os.NewSyscallError("read", a.err)
	case a.n == 0:
		return 0, io.EOF
	}
	return a.n, nil
}
