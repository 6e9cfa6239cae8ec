package state

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Each caller mixes notes with batches that it waits for, and must always read back its latest visit.
func TestCallersReadTheirOwnWritesInOrder(t *testing.T) {
	f := newFixture(t, inMemory, Options{})
	var callers sync.WaitGroup
	for caller := range 8 {
		callers.Go(func() {
			random, key := rand.New(rand.NewPCG(uint64(caller), 1)), fmt.Sprint("http://a.test/", caller)
			for n := range 1000 {
				// With few stamps, a write often repeats what is cached while another is still queued.
				b := Batch{Key: key, Page: key, Visit: Visit{Content: 1, Stamp: random.Uint64N(3)}}
				if random.IntN(4) == 0 {
					b.Links = []Sighting{{Key: fmt.Sprint(key, "/", n)}}
				}
				got := []Record{{Visit: b.Visit}}
				err := f.crawl.Write(t.Context(), &b)
				if err == nil && random.IntN(3) == 0 {
					err = f.crawl.Lookup(t.Context(), []string{key}, got)
				}
				if err != nil || got[0].Visit != b.Visit {
					t.Errorf("%s, write %d: got %+v, %v; want %+v", key, n, got[0].Visit, err, b.Visit)
					return
				}
			}
		})
	}
	callers.Wait()
}

func TestNotesAreBoundedAndOutlastAStop(t *testing.T) {
	const count = 3*mostQueuedNotes + notesPerWake/2
	f := newFixture(t, onFS(vfs.NewMem()), Options{})
	key := func(n int) string { return fmt.Sprint("http://a.test/", n) }
	for n := range count {
		f.write(Batch{Self: &Sighting{Key: key(n)}})
		if queued := f.disk().scribe.notes.Load(); queued > mostQueuedNotes {
			t.Fatalf("got %d notes queued, want %d at most", queued, mostQueuedNotes)
		}
	}
	f.restart()
	for n := range count {
		if !f.lookup(key(n)).Seen {
			t.Fatalf("%s was lost", key(n))
		}
	}
}
