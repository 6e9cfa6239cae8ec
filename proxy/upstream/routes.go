package upstream

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/spidergate/spidergate/internal/urls"
)

// Routes send connections for some hosts to other addresses. URLs, Host and certificates are unaffected.
type Routes struct{ byPattern map[string]string }

// ParseRoutes takes "host:port" patterns, where the host may be "*" or start with "*.", and the
// "host:port" address for each.
func ParseRoutes(written map[string]string) (Routes, error) {
	routes := Routes{map[string]string{}}
	for _, pattern := range slices.Sorted(maps.Keys(written)) {
		name, wildcard := pattern, ""
		if rest, ok := strings.CutPrefix(pattern, "*"); ok {
			name, wildcard = "x"+rest, "*" // so that it parses as a host
		}
		host, port, err := urls.ParseHost(name)
		if err != nil || port == 0 || strings.Contains(host, "*") || wildcard != "" && host != "x" && !strings.HasPrefix(host, "x.") {
			return Routes{}, fmt.Errorf("got the pattern %q, want host:port or *.domain:port", pattern)
		}
		toHost, toPort, err := urls.ParseHost(written[pattern])
		if err != nil || toPort == 0 {
			return Routes{}, fmt.Errorf("%s: got %q, want an address such as 127.0.0.1:9000", pattern, written[pattern])
		}
		routes.byPattern[wildcard+host[len(wildcard):]+":"+strconv.Itoa(port)] = net.JoinHostPort(toHost, strconv.Itoa(toPort))
	}
	return routes, nil
}

// find returns the address to dial, by the most specific pattern, and whether there was one.
func (r Routes) find(to origin) (address string, routed bool) {
	host := strings.TrimSuffix(to.host, ".")
	address, routed = r.byPattern[host+":"+to.port]
	for more := len(r.byPattern) > 0; more && !routed; {
		pattern := "*"
		if _, host, more = strings.Cut(host, "."); more {
			pattern = "*." + host
		}
		address, routed = r.byPattern[pattern+":"+to.port]
	}
	if !routed {
		return to.address(), false
	}
	return address, true
}
