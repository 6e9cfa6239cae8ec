package builtin

import (
	"fmt"

	"github.com/spidergate/spidergate/policy"
)

var urlLengthLimit = policy.Count("URLLENGTH_LIMIT", 2083, "The longest absolute, percent-encoded URL; 0 is no limit.")

// URLLength drops URLs longer than URLLENGTH_LIMIT, redirect targets and start requests too.
var URLLength = policy.Definition{
	Name:     "urllength",
	Aliases:  []string{"scrapy.spidermiddlewares.urllength.UrlLengthMiddleware"},
	Priority: 800,
	Settings: []policy.AnySetting{urlLengthLimit},
	New:      newURLLength,
}

type urlLength struct {
	limit   int
	verdict *policy.Verdict
	ignored *policy.Counter
}

func newURLLength(c *policy.Crawler) (policy.Middleware, error) {
	limit := urlLengthLimit.Get(c)
	if limit == 0 {
		return nil, policy.ErrNotConfigured
	}
	verdict := &policy.Verdict{Cause: policy.CauseURL, Remedy: "raise URLLENGTH_LIMIT",
		Reason: func(req *policy.Request) string {
			return fmt.Sprintf("the URL has %d characters, and URLLENGTH_LIMIT is %d", len(req.URL.String()), limit)
		}}
	return &urlLength{limit, verdict, c.Stats.Counter("urllength/request_ignored_count")}, nil
}

func (m *urlLength) Judge(req *policy.Request) error {
	if len(req.URL.String()) <= m.limit {
		return nil
	}
	m.ignored.Inc(req)
	return m.verdict
}
