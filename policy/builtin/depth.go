package builtin

import (
	"fmt"
	"strconv"

	"github.com/spidergate/spidergate/policy"
)

var (
	depthLimit    = policy.Count("DEPTH_LIMIT", 0, "The most links from a start request; 0 is no limit.")
	depthPriority = policy.Int("DEPTH_PRIORITY", 0, -1000, 1000,
		"Subtracted from a request's priority for each level of depth: positive is breadth-first, negative depth-first.")
	depthStatsVerbose = policy.Bool("DEPTH_STATS_VERBOSE", false, "Count the links at each depth, as request_depth_count/N.")
	redirectMaxTimes  = policy.Int("REDIRECT_MAX_TIMES", 20, 0, 250, "The most redirects with no link between.")
)

// Redirects and embeds keep their page's depth, so each needs a bound of its own.
const maxNestedEmbeds = 5

// Depth drops what is more than DEPTH_LIMIT links from a start request, ends endless redirects and
// frames, and sets each request's priority by its depth.
var Depth = policy.Definition{
	Name:     "depth",
	Aliases:  []string{"scrapy.spidermiddlewares.depth.DepthMiddleware"},
	Priority: 900,
	Settings: []policy.AnySetting{depthLimit, depthPriority, depthStatsVerbose, redirectMaxTimes},
	New:      newDepth,
}

type depth struct {
	limit, priority, maxRedirects int
	verbose                       bool
	tooDeep                       *policy.Verdict
	stats                         *policy.Stats
	deepest                       *policy.Maximum
}

func newDepth(c *policy.Crawler) (policy.Middleware, error) {
	m := &depth{limit: depthLimit.Get(c), priority: depthPriority.Get(c), maxRedirects: redirectMaxTimes.Get(c),
		verbose: depthStatsVerbose.Get(c), stats: c.Stats, deepest: c.Stats.Maximum("request_depth_max")}
	m.tooDeep = &policy.Verdict{Cause: policy.CauseDepth, Remedy: "raise DEPTH_LIMIT, or add the URL to START_URLS",
		Reason: func(req *policy.Request) string {
			return fmt.Sprintf("the URL is at depth %d, and DEPTH_LIMIT is %d", req.Depth, m.limit)
		}}
	return m, nil
}

func (m *depth) Judge(req *policy.Request) error {
	req.Priority -= req.Depth * m.priority
	switch {
	case m.limit > 0 && req.Depth > m.limit:
		return m.tooDeep
	case int(req.Redirects) > m.maxRedirects && !req.IsRobotsTxt():
		verdict := policy.Drop("%d redirects in a row led here, and REDIRECT_MAX_TIMES is %d", req.Redirects, m.maxRedirects)
		verdict.Remedy = "raise REDIRECT_MAX_TIMES"
		return verdict
	case req.Embeds > maxNestedEmbeds:
		verdict := policy.Drop("%d nested embeds led here, and the limit is %d", req.Embeds, maxNestedEmbeds)
		verdict.Remedy = "add the URL to START_URLS"
		return verdict
	}
	if req.Kind == policy.Link {
		m.deepest.Offer(req, int64(req.Depth))
		if m.verbose && !req.Arrived {
			m.count(req)
		}
	}
	return nil
}

// ProcessSpiderInput counts depth 0, which no link leads to, by its responses, as Scrapy does.
func (m *depth) ProcessSpiderInput(resp *policy.Response) error {
	if req := resp.Request; m.verbose && req.Depth == 0 && req.Kind != policy.Embed && !resp.IsRedirect() && !req.IsRobotsTxt() {
		m.count(req)
	}
	return nil
}

func (m *depth) count(req *policy.Request) {
	m.stats.Counter("request_depth_count/" + strconv.Itoa(req.Depth)).Inc(req)
}
