//go:build unix && !linux

package sockets

import "syscall"

var receive, send = syscall.Read, syscall.Write
