package proxy

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spidergate/spidergate/proxy/upstream"
)

const (
	okHead    = "HTTP/1.1 200 OK\r\n"
	fileHead  = okHead + "Content-Type: image/png\r\n"
	pageHead  = okHead + "Content-Type: text/html\r\n"
	chunked   = "Transfer-Encoding: chunked\r\n\r\n"
	helloBody = "Content-Length: 5\r\n\r\nhello"
)

// answering is an origin that gives one answer on each connection, and then does as told.
func answering(text string, then func(*wire)) func(*wire) {
	return func(w *wire) {
		w.head()
		if w.say(text); then != nil {
			then(w)
		}
	}
}

func stall(w *wire) { w.awaitClose() }

func TestSloppyResponsesPass(t *testing.T) {
	for name, c := range map[string]struct {
		answer  string
		status  int
		headers []string
	}{
		"bare line feeds":         {"HTTP/1.1 200 OK\nX-A: 1\nContent-Length: 5\n\nhello", 200, []string{"X-A", "1"}},
		"no reason":               {"HTTP/1.1 200\r\n" + helloBody, 200, nil},
		"blank lines first":       {"\r\n\r\n" + okHead + helloBody, 200, nil},
		"HTTP/1.0 to the close":   {"HTTP/1.0 200 OK\r\n\r\nhello", 200, []string{"Content-Type", ""}},
		"space before the colon":  {okHead + "X-A : 1\r\n" + helloBody, 200, []string{"X-A", "1"}},
		"a line that is no field": {okHead + "junk\r\nBad Name: 1\r\nX-A: 1\r\n" + helloBody, 200, []string{"X-A", "1"}},
		"a folded field":          {okHead + "X-A: 1\r\n 2\r\n" + helloBody, 200, []string{"X-A", "1 2"}},
		"controls in a value":     {okHead + "X-A: 1\x002\r3\r\n" + helloBody, 200, []string{"X-A", "1 2 3"}},
		"a repeated length":       {okHead + "Content-Length: 5, 5\r\n" + helloBody, 200, []string{"Content-Length", "5"}},
		"a length and chunks":     {fileHead + "Content-Length: 99\r\n" + chunked + "5\r\nhello\r\n0\r\n\r\n", 200, nil},
		"sloppy chunks":           {fileHead + chunked + "02 ;a=b\nhe\n3\r\nllo\r\n000\r\nX-T: 1\r\n\r\n", 200, nil},
		"no end to the trailers":  {fileHead + chunked + "5\r\nhello\r\n0\r\n", 200, nil},
		"more than the length":    {okHead + helloBody + " and more", 200, nil},
		"interim responses":       {"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\n" + okHead + helloBody, 200, []string{"Link", ""}},
		"status 999":              {"HTTP/1.1 999 No\r\n" + helloBody, 999, nil},
		"an upgrade with a 426":   {"HTTP/1.1 426 Up\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" + helloBody, 426, []string{"Upgrade", ""}},
		"fields for one hop or us": {okHead + "Connection: X-A\r\nX-A: 1\r\nKeep-Alive: 5\r\nAlt-Svc: h3=\":443\"\r\nSpidergate-Depth: 9\r\nspidergate-blocked-by: x\r\nSet-Cookie: a\r\nSet-Cookie: b\r\n" + helloBody, 200,
			[]string{"X-A", "", "Keep-Alive", "", "Alt-Svc", "", depthHeader, "0", blockedByHeader, "", "Set-Cookie", "a|b", "Via", ""}},
	} {
		t.Run(name, func(t *testing.T) {
			onRoutes(t, http1Origins, func(t *testing.T, via route) {
				r := start(t, setup{route: via, script: answering(c.answer, nil), settings: settings{"HTTPERROR_ALLOW_ALL": true}})
				r.get("/").is(c.status, "hello").has(c.headers...)
			})
		})
	}
}

func TestFailuresSayWhatHappened(t *testing.T) {
	for name, c := range map[string]struct {
		script             func(*wire)
		status             int
		errorType, mention string
	}{
		"closes unasked":            {answering("", nil), 502, "connection_terminated", ""},
		"resets":                    {answering("", (*wire).reset), 502, "connection_terminated", ""},
		"says nothing":              {answering("", stall), 504, "http_response_timeout", "DOWNLOAD_TIMEOUT"},
		"closes within the head":    {answering(okHead+"X-A", nil), 502, "http_response_incomplete", ""},
		"stalls within the head":    {answering(okHead+"X-A", stall), 504, "http_response_timeout", ""},
		"is not HTTP":               {answering("SSH-2.0-OpenSSH\r\n", stall), 502, "http_protocol_error", "not HTTP"},
		"has a status of 4 digits":  {answering("HTTP/1.1 2000 OK\r\n\r\n", nil), 502, "http_protocol_error", "status line"},
		"has status 099":            {answering("HTTP/1.1 099 OK\r\n\r\n", nil), 502, "http_protocol_error", "status line"},
		"has two lengths":           {answering(okHead+"Content-Length: 4\r\n"+helloBody, nil), 502, "http_protocol_error", "Content-Length"},
		"has a negative length":     {answering(okHead+"Content-Length: -5\r\n\r\n", nil), 502, "http_protocol_error", "Content-Length"},
		"has a transfer coding":     {answering(okHead+"Transfer-Encoding: gzip, chunked\r\n\r\n", nil), 502, "http_response_transfer_coding", "gzip"},
		"has a huge head":           {answering(okHead+strings.Repeat("X-A: 1\r\n", 40_000), nil), 502, "http_response_header_section_size", "limits.header_bytes"},
		"is interim for ever":       {answering(strings.Repeat("HTTP/1.1 100 Go\r\n\r\n", 200), stall), 502, "http_protocol_error", "interim"},
		"switches unasked":          {answering("HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n", stall), 502, "http_protocol_error", "unasked"},
		"cuts a page short":         {answering(pageHead+"Content-Length: 99\r\n\r\n<p>", nil), 502, "http_response_incomplete", "96 bytes short"},
		"stalls within a page":      {answering(pageHead+"Content-Length: 99\r\n\r\n<p>", stall), 504, "http_response_timeout", ""},
		"has a bad chunk in a page": {answering(pageHead+chunked+"3\r\n<p>\r\nzz\r\n", stall), 502, "http_response_incomplete", "zz"},
		"dribbles a page for ever": {answering(pageHead+"\r\n", func(w *wire) {
			for _, err := w.Write([]byte("x")); err == nil; _, err = w.Write([]byte("x")) {
				<-time.After(brief / 10)
			}
		}), 504, "http_response_timeout", ""},
	} {
		t.Run(name, func(t *testing.T) {
			onRoutes(t, http1Origins, func(t *testing.T, via route) {
				s := setup{route: via, script: c.script}
				if c.status == http.StatusGatewayTimeout {
					s.settings = settings{"DOWNLOAD_TIMEOUT": brief.Seconds()}
				}
				start(t, s).get("/").fails(c.status, c.errorType, c.mention).has(depthHeader, "0")
			})
		})
	}
}

func TestACutBodyNeverLooksComplete(t *testing.T) {
	for name, c := range map[string]struct {
		answer string
		then   func(*wire)
	}{
		"short of its length":   {fileHead + "Content-Length: 99\r\n\r\nhello", nil},
		"before any of it":      {fileHead + "Content-Length: 99\r\n\r\n", nil},
		"no last chunk":         {fileHead + chunked + "5\r\nhello\r\n", nil},
		"within a chunk":        {fileHead + chunked + "9\r\nhello", nil},
		"a chunk too long":      {fileHead + chunked + "2\r\nhello\r\n0\r\n\r\n", nil},
		"a size that overflows": {fileHead + chunked + "5\r\nhello\r\n10000000000000000\r\n\r\n", nil},
		"a stall":               {fileHead + chunked + "5\r\nhello\r\n", stall},
	} {
		t.Run(name, func(t *testing.T) {
			onRoutes(t, http1Origins, func(t *testing.T, via route) {
				r := start(t, setup{route: via, script: answering(c.answer, c.then), settings: settings{"DOWNLOAD_TIMEOUT": 3 * brief.Seconds()}})
				r.get("/").isCut()
				if via.crawler == plain { // its bodies end with the connection, so only a reset can tell
					if resp, err := http.ReadResponse(r.raw("GET @@/ HTTP/1.0\r\n\r\n").reader, nil); err == nil {
						r.read(resp).isCut()
					}
				}
			})
		})
	}
}

func TestAbortedHandlers(t *testing.T) {
	onRoutes(t, allRoutes, func(t *testing.T, via route) {
		r := start(t, setup{route: via, handler: func(w http.ResponseWriter, req *http.Request) {
			if kind := req.URL.Query().Get("type"); kind != "" {
				w.Header().Set("Content-Type", kind)
				_, _ = io.WriteString(w, "<p>hello")
				w.(http.Flusher).Flush()
			}
			panic(http.ErrAbortHandler)
		}})
		early, late := "connection_terminated", "http_response_incomplete"
		if via.origin == http2TLS {
			early, late = "http_protocol_error", "http_protocol_error"
		}
		r.get("/").fails(502, early, "")
		r.get("/?type=text/html").fails(502, late, "")
		r.get("/?type=image/png").isCut()
	})
}

func TestUnreachableOrigins(t *testing.T) {
	t.Parallel()
	secured := route{http1TLS, http1TLS}
	r := start(t, setup{route: secured})
	r.origin.Close()
	r.get("/").fails(502, "connection_refused", "")

	r = start(t, setup{route: secured, upstream: func(o *upstream.Options) { o.RootCAs = trusting(proxyCA) }})
	if got := r.get("/").fails(502, "tls_certificate_error", "unknown authority"); !strings.Contains(got.body, "upstream.ca_file") {
		t.Errorf("got %s, want the remedy", got.body)
	}
	raw := route{http1TLS, plain}
	start(t, setup{route: raw, script: func(w *wire) {
		_ = tls.Server(w, &tls.Config{Certificates: []tls.Certificate{*must(originCA.Leaf("other.test"))}}).Handshake()
	}}).get("/").fails(502, "tls_certificate_error", "other.test")
	start(t, setup{route: raw, script: func(w *wire) { stall(w.say(okHead + helloBody)) }}).get("/").fails(502, "tls_protocol_error", "")
	start(t, setup{route: raw, script: func(w *wire) { _ = tls.Server(w, &tls.Config{}).Handshake() }}).get("/").fails(502, "tls_alert_received", "")
	start(t, setup{route: raw, script: stall, upstream: func(o *upstream.Options) { o.ConnectTimeout = brief }}).
		get("/").fails(504, "connection_timeout", "limits.connect_timeout")
}

func TestHTTP2OriginHeads(t *testing.T) {
	t.Parallel()
	r := start(t, setup{route: route{http1TLS, http2TLS}, limits: func(l *Limits) { l.HeaderBytes = 8 << 10 },
		handler: func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("Content-Type", "image/png")
			for i := 0; i < 10 && req.URL.Path == "/huge"; i++ {
				w.Header().Add("X-A", strings.Repeat("a", 1<<10))
			}
			w.WriteHeader(http.StatusEarlyHints)
			w.(http.Flusher).Flush()
			_, _ = io.WriteString(w, req.Proto)
			w.Header().Set(http.TrailerPrefix+blockedByHeader, "origin")
		}})
	if got := r.get("/").is(200, "HTTP/2.0"); len(got.Trailer) > 0 {
		t.Errorf("got the trailers %v, want none", got.Trailer)
	}
	r.get("/huge").fails(502, "http_response_header_section_size", "limits.header_bytes")
}

func TestAConnectionNeverCarriesTheWrongResponse(t *testing.T) {
	const wrong = okHead + "Content-Length: 5\r\n\r\nwrong"
	announce := fmt.Sprintf("Content-Length: %d\r\n\r\n", len(wrong))
	for name, c := range map[string]struct {
		method, first string
		late          string // sent only once the next request has come
	}{
		"a body on HEAD":      {"HEAD", okHead + announce + wrong, ""},
		"a late body on HEAD": {"HEAD", okHead + "Content-Length: 5\r\n\r\n", "wrong"},
		"a late body on 204":  {"GET", "HTTP/1.1 204 None\r\n" + announce, wrong},
		"a late body on 304":  {"GET", "HTTP/1.1 304 Same\r\n" + announce, wrong},
		"two responses":       {"GET", okHead + helloBody + wrong, ""},
		"a length too short":  {"GET", okHead + helloBody, " world"},
		"a length and chunks": {"GET", okHead + "Content-Length: 50\r\n" + chunked + "0\r\n\r\n", wrong},
		"closed on reuse":     {"GET", okHead + helloBody, ""},
		"filtered unread":     {"GET", "HTTP/1.1 404 No\r\nContent-Type: text/html\r\n" + announce, wrong},
	} {
		t.Run(name, func(t *testing.T) {
			onRoutes(t, http1Origins, func(t *testing.T, via route) {
				r := start(t, setup{route: via, script: func(w *wire) {
					if strings.Contains(w.head(), "/second") {
						w.say(okHead + "Content-Length: 5\r\n\r\nright")
					} else if w.say(c.first).head() != "" {
						w.say(c.late)
					}
				}})
				if got := r.do(c.method, "/first", nil); got.err != nil || got.StatusCode >= 500 {
					t.Errorf("got %d and %v for the first", got.StatusCode, got.err)
				}
				r.get("/second").is(200, "right")
			})
		})
	}
}

func TestAPostIsNeverRepeated(t *testing.T) {
	t.Parallel()
	var posts atomic.Int32
	r := start(t, setup{script: func(w *wire) {
		for strings.HasPrefix(w.head(), "GET") {
			w.say(okHead + helloBody)
		}
		posts.Add(1)
	}})
	r.get("/").is(200, "hello")
	if r.do("POST", "/", nil).fails(502, "connection_terminated", ""); posts.Load() != 1 {
		t.Errorf("the origin got %d POSTs, want 1", posts.Load())
	}
}

func TestOriginConnectionsAreReused(t *testing.T) {
	onRoutes(t, allRoutes, func(t *testing.T, via route) {
		r := start(t, setup{route: via, handler: func(w http.ResponseWriter, req *http.Request) {
			w.Header().Set("X-Peer", req.RemoteAddr)
			w.Header().Set("Content-Type", "image/png")
			_, _ = w.Write(make([]byte, len(req.URL.Path)*len(req.URL.Path)*2000))
		}})
		peer := r.get("/").Header.Get("X-Peer")
		for _, path := range []string{"/", "/chunked", "/a-long-chunked-body", "/"} {
			req := r.request("GET", path, nil)
			req.Close = true
			r.read(r.open(req)).is(200, string(make([]byte, len(path)*len(path)*2000))).has("X-Peer", peer)
		}
	})
}

func TestARedirectLoopEnds(t *testing.T) {
	t.Parallel()
	r := start(t, setup{handler: func(w http.ResponseWriter, req *http.Request) {
		http.Redirect(w, req, req.URL.Path+"x", http.StatusFound)
	}})
	got, hops := r.get("/"), 0
	for ; got.StatusCode == http.StatusFound && hops < 50; hops++ {
		got = r.get(got.Header.Get("Location"))
	}
	if got.fails(403, requestDenied, "REDIRECT_MAX_TIMES"); hops != 21 {
		t.Errorf("got %d redirects, want 21", hops)
	}
}
