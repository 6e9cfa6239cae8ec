package sockets

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"
)

func must[T any](t *testing.T, value T, err error) T {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func pair(t *testing.T) (near, far *Conn) {
	t.Helper()
	ln, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	defer must(t, ln, err).Close()
	SkipPacing(ln)
	dialed, err := net.DialTCP("tcp", nil, ln.Addr().(*net.TCPAddr))
	near = New(must(t, dialed, err))
	accepted, err := ln.AcceptTCP()
	far = New(must(t, accepted, err))
	t.Cleanup(func() { near.Close(); far.Close() })
	return near, far
}

func TestAWriteLargerThanTheKernelsBuffersArrivesWhole(t *testing.T) {
	near, far := pair(t)
	want := make([]byte, 24<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	written := make(chan int)
	go func() {
		n, _ := near.Write(want)
		near.Close()
		written <- n
	}()
	got, err := io.ReadAll(far)
	if n := <-written; err != nil || n != len(want) || !bytes.Equal(got, want) {
		t.Errorf("wrote %d and read %d bytes, %v; want the same %d", n, len(got), err, len(want))
	}
}

func TestReadNowTakesOnlyWhatHasArrived(t *testing.T) {
	near, far := pair(t)
	buffer := make([]byte, 8)
	if n, err := near.ReadNow(buffer); n != 0 || !errors.Is(err, ErrWouldWait) {
		t.Errorf("with nothing sent: got %d, %v; want ErrWouldWait", n, err)
	}
	_, _ = far.Write([]byte("abc"))
	_, _ = near.Read(buffer[:1])
	if n, err := near.ReadNow(buffer); string(buffer[:n]) != "bc" || err != nil {
		t.Errorf("got %q, %v; want bc", buffer[:n], err)
	}
}

func TestErrorsAreThoseOfPackageNet(t *testing.T) {
	for name, breakIt := range map[string]func(near, far *Conn){
		"closed":   func(near, _ *Conn) { near.Close() },
		"deadline": func(near, _ *Conn) { _ = near.SetDeadline(time.Unix(1, 0)) },
		"reset":    func(_, far *Conn) { _ = far.SetLinger(0); far.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			failures := func(conn func(*Conn) net.Conn) (said [2]string) {
				near, far := pair(t)
				breakIt(near, far)
				_, readErr := conn(near).Read(make([]byte, 1))
				_, writeErr := conn(near).Write([]byte("x"))
				for i, err := range []error{readErr, writeErr} {
					op, ok := errors.AsType[*net.OpError](err)
					if !ok {
						t.Fatalf("got %v, want a net.OpError", err)
					}
					said[i] = op.Op + ": " + op.Err.Error()
				}
				return said
			}
			got, want := failures(func(c *Conn) net.Conn { return c }), failures(func(c *Conn) net.Conn { return c.TCPConn })
			if got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestAWriteThatTimesOutSaysHowMuchWent(t *testing.T) {
	near, far := pair(t)
	_ = near.SetWriteDeadline(time.Now().Add(200 * time.Millisecond))
	sent, err := near.Write(make([]byte, 64<<20))
	near.Close()
	if received, _ := io.Copy(io.Discard, far); !errors.Is(err, os.ErrDeadlineExceeded) || received != int64(sent) {
		t.Errorf("got %d, %v; want %d and a timeout", sent, err, received)
	}
}
