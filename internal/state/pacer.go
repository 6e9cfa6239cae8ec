package state

import (
	"context"
	"strings"
	"sync"
	"time"
)

// busyRetry is when to ask again while all turns are taken, since nobody knows when one will end.
const busyRetry = 10 * time.Millisecond

// A pacer hands out the turns of one crawl, in memory.
type pacer struct {
	mu      sync.Mutex
	lanes   map[string]*lane
	sweepAt int // the number of lanes at which idle ones are dropped
}

type lane struct {
	// The last turn began at started, and by its pace the next is due. A faster pace need not wait so long.
	started, due, pausedUntil time.Time
	running                   int
}

func (c *diskCrawl) Acquire(_ context.Context, pace Pace) (release func(time.Duration), wait time.Duration, err error) {
	if err := c.enter(); err != nil {
		return nil, 0, err
	}
	if c.leave(&err); err != nil {
		return nil, 0, err
	}
	release, wait = c.pacer.acquire(pace)
	return release, wait, nil
}

func (p *pacer) acquire(pace Pace) (release func(time.Duration), wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	l := p.lanes[pace.Name]
	if l == nil {
		p.sweep(now)
		l = new(lane)
		p.lanes[strings.Clone(pace.Name)] = l
	}
	wait = max(min(l.due.Sub(now), l.started.Add(pace.Interval).Sub(now)), l.pausedUntil.Sub(now))
	if pace.Concurrent > 0 && l.running >= pace.Concurrent {
		wait = max(wait, busyRetry)
	}
	if wait > 0 {
		return nil, wait
	}
	l.running++
	l.started, l.due = now, now.Add(pace.Interval)
	return func(pause time.Duration) {
		p.mu.Lock()
		defer p.mu.Unlock()
		l.running--
		if until := time.Now().Add(pause); until.After(l.pausedUntil) {
			l.pausedUntil = until
		}
	}, 0
}

// sweep drops the lanes that hold nothing back, each time their number has doubled.
func (p *pacer) sweep(now time.Time) {
	if len(p.lanes) < p.sweepAt {
		return
	}
	busy := map[string]*lane{}
	for name, l := range p.lanes {
		if l.running > 0 || l.due.After(now) || l.pausedUntil.After(now) {
			busy[name] = l
		}
	}
	p.lanes, p.sweepAt = busy, 2*len(busy)+64
}
