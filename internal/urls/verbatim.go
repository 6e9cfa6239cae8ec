package urls

import "strings"

// resolveVerbatim is the short cut for most hrefs: those whose URL is the start of the base followed
// by their own bytes, is its own key, and is read alike by every crawler. It reads href once, and
// returns the zero URL for any other.
func (r *Resolver) resolveVerbatim(href string) URL {
	base := r.base.text
	at, head, pathAt := r.base.layout, "", 0
	switch {
	case len(href) < len("//"):
		return URL{}
	case href[0] == '/' && href[1] != '/':
		head = base[:at.pathAt]
	case href[0] == '/':
		head = base[:max(int(at.hostAt)-len("//"), 0)]
		pathAt = plainHostEnd(href, len("//"))
		at = layoutOf(int(at.hostAt), len(head)+pathAt)
	case strings.HasPrefix(href, httpsPrefix):
		pathAt = plainHostEnd(href, len(httpsPrefix))
		at = layoutOf(len(httpsPrefix), pathAt)
	case strings.HasPrefix(href, httpPrefix):
		pathAt = plainHostEnd(href, len(httpPrefix))
		at = layoutOf(len(httpPrefix), pathAt)
	default:
		for head = r.directory; strings.HasPrefix(href, "../") && len(head) > int(at.pathAt)+1; {
			head, href = head[:strings.LastIndexByte(head[:len(head)-1], '/')+1], href[len("../"):]
		}
		if scheme, _ := cutScheme(href); scheme != "" || head == "" || href == "" || classes[href[0]]&(reserved|dotOrSlash) != 0 {
			return URL{}
		}
	}
	if pathAt < 0 || at.hostAt == 0 {
		return URL{}
	}
	queryAt, end := verbatimEnd(href, pathAt)
	if end < 0 || len(head)+end > longBase {
		return URL{}
	}
	r.reserve(len(head) + end)
	buf := append(append(r.free, head...), href[:end]...)
	r.free = buf[len(buf):]
	return URL{text: view(buf), keyAt: uint32(len(buf)), queryAt: uint32(len(head) + queryAt), layout: at}
}

// layoutOf describes an origin that names no port.
func layoutOf(hostAt, pathAt int) layout {
	return layout{uint16(hostAt), uint16(pathAt), uint16(pathAt), defaultPort(hostAt == len(httpsPrefix))}
}

// verbatimDirectory returns base up to its last slash, or "" if no relative href can be verbatim.
func verbatimDirectory(base URL) string {
	if len(base.text) > longBase || base.Key() != base.String() || strings.Contains(base.Path(), "//") {
		return ""
	}
	return base.text[:int(base.pathAt)+len(base.directory())]
}

// plainHostEnd returns the index of the slash after a host that is in its final form, or -1.
func plainHostEnd(href string, hostAt int) int {
	end, lastLabel := hostAt, hostAt
	for ; end < len(href) && classes[href[end]]&(reserved|capital) == 0; end++ {
		if href[end] == '.' {
			lastLabel = end + 1
		}
	}
	if end == len(href) || href[end] != '/' || !isLetter(href[lastLabel]) {
		return -1
	}
	return end
}

// verbatimEnd returns where the query and the fragment start, or -1 if anything before them needs
// work: a byte to escape, an escape to normalise, an empty query, or an empty or dotted segment.
func verbatimEnd(href string, from int) (queryAt, end int) {
	const stops = escapedInKey | questionMark
	queryAt = len(href)
	for end = from; ; end++ {
		for stop := stops; uint(end) < uint(len(href)); end++ {
			c := classes[href[end]]
			if c&stop != 0 {
				break
			}
			stop = stops | (c&slash)<<1 // dotOrSlash
		}
		switch {
		case end == len(href) || href[end] == '#':
			if queryAt == end-1 {
				return -1, -1
			}
			return min(queryAt, end), end
		case href[end] == '?':
			queryAt = min(queryAt, end)
		case classes[href[end]]&dotOrSlash != 0 && end > queryAt:
		case href[end] == '%' && isFinalEscape(href[end:]):
			end += 2
		default:
			return -1, -1
		}
	}
}

// isFinalEscape reports whether s starts with an escape that a key would keep as it is.
func isFinalEscape(s string) bool {
	if len(s) < len("%XX") || s[1] >= 'a' || s[2] >= 'a' {
		return false
	}
	high, low := unhex(s[1]), unhex(s[2])
	return high|low < 16 && classes[high<<4|low]&reserved != 0
}
