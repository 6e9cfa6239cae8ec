package links

import (
	"bytes"
	"regexp"
	"strings"
)

// element names a group of elements that the scanner treats alike.
type element uint8

const (
	elOther element = iota
	elA
	elArea
	elBase
	elIframe
	elImage
	elInput
	elLink
	elMath
	elMedia
	elMeta
	elObject
	elPlaintext
	elRawText
	elScript
	elSource
	elSVG
	elUse
)

// elementNamed classifies a tag name. A name that matters outside SVG also belongs in candidates.
func elementNamed(name []byte) element {
	if len(name) == 1 && toLower(name[0]) == 'a' { // most are
		return elA
	}
	var folded keyword
	switch string(folded.fold(name)) {
	case "area":
		return elArea
	case "base":
		return elBase
	case "iframe":
		return elIframe
	case "image":
		return elImage
	case "input":
		return elInput
	case "link":
		return elLink
	case "math":
		return elMath
	case "audio", "embed", "frame", "track", "video":
		return elMedia
	case "meta":
		return elMeta
	case "object":
		return elObject
	case "plaintext":
		return elPlaintext
	case "noembed", "noframes", "style", "textarea", "title", "xmp":
		return elRawText
	case "script":
		return elScript
	case "img", "source":
		return elSource
	case "svg":
		return elSVG
	case "feimage", "use":
		return elUse
	}
	return elOther
}

// element records what the current tag says.
func (p *Page) element(name element, foreign bool) {
	first := len(p.Links)
	if foreign && (name == elImage || name == elScript || name == elUse) {
		p.addAttribute(Role{Kind: Embed}, p.tag.href(foreign))
	}
	switch name {
	case elA, elArea:
		role, _ := p.relation()
		role.Kind, role.hasText = Anchor, name == elA
		p.addAttribute(role, p.tag.href(foreign))
	case elLink:
		if role, fetched := p.relation(); fetched {
			p.addAttribute(role, atHref)
			if role.Kind == Embed {
				p.addSrcset(atImageSrcset)
			}
		}
	case elImage, elSource:
		p.addAttribute(Role{Kind: Embed}, atSrc)
		p.addSrcset(atSrcset)
	case elIframe, elScript:
		p.addAttribute(Role{Kind: Embed}, atSrc)
	case elMedia:
		p.addAttribute(Role{Kind: Embed}, atSrc)
		p.addAttribute(Role{Kind: Embed}, atPoster)
	case elObject:
		p.addAttribute(Role{Kind: Embed}, atData)
	case elInput:
		if is(p.value(atType), "image") {
			p.addAttribute(Role{Kind: Embed}, atSrc)
		}
	case elMeta:
		p.meta()
	case elBase:
		if !foreign && !p.hasBase && p.tag.has(atHref) {
			p.setBase(p.value(atHref))
		}
	}
	if p.tag.has(atReferrerPolicy) {
		policy := p.lowerValue(atReferrerPolicy)
		for i := first; i < len(p.Links); i++ {
			p.Links[i].ReferrerPolicy = policy
		}
	}
}

// href returns the attribute that holds the element's address: SVG has an older name for it.
func (t *tag) href(foreign bool) attribute {
	if foreign && !t.has(atHref) {
		return atXLinkHref
	}
	return atHref
}

// relation reads the rel attribute. fetched says that a link element with it leads somewhere.
func (p *Page) relation() (role Role, fetched bool) {
	if !p.tag.has(atRel) {
		return role, false
	}
	var folded keyword
	rel := p.value(atRel)
	for pos := skipSpace(rel, 0); pos < len(rel); {
		end := indexClass(rel, pos, space)
		switch string(folded.fold(rel[pos:end])) {
		case "nofollow":
			role.NoFollow = true
		case "noreferrer":
			role.NoReferrer = true
		case "alternate", "amphtml", "appendix", "archives", "author", "bookmark", "canonical",
			"chapter", "contents", "copyright", "first", "glossary", "help", "home", "index", "last",
			"license", "me", "next", "prerender", "prev", "previous", "privacy-policy", "search",
			"section", "shortlink", "sitemap", "start", "subsection", "terms-of-service", "toc",
			"top", "up":
			fetched = true
		// Not "prefetch": that is often the next page, which must not come by its parent's depth.
		case "apple-touch-icon", "apple-touch-icon-precomposed", "apple-touch-startup-image",
			"fluid-icon", "icon", "image_src", "manifest", "mask-icon", "modulepreload",
			"preload", "stylesheet":
			role.Kind, fetched = Embed, true
		}
		pos = skipSpace(rel, end)
	}
	return role, fetched
}

// addSrcset adds each image of a list such as "a.png 1x, b,c.png 2x".
func (p *Page) addSrcset(a attribute) {
	if !p.tag.has(a) {
		return
	}
	list := p.value(a)
	for p.stop == nil {
		if list = bytes.TrimLeft(list, spaces+","); len(list) == 0 {
			return
		}
		end := indexClass(list, 0, space)
		href := bytes.TrimRight(list[:end], ",")
		p.add(Role{Kind: Embed}, href)
		if len(href) == end {
			for ; end < len(list) && list[end] != ','; end++ {
				if list[end] == '(' {
					end = indexFrom(list, end, ')')
				}
			}
		}
		list = list[min(end, len(list)):]
	}
}

func (p *Page) meta() {
	if p.declare(p.metaCharset()) {
		p.base, p.hasBase, p.stop = p.url, false, errRestart
		return
	}
	if is(bytes.TrimSpace(p.value(atHTTPEquiv)), "refresh") {
		p.add(Role{Kind: Refresh}, RefreshTarget(p.value(atContent)))
	}
	switch name := bytes.TrimSpace(p.value(atName)); {
	case is(name, "referrer"):
		if policy := p.lowerValue(atContent); policy != "" {
			p.ReferrerPolicies = append(p.ReferrerPolicies, policy)
		}
	case is(name, "robots"):
		isSeparator := func(r rune) bool { return strings.ContainsRune(spaces+",;", r) }
		for rule := range bytes.FieldsFuncSeq(colonSpace.ReplaceAll(p.value(atContent), []byte(":")), isSeparator) {
			p.NoFollow = p.NoFollow || is(rule, "nofollow") || is(rule, "none")
		}
	}
}

// colonSpace finds the gap in "max-image-preview: none", whose "none" is no rule of its own.
var colonSpace = regexp.MustCompile(`:\s+`)

// RefreshTarget returns the URL in a meta refresh or Refresh header such as "5; url='next.html'", or nothing.
func RefreshTarget(content []byte) []byte {
	content = bytes.TrimLeft(content, spaces)
	rest := bytes.TrimLeft(content, "0123456789.")
	if len(rest) == 0 || len(rest) == len(content) || strings.IndexByte(spaces+";,", rest[0]) < 0 {
		return nil
	}
	pos := skipSpace(rest, 0)
	if pos < len(rest) && (rest[pos] == ';' || rest[pos] == ',') {
		pos = skipSpace(rest, pos+1)
	}
	if startsWith(rest[pos:], "url") {
		if equals := skipSpace(rest, pos+len("url")); equals < len(rest) && rest[equals] == '=' {
			pos = skipSpace(rest, equals+1)
		}
	}
	if pos < len(rest) && (rest[pos] == '"' || rest[pos] == '\'') {
		return rest[pos+1 : indexFrom(rest, pos+1, rest[pos])]
	}
	return rest[pos:]
}
