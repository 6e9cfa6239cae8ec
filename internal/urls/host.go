package urls

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"

	whatwg "github.com/nlnwa/whatwg-url/url"
	"github.com/zeebo/xxh3"
)

// maxAuthority is far above what DNS can carry, and keeps punycode, which is quadratic, cheap.
const maxAuthority = 1024

var errLongHost = fmt.Errorf("the host is longer than %d bytes", maxAuthority)

// ParseHost parses "host" or "host:port" from a setting. The host comes back in the form of
// [URL.Host]. The port is 0 if none was written. An IPv6 address needs brackets only before a port.
func ParseHost(text string) (host string, port int, err error) {
	authority := strings.TrimSpace(text)
	if addr, err := netip.ParseAddr(authority); err == nil && addr.Is6() {
		authority = "[" + authority + "]"
	}
	if strings.ContainsAny(authority, "/\\?#@\t\n\r") {
		return "", 0, fmt.Errorf("%q is not a host or host:port", text)
	}
	u, err := Parse(httpPrefix + authority + "/")
	if err != nil {
		return "", 0, err
	}
	if digits, found := portOf(authority); found {
		if port = u.Port(); port == 0 || digits == "" {
			return "", 0, fmt.Errorf("%q needs a port from 1 to 65535 after the colon", text)
		}
	}
	if u.Host() == "" {
		return "", 0, fmt.Errorf("%q names no host", text)
	}
	return u.Host(), port, nil
}

// appendOrigin writes the serialised origin into the empty buf.
func appendOrigin(buf []byte, secure bool, authority string) ([]byte, layout, error) {
	if len(authority) > maxAuthority {
		return nil, layout{}, errLongHost
	}
	host, port, ok := cutPlainAuthority(authority)
	if !ok {
		parsed, err := recallAuthority(authority)
		if err != nil {
			return nil, layout{}, err
		}
		host, port = parsed.host, parsed.port
	}
	at := layout{port: defaultPort(secure)}
	if secure {
		buf = append(buf, httpsPrefix...)
	} else {
		buf = append(buf, httpPrefix...)
	}
	at.hostAt = uint16(len(buf))
	buf = append(buf, host...)
	at.hostEnd = uint16(len(buf))
	if port != noPort && port != int(at.port) {
		buf, at.port = strconv.AppendInt(append(buf, ':'), int64(port), 10), uint16(port)
	}
	at.pathAt = uint16(len(buf))
	return buf, at, nil
}

const noPort = -1

func defaultPort(secure bool) uint16 {
	if secure {
		return 443
	}
	return 80
}

// cutPlainAuthority accepts a host that the Standard only puts in lower case: an ASCII name that
// cannot be an IPv4 address. That includes bad punycode such as "xn--", which the library refuses.
func cutPlainAuthority(authority string) (host string, port int, ok bool) {
	host, port = authority, noPort
	colon := strings.IndexByte(authority, ':')
	if colon >= 0 {
		host = authority[:colon]
	}
	name := strings.TrimSuffix(host, ".")
	lastLabel, seen := name[strings.LastIndexByte(name, '.')+1:], classify(name)
	if lastLabel == "" || !isLetter(lastLabel[0]) || seen&reserved != 0 {
		return "", 0, false
	}
	if colon >= 0 {
		number, err := strconv.ParseUint(authority[colon+1:], 10, 16)
		if err != nil {
			return "", 0, false
		}
		port = int(number)
	}
	if seen&capital != 0 {
		host = strings.ToLower(host)
	}
	return host, port, true
}

// parsedAuthority is the library's reading of an authority.
type parsedAuthority struct {
	source, host string
	port         int
}

// recent spares the requests and links of a site with an IP address or a Unicode name the
// library's microseconds and allocations. An entry is simply replaced by the next with its hash.
var recent [1024]atomic.Pointer[parsedAuthority]

func recallAuthority(authority string) (*parsedAuthority, error) {
	slot := &recent[xxh3.HashString(authority)%uint64(len(recent))]
	if known := slot.Load(); known != nil && known.source == authority {
		return known, nil
	}
	source := strings.Clone(authority) // it may lie in a buffer that its owner will reuse
	parsed, err := parseAuthority(source, whatwg.Parse)
	if err != nil {
		return nil, fmt.Errorf("bad host or port %q: %w", source, err)
	}
	slot.Store(parsed)
	return parsed, nil
}

// parseAuthority asks the library, whose panics must cost no more than one link.
func parseAuthority(authority string, parse func(string) (*whatwg.Url, error)) (_ *parsedAuthority, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the URL parser failed: %v", cause)
		}
	}()
	if authority == "" {
		return nil, errors.New("the host is missing")
	}
	u, err := parse(httpPrefix + authority + "/")
	if err != nil {
		return nil, err
	}
	parsed := &parsedAuthority{source: authority, host: u.Hostname(), port: noPort}
	if digits, _ := portOf(authority); digits != "" {
		parsed.port, err = strconv.Atoi(digits) // the library hides a port that is the default
	}
	return parsed, err
}

// portOf returns what follows the colon after the host, and whether there is such a colon.
func portOf(authority string) (digits string, found bool) {
	_, digits, found = strings.Cut(authority[strings.LastIndexByte(authority, ']')+1:], ":")
	return digits, found
}
