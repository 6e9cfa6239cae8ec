package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spidergate/spidergate/proxy/upstream"
)

var errShuttingDown = errors.New("the proxy is shutting down")

// watch gives the origin DOWNLOAD_TIMEOUT from now. It runs only while the origin is what we wait for.
func (f *flow) watch() {
	switch timeout, cancel := f.transfer.Timeout, f.cancel; {
	case timeout == 0:
	case f.watchdog != nil:
		f.watchdog.Reset(timeout)
	default:
		f.watchdog = time.AfterFunc(timeout, func() {
			cancel(&upstream.Error{Type: "http_response_timeout",
				Err: fmt.Errorf("the origin took longer than DOWNLOAD_TIMEOUT (%v)", timeout)})
		})
	}
}

func (f *flow) unwatch() {
	if f.watchdog != nil {
		f.watchdog.Stop()
	}
}

// An upload is a request's body. While it moves, the origin is not late; while it waits for the
// crawler, the origin is not to blame.
type upload struct {
	flow   *flow
	body   io.Reader
	done   atomic.Bool
	broken atomic.Pointer[brokenUpload]

	reading sync.Mutex // held throughout a Read
	mu      sync.Mutex
	// Once the origin has answered, the watchdog is the response's alone. Once the handler is returning,
	// the crawler's connection is no longer ours to touch.
	hasAnswer, stopped bool
}

func (u *upload) Read(p []byte) (int, error) {
	u.reading.Lock()
	defer u.reading.Unlock()
	if u.done.Load() {
		return 0, io.EOF
	}
	if !u.waitFor(true) {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := u.body.Read(p)
	if u.waitFor(false); err != nil && err != io.EOF {
		u.broken.Store(&brokenUpload{err})
	}
	u.done.Store(err == io.EOF)
	return n, err
}

// waitFor starts the crawler's clock and stops the origin's, or the reverse, unless the upload is stopped.
func (u *upload) waitFor(crawler bool) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	f := u.flow
	if u.stopped {
		return false
	}
	// An HTTP/1 deadline harms only a read that is under way, but HTTP/2's ends the body.
	if v := f.crawler; v != nil && crawler {
		v.readBy(time.Now().Add(f.limits.ClientTimeout))
	} else if v != nil && !v.http1 {
		v.readBy(time.Time{})
	}
	if !u.hasAnswer && crawler {
		f.unwatch()
	} else if !u.hasAnswer {
		f.watch()
	}
	return true
}

func (u *upload) answered() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.hasAnswer = true
	u.flow.watch()
}

// failure returns how the crawler broke the upload, if there is one and it did.
func (u *upload) failure() *brokenUpload {
	if u == nil {
		return nil
	}
	if u.flow.ctx.Err() != nil && errors.Is(context.Cause(u.flow.ctx), context.Canceled) {
		u.stop() // net/http cancels the request before the read that failed has returned
	}
	return u.broken.Load()
}

func (u *upload) stop() {
	u.mu.Lock()
	u.stopped = true
	u.mu.Unlock()
	// net/http would end a read in progress itself, but then drain the body with no deadline.
	if v := u.flow.crawler; v != nil && v.http1 && !u.done.Load() {
		v.readBy(time.Unix(1, 0))
		u.reading.Lock()
		defer u.reading.Unlock()
		v.readBy(time.Now().Add(u.flow.limits.ClientTimeout))
	}
}

// Close leaves the body to net/http, whose own Close would wait for the rest of it.
func (u *upload) Close() error { return nil }

type brokenUpload struct{ cause error }

func (e *brokenUpload) Error() string {
	if e.status() == http.StatusRequestTimeout {
		return "the request's body stalled for longer than limits.client_timeout"
	}
	return "the request's body broke off: " + e.cause.Error()
}

func (e *brokenUpload) status() int {
	if errors.Is(e.cause, os.ErrDeadlineExceeded) {
		return http.StatusRequestTimeout
	}
	return http.StatusBadRequest
}
