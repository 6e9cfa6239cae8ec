package state

import (
	"math/bits"
	"sync/atomic"
)

// A rankTable remembers, for links that were written, that something at least so good is durable. That
// lets repeats be skipped. Every link of every page asks it, so it takes no lock.
//
// An entry is the top of a URL's hash, above its short rank. The bottom of the hash picks the set.
type rankTable []rankSet

// A rankSet is half a line of the processor's cache.
type rankSet [4]atomic.Uint64

const (
	shortRankBits = 18
	shortRankMask = 1<<shortRankBits - 1
)

func newRankTable(urls int) rankTable { return make(rankTable, urls/len(rankSet{})) }

// shortRank packs a rank, keeping its order. An unusual one does not fit, and so is written every time.
func shortRank(rank uint64) (short uint64, fits bool) {
	var s Sighting
	s.setRank(rank)
	fits = s.Depth >= 0 && s.Depth < 1<<9 && s.Hops < 1<<2 && s.Embeds < 1<<2 && s.Redirects < 1<<2
	return bit(s.Barred)<<17 | uint64(s.Depth)<<8 | bit(!s.Exempt)<<7 |
		uint64(s.Hops)<<5 | uint64(s.Embeds)<<3 | uint64(s.Redirects)<<1 | bit(!s.Queued), fits
}

func (t rankTable) set(hash uint64) *rankSet {
	// Reversing the bytes puts the bits that the entry lacks where they weigh most.
	set, _ := bits.Mul64(bits.ReverseBytes64(hash), uint64(len(t)))
	return &t[set]
}

// warm brings the sets of some URLs into the processor's cache. In a loop this short the misses overlap.
func (t rankTable) warm(hashes []uint64) {
	for _, hash := range hashes {
		if len(t) > 0 {
			t.set(hash)[0].Load()
		}
	}
}

// covers reports whether a sighting at least as good as rank is durable.
func (t rankTable) covers(hash, rank uint64) bool {
	short, fits := shortRank(rank)
	if !fits || len(t) == 0 {
		return false
	}
	// An entry of this URL is its tag plus its short rank. Any other is far from the tag, either way.
	set, tag := t.set(hash), tagOf(hash)
	return min(set[0].Load()-tag, set[1].Load()-tag, set[2].Load()-tag, set[3].Load()-tag) <= short
}

// tagOf is never 0, which marks an empty place.
func tagOf(hash uint64) uint64 { return max(hash&^shortRankMask, shortRankMask+1) }

// add takes the URL's own place or an empty one, or else one by chance. A race can only lose an entry.
func (t rankTable) add(hash, rank uint64) {
	short, fits := shortRank(rank)
	if !fits || len(t) == 0 {
		return
	}
	set, tag := t.set(hash), tagOf(hash)
	place := &set[hash>>62]
	for i := range set {
		if held := set[i].Load(); held == 0 || held&^shortRankMask == tag {
			place = &set[i]
			break
		}
	}
	place.Store(tag | short)
}

func (t rankTable) clear() {
	for i := range t {
		for j := range t[i] {
			if t[i][j].Load() != 0 { // a page that was never written stays out of memory
				t[i][j].Store(0)
			}
		}
	}
}
