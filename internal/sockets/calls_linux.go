//go:build !race

package sockets

import (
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
