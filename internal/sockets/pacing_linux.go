package sockets

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// SkipPacing is for a listener on loopback, which has no network to congest. Where the system's default
// is BBR, the kernel would pace each large write with timers. Reno does not, and anyone may choose it.
func SkipPacing(ln net.Listener) {
	socket, ok := ln.(syscall.Conn)
	if !ok {
		return
	}
	if raw, err := socket.SyscallConn(); err == nil {
		// A failure leaves the default, which is only slower.
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") })
	}
}
