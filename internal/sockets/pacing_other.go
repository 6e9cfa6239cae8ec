//go:build !linux

package sockets

import "net"

// SkipPacing does nothing: only Linux paces loopback.
func SkipPacing(net.Listener) {}
