package sockets

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestAcceptedConnectionsAreNotPaced(t *testing.T) {
	_, accepted := pair(t)
	var got string
	var err error
	_ = accepted.raw.Control(func(fd uintptr) { got, err = unix.GetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION) })
	if got != "reno" {
		t.Errorf("got the congestion control %q, %v; want reno", got, err)
	}
}
