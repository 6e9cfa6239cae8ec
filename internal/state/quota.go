package state

import (
	"context"

	"github.com/cockroachdb/pebble/v2"
)

func (c *diskCrawl) Spend(_ context.Context, quotas []Quota, dryRun bool) (exhausted int, err error) {
	if err := c.enter(); err != nil {
		return -1, err
	}
	defer c.leave(&err)
	c.quotaMu.Lock()
	defer c.quotaMu.Unlock()
	changes := map[string]int64{} // read before the store, as a quota may be named twice
	read := func(key []byte) (int64, error) {
		if n, ok := changes[string(key)]; ok {
			return n, nil
		}
		return c.engine.number(key)
	}
	for i, q := range quotas {
		if q.Member != "" {
			key := c.table(paidTable).memberKey(q.Name, q.Member)
			paid, err := read(key)
			if err != nil {
				return -1, err
			}
			if paid != 0 {
				continue
			}
			changes[string(key)] = 1
		}
		key := c.table(quotaTable).key(q.Name)
		spent, err := read(key)
		if err != nil {
			return -1, err
		}
		if spent >= q.Limit {
			return i, nil
		}
		changes[string(key)] = spent + 1
	}
	if dryRun || len(changes) == 0 {
		return -1, nil
	}
	return -1, c.engine.update(true, func(b *pebble.Batch) error {
		for key, n := range changes {
			_ = b.Set([]byte(key), encodeNumbers(n), nil)
		}
		return nil
	})
}
