package proxy

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/proxy/upstream"
)

func basic(credentials string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

func TestChoosingACrawl(t *testing.T) {
	t.Parallel()
	passwords := map[string]string{"news": "s:cret"}
	here, elsewhere := []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}, []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}
	for name, c := range map[string]struct {
		listener, credentials string
		networks              []netip.Prefix
		want                  string // a crawl or a status
	}{
		"nobody":                     {"", "", nil, "default"},
		"a name":                     {"", basic("shop:"), nil, "shop"},
		"a password":                 {"", basic("news:s:cret"), nil, "news"},
		"a wrong password":           {"", basic("news:secret"), nil, "407"},
		"no password":                {"", basic("news:"), nil, "407"},
		"another scheme":             {"", "Bearer x", nil, "407"},
		"a bad name":                 {"", basic("a/../news\n:"), nil, "400"},
		"a listener beats a name":    {"shop", basic("news:s:cret"), nil, "shop"},
		"a listener with a password": {"news", basic("x:s:cret"), nil, "news"},
		"a listener without it":      {"news", "", nil, "407"},
		"a known network":            {"", "", here, "default"},
		"another network":            {"", basic("shop:x"), elsewhere, "407"},
		"a password from anywhere":   {"", basic("news:s:cret"), elsewhere, "news"},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, setup{handler: echo, access: Access{Passwords: passwords, ClientNetworks: c.networks}})
			r.address = r.listenFor(c.listener)
			crawls := make(chan string, 2)
			defer r.server.pipeline.engine.Observe(func(d *policy.Decision) { crawls <- d.Crawl })()
			rest := " HTTP/1.1\r\nHost: site.test\r\n\r\n"
			if c.credentials != "" {
				rest = strings.TrimSuffix(rest, "\r\n") + "Proxy-Authorization: " + c.credentials + "\r\n\r\n"
			}
			tunnel := r.dial().say("CONNECT site.test:80" + rest)
			if start, _ := tunnel.reader.Peek(12); string(start) == "HTTP/1.1 200" { // what is said inside counts for nothing
				tunnel.head()
				tunnel.say("GET / HTTP/1.1\r\nHost: site.test\r\nProxy-Authorization: " + basic("inside:") + "\r\n\r\n")
			}
			for _, w := range []*wire{tunnel, r.raw("GET @@/" + rest)} {
				resp := r.answer(w)
				got := resp.Status[:3]
				switch got {
				case "200":
					got = <-crawls
				case "407":
					resp.fails(407, requestDenied, "").has("Proxy-Authenticate", `Basic realm="spidergate", charset="UTF-8"`)
				}
				if got != c.want {
					t.Errorf("got %s, want %s", got, c.want)
				}
			}
			if strings.Contains(r.logged(), "cret") {
				t.Errorf("the log has a password: %s", r.logged())
			}
		})
	}
}

func TestAPublicListenerIsNoOpenProxy(t *testing.T) {
	t.Parallel()
	access, public := Access{Passwords: map[string]string{"news": "x"}}, &client{listener: &listener{public: true}}
	for credentials, admitted := range map[string]bool{"news:x": true, "default:x": false, "shop:": false} {
		if _, refusal := access.admit(public, http.Header{"Proxy-Authorization": {basic(credentials)}}); refusal == nil != admitted {
			t.Errorf("%s: got %v, want admitted = %v", credentials, refusal, admitted)
		}
	}
}

func TestCrawlsShareNoLineage(t *testing.T) {
	t.Parallel()
	r := start(t, setup{handler: serveHTML(samplePage)})
	r.get("/")
	r.get("/in").has(depthHeader, "1")
	r.client = r.clientAs(url.User("other"), r.address)
	r.get("/in").has(depthHeader, "0")
}

func TestNoSpellingOfAHostGetsPastOffsite(t *testing.T) {
	t.Parallel()
	r := start(t, setup{settings: onSite, handler: func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.WriteString(w, strings.TrimSuffix(req.Host, ".")+req.Header.Get("Authorization"))
	}})
	ask := func(authority string) result {
		return r.answer(r.dial().say("GET http://" + authority + "/ HTTP/1.1\r\nHost: site.test\r\n\r\n"))
	}
	for _, authority := range []string{"SITE.test", "site.test.", "site.test:80", "other.test:pw@site.test", "sit%65.test", "ｓite.test"} {
		ask(authority).is(200, "site.test")
	}
	for _, authority := range []string{"other.test", "site.test@other.test", "site.test:80@other.test", "other.test#@site.test", "other.test?@site.test",
		`other.test\@site.test.other.test`, `site.test\.other.test`, "site.test.other.test", "notsite.test", "/site.test", "other.test%2F.site.test", "other.test%00.site.test"} {
		if got := ask(authority); got.StatusCode != http.StatusForbidden && got.StatusCode != http.StatusBadRequest {
			t.Errorf("%s: got %d %q, want a refusal", authority, got.StatusCode, got.body)
		}
	}
}

// Every address here is one of the test's own listeners.
func TestNoSpellingOfLoopbackGetsPastTheGuard(t *testing.T) {
	t.Parallel()
	closed := start(t, setup{handler: echo})
	open := start(t, setup{handler: echo, upstream: func(o *upstream.Options) { o.AllowNetworks = []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")} }})
	ask := func(r *rig, host, listener string) result {
		return r.answer(r.dial().say("GET http://" + host + strings.TrimPrefix(listener, "127.0.0.1") + "/ HTTP/1.1\r\nHost: x\r\n\r\n"))
	}
	for _, host := range []string{"127.0.0.1", "127.1", "2130706433", "0x7f.1", "0177.0.0.1", "127.0.0.1.", "[::ffff:127.0.0.1]", "１２７.0.0.1"} {
		ask(closed, host, closed.origin.Addr().String()).fails(403, upstream.Forbidden, "not a public address").has(blockedByHeader, "network")
		ask(open, host, open.origin.Addr().String()).is(200, "GET / ")
		ask(open, host, open.address).fails(403, upstream.Forbidden, "own listener")
	}
}

// relay joins a client of a mock proxy to the test's own origin, whatever it asked for.
func relay(w *wire, origin net.Listener) {
	conn := must(net.Dial("tcp", origin.Addr().String()))
	defer conn.Close()
	go io.Copy(conn, w.reader) //nolint:errcheck // it ends with either side
	_, _ = io.Copy(w.Conn, conn)
}

func mockHTTPProxy(w *wire, origin net.Listener) {
	switch head := w.head(); {
	case !strings.Contains(head, "Proxy-Authorization: "+basic("me:p@ss")+"\r\n"):
		w.say("HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
	case strings.HasPrefix(head, "CONNECT "+origin.Addr().String()+" "):
		relay(w.say(okHead+"\r\n"), origin)
	}
}

func mockSOCKSProxy(w *wire, origin net.Listener) {
	take := func(n byte) []byte {
		data := make([]byte, n)
		_, _ = io.ReadFull(w, data)
		return data
	}
	take(take(2)[1])
	w.say("\x05\x02")
	if user, password := string(take(take(2)[1])), string(take(take(1)[0])); user != "me" || password != "p@ss" {
		w.say("\x01\x01")
		return
	}
	w.say("\x01\x00")
	if asked := take(10); fmt.Sprint(net.IP(asked[4:8]), ":", binary.BigEndian.Uint16(asked[8:])) == origin.Addr().String() {
		relay(w.say("\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00"), origin)
	}
}

func TestUpstreamProxies(t *testing.T) {
	for scheme, mock := range map[string]func(*wire, net.Listener){"http": mockHTTPProxy, "socks5": mockSOCKSProxy} {
		t.Run(scheme, func(t *testing.T) {
			onRoutes(t, allRoutes, func(t *testing.T, via route) {
				through := func(password string) result {
					ln := listen(t)
					r := start(t, setup{route: via, handler: echo, upstream: func(o *upstream.Options) {
						o.Proxy = must(upstream.ParseProxy(scheme + "://me:" + password + "@" + ln.Addr().String()))
					}})
					serveScript(t, ln, func(w *wire) { mock(w, r.origin) })
					return r.do("POST", "/a%2Fb", strings.NewReader("x"))
				}
				through("p%40ss").is(200, "POST /a%2Fb x")
				if got := through("wrong").fails(502, "", "upstream proxy"); strings.Contains(got.body, "wrong") {
					t.Errorf("the answer has the password: %s", got.body)
				}
			})
		})
	}
}

func TestAnHTTPProxyGetsAbsoluteTargetsAndTheGuardStillHolds(t *testing.T) {
	t.Parallel()
	for allowed, network := range map[bool]string{true: "127.0.0.0/8", false: "192.0.2.0/24"} {
		ln := listen(t)
		serveScript(t, ln, reflectTarget(route{}))
		r := start(t, setup{upstream: func(o *upstream.Options) {
			o.Proxy, o.AllowNetworks = must(upstream.ParseProxy("http://"+ln.Addr().String())), []netip.Prefix{netip.MustParsePrefix(network)}
		}})
		target := "http://" + r.origin.Addr().String() + "//100%"
		if got := r.answer(r.dial().say("GET " + target + " HTTP/1.1\r\nHost: x\r\n\r\n")); allowed {
			got.is(200, "hello").has("X-Target", target)
		} else {
			got.fails(403, upstream.Forbidden, "")
		}
	}
}
