package state

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// Pebble's cost is mostly for each key. So the first page to bring many new links into a folder
// writes them under one key, as the folder's bundle. Only the first does, which keeps bundles short
// enough to search on every look-up.
const (
	minBundle = 6
	maxBundle = 512
)

// A pageWriter turns a Batch into Pebble's keys. It is pooled for the sake of its buffers.
type pageWriter struct {
	crawl *diskCrawl
	batch *Batch
	out   *pebble.Batch

	sieve
	changed    []uint64 // the cached records that the write makes stale, besides those of fresh
	key, value []byte
	packer     packer
}

var pageWriters = sync.Pool{New: func() any { return new(pageWriter) }}

func (c *diskCrawl) Write(_ context.Context, batch *Batch) (err error) {
	if err := c.enter(); err != nil {
		return err
	}
	defer c.leave(&err)
	w := pageWriters.Get().(*pageWriter)
	w.crawl, w.batch, w.out = c, batch, c.engine.db.NewBatch()
	defer w.release()

	inDoubt := w.addFetched()
	if err := w.addLinks(); err != nil {
		return err
	}
	durable := len(batch.Links) > 0
	if w.out.Empty() && (!durable || !inDoubt) {
		return nil
	}
	if !durable {
		return c.engine.scribe.note(w.out, w.changed)
	}
	if err := c.engine.scribe.commit(w.out, true); err != nil {
		return err
	}
	// Only now may another write skip these links. Folders go first, or a look-up could cache a
	// record that it built from a stale bundle.
	for _, hash := range w.changed {
		c.engine.cache.forget(hash)
	}
	for _, link := range w.fresh {
		c.engine.cache.wrote(link.hash, link.rank)
	}
	return nil
}

func (w *pageWriter) release() {
	_ = w.out.Close()
	w.packer.reset()
	w.crawl, w.batch, w.out, w.fresh, w.changed = nil, nil, nil, w.fresh[:0], w.changed[:0]
	pageWriters.Put(w)
}

// addFetched adds Self and Visit. It reports whether it left out either as known, though what is
// known may not be durable yet.
func (w *pageWriter) addFetched() (inDoubt bool) {
	b := w.batch
	if b.Self != nil && b.Self.Key == b.Key {
		return w.addURL(b.Key, b.Self, b.Visit)
	}
	if b.Self != nil {
		inDoubt = w.addURL(b.Self.Key, b.Self, Visit{})
	}
	return b.Visit != Visit{} && w.addURL(b.Key, nil, b.Visit) || inDoubt
}

func (w *pageWriter) addURL(url string, self *Sighting, visit Visit) (inDoubt bool) {
	e, hash := w.crawl.engine, w.crawl.hash(url)
	var known Record
	settled := !e.scribe.isPending(hash) // asked first, since a note stops pending after the cache forgets
	if cached, _, ok := e.cache.record(hash); ok && settled && decodeRecord(url, cached.value, &known) == nil {
		sameVisit := visit == Visit{} || visit == known.Visit
		if sameVisit && (self == nil || known.Seen && known.rank() <= self.rank()) {
			return e.scribe.ended.Load() <= cached.begun
		}
	}
	w.changed = append(w.changed, hash)
	w.value = appendVisit(w.value[:0], visit)
	if visit != (Visit{}) {
		w.crawl.visits.Add(1)
	}
	if self != nil {
		stamp := e.stamps.Add(1)
		w.value = appendClaim(w.value, self, w.batch.SelfParent, w.batch.Chain, stamp)
		if self.Queued && visit == (Visit{}) {
			w.packer.reset()
			w.packer.add(url, nil)
			w.addFrontierEntry(self.Priority, stamp)
		}
	}
	w.merge(urlTable, url, hash, w.value)
	return false
}

func (w *pageWriter) merge(letter byte, name string, hash uint64, value []byte) {
	w.crawl.engine.keys.add(hash)
	w.key = w.crawl.table(letter).appendKey(w.key[:0], name)
	_ = w.out.Merge(w.key, value, nil)
}

func (w *pageWriter) link(l freshLink) *Sighting { return &w.batch.Links[l.index] }

func (w *pageWriter) folder(l freshLink) string { return w.link(l).Key[:l.folderSize] }

func (w *pageWriter) addLinks() error {
	if w.sift(w.batch.Links, w.crawl.seed, w.crawl.engine.cache.ranks); len(w.fresh) == 0 {
		return nil
	}
	for i, l := range w.fresh {
		folder, _ := splitFolder(w.link(l).Key)
		w.fresh[i].folderSize = int32(len(folder))
	}
	stamp := w.crawl.engine.stamps.Add(1)
	w.addToFrontier(stamp)
	slices.SortFunc(w.fresh, func(a, b freshLink) int {
		if x, y := w.folder(a), w.folder(b); x != y {
			return cmp.Compare(x, y)
		}
		return int(a.index - b.index)
	})
	for rest := w.fresh; len(rest) > 0; {
		folder, n := w.folder(rest[0]), 1
		for n < len(rest) && w.folder(rest[n]) == folder {
			n++
		}
		if err := w.addFolder(folder, rest[:n], stamp); err != nil {
			return err
		}
		rest = rest[n:]
	}
	return nil
}

func (w *pageWriter) addFolder(folder string, links []freshLink, stamp uint64) error {
	if len(links) >= minBundle {
		bundle, err := w.crawl.bundle(folder)
		if err != nil {
			return err
		}
		if bundle == "" {
			n := min(len(links), maxBundle)
			w.addBundle(folder, links[:n], stamp)
			links = links[n:]
		}
	}
	for _, l := range links {
		w.value = appendClaim(append(w.value[:0], noVisit...), w.link(l), w.batch.Page, w.batch.Chain, stamp)
		w.merge(urlTable, w.link(l).Key, l.hash, w.value)
	}
	return nil
}

func (w *pageWriter) addBundle(folder string, links []freshLink, stamp uint64) {
	w.packer.reset()
	var last Sighting
	for i, l := range links {
		link := w.link(l)
		w.value, last.Key = w.value[:0], link.Key
		if i == 0 || *link != last {
			w.value, last = appendClaim(w.value, link, w.batch.Page, w.batch.Chain, stamp), *link
		}
		w.packer.add(link.Key[len(folder):], w.value)
	}
	hash := w.crawl.folderHash(folder)
	w.merge(bundleTable, folder, hash, w.packer.list)
	w.changed = append(w.changed, hash)
}

// addToFrontier writes one entry for each priority among the queued links.
func (w *pageWriter) addToFrontier(stamp uint64) {
	slices.SortFunc(w.fresh, func(a, b freshLink) int {
		if x, y := w.link(a).Priority, w.link(b).Priority; x != y {
			return cmp.Compare(x, y)
		}
		return int(a.index - b.index)
	})
	w.packer.reset()
	for i, l := range w.fresh {
		link := w.link(l)
		if link.Queued {
			w.packer.add(link.Key, nil)
		}
		if last := i+1 == len(w.fresh) || w.link(w.fresh[i+1]).Priority != link.Priority; last && len(w.packer.list) > 0 {
			w.addFrontierEntry(link.Priority, stamp)
			w.packer.reset()
		}
	}
}

func (w *pageWriter) addFrontierEntry(priority int32, stamp uint64) {
	w.key = appendEntryName(w.crawl.table(frontierTable).appendKey(w.key[:0], ""), priority, stamp)
	_ = w.out.Set(w.key, w.packer.list, nil)
}
