package state

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A guardedFS stands between Pebble and the disk, for two reasons.
//
// Pebble ends the process when a write fails. Here the first failure freezes the files instead:
// that change and all later ones are dropped in silence, which leaves on disk what a crash would
// have left. The engine reports the fault, and opens the files again through a new guardedFS.
//
// Pebble hands its log to the operating system only together with an fsync. Surviving a kill needs
// just the first, so the fsync of the log waits for syncLog.
type guardedFS struct {
	vfs.FS
	frozen context.Context // its cause is the fault
	freeze context.CancelCauseFunc

	logMu    sync.Mutex
	unsynced vfs.File   // the log, if it awaits an fsync
	syncMu   sync.Mutex // keeps the log from closing during its fsync
}

func newGuardedFS(fs vfs.FS) *guardedFS {
	g := &guardedFS{FS: fs}
	g.frozen, g.freeze = context.WithCancelCause(context.Background())
	return g
}

func (g *guardedFS) fault() error {
	if g.frozen.Err() == nil {
		return nil
	}
	return context.Cause(g.frozen)
}

// change runs op unless the files are frozen, and freezes them if it fails.
func (g *guardedFS) change(op func() error) {
	if g.fault() != nil {
		return
	}
	if err := op(); err != nil {
		g.freeze(fmt.Errorf("the crawl state cannot be written: %w", err))
	}
}

// syncLog makes all that has been written to the log survive a power cut.
func (g *guardedFS) syncLog() {
	g.syncMu.Lock()
	defer g.syncMu.Unlock()
	g.logMu.Lock()
	log := g.unsynced
	g.unsynced = nil
	g.logMu.Unlock()
	if log != nil {
		g.change(log.SyncData)
	}
}

func (g *guardedFS) create(name string, open func() (vfs.File, error)) vfs.File {
	file := &guardedFile{File: vfs.NewMemFile(nil), fs: g, isLog: strings.HasSuffix(name, ".log")}
	g.change(func() error {
		opened, err := open()
		if err == nil {
			file.File = opened
		}
		return err
	})
	return file
}

func (g *guardedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return g.create(name, func() (vfs.File, error) { return g.FS.Create(name, category) }), nil
}

func (g *guardedFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return g.create(name, func() (vfs.File, error) { return g.FS.ReuseForWrite(old, name, category) }), nil
}

func (g *guardedFS) OpenDir(name string) (vfs.File, error) {
	return g.create("", func() (vfs.File, error) { return g.FS.OpenDir(name) }), nil
}

// Open names the fault as the reason why a file that Pebble believes it wrote is missing.
func (g *guardedFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	if err := g.fault(); err != nil {
		return nil, err
	}
	return g.FS.Open(name, options...)
}

func (g *guardedFS) Rename(old, name string) error {
	g.change(func() error { return g.FS.Rename(old, name) })
	return nil
}

func (g *guardedFS) Remove(name string) error {
	if g.fault() != nil {
		return nil
	}
	return g.FS.Remove(name)
}

// Lock does nothing, as OpenDisk holds a lock that lasts from one Pebble to the next.
func (g *guardedFS) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

type guardedFile struct {
	vfs.File
	fs    *guardedFS
	isLog bool
}

func (f *guardedFile) Write(p []byte) (int, error) {
	f.fs.change(func() error {
		_, err := f.File.Write(p)
		return err
	})
	return len(p), nil
}

// Preallocate does nothing: space held in reserve would only bring a full disk nearer.
func (f *guardedFile) Preallocate(_, _ int64) error { return nil }

// SyncTo, a hint to start writing early, does nothing.
func (f *guardedFile) SyncTo(int64) (fullSync bool, err error) { return false, nil }

func (f *guardedFile) SyncData() error { return f.Sync() }

func (f *guardedFile) Sync() error {
	if !f.isLog {
		f.fs.change(f.File.Sync)
		return nil
	}
	f.fs.logMu.Lock()
	defer f.fs.logMu.Unlock()
	f.fs.unsynced = f.File
	return nil
}

// Close syncs a log, because Pebble accepts a torn end only in the last one.
func (f *guardedFile) Close() error {
	if f.isLog {
		f.fs.syncLog()
	}
	err := f.File.Close()
	f.fs.change(func() error { return err })
	return nil
}
