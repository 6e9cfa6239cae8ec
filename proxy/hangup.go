package proxy

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"
)

// Nothing is gained by noticing a hang-up sooner than this, and most requests are over by then.
const hangUpDelay = 50 * time.Millisecond

// A hangUpWatch cancels a request whose crawler has gone. net/http would do that, with a one-byte read
// that it starts and aborts for every request, at a tenth of a small request's cost. So for a request
// with no body that read is waved through, and one of ours starts only if the request lasts.
type hangUpWatch struct {
	takenOver atomic.Bool // for the latest head
	timer     *time.Timer
	cancel    context.CancelCauseFunc
	ended     chan struct{}
}

// startWatch has cancel called if the crawler hangs up before stopWatch. It reports whether it did
// start, since net/http watches some requests itself.
func (c *http1Conn) startWatch(cancel context.CancelCauseFunc) bool {
	w := &c.hangUp
	if !w.takenOver.Load() {
		return false
	}
	if w.cancel = cancel; w.timer == nil {
		w.ended = make(chan struct{})
		w.timer = time.AfterFunc(hangUpDelay, c.awaitHangUp)
	} else {
		w.timer.Reset(hangUpDelay)
	}
	return true
}

func (c *http1Conn) awaitHangUp() {
	if err := c.fill(); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.hangUp.cancel(context.Canceled)
	}
	c.hangUp.ended <- struct{}{}
}

func (c *http1Conn) stopWatch() {
	if !c.hangUp.timer.Stop() {
		_ = c.SetReadDeadline(time.Unix(1, 0)) // on a closed connection the read has failed already
		<-c.hangUp.ended
		_ = c.SetReadDeadline(time.Time{})
	}
	c.hangUp.cancel = nil
}
