package urls

import (
	"bytes"
	"errors"
	"strings"

	"golang.org/x/text/encoding"
)

const (
	httpPrefix  = "http://"
	httpsPrefix = "https://"
	maxURL      = 1 << 30 // offsets have 32 bits
)

var (
	errRelative = errors.New("not an absolute URL: it needs http:// or https://")
	errLongURL  = errors.New("the URL is longer than 1 GiB")
)

// reference is an href cut into its parts, with no fragment or user info.
type reference struct {
	authority    string
	path         string
	query        string // with its "?"
	secure       bool
	hasAuthority bool
	recoded      bool // the query is no longer in UTF-8
	// The classes of the bytes in the whole href, in the path and in the query.
	seen, inPath, inQuery class
}

// split fills ref from href. It needs base only for its scheme.
func (ref *reference) split(href string, base *URL) error {
	href = trim(href)
	*ref = reference{secure: base.Secure()}
	scheme, rest := cutScheme(href)
	switch {
	case scheme == "":
		// Without a base this is an error, unless a newline hides the scheme.
	case scheme == "https" || scheme == "http" || strings.EqualFold(scheme, "https") || strings.EqualFold(scheme, "http"):
		ref.secure = len(scheme) == len("https")
		ref.hasAuthority = base.IsZero() || ref.secure != base.Secure()
	default:
		return ErrScheme
	}
	if i := strings.IndexByte(rest, '#'); i >= 0 {
		rest = rest[:i]
	}
	if i := strings.IndexByte(rest, '?'); i >= 0 {
		rest, ref.query = rest[:i], rest[i:]
		ref.inQuery = classify(ref.query)
	}
	ref.inPath = classify(rest)
	ref.seen = ref.inPath | ref.inQuery
	if ref.seen&tabOrNewline != 0 {
		err := ref.split(dropTabsAndNewlines.Replace(href), base)
		ref.seen |= tabOrNewline
		return err
	}
	if scheme == "" && base.IsZero() {
		return errRelative
	}
	if ref.hasAuthority || len(rest) >= 2 && isSlash(rest[0]) && isSlash(rest[1]) {
		ref.hasAuthority = true
		ref.authority, rest = cutAuthority(rest, ref.inPath)
	}
	ref.path = rest
	return nil
}

var dropTabsAndNewlines = strings.NewReplacer("\t", "", "\n", "", "\r", "")

// trim removes the spaces and control characters around href.
func trim(href string) string {
	for href != "" && href[0] <= ' ' {
		href = href[1:]
	}
	for href != "" && href[len(href)-1] <= ' ' {
		href = href[:len(href)-1]
	}
	return href
}

func isSlash(c byte) bool { return c == '/' || c == '\\' }

func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

func isDigit(c byte) bool { return c-'0' < 10 }

// cutScheme returns the scheme of href, if it has one, and what follows the colon.
func cutScheme(href string) (scheme, rest string) {
	for i := range len(href) {
		switch c := href[i]; {
		case isLetter(c):
		case i > 0 && c == ':':
			return href[:i], href[i+1:]
		case i == 0 || !isDigit(c) && c != '+' && c != '-' && c != '.':
			return "", href
		}
	}
	return "", href
}

// cutAuthority cuts "//user@host:port/path", whose bytes have the classes seen, after the port.
func cutAuthority(s string, seen class) (authority, path string) {
	for s != "" && isSlash(s[0]) {
		s = s[1:]
	}
	end := segmentEnd(s, seen)
	authority = s[:end]
	if strings.IndexByte(authority, '@') >= 0 {
		authority = authority[strings.LastIndexByte(authority, '@')+1:]
	}
	return authority, s[end:]
}

// segmentEnd returns the index of the first slash of either kind in s, or len(s).
func segmentEnd(s string, seen class) int {
	var i int
	if seen&backslash == 0 {
		i = strings.IndexByte(s, '/')
	} else {
		i = strings.IndexAny(s, `/\`)
	}
	if i < 0 {
		return len(s)
	}
	return i
}

// encodeQuery converts the query to a page's encoding; nil means UTF-8.
func (ref *reference) encodeQuery(enc encoding.Encoding) {
	if enc != nil && ref.inQuery&nonASCII != 0 {
		encoded := encode(ref.query, enc)
		ref.query, ref.recoded = encoded, encoded != ref.query
	}
}

// isPathRelative reports whether ref continues the directory of its base.
func (ref *reference) isPathRelative() bool {
	return !ref.hasAuthority && ref.path != "" && !isSlash(ref.path[0])
}

// resolve joins ref to base in memory of its own. If the result reads the same as href, it
// shares href's memory instead.
func (ref *reference) resolve(base *URL, href string) (URL, error) {
	var stack [2083]byte // the default URLLENGTH_LIMIT
	var u URL
	buf, err := ref.join(stack[:0], base, &u)
	if err != nil {
		return URL{}, err
	}
	if u.text = href; string(buf) != href {
		u.text = string(buf)
	}
	return u, nil
}

// join writes the URL that ref means from base into the empty buf, and then its key, if that
// differs. It sets the offsets of u, and leaves its text to the caller.
func (ref *reference) join(buf []byte, base, u *URL) (_ []byte, err error) {
	keyMayDiffer := ref.seen&escapedInKey != 0 || ref.query == "?"
	if ref.hasAuthority {
		if buf, u.layout, err = appendOrigin(buf, ref.secure, ref.authority); err != nil {
			return nil, err
		}
	} else {
		buf, u.layout = append(buf, base.text[:base.pathAt]...), base.layout
		keyMayDiffer = keyMayDiffer || base.Key() != base.String()
	}

	query := ref.query
	switch {
	case ref.isPathRelative():
		buf = appendPath(append(buf, base.directory()...), int(u.pathAt), ref.path, ref.inPath)
	case ref.path != "":
		buf = appendPath(append(buf, '/'), int(u.pathAt), ref.path[1:], ref.inPath)
	case ref.hasAuthority:
		buf = append(buf, '/')
	default:
		buf = append(buf, base.Path()...)
		if query == "" {
			query = base.text[base.queryAt:base.keyAt]
		}
	}
	queryAt := len(buf)
	if query != "" {
		buf = appendEscaped(buf, query, ref.inQuery&escapedInQuery)
	}

	keyAt := len(buf)
	if keyAt > maxURL {
		return nil, errLongURL
	}
	u.queryAt, u.keyAt = uint32(queryAt), uint32(keyAt)
	if keyMayDiffer {
		if buf = appendKey(buf, buf, int(u.pathAt), queryAt); bytes.Equal(buf[:keyAt], buf[keyAt:]) {
			buf = buf[:keyAt]
		}
	}
	return buf, nil
}

// appendPath appends path, whose bytes have the classes seen, to the directory that ends buf.
// Dot segments cannot climb above the slash at root.
func appendPath(buf []byte, root int, path string, seen class) []byte {
	for path != "" {
		// Both "%2e" and a backslash are escapedInKey.
		if seen&escapedInKey == 0 && path[0] != '.' && !strings.Contains(path, "/.") {
			return append(buf, path...)
		}
		// Take every segment up to the next dot segment, so that the search above stays linear.
		for wasDots := false; path != "" && !wasDots; {
			end := segmentEnd(path, seen)
			dots := countDots(path[:end])
			switch {
			case dots == 0:
				buf = appendEscaped(buf, path[:end], seen&escapedInPath)
				if end < len(path) {
					buf = append(buf, '/')
				}
			case dots == 2 && len(buf) > root+1:
				buf = buf[:bytes.LastIndexByte(buf[:len(buf)-1], '/')+1]
			}
			path, wasDots = path[min(end+1, len(path)):], dots > 0
		}
	}
	return buf
}

// countDots returns 1 for the segment ".", 2 for "..", however they are escaped, and else 0.
func countDots(segment string) int {
	for dots := 1; dots <= 2; dots++ {
		switch {
		case strings.HasPrefix(segment, "."):
			segment = segment[1:]
		case strings.HasPrefix(segment, "%2e"), strings.HasPrefix(segment, "%2E"):
			segment = segment[3:]
		default:
			return 0
		}
		if segment == "" {
			return dots
		}
	}
	return 0
}
