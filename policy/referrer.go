package policy

import (
	"slices"
	"strings"
)

// A ReferrerPolicy is one of the W3C's eight, or Scrapy's own.
type ReferrerPolicy uint8

// The policies. Their numbers are stored.
const (
	NoPolicy ReferrerPolicy = iota
	NoReferrer
	NoReferrerWhenDowngrade
	SameOrigin
	Origin
	StrictOrigin
	OriginWhenCrossOrigin
	StrictOriginWhenCrossOrigin
	UnsafeURL
	ScrapyDefault
)

var referrerPolicyNames = []string{"", "no-referrer", "no-referrer-when-downgrade", "same-origin", "origin",
	"strict-origin", "origin-when-cross-origin", "strict-origin-when-cross-origin", "unsafe-url", "scrapy-default"}

var scrapyPolicyClasses = []string{"", "NoReferrerPolicy", "NoReferrerWhenDowngradePolicy", "SameOriginPolicy",
	"OriginPolicy", "StrictOriginPolicy", "OriginWhenCrossOriginPolicy", "StrictOriginWhenCrossOriginPolicy",
	"UnsafeUrlPolicy", "DefaultReferrerPolicy"}

// HTML honours these older keywords in a meta tag only.
var legacyMetaPolicies = map[string]ReferrerPolicy{"never": NoReferrer, "always": UnsafeURL,
	"default": StrictOriginWhenCrossOrigin, "origin-when-crossorigin": OriginWhenCrossOrigin}

func (p ReferrerPolicy) String() string { return referrerPolicyNames[p] }

// MarshalText gives the policy's name.
func (p ReferrerPolicy) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText takes what ParseReferrerPolicy does.
func (p *ReferrerPolicy) UnmarshalText(text []byte) (err error) {
	*p, err = ParseReferrerPolicy(string(text))
	return err
}

// ParseReferrerPolicy takes a policy's name, or its class path in Scrapy.
func ParseReferrerPolicy(value any) (ReferrerPolicy, error) {
	if name, ok := value.(string); ok {
		i := slices.Index(referrerPolicyNames, strings.ToLower(strings.TrimSpace(name)))
		if class, ok := strings.CutPrefix(name, "scrapy.spidermiddlewares.referer."); ok {
			i = slices.Index(scrapyPolicyClasses, class)
		}
		if i >= 0 {
			return ReferrerPolicy(i), nil
		}
	}
	return NoPolicy, want("one of "+strings.Join(referrerPolicyNames[1:], ", "), value)
}

// withoutPermissions returns p if it never tells more than the default, else the nearest policy that
// does not. What one page allows for its own URL is no licence to disclose another.
func (p ReferrerPolicy) withoutPermissions() ReferrerPolicy {
	switch p {
	case NoReferrer, SameOrigin, StrictOrigin:
		return p
	case Origin:
		return StrictOrigin
	}
	return NoPolicy
}

// orToken returns the W3C policy that a site named, or p if the name is none of them.
func (p ReferrerPolicy) orToken(token string) ReferrerPolicy {
	if token == "" {
		return p
	}
	if i := slices.Index(referrerPolicyNames[:ScrapyDefault], strings.ToLower(strings.TrimSpace(token))); i > 0 {
		return ReferrerPolicy(i)
	}
	return p
}

// orHeader returns the last policy that Referrer-Policy headers name, or p.
func (p ReferrerPolicy) orHeader(values []string) ReferrerPolicy {
	for _, value := range values {
		for token := range strings.SplitSeq(value, ",") {
			p = p.orToken(token)
		}
	}
	return p
}

// orMeta returns the last policy that meta tags name, or p.
func (p ReferrerPolicy) orMeta(contents []string) ReferrerPolicy {
	for _, content := range contents {
		if legacy, ok := legacyMetaPolicies[content]; ok {
			p = legacy
		}
		p = p.orToken(content)
	}
	return p
}
