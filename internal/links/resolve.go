package links

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/spidergate/spidergate/internal/urls"
)

// A long base makes a long URL of every short href, so the URLs of a page share an allowance.
const (
	urlBytesPerPage = 32 << 20
	urlBytesPerByte = 4
	// Past this length, a base is charged to every href, since even a failure may have read it.
	freeBaseBytes = 8 << 10
	// Past this one, the resolver is reset for each href: its own budget would drop links silently.
	shortBaseBytes = 256
)

// value returns an attribute of the current tag in UTF-8 with its entities decoded.
// The result is valid until the next call.
func (p *Page) value(a attribute) []byte {
	if !p.tag.has(a) {
		return nil
	}
	value, _ := p.decodeValue(a, true)
	return value
}

func (p *Page) decodeValue(a attribute, bareEntities bool) (value []byte, sawBare bool) {
	value = p.tag.values[a].of(p.doc)
	if !isPlain(value) {
		value = p.toUTF8(value)
	}
	return p.entities.decode(value, bareEntities)
}

// lowerValue returns an attribute in lower case, sharing one string among repeats.
func (p *Page) lowerValue(a attribute) string {
	if value := bytes.TrimSpace(p.value(a)); !is(value, p.lastPolicy) {
		p.lastPolicy = strings.ToLower(string(value))
	}
	return p.lastPolicy
}

// addAttribute adds the link that an attribute of the current tag holds, if any.
func (p *Page) addAttribute(role Role, a attribute) {
	if !p.tag.has(a) {
		return
	}
	href := p.tag.values[a].of(p.doc)
	if target := p.resolver.ResolveMarkup(href); !target.IsZero() {
		p.keep(role, href, target)
		return
	}
	href, sawBare := p.decodeValue(a, true)
	if !p.add(role, href) || !sawBare {
		return
	}
	// Browsers read "&reg_id" as "®_id". Crawlers on libxml2 take it as its author meant.
	href, _ = p.decodeValue(a, false)
	literal, err := p.resolve(href)
	if err != nil {
		return
	}
	added := &p.Links[len(p.Links)-1]
	for _, key := range p.resolver.Aliases([]string{literal.Key()}, href, literal) {
		if p.spend(len(key)) && key != added.URL.Key() && !slices.Contains(added.Aliases, key) {
			added.Aliases = append(added.Aliases, key)
		}
	}
}

// add resolves href and appends it as a link of the current tag, if it leads to another resource.
func (p *Page) add(role Role, href []byte) bool {
	start := skipSpace(href, 0)
	if start == len(href) && role.Kind != Anchor {
		return false
	}
	// Under a base, an anchor to "#x" leaves the page.
	if start < len(href) && href[start] == '#' && (!p.hasBase || role.Kind != Anchor) {
		return false
	}
	if !p.spend(max(0, p.baseLength-freeBaseBytes)) {
		return false
	}
	target, err := p.resolve(href)
	if err != nil || !p.keep(role, href, target) {
		return false
	}
	aliases := p.resolver.Aliases(nil, href, target)
	for _, key := range aliases {
		p.spend(len(key))
	}
	p.Links[len(p.Links)-1].Aliases = aliases
	return true
}

// keep appends a link of the current tag, unless it is to a fragment of the page or past a limit.
func (p *Page) keep(role Role, href []byte, target urls.URL) bool {
	if !p.spend(len(target.String())) || target.Key() == p.url.Key() && bytes.IndexByte(href, '#') >= 0 {
		return false
	}
	if p.maxLinks > 0 && len(p.Links) == p.maxLinks {
		p.stop = ErrTooManyLinks
		return false
	}
	if len(p.Links) == cap(p.Links) { // append's small steps would copy a large page's links five times over
		p.Links = slices.Grow(p.Links, len(p.Links))
	}
	p.Links = append(p.Links, Link{})
	link := &p.Links[len(p.Links)-1]
	link.URL, link.Role, link.attrs = target, role, span{p.tag.name.end, p.tag.end}
	if p.tag.hrefs == 1 {
		link.soleHref = p.tag.hrefName
	}
	return true
}

// spend takes n bytes from the allowance for URLs, and stops the scan if they are not there.
func (p *Page) spend(n int) bool {
	if p.urlBytes -= n; p.urlBytes < 0 {
		p.overspent()
	}
	return p.stop == nil
}

func (p *Page) overspent() {
	p.stop = fmt.Errorf("%w: their URLs outgrow the page by more than %d MiB", ErrTooManyLinks, urlBytesPerPage>>20)
}

// resolve resolves href against the base. Only an href beyond ASCII needs the page's encoding.
func (p *Page) resolve(href []byte) (urls.URL, error) {
	if !p.hasQueryEnc && (p.enc != nil || !isPlain(href)) {
		p.queryEnc, p.hasQueryEnc = p.queryEncoding(), true
		p.resolver.Reset(p.base, p.queryEnc)
	} else if p.baseLength > shortBaseBytes {
		p.resolver.Reset(p.base, p.queryEnc)
	}
	return p.resolver.Resolve(href)
}

// setBase starts over under the page's first base. One that is no HTTP URL changes nothing.
func (p *Page) setBase(href []byte) {
	if base, err := p.resolve(href); err == nil {
		p.base = base
	}
	p.hasBase, p.stop = true, errRestart
}
