package state

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strings"

	"github.com/cockroachdb/pebble/v2"
)

// The frontier is an index of what each write queued. Visits and better sightings do not update it:
// a reader checks each URL against its record, and blanks those that have left for good.
const (
	entryNameSize = 4 + stampSize
	// maxStaleChecks bounds the time of a call, which then returns a short page.
	maxStaleChecks = 2000
	// After pruneAfter visits, the frontier is pruned up to its first prunedHead live URLs.
	pruneAfter = 100
	prunedHead = 500
)

// appendEntryName orders entries by falling priority, and then by age.
func appendEntryName(dst []byte, priority int32, stamp uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(dst, uint32(priority)^math.MaxInt32), stamp)
}

// A frontierPage is one call's walk through the frontier.
type frontierPage struct {
	crawl   *diskCrawl
	limit   int
	records []Record
	stale   int
	next    string
	pruned  *pebble.Batch
	bundles map[string]string // read for this page, as a cached one may be older than an entry
}

// Frontier's cursor is the name of an entry and a place in it.
func (c *diskCrawl) Frontier(_ context.Context, cursor string, limit int) (records []Record, next string, err error) {
	from, place := "", 0
	if cursor != "" {
		raw, err := hex.DecodeString(cursor)
		if err != nil || len(raw) != entryNameSize+4 {
			return nil, "", ErrBadCursor
		}
		from, place = string(raw[:entryNameSize]), int(binary.BigEndian.Uint32(raw[entryNameSize:])&math.MaxInt32)
	}
	if err := c.enter(); err != nil {
		return nil, "", err
	}
	defer c.leave(&err)
	if err := c.engine.scribe.catchUp(); err != nil {
		return nil, "", err
	}
	p := frontierPage{crawl: c, limit: max(limit, 1), bundles: map[string]string{}}
	err = c.engine.update(false, func(b *pebble.Batch) (readErr error) {
		p.pruned = b
		err := c.engine.scan(c.table(frontierTable), from, func(name, list string) bool {
			if name != from {
				place = 0
			}
			readErr = p.readEntry(name, list, place)
			return readErr == nil && p.next == ""
		})
		return cmp.Or(err, readErr)
	})
	return p.records, p.next, err
}

func (p *frontierPage) readEntry(name, list string, from int) error {
	var urls []string
	if err := unpack(list, func(url []byte, _ string) { urls = append(urls, string(url)) }); err != nil {
		return err
	}
	staleBefore := p.stale
	for i := from; i < len(urls); i++ {
		if urls[i] == "" {
			continue
		}
		if len(p.records) == p.limit || p.stale == maxStaleChecks {
			p.next = hex.EncodeToString(binary.BigEndian.AppendUint32([]byte(name), uint32(i)))
			break
		}
		live, err := p.addIfLive(urls[i], name[entryNameSize-stampSize:])
		if err != nil {
			return err
		}
		if !live {
			urls[i] = "" // keeps its place, for the sake of cursors
			p.stale++
		}
	}
	if p.stale > staleBefore {
		p.rewriteEntry(name, urls)
	}
	return nil
}

// addIfLive lists a URL that has no visit and whose best sighting is the one that queued it here.
func (p *frontierPage) addIfLive(url, stamp string) (bool, error) {
	value, err := p.crawl.get(urlTable, url, p.crawl.hash(url))
	if visit, _ := splitValue(value); visit != noVisit || err != nil {
		return false, err
	}
	folder, name := splitFolder(url)
	bundle, ok := p.bundles[folder]
	if !ok {
		if bundle, err = p.crawl.bundle(folder); err != nil {
			return false, err
		}
		p.bundles[folder] = bundle
	}
	if value, err = withBundle(value, bundle, name); !strings.HasSuffix(value, stamp) || err != nil {
		return false, err
	}
	p.records = append(p.records, Record{})
	return true, decodeRecord(url, value, &p.records[len(p.records)-1])
}

func (p *frontierPage) rewriteEntry(name string, urls []string) {
	for len(urls) > 0 && urls[len(urls)-1] == "" {
		urls = urls[:len(urls)-1]
	}
	key := p.crawl.table(frontierTable).key(name)
	if len(urls) == 0 {
		_ = p.pruned.Delete(key, nil)
		return
	}
	var rest packer
	for _, url := range urls {
		rest.add(url, nil)
	}
	_ = p.pruned.Set(key, rest.list, nil)
}

// pruneFrontier reads the head of the frontier, so that the next reader finds it clean.
func (c *diskCrawl) pruneFrontier(ctx context.Context) {
	if c.visits.Load() < pruneAfter {
		return
	}
	c.visits.Store(0)
	for cursor, wanted := "", prunedHead; wanted > 0 && ctx.Err() == nil; {
		records, next, err := c.Frontier(ctx, cursor, wanted)
		if next == "" || err != nil {
			return
		}
		cursor, wanted = next, wanted-len(records)
	}
}
