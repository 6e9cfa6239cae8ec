//go:build !linux

package proxy

import "net"

func skipPacing(net.Listener) {}
