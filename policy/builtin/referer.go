package builtin

import (
	"cmp"

	"github.com/spidergate/spidergate/policy"
)

var (
	refererEnabled = policy.Bool("REFERER_ENABLED", true, "With false, the crawler's Referer passes as it is.")
	referrerPolicy = &policy.Setting[policy.ReferrerPolicy]{Name: "REFERRER_POLICY", Parse: policy.ParseReferrerPolicy,
		Help: "The policy for pages that have none, and a ceiling on those that do; unset means strict-origin-when-cross-origin and no ceiling."}
)

// Referer fills in a missing Referer from the lineage, and keeps, trims or removes the one that a
// crawler sent. The request's meta, else its page, chooses the policy; a set REFERRER_POLICY is a
// ceiling that neither can loosen.
var Referer = policy.Definition{
	Name:     "referer",
	Aliases:  []string{"scrapy.spidermiddlewares.referer.RefererMiddleware"},
	Priority: 700,
	Settings: []policy.AnySetting{refererEnabled, referrerPolicy},
	New: func(c *policy.Crawler) (policy.Middleware, error) {
		if !refererEnabled.Get(c) {
			return nil, policy.ErrNotConfigured
		}
		return &referer{ceiling: referrerPolicy.Get(c)}, nil
	},
}

type referer struct{ ceiling policy.ReferrerPolicy }

// How much of a URL a Referer tells.
type disclosure int

const (
	nothing disclosure = iota
	originOnly
	wholeURL
)

// The Referrer Policy specification cuts anything longer down to its origin.
const longestReferrer = 4096

func (m *referer) Judge(req *policy.Request) error {
	if !req.Arrived {
		return nil
	}
	source, told := req.Referrer(), nothing
	if !source.IsZero() {
		chosen := cmp.Or(req.Meta.ReferrerPolicy, req.ReferrerPolicy, m.ceiling, policy.StrictOriginWhenCrossOrigin)
		told = min(discloses(chosen, source, req.URL), discloses(cmp.Or(m.ceiling, policy.UnsafeURL), source, req.URL))
	}
	switch {
	case told == nothing:
		req.Header().Del("Referer")
	case told == originOnly || len(source.String()) > longestReferrer:
		req.Header().Set("Referer", source.Origin()+"/")
	default:
		req.Header().Set("Referer", source.String())
	}
	return nil
}

// discloses is the W3C algorithm "determine request's referrer".
func discloses(p policy.ReferrerPolicy, from, to policy.URL) disclosure {
	sameOrigin, downgrade := from.Origin() == to.Origin(), from.Secure() && !to.Secure()
	switch p {
	case policy.UnsafeURL:
		return wholeURL
	case policy.Origin:
		return originOnly
	case policy.NoReferrerWhenDowngrade, policy.ScrapyDefault:
		return when(!downgrade, wholeURL)
	case policy.SameOrigin:
		return when(sameOrigin, wholeURL)
	case policy.StrictOrigin:
		return when(!downgrade, originOnly)
	case policy.OriginWhenCrossOrigin:
		return max(when(sameOrigin, wholeURL), originOnly)
	case policy.StrictOriginWhenCrossOrigin:
		return max(when(sameOrigin, wholeURL), when(!downgrade, originOnly))
	}
	return nothing
}

func when(condition bool, told disclosure) disclosure {
	if condition {
		return told
	}
	return nothing
}
