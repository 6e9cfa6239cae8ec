package proxy

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

func echo(w http.ResponseWriter, req *http.Request) {
	body, _ := io.ReadAll(req.Body)
	w.Header().Set("Content-Type", "application/x-echo")
	fmt.Fprintf(w, "%s %s %s", req.Method, req.RequestURI, body)
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestMethodsAndBodies(t *testing.T) {
	large := string(noise(1 << 20))
	onRoutes(t, allRoutes, func(t *testing.T, via route) {
		r := start(t, setup{route: via, handler: echo})
		for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "PROPFIND"} {
			r.do(method, "/a?b", nil).is(200, method+" /a?b ")
			r.do(method, "/", strings.NewReader("x")).is(200, method+" / x")
		}
		r.do("HEAD", "/", nil).is(200, "").has("Content-Length", "7")
		r.do("POST", "/", strings.NewReader(large)).is(200, "POST / "+large)
		r.do("POST", "/", io.MultiReader(strings.NewReader(large))).is(200, "POST / "+large)
	})
}

// reflectTarget is an origin that answers with the target as it came, which net/http's might refuse.
func reflectTarget(via route) func(*wire) {
	if via.origin != http2TLS {
		return func(w *wire) {
			for head := w.head(); head != ""; head = w.head() {
				w.say(okHead + "X-Target: " + strings.Split(head, " ")[1] + "\r\n" + helloBody)
			}
		}
	}
	return func(w *wire) {
		_, _ = w.reader.Discard(len(http2.ClientPreface))
		peer := newFrames(w)
		for headers := peer.nextHeaders(); headers != nil; headers = peer.nextHeaders() {
			peer.sendHeaders(headers.StreamID, ":status", "200", "x-target", headers.PseudoValue("path"))
		}
	}
}

// frames speaks HTTP/2 by hand.
type frames struct {
	*http2.Framer
	block   bytes.Buffer
	encoder *hpack.Encoder
}

func newFrames(conn io.ReadWriter) *frames {
	f := &frames{Framer: http2.NewFramer(conn, conn)}
	f.encoder, f.ReadMetaHeaders = hpack.NewEncoder(&f.block), hpack.NewDecoder(headerTableSize, nil)
	_ = f.WriteSettings()
	return f
}

func (f *frames) sendHeaders(stream uint32, fields ...string) {
	f.block.Reset()
	for i := 0; i < len(fields); i += 2 {
		_ = f.encoder.WriteField(hpack.HeaderField{Name: fields[i], Value: fields[i+1]})
	}
	_ = f.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: f.block.Bytes(), EndStream: true, EndHeaders: true})
}

// nextHeaders returns nil at the end of the connection or of a stream.
func (f *frames) nextHeaders() *http2.MetaHeadersFrame {
	for frame, err := f.ReadFrame(); err == nil; frame, err = f.ReadFrame() {
		switch frame := frame.(type) {
		case *http2.MetaHeadersFrame:
			return frame
		case *http2.RSTStreamFrame:
			return nil
		}
	}
	return nil
}

// sendTarget returns the status, and the target that the origin saw.
func (r *rig) sendTarget(method, target, host string) (status, seen string) {
	if r.crawler != http2TLS {
		w := r.raw(method + " @@" + target + " HTTP/1.1\r\nHost: " + host + "\r\n\r\n")
		defer w.Close()
		got := r.answer(w)
		return got.Status[:3], got.Header.Get("X-Target")
	}
	w := secure(r.tunnel("site.test:443").Conn, "site.test", "h2").say(http2.ClientPreface)
	defer w.Close()
	peer := newFrames(w)
	peer.sendHeaders(1, ":method", method, ":scheme", "https", ":authority", host, ":path", target)
	headers := peer.nextHeaders()
	if headers == nil {
		return "reset", ""
	}
	for _, field := range headers.Fields {
		if field.Name == "x-target" {
			seen = field.Value
		}
	}
	return headers.PseudoValue("status"), seen
}

func TestTargetsPassByteForByte(t *testing.T) {
	onRoutes(t, allRoutes, func(t *testing.T, via route) {
		r := start(t, setup{route: via, script: reflectTarget(via)})
		for _, target := range []string{"/", "/100%", "/a%zzb?c=%", "/o%2Fn|x", "/^[]{}`\"<>", "/caf\xc3\xa9", "/\xe9?\xff", "//a//b", "//", "//a%",
			"/a/../b/./", "/a?", "/?a=b&&c=%41+;", `/a\b`, "/@x:y", "/%7e%7E", "/http://other.test/"} {
			if status, seen := r.sendTarget("GET", target, "site.test"); status != "200" || seen != target {
				t.Errorf("%q: got %s and %q", target, status, seen)
			}
		}
		if status, seen := r.sendTarget("GET", "/a#b%", "user:pw@site.test"); status != "200" || seen != "/a" {
			t.Errorf("user info in Host and a fragment: got %s and %q", status, seen)
		}
		for _, line := range [][2]string{{"GET", "/a HTTP/1.1 b"}, {"GET /b", "/a"}, {"GET", "/a\tb%"}} {
			if status, seen := r.sendTarget(line[0], line[1], "site.test"); status != "400" && status != "reset" {
				t.Errorf("%q would split a request line: got %s and %q, want a refusal", line, status, seen)
			}
		}
	})
}

func TestOriginsSeeNothingOfTheProxy(t *testing.T) {
	onRoutes(t, allRoutes, func(t *testing.T, via route) {
		r := start(t, setup{route: via, handler: func(w http.ResponseWriter, req *http.Request) { _ = req.Header.Write(w) }})
		r.client = r.clientAs(url.UserPassword("news", "secret"), r.address)
		headers := []string{"User-Agent", "", "Spidergate-Meta", "{}", "Spidergate-Other", "1", "Proxy-Authorization", "Basic bmV3czp4", "Te", "trailers",
			"Accept-Encoding", "gzip, sdch, br;q=0.5", "Cookie", "a=b"}
		if via.crawler != http2TLS {
			headers = append(headers, "Connection", "X-Hop", "X-Hop", "1", "Proxy-Connection", "keep-alive", "Keep-Alive", "5")
		}
		r.get("/", headers...).is(200, "Accept-Encoding: gzip, br;q=0.5\r\nCookie: a=b\r\n")
		r.get("/", "User-Agent", "").is(200, "")
	})
}

func TestHTTP1Framing(t *testing.T) {
	const host = " HTTP/1.1\r\nHost: site.test\r\n"
	const smuggled = "GET @@/smuggled" + host + "\r\n"
	for name, c := range map[string]struct {
		sent   string
		want   []string // a status, or the echo of a 200
		closes bool
	}{
		"pipelined": {"GET @@/1%" + host + "\r\nPOST @@/2" + host + "Content-Length: 2\r\n\r\nab\r\nGET @@/3%" + host + "\r\n",
			[]string{"GET /1% ", "POST /2 ab", "GET /3% "}, false},
		"chunks in a pipeline":   {"GET @@/1" + host + "\r\nPOST @@/2" + host + chunked + "1\r\na\r\n0\r\n\r\n", []string{"GET /1 ", "POST /2 a"}, true},
		"HTTP/1.0":               {"GET @@/ HTTP/1.0\r\n\r\n", []string{"GET / "}, true},
		"HTTP/1.0 kept alive":    {"GET @@/1 HTTP/1.0\r\nConnection: keep-alive\r\n\r\nGET @@/2 HTTP/1.0\r\n\r\n", []string{"GET /1 ", "GET /2 "}, true},
		"bare line feeds":        {"GET @@/% HTTP/1.1\nHost: site.test\n\n", []string{"GET /% "}, false},
		"a body like a head":     {"POST @@/" + host + "Content-Length: 19\r\n\r\nGET /% HTTP/1.1\r\n\r\n", []string{"POST / GET /% HTTP/1.1\r\n\r\n"}, false},
		"a length and chunks":    {"POST @@/" + host + "Content-Length: 4\r\n" + chunked + "0\r\n\r\n" + smuggled, []string{"POST / "}, true},
		"two lengths":            {"POST @@/" + host + "Content-Length: 0\r\nContent-Length: 9\r\n\r\n" + smuggled, []string{"400"}, true},
		"a signed length":        {"POST @@/" + host + "Content-Length: +1\r\n\r\n" + smuggled, []string{"400"}, true},
		"a space before a colon": {"POST @@/" + host + "Content-Length : 1\r\n\r\n" + smuggled, []string{"400"}, true},
		"an unknown coding":      {"POST @@/" + host + "Transfer-Encoding: xchunked\r\n\r\n" + smuggled, []string{"501"}, true},
		"chunks in HTTP/1.0":     {"POST @@/ HTTP/1.0\r\nConnection: keep-alive\r\n" + chunked + "1\r\na\r\n0\r\n\r\n", []string{"400"}, true},
		"a bad chunk":            {"POST @@/" + host + chunked + "zz\r\n" + smuggled, []string{"400"}, true},
		"not HTTP":               {"SSH-2.0-OpenSSH_9\r\n", []string{"400"}, true},
		"binary":                 {"\x00\x01\x02", []string{"400"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			onRoutes(t, http1Crawlers[:2], func(t *testing.T, via route) {
				r := start(t, setup{route: via, script: func(w *wire) {
					for head := w.head(); head != ""; head = w.head() {
						method, target := strings.Fields(head)[0], strings.Fields(head)[1]
						w.reader = newWire(readerConn{w.Conn, io.MultiReader(strings.NewReader(strings.Replace(head, target, "/", 1)), w.reader)}).reader
						body, err := io.ReadAll(must(http.ReadRequest(w.reader)).Body)
						if text := method + " " + target + " " + string(body); err == nil {
							w.say(fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", fileHead, len(text), text))
						}
					}
				}})
				w := r.raw(c.sent)
				for _, want := range c.want {
					if got := r.answer(w); got.body != want && got.Status[:3] != want {
						t.Errorf("got %s %q, want %q", got.Status, got.body, want)
					}
				}
				if c.closes {
					if rest, _ := w.reader.Peek(1); len(rest) > 0 || !w.awaitClose() {
						t.Errorf("got %q, want the connection closed", rest)
					}
				}
			})
		})
	}
}

type readerConn struct {
	net.Conn
	reader io.Reader
}

func (c readerConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

func TestHTTP10GetsNoChunks(t *testing.T) {
	onRoutes(t, http1Crawlers, func(t *testing.T, via route) {
		r := start(t, setup{route: via, handler: func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(noise(100_000)) }})
		if got := r.answer(r.raw("GET @@/ HTTP/1.0\r\n\r\n")).is(200, string(noise(100_000))); got.TransferEncoding != nil {
			t.Errorf("got %v, want no transfer coding", got.TransferEncoding)
		}
	})
}

func TestExpectContinue(t *testing.T) {
	onRoutes(t, http1Crawlers, func(t *testing.T, via route) {
		r := start(t, setup{route: via, handler: echo, settings: settings{"URLLENGTH_LIMIT": 30}})
		const rest = " HTTP/1.1\r\nHost: site.test\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n"
		w := r.raw("PUT @@/" + rest)
		r.answer(w).is(100, "")
		r.answer(w.say("ab")).is(200, "PUT / ab")
		r.answer(r.raw("PUT @@/a-path-past-the-limit"+rest)).fails(403, requestDenied, "URLLENGTH_LIMIT")
	})
}

func TestTheConnectTargetPicksTheOrigin(t *testing.T) {
	t.Parallel()
	r := start(t, setup{route: route{http1TLS, http1TLS}, settings: settings{"ALLOWED_DOMAINS": "site.test"},
		handler: func(w http.ResponseWriter, req *http.Request) {
			_, _ = io.WriteString(w, req.TLS.ServerName+" "+req.Host)
		}})
	ask := func(connect, sni, target, host string) result {
		return r.answer(secure(r.tunnel(connect).Conn, sni).say("GET " + target + " HTTP/1.1\r\nHost: " + host + "\r\n\r\n"))
	}
	ask("site.test:443", "other.test", "/", "SITE.test:443").is(200, "site.test site.test")
	ask("site.test:443", "site.test", "/", "other.test").fails(421, "http_request_error", "other.test")
	ask("site.test:443", "site.test", "/", "site.test:8443").fails(421, "http_request_error", "8443")
	ask("site.test:443", "site.test", "https://other.test/", "site.test").fails(421, "http_request_error", "other.test")
	ask("other.test:443", "site.test", "/", "site.test").fails(421, "http_request_error", "site.test")
	ask("other.test:443", "other.test", "/", "other.test").fails(403, requestDenied, "other.test").has(blockedByHeader, "offsite")
	for _, target := range []string{"site.test", "site.test:0", "site.test:99999", ":443", "site.test:443/a", "site.test@other.test:443"} {
		if got := r.answer(r.dial().say("CONNECT " + target + " HTTP/1.1\r\nHost: x\r\n\r\n")); got.StatusCode != http.StatusBadRequest {
			t.Errorf("CONNECT %s: got %d, want 400", target, got.StatusCode)
		}
	}
}

// eagerConn sends a CONNECT in the same write as the first bytes of the tunnel.
type eagerConn struct {
	*wire
	connect  string
	answered bool
}

func (c *eagerConn) Write(p []byte) (int, error) {
	c.say(c.connect + string(p))
	c.connect = ""
	return len(p), nil
}

func (c *eagerConn) Read(p []byte) (int, error) {
	if !c.answered {
		c.answered = c.head() != ""
	}
	return c.wire.Read(p)
}

func TestTunnelContents(t *testing.T) {
	t.Parallel()
	const get = "GET /a HTTP/1.1\r\nHost: site.test\r\n\r\n"
	r := start(t, setup{route: route{http1TLS, http1TLS}, handler: echo})
	eager := &eagerConn{wire: r.dial(), connect: "CONNECT site.test:443 HTTP/1.1\r\nHost: site.test\r\n\r\n"}
	r.answer(secure(eager, "site.test").say(get)).is(200, "GET /a ")
	r.answer(r.raw("CONNECT other.test:443 HTTP/1.1\r\nHost: site.test\r\n\r\n")).fails(400, "http_request_error", "inside a tunnel")
	r.answer(r.dial().say(get)).fails(400, "http_request_error", "this is a proxy")
	r.answer(r.dial().say("GET ftp://site.test/ HTTP/1.1\r\nHost: site.test\r\n\r\n")).fails(400, "http_request_error", "http or https")
	if !r.tunnel("site.test:443").say("\x16\x03\x01\x00\x04\xff\x00\x00\x00").awaitClose() {
		t.Error("a tunnel with a bad handshake stays open")
	}

	r = start(t, setup{handler: echo})
	r.answer(r.tunnel("site.test:80").say(get)).is(200, "GET /a ")
	r.answer(r.raw("GET @@ HTTP/1.1\r\nHost: site.test:80\r\n\r\n")).is(200, "GET / ")
	if got := r.answer(r.tunnel("site.test:80").say("SSH-2.0-OpenSSH_9\r\n")); got.StatusCode != http.StatusBadRequest {
		t.Errorf("got %d for SSH in a tunnel, want 400", got.StatusCode)
	}
}
