//go:build unix

package console

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// NotifyForChild relays to c the signals that are meant for a child that this process stands in for.
func NotifyForChild(c chan<- os.Signal) {
	signal.Notify(c, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2)
	if !signal.Ignored(syscall.SIGHUP) { // under nohup, the child is to inherit that
		signal.Notify(c, syscall.SIGHUP)
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed stderr must not end us before the child
}

// ChildHasIt reports whether a signal is taken to be from the keyboard, and so to have reached the
// whole job. Go does not tell who sent one.
func ChildHasIt(received os.Signal) bool {
	return (received == syscall.SIGINT || received == syscall.SIGQUIT) && inForeground()
}

func inForeground() bool {
	tty, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer tty.Close()
	foreground, err := unix.IoctlGetInt(int(tty.Fd()), unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0) // it cannot fail for this process
	return err == nil && foreground == own
}

func notifySuspend(c chan<- os.Signal) { signal.Notify(c, syscall.SIGTSTP) }

func suspend() { _ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) }
