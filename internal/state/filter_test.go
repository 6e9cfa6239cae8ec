package state

import (
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestAKeyFilterMissesNoKeyAndSeldomErrs(t *testing.T) {
	const keys = 100_000
	filter, added, others := newKeyFilter(keys), rand.NewPCG(1, 2), rand.NewPCG(3, 4)
	again := *added
	for range keys {
		filter.add(added.Uint64())
	}
	wrong := 0
	for range keys {
		if hash := again.Uint64(); !filter.mayHave(hash) {
			t.Fatalf("%x was added, and is missing", hash)
		}
		if filter.mayHave(others.Uint64()) {
			wrong++
		}
	}
	if wrong > keys/500 {
		t.Errorf("got %d false hits in %d, want about 1 in 1,000", wrong, keys)
	}
}

func TestTheFilterAnswersOnlyForCrawlsThatItHasSeenWhole(t *testing.T) {
	f := newFixture(t, onFS(vfs.NewMem()), Options{})
	lacks := func(url string) bool { c := f.crawl.(*diskCrawl); return c.lacks(c.hash(url)) }
	f.equal("a new crawl lacks the URL", lacks(urlA), true)
	f.write(Batch{Self: &Sighting{Key: urlA}})
	f.equal("it lacks a URL that was written", lacks(urlA), false)
	f.restart()
	f.equal("after a restart it lacks that URL", lacks(urlA), false)
}
