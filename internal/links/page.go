// Package links finds the links of an HTML page in one pass, without building a tree, and says
// which bytes to change to block one.
//
// It follows the HTML tokenizer with scripting disabled. Where only a tree could tell whether a
// link counts, it reports the link.
package links

import (
	"errors"
	"strings"

	"golang.org/x/text/encoding"

	"github.com/spidergate/spidergate/internal/urls"
)

// Kind says how a page refers to a URL.
type Kind uint8

const (
	// Anchor is the href of a, of area, or of link with a navigating rel such as next.
	Anchor Kind = iota
	// Embed is a part of the page: an image, script, stylesheet, frame or media file.
	Embed
	// Refresh is the target of a meta refresh.
	Refresh
)

// Link is one reference from a page to an HTTP or HTTPS URL. Its strings outlive the Page.
type Link struct {
	URL urls.URL
	// Aliases are the look-up keys of other URLs that crawlers make of the same href.
	Aliases []string
	Role
	// ReferrerPolicy is the referrerpolicy attribute in lower case, or "".
	ReferrerPolicy string

	attrs    span // from the end of the tag's name to the end of the tag
	soleHref span // the name of the tag's href, if it has just one
}

// Role is what a link's element and its rel attribute make of it.
type Role struct {
	Kind Kind
	// NoFollow and NoReferrer report the rel attribute's tokens of those names.
	NoFollow, NoReferrer bool
	hasText              bool // the element is an a
}

// ErrTooManyLinks means that a page has more links than allowed, or that their URLs together are
// out of all proportion to the page.
var ErrTooManyLinks = errors.New("too many links")

// Page holds the result of a Scan, and buffers for the next. The zero value is ready to use.
// A Page serves one goroutine at a time.
type Page struct {
	// Links are in document order, duplicates included.
	Links []Link
	// ReferrerPolicies has the content of each <meta name=referrer>, in lower case and in order.
	ReferrerPolicies []string
	// NoFollow reports a <meta name=robots> that says nofollow or none.
	NoFollow bool

	source
	url      urls.URL
	base     urls.URL
	hasBase  bool
	xhtml    bool
	maxLinks int
	urlBytes int   // what is left of the allowance for resolved URLs
	stop     error // why the pass must end early

	tag        tag
	open       foreignStack
	entities   entityDecoder
	lastPolicy string

	resolver    urls.Resolver
	baseLength  int
	queryEnc    encoding.Encoding
	hasQueryEnc bool
}

// errRestart ends a pass that met a base or a charset, which apply to earlier links too.
// Only the first of each counts, so there are at most four passes.
var errRestart = errors.New("restart")

// Scan finds the links of body, which has no content coding left and must not change before
// Release or the next Scan. It leaves out other schemes, fragments of the page itself and bad
// hrefs. Its only error is ErrTooManyLinks, perhaps wrapped; a maxLinks of 0 sets no limit.
func (p *Page) Scan(pageURL urls.URL, contentType string, body []byte, maxLinks int) error {
	p.load(body, contentType)
	p.url, p.base, p.hasBase = pageURL, pageURL, false
	p.maxLinks = maxLinks
	mediaType, _, _ := strings.Cut(contentType, ";")
	p.xhtml = strings.EqualFold(strings.TrimSpace(mediaType), "application/xhtml+xml")
	for {
		p.clearResults()
		p.urlBytes = urlBytesPerPage + urlBytesPerByte*len(body)
		p.baseLength, p.queryEnc, p.hasQueryEnc = len(p.base.String()), nil, false
		p.resolver.Reset(p.base, nil)
		p.walk(p.element)
		if !errors.Is(p.stop, errRestart) {
			return p.stop
		}
	}
}

func (p *Page) clearResults() {
	clear(p.Links)
	p.Links, p.ReferrerPolicies, p.NoFollow = p.Links[:0], nil, false
}

// The largest buffers that a pooled Page keeps.
const (
	maxPooledLinks = 20_000
	maxPooledBytes = 64 << 10
)

// Release empties the Page and drops the body and any very large buffer. Call it before pooling.
func (p *Page) Release() {
	p.clearResults()
	p.source, p.url, p.base, p.lastPolicy = source{}, urls.URL{}, urls.URL{}, ""
	p.resolver.Reset(urls.URL{}, nil)
	if cap(p.Links) > maxPooledLinks {
		p.Links = nil
	}
	if cap(p.entities.buf) > maxPooledBytes {
		p.entities.buf = nil
	}
}
