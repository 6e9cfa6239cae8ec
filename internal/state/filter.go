package state

import "sync/atomic"

// A keyFilter is a Bloom filter of the URLs and folders written since the store was opened. For a
// crawl made since then, it spares Pebble the search for a key that is not there, as most keys that are
// looked up are not. A full one only spares less.
type keyFilter []atomic.Uint64

// newKeyFilter takes 4 bytes for each key, and errs about once in 1,000 with that many.
func newKeyFilter(keys int) keyFilter { return make(keyFilter, keys/2+1) }

// place puts all of a key's bits in one word, so that asking costs one read of memory.
func (f keyFilter) place(hash uint64) (word *atomic.Uint64, mask uint64) {
	return &f[uint64(uint32(hash))*uint64(uint32(len(f)))>>32], 1<<(hash>>58) | 1<<(hash>>52&63) | 1<<(hash>>46&63) | 1<<(hash>>40&63)
}

func (f keyFilter) add(hash uint64) {
	word, mask := f.place(hash)
	word.Or(mask)
}

func (f keyFilter) mayHave(hash uint64) bool {
	word, mask := f.place(hash)
	return word.Load()&mask == mask
}
