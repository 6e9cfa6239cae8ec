package proxy

import (
	"context"
	"sync/atomic"
)

// Pages that need buffers above this size draw on a budget apart, so that they cannot starve the rest.
const largePage = 1 << 20

// memory is the budget of all the pages held at once. When it is spent, pages wait.
type memory struct{ small, large budget }

func newMemory(total int64) *memory {
	m := new(memory)
	m.small.init(total / 4)
	m.large.init(total - total/4)
	return m
}

// A budget lends bytes. Pages grow as they come in, so all could end up waiting for each other;
// therefore one at a time may overdraw, and is sure to finish.
type budget struct {
	size      int64
	free      atomic.Int64
	overdraft chan struct{} // full while someone has it
	repaid    chan struct{} // wakes one who waits
}

func (b *budget) init(size int64) {
	b.size, b.overdraft, b.repaid = size, make(chan struct{}, 1), make(chan struct{}, 1)
	b.free.Store(size)
}

// take lends n bytes if that leaves at least floor.
func (b *budget) take(n, floor int64) bool {
	for free := b.free.Load(); free-n >= floor; free = b.free.Load() {
		if b.free.CompareAndSwap(free, free-n) {
			return true
		}
	}
	return false
}

func (b *budget) repay(n int64) {
	b.free.Add(n)
	select {
	case b.repaid <- struct{}{}:
	default:
	}
}

// A loan is what one page owes one budget.
type loan struct {
	bytes     int64
	overdrawn bool
}

// borrow adds n to the loan, and calls beforeWait if it must wait.
func (b *budget) borrow(ctx context.Context, l *loan, n int64, beforeWait func()) error {
	for waited := false; !b.take(n, 0); waited = true {
		if l.overdrawn {
			b.free.Add(-n)
			break
		}
		if !waited {
			beforeWait()
			defer b.repay(0) // what woke this page may be enough for the next one too
		}
		select {
		case b.overdraft <- struct{}{}:
			l.overdrawn = true
		case <-b.repaid:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	l.bytes += n
	return nil
}

func (b *budget) settle(l *loan) {
	if l.bytes > 0 {
		b.repay(l.bytes)
	}
	if l.overdrawn {
		<-b.overdraft
	}
	*l = loan{}
}

// An account is one response's share of memory.
type account struct {
	memory       *memory
	small, large loan
	isLarge      bool
}

// grow gives *b at least twice its room, and room for wanted bytes, but never more than most.
func (a *account) grow(f *flow, b **buffer, wanted, most int64) error {
	old := *b
	if old != nil {
		wanted = max(wanted, 2*int64(cap(old.bytes)))
	}
	size := bufferSize(int(min(wanted, most)))
	if err := a.borrow(f, int64(size)); err != nil {
		return err
	}
	*b = newBuffer(size)
	if old != nil {
		(*b).bytes = append((*b).bytes, old.bytes...)
		a.repay(int64(cap(old.bytes)))
		old.free()
	}
	return nil
}

func (a *account) borrow(f *flow, n int64) error {
	m := a.memory
	// A page that turns out large hands back its part of the small budget, as far as a bounded debt
	// allows, before it waits among the large.
	if a.isLarge = a.isLarge || n > largePage; a.isLarge && a.small.bytes > 0 && m.large.take(a.small.bytes, -m.large.size) {
		a.large.bytes += a.small.bytes
		m.small.settle(&a.small)
	}
	from, l := &m.small, &a.small
	if a.isLarge {
		from, l = &m.large, &a.large
	}
	waited := false
	err := from.borrow(f.ctx, l, n, func() { waited = true; f.unwatch() }) // the origin is not to blame
	if waited && !f.source.ended {
		f.watch()
	}
	return err
}

func (a *account) repay(n int64) {
	from, l := &a.memory.large, &a.large
	if a.small.bytes >= n {
		from, l = &a.memory.small, &a.small
	}
	l.bytes -= n
	from.repay(n)
}

func (a *account) close(held ...*buffer) {
	for _, b := range held {
		if b != nil {
			b.free()
		}
	}
	a.memory.small.settle(&a.small)
	a.memory.large.settle(&a.large)
}
