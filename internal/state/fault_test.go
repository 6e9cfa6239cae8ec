package state

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

var errDiskFull = errors.New("no space left on device")

// fillingDisk takes as many more changes as room says.
func fillingDisk() (fs vfs.FS, room *atomic.Int64) {
	room = new(atomic.Int64)
	room.Store(math.MaxInt64)
	return errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		switch op.Kind {
		case errorfs.OpCreate, errorfs.OpReuseForWrite, errorfs.OpRename, errorfs.OpFileWrite, errorfs.OpFileSync, errorfs.OpFileSyncData:
			if room.Add(-1) < 0 {
				return errDiskFull
			}
		}
		return nil
	})), room
}

// TestFullDisk fills the disk at each step of writing logs, tables and manifests, and again at
// each step of recovery.
func TestFullDisk(t *testing.T) {
	for steps := range int64(90) {
		t.Run(fmt.Sprint("after ", steps), func(t *testing.T) {
			fs, room := fillingDisk()
			f := newFixture(t, onFS(fs), Options{})
			room.Store(steps)
			written := 0
			for f.crawl.Write(t.Context(), numberedPage(written)) == nil {
				written++
				f.flush()
			}
			f.disk().maintain()
			f.equal("Write", f.crawl.Write(t.Context(), numberedPage(0)), errDiskFull)
			f.equal("Lookup", f.crawl.Lookup(t.Context(), []string{urlA}, make([]Record, 1)), errDiskFull)

			room.Store(steps / 2)
			f.disk().maintain()
			room.Store(math.MaxInt64)
			f.disk().maintain()
			f.disk().maintain() // the one before may have met the end of the fault
			f.wantPages(written)
			f.write(*numberedPage(written))
			f.restart()
			f.wantPages(written + 1)
		})
	}
}

type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func TestServiceResumesByItself(t *testing.T) {
	fs, room := fillingDisk()
	lines := make(logLines, 100)
	f := newFixture(t, onFS(fs), Options{Log: slog.New(slog.NewTextHandler(lines, nil))})
	room.Store(50)
	var next atomic.Int64
	var writers sync.WaitGroup
	var written sync.Map
	for range 4 {
		writers.Go(func() {
			for {
				b := numberedPage(int(next.Add(1)))
				if f.crawl.Write(t.Context(), b) != nil {
					return
				}
				written.Store(b.Links[0].Key, nil)
			}
		})
	}
	writers.Wait()
	f.wantError("log", errors.New(<-lines), errDiskFull.Error())
	room.Store(math.MaxInt64)
	f.wantError("log", errors.New(<-lines), "available again")
	for key := range written.Range {
		f.equal(key.(string), f.lookup(key.(string)).Seen, true)
	}
}

func TestPowerCutLosesOnlyTheLastSecond(t *testing.T) {
	fs := vfs.NewCrashableMem()
	f := newFixture(t, onFS(fs), Options{})
	for n := range 400 {
		if n == 100 {
			f.write(Batch{Self: &Sighting{Key: urlA}})
			f.disk().maintain()
		}
		f.write(*numberedPage(n))
	}
	for _, percent := range []int{0, 30, 60, 90} {
		cut := fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: rand.New(rand.NewPCG(1, 1))})
		after := newFixture(t, onFS(cut), Options{})
		after.wantPages(100)
		after.equal("the buffered write is seen", after.lookup(urlA).Seen, true)
	}
}

func TestCallsMayRaceWithDeleteAndClose(t *testing.T) {
	f := newFixture(t, inMemory, Options{})
	var callers sync.WaitGroup
	progress := make(chan struct{}, 1)
	for range 4 {
		callers.Go(func() {
			for n := 0; ; n++ {
				c, err := f.store.Open(t.Context(), "main")
				if err == nil {
					_, _, listErr := c.Frontier(t.Context(), "", 5)
					err = errors.Join(listErr, c.Write(t.Context(), numberedPage(n)))
				}
				if errors.Is(err, errClosed) {
					return
				}
				if err != nil && !errors.Is(err, ErrDeleted) {
					t.Errorf("got %v, want success, ErrDeleted or errClosed", err)
				}
				select {
				case progress <- struct{}{}:
				default:
				}
			}
		})
	}
	for range 20 {
		<-progress
		f.ok(f.store.Delete(t.Context(), "main"))
	}
	f.ok(f.store.Close())
	callers.Wait()
}
