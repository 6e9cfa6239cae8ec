package traffic

import (
	"slices"
	"sync"
	"time"
)

// A page that never ends must not keep its links out of the file, or in memory, for good.
const (
	holdTime  = 30 * time.Second
	holdBytes = 128 << 20
)

// An order puts each page before what was requested because of it. A crawler can follow a link
// while the page is still arriving; that exchange is held until the page is written. Unrelated
// exchanges never wait for each other.
type order struct {
	mu       *sync.Mutex // guards all of it
	write    func(*spool)
	patience time.Duration
	causes   map[string][]*turn // unwritten exchanges by URL key
	held     int64
}

// A turn is one exchange's place in the order.
type turn struct {
	names     []string
	followers []*turn
	waitsFor  int
	encoded   spool
	timer     *time.Timer // set once held
	written   bool
}

// join adds an exchange known by names, after the unwritten ones that are known by causes.
func (o *order) join(names, causes []string) *turn {
	t := &turn{names: names}
	for _, key := range causes {
		for _, cause := range o.causes[key] {
			cause.followers = append(cause.followers, t)
			t.waitsFor++
		}
	}
	for _, key := range names {
		o.causes[key] = append(o.causes[key], t)
	}
	return t
}

// ready writes t, which is now encoded, or holds it.
func (o *order) ready(t *turn) {
	if t.waitsFor == 0 || o.held+t.weight() > holdBytes {
		o.flush(t)
		return
	}
	o.held += t.weight()
	t.timer = time.AfterFunc(o.patience, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.flush(t)
	})
}

func (t *turn) weight() int64 { return min(t.encoded.size, spoolMemory) }

func (o *order) flush(t *turn) {
	if t.written {
		return
	}
	t.written = true
	if t.timer != nil {
		t.timer.Stop()
		o.held -= t.weight()
	}
	o.write(&t.encoded)
	t.encoded.release()
	for _, key := range t.names {
		o.causes[key] = slices.DeleteFunc(o.causes[key], func(other *turn) bool { return other == t })
		if len(o.causes[key]) == 0 {
			delete(o.causes, key)
		}
	}
	for _, follower := range t.followers {
		if follower.waitsFor--; follower.waitsFor == 0 && follower.timer != nil {
			o.flush(follower)
		}
	}
	t.followers = nil
}
