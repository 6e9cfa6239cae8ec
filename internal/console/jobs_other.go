//go:build !unix

package console

import (
	"os"
	"os/signal"
)

// NotifyForChild relays to c the signals that are meant for a child that this process stands in for.
func NotifyForChild(c chan<- os.Signal) { signal.Notify(c, os.Interrupt) }

// ChildHasIt reports whether a signal has reached the child too, as Ctrl-C does all of a console.
func ChildHasIt(os.Signal) bool { return true }

// A console here need not understand escape sequences, so no status line is drawn.
func inForeground() bool { return false }

func notifySuspend(chan<- os.Signal) {}

func suspend() {}
