package builtin

import (
	"slices"
	"sort"
	"strings"
	"sync"
)

// hostQueues orders the requests that wait for each host in this proxy. Only the first in a line
// asks the store for a turn.
type hostQueues struct {
	mu    sync.Mutex
	lines map[string]*line // only of hosts with a request waiting or running
}

type line struct {
	host    string
	waiting []*place // by priority, then by arrival
	running int
}

// A place is one request's place in a line.
type place struct {
	// wake has a value when the place has become the first, or a turn has ended while it is.
	wake     chan struct{}
	queues   *hostQueues
	line     *line
	priority int
}

func newHostQueues() *hostQueues { return &hostQueues{lines: map[string]*line{}} }

func (q *hostQueues) length(host string) int {
	q.mu.Lock()
	defer q.mu.Unlock()
	if l := q.lines[host]; l != nil {
		return len(l.waiting)
	}
	return 0
}

// join returns a place, which must be left, or nil if limit requests are waiting already.
func (q *hostQueues) join(host string, priority, limit int) *place {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lines[host]
	if l == nil {
		l = &line{host: strings.Clone(host)}
		q.lines[l.host] = l
	}
	if len(l.waiting) >= limit {
		return nil
	}
	p := &place{wake: make(chan struct{}, 1), queues: q, line: l, priority: priority}
	at := sort.Search(len(l.waiting), func(i int) bool { return l.waiting[i].priority < priority })
	l.waiting = slices.Insert(l.waiting, at, p)
	return p
}

// look says whether the place is the first, and how many turns this proxy holds for the host.
func (p *place) look() (first bool, running int) {
	p.queues.mu.Lock()
	defer p.queues.mu.Unlock()
	return p.line.waiting[0] == p, p.line.running
}

// run counts a turn as held, until stop is called.
func (p *place) run() (stop func()) {
	p.change(func(l *line) { l.running++ })
	return func() { p.change(func(l *line) { l.running-- }) }
}

func (p *place) leave() {
	p.change(func(l *line) {
		at := slices.Index(l.waiting, p)
		l.waiting = slices.Delete(l.waiting, at, at+1)
	})
}

// change edits the line, and has the first in it look again.
func (p *place) change(edit func(*line)) {
	p.queues.mu.Lock()
	defer p.queues.mu.Unlock()
	l := p.line
	if edit(l); len(l.waiting) > 0 {
		select {
		case l.waiting[0].wake <- struct{}{}:
		default:
		}
	} else if l.running == 0 {
		delete(p.queues.lines, l.host)
	}
}
