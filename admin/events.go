package admin

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spidergate/spidergate/internal/suggest"
	"github.com/spidergate/spidergate/policy"
)

const (
	maxListeners      = 32
	queuedEvents      = 1024
	maxEventText      = 4096 // so that a site cannot choose how much memory a queue holds
	heartbeatInterval = 15 * time.Second
	// stallTimeout is how long a listener that reads nothing keeps its place.
	stallTimeout = time.Minute
	// gatherTime lets events collect between writes, so that a busy crawl does not cost one for each.
	gatherTime = 2 * time.Millisecond
)

var outcomes = []policy.Outcome{policy.Fetched, policy.Refused, policy.Filtered, policy.Moved, policy.Failed}

// An event is a decision that may be kept.
type event struct {
	policy.Decision
	DroppedBy map[string]int `json:"links_dropped_by,omitempty"`
}

func newEvent(d *policy.Decision) *event {
	e := &event{Decision: *d}
	e.Dropped = nil
	for _, text := range []*string{&e.Method, &e.URL, &e.Parent, &e.Referer, &e.Reason} {
		if len(*text) > maxEventText {
			*text = (*text)[:maxEventText] + "..."
		}
	}
	for middleware, links := range d.DroppedBy {
		if e.DroppedBy == nil {
			e.DroppedBy = map[string]int{}
		}
		e.DroppedBy[middleware] += links
	}
	return e
}

// A listener is the queue between the requests that it asked to hear of and its connection.
type listener struct {
	crawl, blockedBy, contains string
	outcomes                   []policy.Outcome

	queue   chan *event
	dropped atomic.Int64
}

func newListener(r *http.Request) (*listener, error) {
	query := r.URL.Query()
	l := &listener{crawl: query.Get("crawl"), blockedBy: query.Get("blocked_by"), contains: query.Get("contains"),
		queue: make(chan *event, queuedEvents)}
	for name := range strings.FieldsFuncSeq(query.Get("outcome"), func(c rune) bool { return c == ',' }) {
		outcome := policy.Outcome(name)
		if !slices.Contains(outcomes, outcome) {
			var names []string
			for _, known := range outcomes {
				names = append(names, string(known))
			}
			return nil, badRequest("outcome: %.40s: %v", name, suggest.Unknown("outcome", name, slices.Values(names)))
		}
		if !slices.Contains(l.outcomes, outcome) {
			l.outcomes = append(l.outcomes, outcome)
		}
	}
	return l, nil
}

func (l *listener) wants(d *policy.Decision) bool {
	return (l.crawl == "" || l.crawl == d.Crawl) &&
		(l.blockedBy == "" || l.blockedBy == d.BlockedBy) &&
		(l.outcomes == nil || slices.Contains(l.outcomes, d.Outcome)) &&
		strings.Contains(d.URL, l.contains)
}

// offer runs on a request's goroutine, so it never waits, and copies nothing for a full queue.
func (l *listener) offer(d *policy.Decision) {
	if !l.wants(d) {
		return
	}
	if len(l.queue) < cap(l.queue) {
		select {
		case l.queue <- newEvent(d):
			return
		default:
		}
	}
	l.dropped.Add(1)
}

// drain writes what is in the queue now, and then how many events did not fit.
func (l *listener) drain(w io.Writer) {
	for range len(l.queue) {
		writeEvent(w, "decision", <-l.queue)
	}
	if n := l.dropped.Swap(0); n > 0 {
		writeEvent(w, "dropped", map[string]int64{"dropped": n})
	}
}

// writeEvent leaves a broken connection for the next flush to report.
func writeEvent(w io.Writer, name string, data any) {
	encoded, _ := json.Marshal(data) // plain fields cannot fail, and JSON has no line break
	fmt.Fprintf(w, "event: %s\ndata: %s\n\n", name, encoded)
}

func (a *api) streamEvents(w http.ResponseWriter, r *http.Request) error {
	l, err := newListener(r)
	if err != nil {
		return err
	}
	select {
	case a.listeners <- struct{}{}:
		defer func() { <-a.listeners }()
	default:
		w.Header().Set("Retry-After", "5")
		return failure(http.StatusServiceUnavailable, "%d event streams are open, which is the limit; close one", maxListeners)
	}
	w.Header().Set("Content-Type", "text/event-stream")
	if r.Method != http.MethodHead {
		// Before the first byte, so that a caller that has the headers misses nothing.
		defer a.Engine.Observe(l.offer)()
		a.stream(w, r, l)
	}
	return nil
}

// stream writes events until the listener goes away or stalls.
func (a *api) stream(w http.ResponseWriter, r *http.Request, l *listener) {
	connection := http.NewResponseController(w)
	heartbeats := time.NewTicker(a.heartbeat)
	defer heartbeats.Stop()
	fmt.Fprint(w, ": listening\n\n")
	for connection.Flush() == nil {
		_ = connection.SetWriteDeadline(time.Now().Add(a.heartbeat + stallTimeout)) // without one it still works
		select {
		case <-r.Context().Done():
			return
		case <-heartbeats.C:
			fmt.Fprint(w, ": heartbeat\n\n")
		case e := <-l.queue:
			writeEvent(w, "decision", e)
			time.Sleep(gatherTime)
		}
		l.drain(w)
	}
}
