package traffic

import (
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// How much of a body is still read for the recording after the caller has closed it.
const (
	drainBytes = 16 << 20
	drainTime  = 3 * time.Second
)

// A responseTap copies a response's body as the caller reads it, and has the exchange recorded
// when the body ends.
type responseTap struct {
	recorder *Recorder
	body     io.ReadCloser

	closeOnce sync.Once
	closeErr  error
	cutBy     atomic.Value // the reason, if the body was ended from this side

	mu       sync.Mutex // held while reading
	exchange *exchange  // nil once recorded
	err      error      // what reads return from then on
}

func (t *responseTap) Read(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.read(p)
}

func (t *responseTap) read(p []byte) (int, error) {
	if t.exchange == nil {
		return 0, t.err
	}
	n, err := t.body.Read(p)
	_, _ = t.exchange.body.Write(p[:n]) // the spool keeps its error for the encoder
	if err != nil {
		t.finish(err)
	}
	return n, err
}

func (t *responseTap) finish(err error) {
	x := t.exchange
	if x == nil {
		return
	}
	t.exchange, t.err = nil, err
	ended := err == io.EOF //nolint:errorlint // a wrapped EOF is a broken connection
	whole := ended || t.body == http.NoBody || x.length > 0 && x.body.size == x.length
	if !whole {
		x.truncated = cutByDisconnect
		if reason, ok := t.cutBy.Load().(string); ok {
			x.truncated = reason
		}
	}
	t.recorder.finish(x)
}

// cut closes the origin's body, which also ends a read that is waiting on it.
func (t *responseTap) cut(reason string) {
	t.closeOnce.Do(func() {
		t.cutBy.Store(reason)
		t.closeErr = t.body.Close()
	})
}

func (t *responseTap) Close() error {
	if !t.mu.TryLock() { // a Close during a Read is meant to interrupt it
		t.abort()
		return t.closeErr
	}
	defer t.mu.Unlock()
	if t.exchange != nil {
		t.drain()
	}
	t.cut(cutByLength)
	t.finish(http.ErrBodyReadAfterClose)
	return t.closeErr
}

func (t *responseTap) drain() {
	timer := time.AfterFunc(t.recorder.drainTime, func() { t.cut(cutByTime) })
	defer timer.Stop()
	buffer := make([]byte, 16<<10)
	for drained := 0; drained <= drainBytes && t.exchange != nil; {
		n, _ := t.read(buffer) // an error ends the exchange
		drained += n
	}
}

// abort records the exchange as it stands, and returns when that is done.
func (t *responseTap) abort() {
	t.cut(cutByShutdown)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.finish(http.ErrBodyReadAfterClose)
}
