package state

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/zeebo/xxh3"
)

// placeSize is the width of what appendPlace appends.
const placeSize = 13

var (
	lookupScript   = crawlScript("lookup", "sightings", "visits")
	writeScript    = crawlScript("write", "sightings", "visits", "frontier")
	frontierScript = crawlScript("page", "frontier", "sightings")
)

type redisCrawl struct {
	store  *redisStore
	prefix string
	// generation is random, so a crawl made again after a Delete or a flush never has the same one.
	generation string
}

func (c *redisCrawl) eval(ctx context.Context, s redisScript, args ...any) *redis.Cmd {
	return c.store.client.evalOne(ctx, s, c.prefix, append([]any{c.generation}, args...)...)
}

// chunks spreads items, each of width arguments, over at least one call of a script.
func (c *redisCrawl) chunks(items []any, width int, first ...any) (calls [][]any) {
	first = append([]any{c.generation}, first...)
	if len(items) == 0 {
		return [][]any{first}
	}
	for chunk := range slices.Chunk(items, width*redisChunk) {
		calls = append(calls, slices.Concat(first, chunk))
	}
	return calls
}

// twoLists reads a reply that is two arrays of one length.
func twoLists(reply *redis.Cmd) (first, second []string, err error) {
	lists, err := reply.Slice()
	if err != nil {
		return nil, nil, err
	}
	return replyTexts(lists[0]), replyTexts(lists[1]), nil
}

// Lookup always asks Redis: another proxy may have found a shorter path.
func (c *redisCrawl) Lookup(ctx context.Context, keys []string, records []Record) error {
	if len(keys) == 0 {
		return nil
	}
	items := make([]any, len(keys))
	for i, key := range keys {
		items[i] = key
	}
	replies, err := c.store.client.eval(ctx, lookupScript, c.prefix, c.chunks(items, 1)...)
	if err != nil {
		return err
	}
	for chunk, reply := range replies {
		sightings, visits, err := twoLists(reply)
		if err != nil {
			return err
		}
		for i := range sightings {
			at := chunk*redisChunk + i
			if records[at], err = redisRecord(keys[at], sightings[i], visits[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func redisRecord(key, sighting, visit string) (r Record, err error) {
	r.Key = key
	if sighting != "" {
		err = decodeSighting(sighting[:max(len(sighting)-placeSize, 0)], &r)
	}
	if err == nil && visit != "" {
		r.Visit, err = decodeVisit(visit)
	}
	return r, err
}

// appendPlace appends whether a sighting belongs in the frontier, and where, for write.lua to read.
// Equal priorities go by time, which keeps a page's links together and so makes them cheap to insert.
func appendPlace(dst []byte, s *Sighting, found time.Time) []byte {
	dst = binary.BigEndian.AppendUint32(append(dst, byte(bit(s.Queued))), uint32(s.Priority)^math.MaxInt32)
	return binary.BigEndian.AppendUint64(dst, uint64(found.UnixNano()))
}

// An offer is a sighting that may beat the one in Redis.
type offer struct {
	*Sighting
	parent string
	id     uint64 // its key in redisStore.sent
}

func (c *redisCrawl) Write(ctx context.Context, batch *Batch) error {
	for {
		connections := c.store.client.connections.Load()
		offers, skipped := c.offers(batch, xxh3.HashString(c.generation)+connections)
		if err := c.send(ctx, batch, offers); err != nil {
			return err
		}
		for _, o := range offers {
			c.store.sent.add(o.id, o.rank())
		}
		// A new connection may lead to a server that has lost what was skipped.
		if !skipped || c.store.client.connections.Load() == connections {
			return nil
		}
	}
}

// offers returns the best sighting of each key, but for those that were sent under the same seed.
func (c *redisCrawl) offers(batch *Batch, seed uint64) (offers []offer, skipped bool) {
	var links sieve
	skipped = links.sift(batch.Links, seed, c.store.sent)
	offers = make([]offer, 0, len(links.fresh)+1)
	for _, link := range links.fresh {
		offers = append(offers, offer{&batch.Links[link.index], batch.Page, link.hash})
	}
	if batch.Self == nil {
		return offers, skipped
	}
	self := offer{batch.Self, batch.SelfParent, xxh3.HashStringSeed(batch.Self.Key, seed)}
	switch twin := slices.IndexFunc(offers, func(o offer) bool { return o.id == self.id }); {
	case c.store.sent.covers(self.id, self.rank()):
		skipped = true
	case twin < 0: // first, so that a write that fails part way leaves no link without its page
		offers = slices.Insert(offers, 0, self)
	case self.rank() <= offers[twin].rank():
		offers[twin] = self
	}
	return offers, skipped
}

// send calls Redis even with nothing to say, to learn whether the crawl is still there.
func (c *redisCrawl) send(ctx context.Context, batch *Batch, offers []offer) error {
	items, now := make([]any, 0, 2*len(offers)), time.Now()
	encoded := make([]byte, 0, len(offers)*(len(batch.Page)+48))
	for _, o := range offers {
		start := len(encoded)
		encoded = appendPlace(appendSighting(encoded, o.Sighting, o.parent, batch.Chain), o.Sighting, now)
		items = append(items, o.Key, encoded[start:])
	}
	calls := c.chunks(items, 2, "", "")
	if batch.Visit != (Visit{}) {
		// The visit says that the links are recorded, so it goes last.
		last := calls[len(calls)-1]
		last[1], last[2] = batch.Key, appendVisit(nil, batch.Visit)
	}
	_, err := c.store.client.eval(ctx, writeScript, c.prefix, calls...)
	return err
}

func (c *redisCrawl) Frontier(ctx context.Context, cursor string, limit int) ([]Record, string, error) {
	keys, sightings, next, err := c.page(ctx, frontierScript, placeSize, cursor, limit)
	if err != nil {
		return nil, "", err
	}
	records := make([]Record, len(keys))
	for i, key := range keys {
		if records[i], err = redisRecord(key, sightings[i], ""); err != nil {
			return nil, "", err
		}
	}
	return records, next, nil
}

// page runs page.lua. A cursor is the name of the index and the entry to go on from.
func (c *redisCrawl) page(ctx context.Context, s redisScript, sortBytes int, cursor string, limit int) (fields, values []string, next string, err error) {
	index := s.keys[1]
	decoded, err := base64.RawURLEncoding.DecodeString(cursor)
	from, ours := strings.CutPrefix(string(decoded), index)
	if cursor != "" && (err != nil || !ours) {
		return nil, nil, "", ErrBadCursor
	}
	limit = min(max(limit, 1), 2*redisChunk)
	if fields, values, err = twoLists(c.eval(ctx, s, "["+from, limit+1, sortBytes)); err != nil {
		return nil, nil, "", err
	}
	if len(fields) > limit {
		next = base64.RawURLEncoding.EncodeToString([]byte(index + fields[limit]))
		fields, values = fields[:limit], values[:limit]
	}
	for i := range fields {
		fields[i] = fields[i][sortBytes:]
	}
	return fields, values, next, nil
}
