package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Without cgo both of these are on the Go heap, where the collector's headroom multiplies them.
const (
	memTableSize = 8 << 20
	pebbleMemory = 32 << 20 // for memtables and cached blocks together
)

// An engine keeps Pebble running through disk faults.
type engine struct {
	disk  vfs.FS
	dir   string
	log   *slog.Logger
	cache *urlCache
	keys  keyFilter

	// gate is shared from enter to leave, and held alone to replace db and its scribe.
	gate   sync.RWMutex
	db     *pebble.DB
	scribe *scribe
	fs     atomic.Pointer[guardedFS]
	upkeep sync.Mutex // held to sync, close or reopen db

	stamps atomic.Uint64 // orders writes, across restarts too
}

// enter admits a call that uses db, which must then leave.
func (e *engine) enter() error {
	if err := e.fs.Load().fault(); err != nil {
		return err
	}
	e.gate.RLock()
	if err := e.fs.Load().fault(); err != nil {
		e.gate.RUnlock()
		return err
	}
	return nil
}

// leave fails a call that met a fault, whatever Pebble told it.
func (e *engine) leave(err *error) {
	if fault := e.fs.Load().fault(); fault != nil {
		*err = fault
	}
	e.gate.RUnlock()
}

// update commits what fill puts in a batch, unless it fails. Adding to a batch cannot fail. One that
// is not durable becomes so with the next that is, or the next call of maintain.
func (e *engine) update(durable bool, fill func(*pebble.Batch) error) error {
	b := e.db.NewBatch()
	defer b.Close()
	if err := fill(b); err != nil || !durable && b.Empty() {
		return err
	}
	return e.scribe.commit(b, durable)
}

// get returns the value of a key, or "" if it has none.
func (e *engine) get(key []byte) (string, error) {
	value, closer, err := e.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	defer closer.Close()
	return string(value), nil
}

// scan visits the keys of a table in order, from the given one, while visit returns true.
func (e *engine) scan(t table, from string, visit func(key, value string) bool) error {
	it, err := e.db.NewIter(&pebble.IterOptions{LowerBound: t.key(from), UpperBound: t.end()})
	if err != nil {
		return err
	}
	for ok := it.First(); ok && visit(string(it.Key()[len(t):]), string(it.Value())); {
		ok = it.Next()
	}
	return it.Close()
}

// start opens Pebble.
func (e *engine) start() error {
	fs := newGuardedFS(e.disk)
	db, err := pebble.Open(e.dir, e.pebbleOptions(fs))
	if err != nil {
		return cmp.Or(fs.fault(), err)
	}
	opened := engine{db: db}
	run, err := opened.number(runsKey)
	if err == nil {
		err = db.Set(runsKey, encodeNumbers(run+1), pebble.Sync)
	}
	fs.syncLog()
	if err := cmp.Or(fs.fault(), err); err != nil {
		_ = db.Close()
		return err
	}
	e.gate.Lock()
	defer e.gate.Unlock()
	e.stamps.Store(uint64(run) << 40)
	e.cache.purge() // it may know of writes that a fault dropped
	e.db, e.scribe = db, startScribe(db, fs, e.cache, e.log)
	e.fs.Store(fs)
	// A frozen Pebble retries its compactions without a pause, so it is closed at once.
	context.AfterFunc(fs.frozen, func() {
		e.upkeep.Lock()
		defer e.upkeep.Unlock()
		e.suspend()
	})
	return nil
}

func (e *engine) pebbleOptions(fs *guardedFS) *pebble.Options {
	report := func(err error) {
		if fs.fault() == nil {
			e.log.Error("crawl state", "error", err)
		}
	}
	o := &pebble.Options{
		FS:     fs,
		Logger: pebbleLogger{report},
		Merger: &pebble.Merger{Name: "spidergate", Merge: mergeValues},
		// Later formats note in the log how far it was synced, which guardedFS makes untrue.
		FormatMajorVersion:    pebble.FormatFlushableIngestExcises,
		CacheSize:             pebbleMemory,
		MemTableSize:          memTableSize,
		L0CompactionThreshold: 4,
		// A writer must not wait for compactions, which never finish once the files are frozen.
		L0StopWritesThreshold: 1 << 20,
		EventListener: &pebble.EventListener{
			BackgroundError: report,
			DataCorruption:  func(info pebble.DataCorruptionInfo) { report(info.Details) },
		},
	}
	o.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // the other levels inherit it
	// Pebble never reads the filters of its last level.
	o.Levels[len(o.Levels)-1].FilterPolicy = pebble.NoFilterPolicy
	return o
}

// maintain syncs the log, or after a fault tries to resume.
func (e *engine) maintain() {
	e.upkeep.Lock()
	defer e.upkeep.Unlock()
	fs := e.fs.Load()
	if fs.fault() == nil {
		_ = e.scribe.commit(nil, true) // a failure is a fault
		fs.syncLog()
		return
	}
	e.suspend()
	if !e.hasRoom() {
		return
	}
	if err := e.start(); err != nil {
		e.log.Error("the crawl state could not be opened again", "error", err)
		return
	}
	e.log.Info("the crawl state is available again")
}

// hasRoom tries a write, so that service does not resume only to fail at once.
func (e *engine) hasRoom() bool {
	name := e.disk.PathJoin(e.dir, "probe")
	err := writeSynced(e.disk, name, make([]byte, memTableSize/2))
	return errors.Join(err, e.disk.Remove(name)) == nil
}

// suspend closes a Pebble that has met a fault, once the calls in progress have left.
func (e *engine) suspend() {
	fault := e.fs.Load().fault()
	if fault == nil || e.db == nil {
		return
	}
	e.log.Error("the crawl state is unavailable until the disk takes writes again", "error", fault)
	e.gate.Lock()
	defer e.gate.Unlock()
	_ = e.closePebble() // it can only repeat the fault
}

func (e *engine) closePebble() error {
	e.scribe.stop()
	db := e.db
	e.db, e.scribe = nil, nil
	return db.Close()
}

// shutDown closes Pebble for good.
func (e *engine) shutDown() (err error) {
	e.upkeep.Lock()
	defer e.upkeep.Unlock()
	e.gate.Lock()
	defer e.gate.Unlock()
	if e.db != nil {
		err = e.closePebble()
	}
	fs := e.fs.Load()
	defer fs.freeze(errClosed)
	return cmp.Or(fs.fault(), err)
}

func writeSynced(fs vfs.FS, name string, data []byte) error {
	file, err := fs.Create(name, vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return cmp.Or(err, file.Sync(), file.Close())
}

type pebbleLogger struct{ report func(error) }

func (pebbleLogger) Infof(string, ...any) {}

func (l pebbleLogger) Errorf(format string, args ...any) { l.report(fmt.Errorf(format, args...)) }

// Fatalf must not return. With guardedFS, only a bug in Pebble leads here.
func (pebbleLogger) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
