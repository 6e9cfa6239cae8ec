package state

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"time"
)

// redisLease is how long the turn of a proxy that was killed stays taken.
const redisLease = 3 * time.Second

var (
	spendScript = crawlScript("spend", "quotas", "payers").atMostOnce()
	paceScript  = crawlScript("pace", "paces").atMostOnce()
)

func (c *redisCrawl) Spend(ctx context.Context, quotas []Quota, dryRun bool) (int, error) {
	if len(quotas) == 0 {
		return -1, nil
	}
	args := []any{dryRun}
	for _, q := range quotas {
		args = append(args, q.Name, q.Limit, q.Member)
	}
	return c.eval(ctx, spendScript, args...).Int()
}

func (c *redisCrawl) Acquire(ctx context.Context, pace Pace) (func(time.Duration), time.Duration, error) {
	name, turn := strings.Clone(pace.Name), rand.Text()
	wait, err := c.eval(ctx, paceScript, "take", name, turn, c.store.lease.Microseconds(), pace.Interval.Microseconds(), pace.Concurrent).Int64()
	switch {
	case err != nil:
		return nil, 0, err
	case wait < 0:
		return nil, busyRetry, nil
	case wait > 0:
		return nil, time.Duration(wait) * time.Microsecond, nil
	}
	leased, stopRenewing := pace.Concurrent > 0, func() {}
	if leased {
		stopRenewing = c.keepLease(name, turn)
	}
	return func(pause time.Duration) {
		stopRenewing()
		if leased || pause > 0 {
			// If this fails, the client logs it and the lease runs out.
			c.eval(context.Background(), paceScript, "end", name, turn, pause.Microseconds())
		}
	}, 0, nil
}

// keepLease renews a turn until it is stopped. Stop waits for a renewal under way, which would
// otherwise take the turn again after its end.
func (c *redisCrawl) keepLease(name, turn string) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stopping:
				return
			case <-time.After(c.store.lease / 3):
			}
			err := c.eval(context.Background(), paceScript, "renew", name, turn, c.store.lease.Microseconds()).Err()
			if errors.Is(err, ErrDeleted) || errors.Is(err, errClosed) {
				return
			}
		}
	}()
	return func() {
		close(stopping)
		<-stopped
	}
}
