package proxy

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A budget lends bytes. Pages grow as they come in, so all could end up waiting for each other;
// therefore one at a time may overdraw, and needs nothing more from the budget to finish.
type budget struct {
	size int64
	// patience is how long the overdraft may be kept while others wait.
	patience time.Duration
	free     atomic.Int64
	waiting  atomic.Int32

	mu        sync.Mutex
	queue     []*waiter
	debtor    borrower // who has the overdraft, if anyone
	debtSince time.Time
}

// A borrower can be made to give up, from any goroutine, until it has settled.
type borrower interface{ evict() }

// A loan is what one page owes one budget.
type loan struct {
	bytes     int64
	overdrawn bool
}

type waiter struct {
	borrower borrower
	loan     *loan
	bytes    int64
	granted  chan struct{}
}

func (b *budget) init(size int64, patience time.Duration) {
	b.size, b.patience = size, patience
	b.free.Store(size)
}

// take adds n to the loan if that leaves at least floor. It never waits.
func (b *budget) take(l *loan, n, floor int64) bool {
	if l.overdrawn {
		return true
	}
	for free := b.free.Load(); free-n >= floor; free = b.free.Load() {
		if b.free.CompareAndSwap(free, free-n) {
			l.bytes += n
			return true
		}
	}
	return false
}

// await adds n to the loan, or gives it the overdraft, as soon as it can.
func (b *budget) await(ctx context.Context, who borrower, l *loan, n int64) error {
	w := &waiter{who, l, n, make(chan struct{})}
	b.waiting.Add(1)
	defer b.waiting.Add(-1)
	b.locked(func() { b.queue = append(b.queue, w) })
	ticker := time.NewTicker(b.patience/4 + 1)
	defer ticker.Stop()
	for {
		select {
		case <-w.granted:
			return nil
		case <-ticker.C:
			b.locked(func() {
				if b.debtor != nil && b.debtor != who && time.Since(b.debtSince) > b.patience {
					b.debtor.evict()
				}
			})
		case <-ctx.Done():
			b.locked(func() { b.queue = slices.DeleteFunc(b.queue, func(queued *waiter) bool { return queued == w }) })
			return context.Cause(ctx)
		}
	}
}

// locked makes a change, and then serves whoever it can, the longest waiting first.
func (b *budget) locked(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	b.queue = slices.DeleteFunc(b.queue, func(w *waiter) bool {
		if !b.take(w.loan, w.bytes, 0) {
			if b.debtor != nil {
				return false
			}
			b.free.Add(w.loan.bytes) // the overdraft covers all that the page holds
			b.debtor, b.debtSince, *w.loan = w.borrower, time.Now(), loan{overdrawn: true}
		}
		close(w.granted)
		return true
	})
}

// repay takes up to n off the loan, and returns the rest of n.
func (b *budget) repay(l *loan, n int64) (rest int64) {
	repaid := min(n, l.bytes)
	if repaid > 0 {
		l.bytes -= repaid
		if b.free.Add(repaid); b.waiting.Load() > 0 {
			b.locked(func() {})
		}
	}
	return n - repaid
}

func (b *budget) settle(l *loan) {
	if b.repay(l, l.bytes); l.overdrawn {
		l.overdrawn = false
		b.locked(func() { b.debtor = nil })
	}
}
