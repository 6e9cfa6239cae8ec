package builtin

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spidergate/spidergate/policy"
)

var (
	downloadDelay   = policy.Duration("DOWNLOAD_DELAY", 0, "The least seconds between the starts of two requests to a host.")
	hostConcurrency = policy.Count("CONCURRENT_REQUESTS_PER_DOMAIN", 0, "The most requests to a host at one time; 0 is no limit.")
	throttleQueue   = policy.Int("THROTTLE_QUEUE_SIZE", 256, 1, 100_000, "The most requests that may wait for a host in one proxy; more get 429.")
	maxCrawlDelay   = policy.Duration("THROTTLE_MAX_CRAWL_DELAY", time.Minute, "The most seconds of a Crawl-delay that are kept to.")
	maxRetryAfter   = policy.Duration("THROTTLE_MAX_RETRY_AFTER", 10*time.Minute, "The most seconds of a Retry-After that are kept to.")
)

// Throttle spaces and limits the requests to each host, across all clients and proxies of a crawl,
// and backs off when the host says Retry-After. Waiting requests leave by priority, then in order.
var Throttle = policy.Definition{
	Name:     "throttle",
	Priority: 40,
	Settings: []policy.AnySetting{downloadDelay, hostConcurrency, throttleQueue, maxCrawlDelay, maxRetryAfter},
	New:      newThrottle,
}

// An endless body that does not say so must not keep its host's turn for ever.
const longestTurn = 5 * time.Minute

type throttle struct {
	watchers
	crawler                             *policy.Crawler
	queues                              *hostQueues
	robots                              *robotsFiles
	delay, maxCrawlDelay, maxRetryAfter time.Duration
	concurrent, queueSize               int
	delayed, waited                     *policy.Counter
}

func newThrottle(c *policy.Crawler) (policy.Middleware, error) {
	m := &throttle{crawler: c, delay: downloadDelay.Get(c).Duration, concurrent: hostConcurrency.Get(c), robots: robotsFilesOf(c)}
	if m.delay == 0 && m.concurrent == 0 && m.robots == nil {
		return nil, policy.ErrNotConfigured
	}
	m.queueSize, m.maxCrawlDelay, m.maxRetryAfter = throttleQueue.Get(c), maxCrawlDelay.Get(c).Duration, maxRetryAfter.Get(c).Duration
	m.queues = policy.Keep(c, "throttle/queues", newHostQueues)
	m.delayed, m.waited = c.Stats.Counter("throttle/delayed_count"), c.Stats.Counter("throttle/delay_ms")
	return m, nil
}

func (m *throttle) Admit(ctx context.Context, req *policy.Request) (func(*policy.Response), error) {
	pace := policy.Pace{Name: req.URL.Host(), Interval: m.delay, Concurrent: m.concurrent}
	if m.robots != nil {
		if _, rules := m.robots.known(req); rules != nil {
			pace.Interval = max(pace.Interval, min(rules.Delay, m.maxCrawlDelay))
		}
	}
	switch {
	case pace.Interval == 0 && pace.Concurrent == 0:
		return nil, nil
	case req.DryRun && m.queues.length(pace.Name) >= m.queueSize:
		return nil, m.overflow(req, pace)
	case req.DryRun:
		return nil, nil
	}
	place := m.queues.join(pace.Name, req.Priority, m.queueSize)
	if place == nil {
		return nil, m.overflow(req, pace)
	}
	defer place.leave()
	release, err := m.await(ctx, req, pace, place)
	if release == nil {
		return nil, err
	}
	return m.hold(req, release, place.run()), nil
}

// await waits for a turn. It returns none, and no error, for a request that is only observed.
func (m *throttle) await(ctx context.Context, req *policy.Request, pace policy.Pace, place *place) (func(time.Duration), error) {
	var since time.Time
	for wasFirst := false; ; {
		var due <-chan time.Time
		first, running := place.look()
		// While this proxy holds every turn, the end of one wakes the first in line.
		if first && (pace.Concurrent == 0 || running < pace.Concurrent) {
			release, wait, err := m.crawler.Acquire(ctx, pace)
			if release != nil || err != nil {
				if !since.IsZero() {
					m.waited.Add(req, time.Since(since).Milliseconds())
				}
				return release, err
			}
			due = time.After(wait)
		}
		if since.IsZero() || first && !wasFirst {
			if err := m.crawler.AskLaterGates(ctx, req); err != nil {
				return nil, err
			}
		}
		if wasFirst = first; since.IsZero() {
			since = time.Now()
			m.delayed.Inc(req)
		}
		if req.Observed {
			return nil, nil
		}
		select {
		case <-due:
		case <-place.wake:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// hold keeps a turn until the exchange is over, or its response shows that it should end sooner.
func (m *throttle) hold(req *policy.Request, release func(time.Duration), stopRunning func()) func(*policy.Response) {
	var once sync.Once
	end := func(pause time.Duration) {
		once.Do(func() {
			release(pause)
			stopRunning()
		})
	}
	lapse := time.AfterFunc(longestTurn, func() { end(0) })
	done := m.watch(req, func(resp *policy.Response) {
		if resp == nil {
			return
		}
		if pause := min(retryAfter(resp), m.maxRetryAfter); pause > 0 {
			m.crawler.Stats.Counter("throttle/backoff_count").Inc(nil)
			end(pause)
		} else if resp.Status() == http.StatusSwitchingProtocols ||
			strings.HasPrefix(strings.ToLower(resp.Header().Get("Content-Type")), "text/event-stream") {
			end(0)
		}
	})
	return func(resp *policy.Response) {
		done(resp)
		lapse.Stop()
		end(0)
	}
}

func retryAfter(resp *policy.Response) time.Duration {
	if status := resp.Status(); status != http.StatusTooManyRequests && status != http.StatusServiceUnavailable {
		return 0
	}
	value := resp.Header().Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if now, err := http.ParseTime(resp.Header().Get("Date")); err == nil {
		return until.Sub(now) // the origin's clock may be wrong, but agrees with itself
	}
	return time.Until(until)
}

func (m *throttle) overflow(req *policy.Request, pace policy.Pace) error {
	m.crawler.Stats.Counter("throttle/queue_full_count").Inc(req)
	verdict := policy.Drop("the queue for %s is full: THROTTLE_QUEUE_SIZE is %d", pace.Name, m.queueSize)
	verdict.Status, verdict.RetryAfter = http.StatusTooManyRequests, max(pace.Interval, time.Second)
	verdict.Remedy = "try again later, send fewer requests at once, or raise THROTTLE_QUEUE_SIZE"
	return verdict
}
