//go:build unix && (!linux || race)

package sockets

import "syscall"

// These are also the only calls that the race detector understands.
var receive, send = syscall.Read, syscall.Write
