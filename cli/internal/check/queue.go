package check

import (
	"cmp"
	"container/heap"
)

// A place says how soon a page is to be requested.
type place struct {
	// last is for a page whose link was dropped. It waits, as another page may have a link that passes.
	last  bool
	depth int
}

func (a place) compare(b place) int {
	switch {
	case a.last == b.last:
		return cmp.Compare(a.depth, b.depth)
	case a.last:
		return 1
	}
	return -1
}

type turn struct {
	place
	page *page
}

// A queue gives pages by place, and then in recorded order.
type queue []turn

// offer queues p, unless it has a place that is as good. Via is the page that led to it, if any did.
func (q *queue) offer(p, via *page, at place) {
	if !p.judged && (!p.queued || at.compare(p.place) < 0) {
		p.queued, p.place, p.via = true, at, via
		heap.Push(q, turn{at, p})
	}
}

// next returns nil at the end.
func (q *queue) next() *page {
	for q.Len() > 0 {
		if p := heap.Pop(q).(turn).page; !p.judged {
			return p
		}
	}
	return nil
}

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(t any)   { *q = append(*q, t.(turn)) }

func (q queue) Less(i, j int) bool {
	return cmp.Or(q[i].compare(q[j].place), cmp.Compare(q[i].page.order, q[j].page.order)) < 0
}

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
