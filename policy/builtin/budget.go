package builtin

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/spidergate/spidergate/policy"
)

var (
	crawlPageCount = func() *policy.Setting[int] {
		s := policy.Count("CLOSESPIDER_PAGECOUNT", 0, "The most pages that a crawl may fetch; 0 is no limit.")
		s.CrawlWide = true
		return s
	}()
	hostPageCount = policy.Count("HOST_PAGECOUNT", 0, "The most pages that a crawl may fetch from each host; 0 is no limit.")
)

// Budget refuses pages once a crawl, or a host, has had its share. A page is paid for as its request
// leaves, so the origin never sees one too many. Its redirects, embeds and retries come with it.
// It is the last gate, so that nothing is spent on a request that another turns away.
var Budget = policy.Definition{
	Name:     "budget",
	Aliases:  []string{"scrapy.extensions.closespider.CloseSpider"},
	Priority: 30,
	Settings: []policy.AnySetting{crawlPageCount, hostPageCount},
	New:      newBudget,
}

const (
	crawlQuota, hostQuota = "budget", "budget/"
	rememberedFailures    = 4096
)

type budget struct {
	watchers
	crawler           *policy.Crawler
	perCrawl, perHost int64
	owed              *lru.Cache[string, struct{}] // URLs that were paid for and gave no page
	pages             *policy.Counter
}

func newBudget(c *policy.Crawler) (policy.Middleware, error) {
	m := &budget{crawler: c, perCrawl: int64(crawlPageCount.Get(c)), perHost: int64(hostPageCount.Get(c))}
	if m.perCrawl == 0 && m.perHost == 0 {
		return nil, policy.ErrNotConfigured
	}
	m.pages = c.Stats.Counter("budget/page_count")
	m.owed = policy.Keep(c, "budget/owed", func() *lru.Cache[string, struct{}] {
		owed, _ := lru.New[string, struct{}](rememberedFailures) // only a size below 1 fails
		return owed
	})
	return m, nil
}

func (m *budget) Admit(ctx context.Context, req *policy.Request) (func(*policy.Response), error) {
	quotas, key := m.quotas(req), req.URL.Key()
	if len(quotas) == 0 || req.DryRun && m.owed.Contains(key) {
		return nil, nil
	}
	if req.DryRun || !m.owed.Remove(key) {
		exhausted, err := m.crawler.Spend(ctx, req, quotas...)
		if err != nil {
			return nil, err
		}
		if exhausted >= 0 {
			return nil, spent(quotas[exhausted])
		}
		if !isRedirected(req) {
			m.pages.Inc(req)
		}
	}
	if req.DryRun {
		return nil, nil
	}
	return m.watch(req, func(resp *policy.Response) {
		if resp == nil || resp.Request.Method == http.MethodHead || invitesRetry(resp.Status()) {
			m.owed.Add(strings.Clone(key), struct{}{})
		}
	}), nil
}

// quotas returns what a request pays into.
func (m *budget) quotas(req *policy.Request) (quotas []policy.Quota) {
	if req.IsRobotsTxt() || req.Embeds > 0 {
		return nil
	}
	if m.perCrawl > 0 && !isRedirected(req) {
		quotas = append(quotas, policy.Quota{Name: crawlQuota, Limit: m.perCrawl})
	}
	if host := req.URL.Host(); m.perHost > 0 && (!isRedirected(req) || req.Parent.Host() != host) {
		quotas = append(quotas, policy.Quota{Name: hostQuota + host, Limit: m.perHost})
	}
	return quotas
}

func isRedirected(req *policy.Request) bool { return req.Redirects > 0 && req.Kind != policy.Refresh }

func invitesRetry(status int) bool {
	return status >= http.StatusInternalServerError || status == http.StatusTooManyRequests ||
		status == http.StatusRequestTimeout || status == http.StatusUnauthorized
}

func spent(quota policy.Quota) *policy.Verdict {
	who, setting := "the crawl", crawlPageCount.Name
	if host, ok := strings.CutPrefix(quota.Name, hostQuota); ok {
		who, setting = host, hostPageCount.Name
	}
	verdict := policy.Drop("%s has used up its pages: %s is %d", who, setting, quota.Limit)
	verdict.Remedy = fmt.Sprintf("raise %s, or delete the crawl to start afresh", setting)
	return verdict
}
