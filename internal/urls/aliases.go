package urls

import (
	"slices"
	"strings"
	"unsafe"
)

// dialect is how a family of crawlers departs from the URL Standard.
type dialect struct {
	utf8Query        bool // it ignores the page's encoding
	keepsBackslash   bool
	keepsTab         bool
	collapsesSlashes bool // in relative paths, as Python's urljoin does
	idna2003         bool
}

var dialects = [...]dialect{
	{utf8Query: true}, // colly and Crawlee
	{keepsBackslash: true, collapsesSlashes: true, idna2003: true},  // Scrapy
	{utf8Query: true, keepsBackslash: true, collapsesSlashes: true}, // requests
	{utf8Query: true, keepsBackslash: true, keepsTab: true},         // wget
}

// toIDNA2003 maps the characters on which the two versions of IDNA differ.
var toIDNA2003 = strings.NewReplacer("ß", "ss", "ẞ", "ss", "ς", "σ", "\u200c", "", "\u200d", "")

// Aliases appends the keys, other than primary's, under which real crawlers request href.
// primary is what Resolve returned for href. An alias may be on another host than primary.
// Straight after Resolve, an ordinary href costs one comparison.
func (r *Resolver) Aliases(dst []string, href []byte, primary URL) []string {
	if unsafe.StringData(primary.text) == r.plain {
		return dst
	}
	return r.appendAliases(dst, view(href), primary.Key())
}

func (r *Resolver) appendAliases(dst []string, href, primaryKey string) []string {
	first := len(dst)
	for _, d := range dialects {
		u, err := r.resolveAs(d, href)
		if key := u.Key(); err == nil && key != primaryKey && !slices.Contains(dst[first:], key) {
			dst = append(dst, key)
		}
	}
	return dst
}

// mayHaveAliases reports whether any dialect could read ref differently.
func (ref *reference) mayHaveAliases(base *URL) bool {
	return ref.seen&(backslash|tabOrNewline) != 0 || ref.recoded ||
		ref.seen&nonASCII != 0 && classify(ref.authority)&nonASCII != 0 ||
		ref.isPathRelative() && (strings.Contains(ref.path, "//") || strings.Contains(base.Path(), "//"))
}

func (r *Resolver) resolveAs(d dialect, href string) (URL, error) {
	if d.keepsBackslash {
		href = strings.ReplaceAll(href, `\`, "%5C")
	}
	if d.keepsTab {
		href = strings.ReplaceAll(trim(href), "\t", "%09")
	}
	var ref reference
	if err := ref.split(href, &r.base); err != nil {
		return URL{}, err
	}
	if !d.utf8Query {
		ref.encodeQuery(r.enc)
	}
	if d.idna2003 {
		ref.authority = toIDNA2003.Replace(ref.authority)
	}
	if d.collapsesSlashes && ref.isPathRelative() {
		path := slices.CompactFunc([]byte(r.base.directory()+ref.path), func(a, b byte) bool {
			return a == '/' && b == '/'
		})
		ref.path = string(path)
		ref.seen |= classify(ref.path)
	}
	return ref.resolve(&r.base, "")
}
