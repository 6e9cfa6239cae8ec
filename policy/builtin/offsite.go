package builtin

import (
	"fmt"

	"github.com/spidergate/spidergate/policy"
)

var (
	allowedDomains = policy.DomainList("ALLOWED_DOMAINS", "The domains, with their subdomains, that the crawl may visit; none means all.")
	embedDomains   = policy.DomainList("EMBED_DOMAINS", `Further domains for images, scripts, stylesheets, frames and media, or "*".`)
	offsiteHops    = policy.Int("OFFSITE_HOPS", 0, 0, 100, "How many links in a row may be followed off site.")
)

// Offsite keeps a crawl on ALLOWED_DOMAINS. It judges every request, redirect targets and start
// requests too; only START_URLS and their own redirects are exempt.
var Offsite = policy.Definition{
	Name: "offsite",
	Aliases: []string{"scrapy.spidermiddlewares.offsite.OffsiteMiddleware",
		"scrapy.downloadermiddlewares.offsite.OffsiteMiddleware"},
	Priority: 500,
	Settings: []policy.AnySetting{allowedDomains, embedDomains, offsiteHops},
	New:      newOffsite,
}

type offsite struct {
	allowed, embeds     policy.Domains
	hops                int
	verdict, notAnEmbed *policy.Verdict
	filtered            *policy.Counter
	domains             *policy.Distinct
}

func newOffsite(c *policy.Crawler) (policy.Middleware, error) {
	m := &offsite{allowed: allowedDomains.Get(c), embeds: embedDomains.Get(c), hops: offsiteHops.Get(c),
		filtered: c.Stats.Counter("offsite/filtered"), domains: c.Stats.Distinct("offsite/domains")}
	m.verdict = &policy.Verdict{Reason: m.reason, Remedy: "add the host to ALLOWED_DOMAINS, or to EMBED_DOMAINS for embeds"}
	m.notAnEmbed = &policy.Verdict{Reason: m.reason, Remedy: m.verdict.Remedy}
	if m.hops == 0 {
		m.verdict.Cause = policy.CauseURL
	}
	return m, nil
}

func (m *offsite) Judge(req *policy.Request) error {
	if m.allowed.IsEmpty() || m.allowed.Covers(req.URL) || req.Exempt || req.Meta.AllowOffsite {
		return nil
	}
	// An embed's redirects are embeds too.
	if (req.Kind == policy.Embed || req.Embeds > 0) && m.embeds.Covers(req.URL) {
		return nil
	}
	if m.withinHops(req) {
		req.Offsite = true
		return nil
	}
	m.filtered.Inc(req)
	m.domains.Add(req, req.URL.Host())
	if req.Kind != policy.Link && m.embeds.Covers(req.URL) {
		return m.notAnEmbed // a redirect is recorded, and must not outrank an embed of the same URL
	}
	return m.verdict
}

// withinHops allows the pages that are few enough links off site, with their own host's embeds and
// robots.txt.
func (m *offsite) withinHops(req *policy.Request) bool {
	switch {
	case int(req.Hops) >= m.hops:
		return false
	case req.Parent.IsZero():
		return req.IsRobotsTxt()
	case req.Embeds > 0:
		return req.URL.Host() == req.Parent.Host()
	}
	return true
}

func (m *offsite) reason(req *policy.Request) string {
	reason := fmt.Sprintf("%s is not in ALLOWED_DOMAINS (%s)", req.URL.Authority(), m.allowed)
	if m.hops > 0 && int(req.Hops) >= m.hops {
		reason += fmt.Sprintf(", and is %d hops off site where OFFSITE_HOPS is %d", int(req.Hops)+1, m.hops)
	}
	return reason
}
