package policy

import (
	"context"
	"math"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/spidergate/spidergate/internal/state"
)

// The prefixes of spidergate's own stats. A middleware's name or a depth follows.
const (
	StatDropped  = "spidergate/dropped/"  // links dropped from pages
	StatRefused  = "spidergate/refused/"  // requests refused
	StatFiltered = "spidergate/filtered/" // responses filtered or withheld
	StatDepth    = "spidergate/depth/"    // requests sent at each depth
)

// Names may hold what a site controls, so a crawl has only so many; the rest count as one.
const (
	maxStatNames  = 10_000
	maxStatName   = 200
	overflowStat  = "spidergate/stats_overflow"
	unsetMaximum  = math.MinInt64
	recentMembers = 4096
)

// Stats are a crawl's counters. They add up across proxies and outlast a restart.
//
// Each change takes the request on whose behalf it is made, or nil. A dry run changes nothing.
type Stats struct {
	byName sync.Map // of *Counter, *Maximum or *Distinct
	names  atomic.Int64

	flushing sync.Mutex // so that a reader never misses what is on its way to the store
	unsent   state.Tally
}

func stat[T any](s *Stats, name string, create func() *T) *T {
	found, ok := s.byName.Load(name)
	if !ok && s.hasRoomFor(name) {
		if found, ok = s.byName.LoadOrStore(strings.ToValidUTF8(strings.Clone(name), "?"), create()); !ok {
			s.names.Add(1)
		}
	}
	if typed, ok := found.(*T); ok {
		return typed
	}
	if name != overflowStat {
		s.Counter(overflowStat).Inc(nil)
	}
	return create()
}

// hasRoomFor keeps some room for the engine's own stats, which a middleware's must not crowd out.
func (s *Stats) hasRoomFor(name string) bool {
	limit := int64(maxStatNames)
	if family, _, _ := strings.Cut(name, "/"); family == "spidergate" || family == "downloader" || family == "spider_exceptions" {
		limit *= 2
	}
	return s.names.Load() < limit && len(name) <= maxStatName || name == overflowStat
}

// Counter returns the sum of that name. Keep it, where it is counted often.
func (s *Stats) Counter(name string) *Counter {
	return stat(s, name, func() *Counter { return new(Counter) })
}

// Maximum returns the greatest value of that name.
func (s *Stats) Maximum(name string) *Maximum {
	return stat(s, name, func() *Maximum {
		m := new(Maximum)
		m.unsent.Store(unsetMaximum)
		return m
	})
}

// Distinct returns the set of that name, whose size is the stat.
func (s *Stats) Distinct(name string) *Distinct {
	return stat(s, name, func() *Distinct { return new(Distinct) })
}

func counts(req *Request) bool { return req == nil || !req.DryRun }

// A Counter is a sum.
type Counter struct{ unsent atomic.Int64 }

// Inc adds one.
func (c *Counter) Inc(req *Request) { c.Add(req, 1) }

// Add adds n.
func (c *Counter) Add(req *Request, n int64) {
	if counts(req) {
		c.unsent.Add(n)
	}
}

// A Maximum is the greatest of the values offered.
type Maximum struct{ unsent atomic.Int64 }

// Offer raises the maximum to n.
func (m *Maximum) Offer(req *Request, n int64) {
	for old := m.unsent.Load(); n > old && counts(req) && !m.unsent.CompareAndSwap(old, n); {
		old = m.unsent.Load()
	}
}

// A Distinct counts the different members of a set.
type Distinct struct {
	recent [recentMembers]atomic.Uint64 // hashes, so that a repeat takes no lock
	mu     sync.Mutex
	unsent []string
}

// Add puts member in the set.
func (d *Distinct) Add(req *Request, member string) {
	if !counts(req) {
		return
	}
	hash := xxh3.HashString(member)
	// With one place each, two common members could push each other out for ever.
	newer, older := &d.recent[hash%recentMembers&^1], &d.recent[hash%recentMembers|1]
	if newer.Load() == hash || older.Load() == hash {
		return
	}
	older.Store(newer.Swap(hash))
	member = strings.Clone(member)
	d.mu.Lock()
	d.unsent = append(d.unsent, member)
	d.mu.Unlock()
}

// hostTally gathers the figures of each host between flushes.
type hostTally [16]struct {
	sync.Mutex
	byHost map[string]*state.HostFigures
}

func (t *hostTally) add(more state.HostFigures) {
	shard := &t[xxh3.HashString(more.Host)%uint64(len(t))]
	shard.Lock()
	defer shard.Unlock()
	sum := shard.byHost[more.Host]
	if sum == nil {
		if shard.byHost == nil {
			shard.byHost = map[string]*state.HostFigures{}
		}
		sum = &state.HostFigures{Host: strings.Clone(more.Host)}
		shard.byHost[sum.Host] = sum
	}
	sum.Requests += more.Requests
	sum.Blocked += more.Blocked
	sum.Errors += more.Errors
	sum.Bytes += more.Bytes
	sum.MaxDepth = max(sum.MaxDepth, more.MaxDepth)
}

func (t *hostTally) drain() (figures []state.HostFigures) {
	for i := range t {
		t[i].Lock()
		for _, sum := range t[i].byHost {
			figures = append(figures, *sum)
		}
		t[i].byHost = nil
		t[i].Unlock()
	}
	return figures
}

func (s *Stats) drainInto(tally *state.Tally) {
	if tally.Sums == nil {
		tally.Sums, tally.Maxima, tally.Distinct = map[string]int64{}, map[string]int64{}, map[string][]string{}
	}
	for key, found := range s.byName.Range {
		switch name := key.(string); stat := found.(type) {
		case *Counter:
			if n := stat.unsent.Swap(0); n != 0 {
				tally.Sums[name] += n
			}
		case *Maximum:
			n := stat.unsent.Swap(unsetMaximum)
			if old, ok := tally.Maxima[name]; n != unsetMaximum && (!ok || n > old) {
				tally.Maxima[name] = n
			}
		case *Distinct:
			stat.mu.Lock()
			if stat.unsent != nil {
				tally.Distinct[name], stat.unsent = append(tally.Distinct[name], stat.unsent...), nil
			}
			stat.mu.Unlock()
		}
	}
}

// flush sends what was counted to the store. What cannot be sent is kept for the next time.
func (c *crawl) flush(ctx context.Context) error {
	c.stats.flushing.Lock()
	defer c.stats.flushing.Unlock()
	tally := &c.stats.unsent
	c.stats.drainInto(tally)
	tally.Hosts = c.hosts.drain()
	if c.touched.Swap(false) || c.busy() {
		tally.Active = c.engine.Now()
	}
	if tally.Active.IsZero() && len(tally.Sums)+len(tally.Maxima)+len(tally.Distinct)+len(tally.Hosts) == 0 {
		return nil
	}
	if err := c.state.AddTally(ctx, tally); err != nil {
		for _, figures := range tally.Hosts {
			c.hosts.add(figures)
		}
		return err
	}
	c.progress.add(tally.Sums)
	*tally = state.Tally{}
	return nil
}
