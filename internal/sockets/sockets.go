// Package sockets holds what the proxy needs of TCP beyond package net: a read that never waits, and
// cheaper system calls where the system has them.
package sockets

import "os"

// ErrWouldWait comes from ReadNow when nothing has arrived. It is a timeout, which TLS survives.
var ErrWouldWait = os.ErrDeadlineExceeded
