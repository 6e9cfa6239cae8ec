package proxy

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/spidergate/spidergate/internal/buffers"
	"github.com/spidergate/spidergate/proxy/upstream"
)

const (
	// A buffer up to this size is part of what any request costs, so small pages never wait.
	freeBuffer = 64 << 10
	// Pages that need buffers above this size draw on a budget apart, so that they cannot starve the rest.
	largePage = 1 << 20

	// What one link costs while it is judged and stored, and the least markup that makes one.
	bytesPerLink, shortestLink = 600, len("<a href=x>")
	// The links of a page up to this size are not worth counting.
	smallPage = 16 << 10
)

// memory is the budget of all the pages held at once. When it is spent, pages wait.
type memory struct {
	small, large budget
	// work is for decoders and links. Nobody waits for a crawler, an origin or the other budgets while
	// holding any of it, so it cannot deadlock with them.
	work budget
}

func newMemory(limits Limits) *memory {
	m := new(memory)
	m.small.init(limits.BufferBytes/5, limits.ClientTimeout)
	m.large.init(limits.BufferBytes/5*2, limits.ClientTimeout)
	m.work.init(limits.BufferBytes/5*2, limits.ClientTimeout)
	return m
}

// An account is one response's share of memory.
type account struct {
	flow               *flow
	small, large, work loan
	isLarge            bool
}

var errMustWait = errors.New("the memory budget is spent")

// grow gives *b at least twice its room. Unless memory is plentiful, the expected size is given only
// once a free buffer is full, so that an origin cannot tie the budget up with a mere Content-Length.
func (a *account) grow(b **buffers.Buffer, expected int64, mayWait bool) error {
	old, had, most := *b, int64(0), a.flow.limits.PageBytes+1
	if old != nil {
		had = int64(cap(old.Bytes))
	}
	wanted := max(expected, 2*had)
	if wanted >= most-1 { // rather than copy it all again for the one byte that shows its end
		wanted = most
	}
	size := buffers.Size(int(wanted))
	if from, l := a.budgetFor(size); size > freeBuffer && !from.take(l, int64(size), from.size/2) {
		if had < freeBuffer {
			size = freeBuffer
		}
		if err := a.borrow(size, mayWait); err != nil {
			return err
		}
	}
	*b = buffers.New(size)
	if old != nil {
		(*b).Bytes = append((*b).Bytes, old.Bytes...)
		a.free(&old)
	}
	return nil
}

func (a *account) budgetFor(size int) (*budget, *loan) {
	if a.isLarge || size > largePage {
		return &a.flow.memory.large, &a.large
	}
	return &a.flow.memory.small, &a.small
}

// borrow pays for a buffer of that size.
func (a *account) borrow(size int, mayWait bool) error {
	m := a.flow.memory
	from, l := a.budgetFor(size)
	if size <= freeBuffer || from.take(l, int64(size), 0) {
		return nil
	}
	if !mayWait {
		return errMustWait
	}
	// A page that turns out large hands back its part of the small budget, as far as a bounded debt
	// allows, before it waits among the large. From then on it must not wait for the small one.
	owed := a.small.bytes
	if a.small.overdrawn {
		owed = largePage
	}
	if a.isLarge = from == &m.large; a.isLarge && m.large.take(l, owed, -m.large.size) {
		m.small.settle(&a.small)
	}
	return a.await(from, l, int64(size))
}

func (a *account) await(from *budget, l *loan, n int64) error {
	f := a.flow
	if f.unwatch(); !f.source.ended { // the origin is not to blame for the wait
		defer f.watch()
	}
	return from.await(f.ctx, f, l, n)
}

// beginWork pays for what is needed only until endWork.
func (a *account) beginWork(n int64) error {
	if work := &a.flow.memory.work; n > 0 && !work.take(&a.work, n, 0) {
		return a.await(work, &a.work, n)
	}
	return nil
}

func (a *account) endWork() { a.flow.memory.work.settle(&a.work) }

// beginLinks is beginWork for the links of a page, which can cost sixty times its markup. The page
// is looked at only when the worst case will not do.
func (a *account) beginLinks(page []byte) error {
	work, most := &a.flow.memory.work, min(len(page)/shortestLink, a.flow.engine.MaxLinks)
	if work.take(&a.work, int64(most)*bytesPerLink, work.size/2) {
		return nil
	}
	return a.beginWork(int64(min(most, bytes.Count(page, []byte("=")))) * bytesPerLink)
}

func (a *account) free(b **buffers.Buffer) {
	if *b == nil {
		return
	}
	if m, size := a.flow.memory, int64(cap((*b).Bytes)); size > largePage {
		m.large.repay(&a.large, size)
	} else if size > freeBuffer {
		m.large.repay(&a.large, m.small.repay(&a.small, size))
	}
	(*b).Free()
	*b = nil
}

func (a *account) settle() {
	a.endWork()
	a.flow.memory.small.settle(&a.small)
	a.flow.memory.large.settle(&a.large)
}

// evict ends a flow whose slow origin or crawler is keeping other pages waiting.
func (f *flow) evict() {
	f.cancel(&upstream.Error{Type: "http_response_timeout", Remedy: "raise limits.buffer_bytes",
		Err: fmt.Errorf("the page kept others waiting for limits.buffer_bytes (%d) for longer than limits.client_timeout (%v)",
			f.limits.BufferBytes, f.limits.ClientTimeout)})
	if f.crawler != nil && f.sending.Load() {
		f.crawler.interrupt()
	}
}
