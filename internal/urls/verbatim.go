package urls

import (
	"bytes"
	"strings"
)

// ResolveMarkup takes an attribute's value as an HTML page has it, in any encoding that extends ASCII.
// It gives what Resolve would after decoding, and then there are no aliases; or else the zero URL, if
// the value is not of the ordinary kind.
func (r *Resolver) ResolveMarkup(value []byte) URL { return r.resolveVerbatim(value, &markupGrammar) }

// resolveVerbatim is the short cut for most hrefs: those whose URL is the start of the base followed
// by their own bytes, is its own key, and is read alike by every crawler. It returns the zero URL for
// any other.
func (r *Resolver) resolveVerbatim(href []byte, g *grammar) URL {
	if len(href) < len("//") || len(href) > longBase {
		return URL{}
	}
	// The URL is head and then href. If href has a host, prefix is the length of what comes before that.
	at, head, prefix, from := r.base.layout, "", 0, atLabel
	switch {
	case href[0] == '/' && href[1] != '/':
		head, from = r.base.Origin(), inPath
	case href[0] == '/':
		head, prefix = r.base.text[:max(int(at.hostAt)-len("//"), 0)], len("//")
	case strings.HasPrefix(view(href), httpsPrefix):
		at.hostAt, prefix = uint16(len(httpsPrefix)), len(httpsPrefix)
	case strings.HasPrefix(view(href), httpPrefix):
		at.hostAt, prefix = uint16(len(httpPrefix)), len(httpPrefix)
	default:
		if head, href = r.climb(href); head == "" || len(href) == 0 || classes[href[0]]&reserved != 0 || href[0] == '.' {
			return URL{}
		}
		from = inFirstSegment
	}
	end := g.run(from, href[prefix:])
	if end < inFirstSegment || at.hostAt == 0 {
		return URL{}
	}
	if end == inFragment {
		href = href[:bytes.IndexByte(href, '#')]
	}
	queryAt := len(href)
	if end >= inQuery {
		if i := bytes.IndexByte(href, '?'); i >= 0 {
			queryAt = i
		}
	}
	if prefix > 0 {
		at.pathAt = uint16(len(head) + prefix + bytes.IndexByte(href[prefix:], '/'))
		at.hostEnd, at.port = at.pathAt, defaultPort(int(at.hostAt) == len(httpsPrefix))
	}
	size := len(head) + len(href)
	if size > longBase { // which also keeps it within a chunk, and its offsets within 16 bits
		return URL{}
	}
	r.reserve(size)
	text := r.free[:size]
	if r.free = text[size:]; head != "" {
		copy(text, head)
	}
	copy(text[len(head):], href)
	return URL{text: view(text), keyAt: uint32(size), queryAt: uint32(len(head) + queryAt), layout: at}
}

// verbatimDirectory returns base up to its last slash, or "" if no relative href can be verbatim.
func verbatimDirectory(base URL) string {
	if len(base.text) > longBase || base.Key() != base.String() || strings.Contains(base.Path(), "//") {
		return ""
	}
	return base.text[:int(base.pathAt)+len(base.directory())]
}

// climb returns the directory that the "../" at the start of a relative href lead to, and the rest.
func (r *Resolver) climb(href []byte) (directory string, rest []byte) {
	for directory = r.directory; strings.HasPrefix(view(href), "../") && len(directory) > int(r.base.pathAt)+1; {
		directory, href = directory[:strings.LastIndexByte(directory[:len(directory)-1], '/')+1], href[len("../"):]
	}
	return directory, href
}
