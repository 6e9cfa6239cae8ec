package proxy

import (
	"log/slog"
	"sync"
	"time"
)

const complaintsPerMinute = 100

// A throttle limits the log lines about requests that never got as far as policy, which anyone who can
// reach a listener can cause.
type throttle struct {
	mu    sync.Mutex
	since time.Time
	count int
}

func (t *throttle) allow(log *slog.Logger) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now := time.Now(); now.Sub(t.since) >= time.Minute {
		t.since, t.count = now, 0
	}
	if t.count++; t.count == complaintsPerMinute+1 {
		log.Warn("too many bad requests; the rest of this minute's are not logged")
	}
	return t.count <= complaintsPerMinute
}
