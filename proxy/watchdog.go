package proxy

import (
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
	flow *flow
	body io.Reader
	done atomic.Bool

	mu      sync.Mutex
	stopped bool // the handler is returning, so the crawler's connection is no longer ours to touch
}

func (u *upload) Read(p []byte) (int, error) {
	if u.done.Load() {
		return 0, io.EOF
	}
	if !u.unlessStopped(u.awaitCrawler) {
		return 0, &brokenUpload{http.ErrBodyReadAfterClose}
	}
	n, err := u.body.Read(p)
	u.unlessStopped(u.flow.watch)
	if err != nil && err != io.EOF {
		return n, &brokenUpload{err}
	}
	u.done.Store(err == io.EOF)
	return n, err
}

func (u *upload) awaitCrawler() {
	if u.flow.unwatch(); u.flow.awaitUpload != nil {
		u.flow.awaitUpload()
	}
}

func (u *upload) unlessStopped(do func()) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.stopped {
		do()
	}
	return !u.stopped
}

func (u *upload) stop() { u.unlessStopped(func() { u.stopped = true }) }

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
