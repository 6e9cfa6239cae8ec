// Package urls resolves http and https references by the URL Standard, and gives each URL a
// look-up key that is the same however a crawler spells it.
//
// Paths, queries and plain host names are joined here, in linear time and without allocating.
// Every other host goes to nlnwa/whatwg-url, to which the tests hold the whole package equal.
package urls

import (
	"errors"
	"net/netip"
	"strings"
)

// ErrScheme reports a reference whose scheme is neither http nor https, such as mailto:.
// What follows the scheme is not checked.
var ErrScheme = errors.New("the scheme is not http or https")

// URL is an absolute http or https URL with no user info or fragment. It is immutable, and cheap
// to copy and to compare with ==. The zero value is no URL: its methods return zero values.
type URL struct {
	// Four fields in 32 bytes are the most that the compiler keeps in registers.
	text    string // the URL, and then its key if that differs
	keyAt   uint32 // where the URL ends
	queryAt uint32 // where the "?" is, or keyAt
	layout
}

// layout describes the origin at the start of a URL's text.
type layout struct {
	hostAt, hostEnd, pathAt, port uint16
}

// Parse parses an absolute URL by the URL Standard. Bytes that are not UTF-8 are percent-encoded
// as they are. A host and port longer than 1,024 bytes is refused.
func Parse(raw string) (URL, error) {
	return URL{}.Resolve(raw)
}

// Resolve returns the URL that href, such as a Location header, refers to from u.
// It fails if href is malformed or has a scheme other than http or https.
func (u URL) Resolve(href string) (URL, error) {
	var ref reference
	if err := ref.split(href, &u); err != nil {
		return URL{}, err
	}
	return ref.resolve(&u, href)
}

// String returns the URL as the URL Standard serialises it.
func (u URL) String() string { return u.text[:u.keyAt] }

// Key returns the spelling under which the URL is looked up. It drops an empty query, decodes
// escaped letters, digits and -._~, upper-cases other escapes, leaves /?:@!$&()*+,;= as found and
// escapes all else. A key is itself a URL, and is its own key.
func (u URL) Key() string {
	if int(u.keyAt) < len(u.text) {
		return u.text[u.keyAt:]
	}
	return u.text
}

// IsZero reports whether u is the zero value.
func (u URL) IsZero() bool { return u.text == "" }

// Secure reports whether the scheme is https.
func (u URL) Secure() bool { return int(u.hostAt) == len(httpsPrefix) }

// Scheme returns "http" or "https".
func (u URL) Scheme() string { return strings.TrimSuffix(u.text[:u.hostAt], "://") }

// Origin returns the scheme and authority, such as "https://example.com:8443".
func (u URL) Origin() string { return u.text[:u.pathAt] }

// Target returns the path and query, as a request line has them.
func (u URL) Target() string { return u.text[u.pathAt:u.keyAt] }

// Authority returns the host and any port but the default, as a Host header has them.
func (u URL) Authority() string { return u.text[u.hostAt:u.pathAt] }

// Host returns the host in a form fit for matching: in lower case and punycode, without a port,
// a trailing dot or brackets. An IPv4 address is in dotted decimal however it was spelt, even
// as an IPv4-mapped IPv6 address.
func (u URL) Host() string {
	host := u.text[u.hostAt:u.hostEnd]
	if !strings.HasPrefix(host, "[") {
		return strings.TrimSuffix(host, ".")
	}
	host = host[1 : len(host)-1]
	if addr, err := netip.ParseAddr(host); err == nil && addr.Is4In6() {
		return addr.Unmap().String()
	}
	return host
}

// Port returns the port, which is 80 or 443 when the URL names none.
func (u URL) Port() int { return int(u.port) }

// Path returns the percent-encoded path, which starts with "/".
func (u URL) Path() string { return u.text[u.pathAt:u.queryAt] }

// Query returns the percent-encoded query, without the "?".
func (u URL) Query() string { return strings.TrimPrefix(u.text[u.queryAt:u.keyAt], "?") }

// directory returns the path up to and including its last slash.
func (u URL) directory() string {
	path := u.Path()
	return path[:strings.LastIndexByte(path, '/')+1]
}
