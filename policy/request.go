package policy

import (
	"maps"
	"net/http"
	"slices"

	"github.com/spidergate/spidergate/internal/state"
	"github.com/spidergate/spidergate/internal/urls"
)

// A URL is an absolute http or https URL, parsed per the URL Standard, with no user info or fragment.
type URL = urls.URL

// ParseURL parses an absolute http or https URL.
func ParseURL(raw string) (URL, error) { return urls.Parse(raw) }

// A Kind says how a URL was reached.
type Kind uint8

// Only a Link is deeper than the page that it was found on.
const (
	Start    = Kind(state.Start)    // nothing led to it
	Link     = Kind(state.Link)     // a, area, or link with a navigating rel
	Embed    = Kind(state.Embed)    // an image, script, stylesheet, frame or the like
	Redirect = Kind(state.Redirect) // a Location header
	Refresh  = Kind(state.Refresh)  // a meta refresh or Refresh header
)

func (k Kind) String() string { return [...]string{"start", "link", "embed", "redirect", "refresh"}[k] }

// MarshalText gives the kind's name.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// A Request is a URL with its lineage: one just found in a response, or one that a crawler asks for.
type Request struct {
	// URL may be replaced by a start or output hook: the crawler is then led to the new one.
	URL URL
	// Parent is the page or redirect that led here. It is zero for a start request.
	Parent URL
	// Method is empty until the request has arrived.
	Method   string
	Meta     Meta
	Depth    int
	Priority int
	Kind     Kind
	// Redirects and Embeds count the redirects and nested embeds since the last link.
	Redirects, Embeds uint8
	// Hops counts the Offsite pages in a row whose links led here.
	Hops uint8
	// ReferrerPolicy is what the referring page asked for.
	ReferrerPolicy ReferrerPolicy
	// Offsite is set by a rule on a request that it lets through although it is off site.
	Offsite bool
	// Exempt marks a URL in START_URLS, and the redirects that follow from one.
	Exempt bool
	// NoFollow marks a link with rel=nofollow, or on a page whose robots directives say so.
	NoFollow bool
	// Arrived is false for a URL just found, and true once the crawler asks for it.
	Arrived bool
	// DryRun means that a question is being asked, and nothing may change. Stats mind it themselves.
	DryRun bool

	// Observed means that ENFORCE is off: a verdict is only counted, and a Gate must not wait.
	Observed bool

	readPage bool // a hook asked for something that only the page has
	header   http.Header
	referrer *URL
	remark   *string // nil unless an explanation is being made
	found    *harvest
	section  *section
	link     int32 // index among the page's links, or -1
	pass     int32 // the latest hook run that it came out of
	dropped  *stage
	verdict  *Verdict
	notes    []note
}

// Clone returns a copy with headers and meta of its own, to edit and add to a Result.
func (r *Request) Clone() *Request {
	clone := *r
	clone.header, clone.notes = r.header.Clone(), slices.Clone(r.notes)
	clone.Meta.Values, clone.Meta.HandleHTTPStatusList = maps.Clone(r.Meta.Values), slices.Clone(r.Meta.HandleHTTPStatusList)
	return &clone
}

// IsRobotsTxt reports whether the request is for a host's /robots.txt.
func (r *Request) IsRobotsTxt() bool { return r.URL.Path() == "/robots.txt" && r.URL.Query() == "" }

// Header returns the headers to send. Those set on a link are added when the link is requested, and
// one set to nil is removed then.
func (r *Request) Header() http.Header {
	if r.header == nil {
		r.header = http.Header{}
	}
	return r.header
}

// Referrer returns the URL that a Referer would be made from: the one that the crawler sent, else
// the one in the lineage. It is zero if there is neither.
func (r *Request) Referrer() URL {
	if r.referrer != nil {
		return *r.referrer
	}
	return r.Parent
}

// Text returns the text of a link just found. Later it is gone, and a hook that asks for it is held
// to what it decided when it could see it.
func (r *Request) Text() string {
	r.readPage = true
	if r.found == nil || r.link < 0 {
		return ""
	}
	return r.found.page.Text(int(r.link))
}

// Settle is called by a Rule about to drop a request, and makes the word given on the page final:
// a link dropped there is refused, and one passed there is let through, by every proxy and after a
// restart. It suits a rule whose answer rests on what one process remembers.
func (r *Request) Settle() { r.readPage = true }

// UserAgent returns the request's User-Agent, or for a link just found that of its page's request.
func (r *Request) UserAgent() string {
	if r.found != nil {
		r = r.found.resp.Request
	}
	if values := r.header["User-Agent"]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// Remark tells whoever asked for an explanation something about a request that the hook lets pass.
func (r *Request) Remark(text string) {
	if r.remark != nil {
		*r.remark = text
	}
}

// DroppedBy names the middleware that dropped the request, and says why. Both are empty if none did.
func (r *Request) DroppedBy() (middleware, reason string) {
	if r.dropped == nil {
		return "", ""
	}
	return r.dropped.name, r.verdict.explain(r)
}

// descend gives r the lineage of a request reached from parent in the given way.
func (r *Request) descend(parent *Request, kind Kind) {
	r.Parent, r.Kind, r.Depth, r.Hops = parent.URL, kind, parent.Depth, parent.Hops
	switch kind {
	case Link:
		r.Depth++
		r.Hops = 0
		if parent.Offsite {
			r.Hops = countUp(parent.Hops)
		}
	case Embed:
		r.Embeds, r.Redirects = countUp(parent.Embeds), parent.Redirects
	default:
		r.Embeds, r.Redirects, r.Exempt = parent.Embeds, countUp(parent.Redirects), parent.Exempt
	}
}

func countUp(n uint8) uint8 { return max(n, n+1) }
