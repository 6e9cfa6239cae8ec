package proxy

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/netip"
	"slices"

	"github.com/spidergate/spidergate/policy"
)

// Access says who may use the proxy, and for which crawls.
type Access struct {
	// Passwords guard crawls, by name.
	Passwords map[string]string
	// ClientNetworks may use the crawls that have no password. If there are none, so may anyone who
	// can reach a listener on loopback, and nobody on any other.
	ClientNetworks []netip.Prefix
}

// IsLoopback reports whether a listener can be reached from this machine only.
func IsLoopback(listener net.Addr) bool {
	tcp, ok := listener.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}

// admit returns the crawl of a request made to the proxy, or why it has none.
func (a *Access) admit(c *client, header http.Header) (crawl string, refusal *problem) {
	var user, password string
	if credentials := header["Proxy-Authorization"]; credentials != nil {
		var ok bool
		if user, password, ok = (&http.Request{Header: http.Header{"Authorization": credentials}}).BasicAuth(); !ok {
			return "", challenge("Proxy-Authorization is not a Basic user name and password")
		}
	}
	crawl = cmp.Or(c.listener.crawl, user, policy.DefaultCrawl)
	if wanted := a.Passwords[crawl]; wanted != "" {
		got, want := sha256.Sum256([]byte(password)), sha256.Sum256([]byte(wanted))
		if subtle.ConstantTimeCompare(got[:], want[:]) != 1 {
			return "", challenge("the crawl needs its password")
		}
	} else if !a.trusts(c) {
		return "", challenge("a client outside client_networks needs a crawl that has a password")
	}
	if user != "" {
		if err := policy.CheckCrawlName(crawl); err != nil {
			return "", badRequest(http.StatusBadRequest, "%v", err)
		}
	}
	return crawl, nil
}

func (a *Access) trusts(c *client) bool {
	if len(a.ClientNetworks) == 0 {
		return !c.listener.public
	}
	peer := c.peer()
	return slices.ContainsFunc(a.ClientNetworks, func(network netip.Prefix) bool { return network.Contains(peer) })
}

func challenge(detail string) *problem {
	return &problem{Status: http.StatusProxyAuthRequired, errorType: requestDenied, Detail: detail,
		Remedy: "put the crawl's name and password in the proxy URL, as in http://NAME:PASSWORD@host:port"}
}
