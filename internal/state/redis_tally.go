package state

import (
	"context"
	"fmt"
	"strconv"
)

// redisFigures is how a host's figures are stored, in a form that tally.lua can add.
const redisFigures = "%d %d %d %d %d"

var (
	tallyScript    = crawlScript("tally", "stats", "members", "hosts", "host-names", "top-hosts").atMostOnce()
	statsScript    = crawlScript("stats", "stats")
	hostsScript    = crawlScript("page", "host-names", "hosts")
	topHostsScript = crawlScript("top_hosts", "top-hosts", "hosts")
)

func (c *redisCrawl) AddTally(ctx context.Context, tally *Tally) error {
	var changes []any
	if !tally.Active.IsZero() {
		changes = append(changes, "active", "active", tally.Active.UnixNano())
	}
	for name, n := range tally.Sums {
		changes = append(changes, "sum", name, n)
	}
	for name, n := range tally.Maxima {
		changes = append(changes, "max", name, n)
	}
	for name, members := range tally.Distinct {
		for _, member := range members {
			changes = append(changes, "member", name, member)
		}
	}
	for _, h := range tally.Hosts {
		changes = append(changes, "host", h.Host, fmt.Sprintf(redisFigures, h.Requests, h.Blocked, h.Errors, h.Bytes, h.MaxDepth))
	}
	_, err := c.store.client.eval(ctx, tallyScript, c.prefix, c.chunks(changes, 3, maxTopHosts)...)
	return err
}

func (c *redisCrawl) Stats(ctx context.Context) (map[string]int64, error) {
	pairs, err := c.eval(ctx, statsScript).StringSlice()
	if err != nil {
		return nil, err
	}
	stats := make(map[string]int64, len(pairs)/2)
	for i := 0; i < len(pairs); i += 2 {
		if stats[pairs[i]], err = strconv.ParseInt(pairs[i+1], 10, 64); err != nil {
			return nil, errCorrupt
		}
	}
	return stats, nil
}

func (c *redisCrawl) Hosts(ctx context.Context, cursor string, limit int) ([]HostFigures, string, error) {
	names, figures, next, err := c.page(ctx, hostsScript, 0, cursor, limit)
	if err != nil {
		return nil, "", err
	}
	hosts, err := redisHosts(names, figures)
	return hosts, next, err
}

func (c *redisCrawl) TopHosts(ctx context.Context, limit int) ([]HostFigures, error) {
	names, figures, err := twoLists(c.eval(ctx, topHostsScript, max(limit, 0)))
	if err != nil {
		return nil, err
	}
	return redisHosts(names, figures)
}

func redisHosts(names, figures []string) ([]HostFigures, error) {
	hosts := make([]HostFigures, len(names))
	for i, name := range names {
		h := &hosts[i]
		h.Host = name
		if _, err := fmt.Sscanf(figures[i], redisFigures, &h.Requests, &h.Blocked, &h.Errors, &h.Bytes, &h.MaxDepth); err != nil {
			return nil, errCorrupt
		}
	}
	return hosts, nil
}
