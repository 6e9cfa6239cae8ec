package state

import (
	"math/rand/v2"
	"testing"
)

func TestARankTableCoversExactlyTheRanksThatAreNoBetter(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	someRank := func() uint64 {
		few := func() uint8 { return uint8(rng.IntN(3) * rng.IntN(3)) }
		s := Sighting{Barred: few() > 1, Depth: []int32{0, 1, 2, 511, 512}[rng.IntN(5)], Exempt: few() > 1,
			Hops: few(), Embeds: few(), Redirects: few(), Queued: few() > 0}
		return s.rank()
	}
	table, covered := make(rankTable, 16), 0
	for range 20_000 {
		hash, written, asked := rng.Uint64(), someRank(), someRank()
		if table.covers(hash, asked) {
			t.Fatalf("an unseen hash %x is covered", hash)
		}
		table.add(hash, written)
		_, writtenFits := shortRank(written)
		_, askedFits := shortRank(asked)
		got, want := table.covers(hash, asked), writtenFits && askedFits && written <= asked
		if got != want {
			t.Fatalf("with rank %x written, covers(%x) = %t, want %t", written, asked, got, want)
		}
		if got {
			covered++
		}
	}
	if covered < 1000 {
		t.Errorf("only %d cases were covered", covered)
	}
}
