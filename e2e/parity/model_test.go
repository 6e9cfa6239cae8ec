package parity

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"

	"github.com/spidergate/spidergate/e2e/rig"
)

const modelDepth, modelLength = 3, 80

var (
	modelSettings = rig.Settings(rig.Object{"ALLOWED_DOMAINS": onSite, "DEPTH_LIMIT": modelDepth, "URLLENGTH_LIMIT": modelLength})
	modelHosts    = regexp.MustCompile(`^https?://(www\.)?[ab]\.test/`)
)

// allowed works out, with none of spidergate's code, what may be fetched from a web of shape
// forAnyOrder under modelSettings: for each URL, the Referer that each way to it gives. After a
// redirect, some crawlers name a URL that redirected; the page's policy applies to that too.
func (w web) allowed(namesRedirectors bool) map[string][]string {
	referers := map[string][]string{}
	var visit func(target, from, policy string, depth int)
	visit = func(target, from, policy string, depth int) {
		if depth > modelDepth || len(target) > modelLength || !modelHosts.MatchString(target) || target == home && depth > 0 {
			return
		}
		referer, p := refererFor(policy, from, target), w[target]
		referers[target] = append(referers[target], referer)
		if p.location != "" {
			visit(p.location, referer, policy, depth)
			if namesRedirectors {
				visit(p.location, target, policy, depth)
			}
		} else if p.status == 0 {
			for _, l := range p.links {
				visit(l.url, target, cmp.Or(l.policy, p.tagPolicy, p.policy, "strict-origin-when-cross-origin"), depth+1)
			}
		}
	}
	visit(home, "", "", 0)
	return referers
}

func refererFor(policy, from, to string) string {
	source, _ := url.Parse(from) // the generator made both
	target, _ := url.Parse(to)
	sameOrigin := source.Scheme == target.Scheme && source.Host == target.Host
	downgrade := source.Scheme == "https" && target.Scheme == "http"
	switch {
	case from == "", policy == "no-referrer", policy == "same-origin" && !sameOrigin,
		downgrade && (strings.HasPrefix(policy, "strict-") || policy == "no-referrer-when-downgrade"):
		return ""
	case policy == "origin", policy == "strict-origin", strings.HasSuffix(policy, "when-cross-origin") && !sameOrigin:
		return source.Scheme + "://" + source.Host + "/"
	}
	return from
}
