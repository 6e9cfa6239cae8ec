package state

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

const (
	// Notes wake the scribe when this many have gathered, and wait for it when it is far behind.
	notesPerWake, mostQueuedNotes = 64, 1024
	pendingSlots                  = 32 * mostQueuedNotes // a look-up that shares a slot with a note waits needlessly
)

// A scribe is the one goroutine that commits to Pebble. Every commit takes one lock there, which is
// also held while a log is synced and replaced, so requests join a lock-free queue instead. Changes
// are applied in order, and those that are waiting together share one write to the log.
type scribe struct {
	db    *pebble.DB
	fs    *guardedFS
	cache *urlCache
	log   *slog.Logger

	newest  atomic.Pointer[change]
	notes   atomic.Int32               // in the queue
	pending [pendingSlots]atomic.Int32 // how many of those are about a URL, by its hash
	wake    chan struct{}
	stopped sync.WaitGroup

	unsynced bool // some commit is still only in this process
	// Syncs are numbered as they begin. Whatever could be read while begun was n is durable once
	// ended is more than n.
	begun, ended atomic.Uint64
}

// A change is a batch that its caller waits for, or else a note: a fetch with no links, which nobody
// waits for.
type change struct {
	next *change

	batch   *pebble.Batch
	durable bool
	done    sync.WaitGroup
	err     error

	note []byte   // an encoded batch
	urls []uint64 // the hashes of those that the note is about
}

func startScribe(db *pebble.DB, fs *guardedFS, cache *urlCache, log *slog.Logger) *scribe {
	s := &scribe{db: db, fs: fs, cache: cache, log: log, wake: make(chan struct{}, 1)}
	s.stopped.Go(func() {
		for range s.wake {
			s.writeQueue()
		}
		s.writeQueue()
	})
	return s
}

// stop writes what is left. Nothing may be added during it or after.
func (s *scribe) stop() {
	close(s.wake)
	s.stopped.Wait()
}

// commit applies b, which may be nil, after all that came before it. If it is durable, they have all
// reached the operating system by then.
func (s *scribe) commit(b *pebble.Batch, durable bool) error {
	c := &change{batch: b, durable: durable}
	c.done.Add(1)
	s.push(c)
	s.rouse()
	c.done.Wait()
	return c.err
}

// catchUp returns once every note so far can be read.
func (s *scribe) catchUp() error { return s.commit(nil, false) }

// note applies b soon. Until then, isPending reports each of urls.
func (s *scribe) note(b *pebble.Batch, urls []uint64) error {
	for _, hash := range urls {
		s.pending[hash%pendingSlots].Add(1)
	}
	s.push(&change{note: slices.Clone(b.Repr()), urls: slices.Clone(urls)})
	switch queued := s.notes.Add(1); {
	case queued >= mostQueuedNotes:
		return s.catchUp()
	case queued >= notesPerWake:
		s.rouse()
	}
	return nil
}

// isPending reports whether Pebble and the cache may both be behind on a URL.
func (s *scribe) isPending(hash uint64) bool { return s.pending[hash%pendingSlots].Load() > 0 }

func (s *scribe) push(c *change) {
	for c.next = s.newest.Load(); !s.newest.CompareAndSwap(c.next, c); {
		c.next = s.newest.Load()
	}
}

func (s *scribe) rouse() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// takeQueue empties the queue, and returns its changes linked from the oldest on.
func (s *scribe) takeQueue() (oldest *change) {
	for c := s.newest.Swap(nil); c != nil; {
		c.next, oldest, c = oldest, c, c.next
	}
	return oldest
}

// writeQueue fails all of a round if any of it fails: only a fault can do that, and any of them may be lost.
func (s *scribe) writeQueue() {
	oldest := s.takeQueue()
	err := s.apply(oldest)
	for c := oldest; c != nil; c = c.next {
		if c.note == nil {
			c.err = err
			c.done.Done()
			continue
		}
		for _, hash := range c.urls {
			s.cache.forget(hash)
			s.pending[hash%pendingSlots].Add(-1)
		}
		s.notes.Add(-1)
	}
	if err != nil && s.fs.fault() == nil {
		s.log.Error("crawl state", "error", err)
	}
}

// apply commits each batch as it is, since one may be huge, and each run of notes as one.
func (s *scribe) apply(oldest *change) (err error) {
	durable := false
	for c := oldest; c != nil; {
		if c.note == nil {
			err, durable = cmp.Or(err, s.put(c.batch)), durable || c.durable
			c = c.next
			continue
		}
		var note pebble.Batch
		run := s.db.NewBatch()
		for ; c != nil && c.note != nil; c = c.next {
			err = cmp.Or(err, note.SetRepr(c.note), run.Apply(&note, nil))
		}
		err = cmp.Or(err, s.put(run), run.Close())
	}
	if durable && err == nil {
		return s.sync()
	}
	return err
}

func (s *scribe) put(b *pebble.Batch) error {
	if b == nil || b.Empty() {
		return nil
	}
	s.unsynced = true
	return b.Commit(pebble.NoSync)
}

// sync hands the log to the operating system.
func (s *scribe) sync() error {
	number := s.begun.Add(1)
	if s.unsynced {
		if err := cmp.Or(s.db.LogData(nil, pebble.Sync), s.fs.fault()); err != nil {
			return err
		}
		s.unsynced = false
	}
	s.ended.Store(number)
	return nil
}
