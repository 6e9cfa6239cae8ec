package policy

import (
	"sync/atomic"

	"github.com/zeebo/xxh3"
)

// A pendingRedirect is what only the very next request for a redirect's target inherits.
type pendingRedirect struct {
	// count is of the redirects so far. A loop leads back to a URL whose best sighting has few, so the
	// record alone would never end it.
	count uint8
	// forRobots is whether they began at a robots.txt, which stands outside the crawl.
	forRobots bool
}

// pendingRedirects holds, in each slot, a target's hash with its pendingRedirect in the low bits. A
// collision only restarts a count.
type pendingRedirects [1024]atomic.Uint64

const forRobotsBit, pendingBits = 0x100, 0x1ff

func (p *pendingRedirects) slot(target URL) (slot *atomic.Uint64, tag uint64) {
	hash := xxh3.HashString(target.Key())
	return &p[hash%uint64(len(p))], hash &^ pendingBits
}

func (p *pendingRedirects) put(target URL, pending pendingRedirect) {
	slot, tag := p.slot(target)
	if pending.forRobots {
		tag |= forRobotsBit
	}
	slot.Store(tag | uint64(pending.count))
}

func (p *pendingRedirects) take(target URL) pendingRedirect {
	slot, tag := p.slot(target)
	if held := slot.Load(); held&^pendingBits == tag && slot.CompareAndSwap(held, 0) {
		return pendingRedirect{count: uint8(held), forRobots: held&forRobotsBit != 0}
	}
	return pendingRedirect{}
}
