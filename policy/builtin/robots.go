package builtin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spidergate/spidergate/internal/robots"
	"github.com/spidergate/spidergate/policy"
)

var (
	robotsObey      = policy.Bool("ROBOTSTXT_OBEY", false, "Refuse what each origin's robots.txt disallows, and keep to its Crawl-delay.")
	robotsUserAgent = policy.String("ROBOTSTXT_USER_AGENT", "", "The name to look for in robots.txt; unset means each request's User-Agent.")
)

// Robots obeys robots.txt, by RFC 9309, for crawlers that do not. The first request to an origin waits
// for the file; from then on, links that it disallows are dropped from pages too.
var Robots = policy.Definition{
	Name:     "robots",
	Aliases:  []string{"scrapy.downloadermiddlewares.robotstxt.RobotsTxtMiddleware"},
	Priority: 400,
	Settings: []policy.AnySetting{robotsObey, robotsUserAgent},
	New:      newRobots,
}

// A site chooses both its rules and its links, so past this many rules only requests are judged.
const maxRulesForLinks = 2000

// robotsFiles is what a crawl knows of robots.txt files. The throttle reads it too.
type robotsFiles struct {
	*robots.Cache
	userAgent string
}

// robotsFilesOf returns nil unless robots.txt is obeyed.
func robotsFilesOf(c *policy.Crawler) *robotsFiles {
	if !robotsObey.Get(c) {
		return nil
	}
	return &robotsFiles{policy.Keep(c, "robots/cache", robots.NewCache), robotsUserAgent.Get(c)}
}

func (f *robotsFiles) agent(req *policy.Request) string {
	if f.userAgent != "" {
		return f.userAgent
	}
	return req.UserAgent()
}

// known returns the entry and rules for a request, or nils if its origin's file has not been read.
func (f *robotsFiles) known(req *policy.Request) (*robots.Entry, *robots.Rules) {
	entry := f.Get(req.URL.Origin())
	if entry == nil || entry.Err != nil {
		return nil, nil
	}
	return entry, entry.For(f.agent(req))
}

type robotsTxt struct {
	*robotsFiles
	crawler   *policy.Crawler
	forbidden *policy.Counter
}

func newRobots(c *policy.Crawler) (policy.Middleware, error) {
	files := robotsFilesOf(c)
	if files == nil {
		return nil, policy.ErrNotConfigured
	}
	return &robotsTxt{files, c, c.Stats.Counter("robotstxt/forbidden")}, nil
}

func (m *robotsTxt) Judge(req *policy.Request) error {
	if req.Arrived || req.Kind != policy.Link {
		return nil
	}
	if entry, rules := m.known(req); rules != nil && rules.Size <= maxRulesForLinks {
		if rule := rules.Forbidding(req.URL.Target()); rule != nil && entry.IsFresh() {
			m.forbidden.Inc(req)
			return disallowed(rule)
		}
	}
	return nil
}

func (m *robotsTxt) Admit(ctx context.Context, req *policy.Request) (func(*policy.Response), error) {
	if req.IsRobotsTxt() {
		return nil, nil
	}
	target, agent := req.URL, m.agent(req)
	entry := m.Get(target.Origin())
	switch {
	case req.DryRun && entry == nil:
		req.Remark("robots.txt has not been fetched yet, and may disallow it")
		return nil, nil
	case req.DryRun || entry != nil && entry.IsFresh():
		return nil, m.check(req, entry, target, agent)
	}
	sentAgent := cmp.Or(req.UserAgent(), m.userAgent)
	load := m.Refresh(target.Origin(), func() robots.Result { return m.fetch(target, sentAgent) })
	if req.Observed {
		go func() {
			<-load.Done
			_ = m.check(nil, load.Entry, target, agent) // too late for anything but the count
		}()
		return nil, nil
	}
	select {
	case <-load.Done:
		return nil, m.check(req, load.Entry, target, agent)
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (m *robotsTxt) fetch(page policy.URL, userAgent string) robots.Result {
	stats := m.crawler.Stats
	stats.Counter("robotstxt/request_count").Inc(nil)
	result := robots.Fetch(m.crawler.Transport, page, userAgent)
	if result.Status == 0 {
		stats.Counter("robotstxt/exception_count").Inc(nil)
	} else {
		stats.Counter("robotstxt/response_count").Inc(nil)
		stats.Counter("robotstxt/response_status_count/" + strconv.Itoa(result.Status)).Inc(nil)
	}
	return result
}

func (m *robotsTxt) check(onBehalfOf *policy.Request, entry *robots.Entry, target policy.URL, agent string) error {
	if entry.Err != nil {
		m.crawler.Stats.Counter("robotstxt/unreachable").Inc(onBehalfOf)
		verdict := policy.Drop("%s/robots.txt is unreachable, which disallows everything until it is read: %v", target.Origin(), entry.Err)
		verdict.RetryAfter = max(time.Until(entry.Expires), time.Second)
		verdict.Remedy = fmt.Sprintf("try again in %v, when it is fetched anew", verdict.RetryAfter.Round(time.Second))
		verdict.Origin, _ = errors.AsType[policy.OriginError](entry.Err)
		return verdict
	}
	if rule := entry.For(agent).Forbidding(target.Target()); rule != nil {
		m.forbidden.Inc(onBehalfOf)
		return disallowed(rule)
	}
	return nil
}

func disallowed(rule *robots.Rule) *policy.Verdict {
	return &policy.Verdict{Remedy: "if the site's owner agrees, set ROBOTSTXT_OBEY to false for this host",
		Reason: func(req *policy.Request) string {
			return fmt.Sprintf("%s/robots.txt has the rule Disallow: %.200s", req.URL.Origin(), rule.Pattern)
		}}
}
