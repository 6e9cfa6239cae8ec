package sockets

import (
	"net"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

func receive(fd int, p []byte) (int, error) { return call(unix.SYS_RECVFROM, fd, p, 0) }
func send(fd int, p []byte) (int, error)    { return call(unix.SYS_SENDTO, fd, p, unix.MSG_NOSIGNAL) }

// call skips the kernel's file layer, which read and write go through. It must not be a raw system call:
// those leave the runtime's monitor asleep, and then nothing preempts the long page that follows.
func call(number uintptr, fd int, p []byte, flags uintptr) (int, error) {
	n, _, errno := syscall.Syscall6(number, uintptr(fd), uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), flags, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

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
