package state

import (
	"math/bits"

	"github.com/zeebo/xxh3"
)

// A sieve picks the links of a page that are worth writing. It keeps its buffers for the next page.
type sieve struct {
	fresh  []freshLink
	hashes []uint64
	slots  []int32 // a hash table of places in fresh, counted from 1
}

// A freshLink is one that may be better than what is stored.
type freshLink struct {
	hash, rank uint64
	index      int32 // in Batch.Links
	folderSize int32 // for the embedded store to fill in
}

// sift leaves in fresh the best sighting of each link that stored does not cover, and reports
// whether it covered any.
func (s *sieve) sift(links []Sighting, seed uint64, stored rankTable) (covered bool) {
	s.fresh, s.hashes = s.fresh[:0], s.hashes[:0]
	for i := range links {
		s.hashes = append(s.hashes, xxh3.HashStringSeed(links[i].Key, seed))
	}
	stored.warm(s.hashes)
	for i := range links {
		link := freshLink{hash: s.hashes[i], rank: links[i].rank(), index: int32(i)}
		if stored.covers(link.hash, link.rank) {
			covered = true
			continue
		}
		if len(s.fresh) == 0 {
			s.slots = append(s.slots[:0], make([]int32, 2<<bits.Len(uint(len(links))))...)
		}
		if slot := s.slot(link.hash); *slot == 0 {
			s.fresh = append(s.fresh, link)
			*slot = int32(len(s.fresh))
		} else if first := &s.fresh[*slot-1]; link.rank < first.rank {
			*first = link
		}
	}
	return covered
}

func (s *sieve) slot(hash uint64) *int32 {
	for i := hash; ; i++ {
		if slot := &s.slots[i&uint64(len(s.slots)-1)]; *slot == 0 || s.fresh[*slot-1].hash == hash {
			return slot
		}
	}
}
