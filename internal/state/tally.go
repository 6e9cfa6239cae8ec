package state

import (
	"cmp"
	"context"
	"encoding/base64"
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

func (c *diskCrawl) AddTally(_ context.Context, tally *Tally) (err error) {
	if err := c.enter(); err != nil {
		return err
	}
	defer c.leave(&err)
	c.tallyMu.Lock()
	defer c.tallyMu.Unlock()
	return c.engine.update(false, func(b *pebble.Batch) error {
		return cmp.Or(c.addActivity(b, tally), c.addStats(b, tally), c.addHosts(b, tally.Hosts))
	})
}

func (c *diskCrawl) addActivity(b *pebble.Batch, tally *Tally) error {
	if tally.Active.IsZero() {
		return nil
	}
	key := crawlTable.key(c.name)
	value, err := c.engine.get(key)
	d := decoder{rest: value}
	_ = b.Set(key, encodeNumbers(d.varint(), d.varint(), max(d.varint(), tally.Active.UnixNano())), nil)
	return cmp.Or(err, d.err)
}

func (c *diskCrawl) addStats(b *pebble.Batch, tally *Tally) error {
	stats := map[string]int64{}
	var failed error
	current := func(name string) int64 {
		n, ok := stats[name]
		if !ok {
			var err error
			n, err = c.engine.number(c.table(statTable).key(name))
			failed = cmp.Or(failed, err)
		}
		return n
	}
	for name, n := range tally.Sums {
		stats[name] = current(name) + n
	}
	for name, n := range tally.Maxima {
		stats[name] = max(current(name), n)
	}
	for name, members := range tally.Distinct {
		for _, member := range slices.Compact(slices.Sorted(slices.Values(members))) {
			key := c.table(distinctTable).memberKey(name, member)
			present, err := c.engine.number(key)
			if err != nil {
				return err
			}
			if present == 0 {
				_ = b.Set(key, encodeNumbers(1), nil)
				stats[name] = current(name) + 1
			}
		}
	}
	for name, n := range stats {
		_ = b.Set(c.table(statTable).key(name), encodeNumbers(n), nil)
	}
	return failed
}

func (c *diskCrawl) addHosts(b *pebble.Batch, changes []HostFigures) error {
	if len(changes) == 0 {
		return nil
	}
	hosts := make(map[string]HostFigures, len(changes))
	for _, change := range changes {
		h, ok := hosts[change.Host]
		if !ok {
			value, err := c.engine.get(c.table(hostTable).key(change.Host))
			d := decoder{rest: value}
			if h.Host = change.Host; value != "" {
				h = d.figures(change.Host)
			}
			if err := cmp.Or(err, d.err); err != nil {
				return err
			}
		}
		h.Requests += change.Requests
		h.Blocked += change.Blocked
		h.Errors += change.Errors
		h.Bytes += change.Bytes
		h.MaxDepth = max(h.MaxDepth, change.MaxDepth)
		hosts[h.Host] = h
	}
	for _, h := range hosts {
		_ = b.Set(c.table(hostTable).key(h.Host), encodeFigures(h), nil)
	}
	return c.rankHosts(b, hosts)
}

// rankHosts updates the list of the busiest hosts. As requests only grow, no host can join it
// but one that has just changed.
func (c *diskCrawl) rankHosts(b *pebble.Batch, changed map[string]HostFigures) error {
	top, err := c.topHosts()
	top = slices.DeleteFunc(top, func(h HostFigures) bool { _, ok := changed[h.Host]; return ok })
	top = slices.AppendSeq(top, maps.Values(changed))
	slices.SortFunc(top, func(a, b HostFigures) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Host, b.Host))
	})
	var list []byte
	for _, h := range top[:min(len(top), maxTopHosts)] {
		list = append(appendText(list, h.Host), encodeFigures(h)...)
	}
	_ = b.Set(c.table(topTable).key(""), list, nil)
	return err
}

func (c *diskCrawl) topHosts() (top []HostFigures, err error) {
	list, err := c.engine.get(c.table(topTable).key(""))
	d := decoder{rest: list}
	for d.rest != "" {
		top = append(top, d.figures(d.text()))
	}
	return top, cmp.Or(err, d.err)
}

func encodeFigures(h HostFigures) []byte {
	return encodeNumbers(h.Requests, h.Blocked, h.Errors, h.Bytes, h.MaxDepth)
}

func (d *decoder) figures(host string) HostFigures {
	return HostFigures{Host: host, Requests: d.varint(), Blocked: d.varint(), Errors: d.varint(), Bytes: d.varint(), MaxDepth: d.varint()}
}

func (c *diskCrawl) Stats(context.Context) (stats map[string]int64, err error) {
	if err := c.enter(); err != nil {
		return nil, err
	}
	defer c.leave(&err)
	stats = map[string]int64{}
	var d decoder
	err = c.engine.scan(c.table(statTable), "", func(name, value string) bool {
		d.rest = value
		stats[name] = d.varint()
		return true
	})
	return stats, cmp.Or(err, d.err)
}

// Hosts' cursor is the letter of the table, and the first host of the next page.
func (c *diskCrawl) Hosts(_ context.Context, cursor string, limit int) (hosts []HostFigures, next string, err error) {
	from := ""
	if cursor != "" {
		raw, err := base64.RawURLEncoding.DecodeString(cursor)
		if err != nil || len(raw) == 0 || raw[0] != hostTable {
			return nil, "", ErrBadCursor
		}
		from = string(raw[1:])
	}
	if err := c.enter(); err != nil {
		return nil, "", err
	}
	defer c.leave(&err)
	var d decoder
	err = c.engine.scan(c.table(hostTable), from, func(host, value string) bool {
		if len(hosts) == max(limit, 1) {
			next = base64.RawURLEncoding.EncodeToString(append([]byte{hostTable}, host...))
			return false
		}
		d.rest = value
		hosts = append(hosts, d.figures(host))
		return true
	})
	return hosts, next, cmp.Or(err, d.err)
}

func (c *diskCrawl) TopHosts(_ context.Context, limit int) (top []HostFigures, err error) {
	if err := c.enter(); err != nil {
		return nil, err
	}
	defer c.leave(&err)
	top, err = c.topHosts()
	return top[:min(len(top), max(limit, 0))], err
}
