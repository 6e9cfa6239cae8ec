package proxy

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
)

func TestAHangUpEndsTheOriginsRequest(t *testing.T) {
	for _, stage := range []string{"", "text/html", "image/png", "text/event-stream"} {
		t.Run("after "+stage, func(t *testing.T) {
			onRoutes(t, allRoutes, func(t *testing.T, via route) {
				ctx, hangUp := context.WithCancel(t.Context())
				ended := make(chan struct{})
				r := start(t, setup{route: via, handler: func(w http.ResponseWriter, req *http.Request) {
					if stage != "" {
						w.Header().Set("Content-Type", stage)
						_, _ = w.Write(noise(200_000))
						w.(http.Flusher).Flush()
					}
					hangUp()
					<-req.Context().Done()
					close(ended)
				}})
				if resp, err := r.client.Do(r.request("GET", "/", nil).WithContext(ctx)); err == nil {
					r.read(resp)
				}
				await(t, ended, "the origin's request to end")
			})
		})
	}
}

func await[T any](t *testing.T, event <-chan T, what string) (value T) {
	t.Helper()
	select {
	case value = <-event:
	case <-time.After(patience):
		t.Fatalf("waited in vain for %s", what)
	}
	return value
}

func briefClientTimeout(l *Limits) { l.ClientTimeout = brief }

func TestStalledCrawlersAreDropped(t *testing.T) {
	t.Parallel()
	r := start(t, setup{handler: func(http.ResponseWriter, *http.Request) {}, limits: func(l *Limits) { l.ClientTimeout, l.IdleTimeout = brief, brief }})
	const get = "GET @@/ HTTP/1.1\r\nHost: site.test\r\n"
	for name, w := range map[string]*wire{
		"silent":             r.dial(),
		"within a head":      r.raw(get),
		"idle":               r.raw(get + "\r\n"),
		"in an unread body":  r.raw(get + "Content-Length: 9\r\n\r\na"),
		"in a refused body":  r.raw(get + "Spidergate-Meta: x\r\nContent-Length: 9\r\n\r\na"),
		"in a silent tunnel": r.tunnel("site.test:443"),
		"within a handshake": r.tunnel("site.test:443").say("\x16\x03"),
		"idle in HTTP/2":     secure(r.tunnel("site.test:443").Conn, "site.test", "h2").say(http2.ClientPreface),
	} {
		if !w.awaitClose() {
			t.Errorf("a crawler that is %s is never dropped", name)
		}
	}
}

func TestAnEarlyAnswerDoesNotWaitForTheUpload(t *testing.T) {
	t.Parallel()
	r := start(t, setup{script: answering(okHead+helloBody, stall), limits: briefClientTimeout})
	w := r.raw("POST @@/ HTTP/1.1\r\nHost: site.test\r\nContent-Length: 9\r\n\r\na")
	if r.answer(w).is(200, "hello"); !w.awaitClose() {
		t.Error("the connection stays open for ever")
	}
}

func TestAStalledUploadGets408(t *testing.T) {
	onRoutes(t, allRoutes, func(t *testing.T, via route) {
		r := start(t, setup{route: via, handler: echo, limits: func(l *Limits) { l.ClientTimeout = 3 * brief }})
		body, sender := io.Pipe()
		defer sender.Close()
		go func() { _, _ = io.WriteString(sender, "a") }()
		r.do("POST", "/", body).fails(408, "http_request_error", "limits.client_timeout")
	})
}

func TestAStalledReaderIsDropped(t *testing.T) {
	onRoutes(t, allRoutes, func(t *testing.T, via route) {
		ended := make(chan struct{})
		r := start(t, setup{route: via, limits: func(l *Limits) { l.ClientTimeout = 3 * brief }, handler: func(w http.ResponseWriter, _ *http.Request) {
			defer close(ended)
			_, _ = io.Copy(w, rand.NewChaCha8([32]byte{}))
		}})
		resp := r.open(r.request("GET", "/", nil))
		await(t, ended, "the origin's request to end")
		r.read(resp).isCut()
	})
}

// Each side is slower in all than the other's timeout, and must not be blamed for that.
func TestSlownessIsChargedToTheRightSide(t *testing.T) {
	const timeout = 3 * brief
	onRoutes(t, allRoutes, func(t *testing.T, via route) {
		upload := noise(24 << 20)
		r := start(t, setup{route: via, limits: func(l *Limits) { l.ClientTimeout = timeout }, handler: func(w http.ResponseWriter, req *http.Request) {
			<-time.After(timeout + brief)
			sum := sha256.New()
			_, _ = io.Copy(sum, req.Body)
			_, _ = w.Write(sum.Sum(nil))
		}})
		sum := sha256.Sum256(upload)
		r.do("POST", "/", bytes.NewReader(upload)).is(200, string(sum[:]))

		r = start(t, setup{route: via, handler: echo, settings: settings{"DOWNLOAD_TIMEOUT": timeout.Seconds()}})
		body, sender := io.Pipe()
		time.AfterFunc(timeout+brief, func() { _, _ = io.WriteString(sender, "late"); sender.Close() })
		r.do("POST", "/", io.MultiReader(strings.NewReader("a "), body)).is(200, "POST / a late")
	})
}

func TestOnlyARejectionOfTheCAIsLogged(t *testing.T) {
	t.Parallel()
	const advice = "have it trust the ca_file"
	r := start(t, setup{route: route{http1TLS, http1TLS}, handler: echo})
	r.tunnel("site.test:443").say("\x16\x03\x01").Close()
	probe, _ := r.connect()
	if err := probe.Conn.(*tls.Conn).Handshake(); err != nil {
		t.Fatal(err)
	}
	probe.Close()
	r.get("/").is(200, "GET / ")
	if <-time.After(distrustWindow + brief); strings.Contains(r.logged(), advice) {
		t.Fatalf("a dropped tunnel and a probe are logged: %s", r.logged())
	}
	for range 3 {
		w := r.tunnel("site.test:443")
		_ = tls.Client(w.Conn, &tls.Config{ServerName: "site.test", RootCAs: trusting(originCA)}).Handshake()
		w.awaitClose()
	}
	if got := strings.Count(r.logged(), advice); got != 1 {
		t.Errorf("got %d lines, want 1: %s", got, r.logged())
	}
}

func TestTheEnvironmentsProxyIsIgnored(t *testing.T) {
	decoy := "http://" + listen(t).Addr().String()
	t.Setenv("HTTP_PROXY", decoy)
	t.Setenv("HTTPS_PROXY", decoy)
	for _, via := range allRoutes {
		start(t, setup{route: via, handler: echo}).get("/").is(200, "GET / ")
	}
}

func TestWatchingForAHangUpLosesNoRequest(t *testing.T) {
	onRoutes(t, http1Crawlers, func(t *testing.T, via route) {
		arrived := make(chan struct{}, 1)
		r := start(t, setup{route: via, handler: func(w http.ResponseWriter, req *http.Request) {
			if req.URL.Path == "/slow" {
				arrived <- struct{}{}
				time.Sleep(2 * hangUpDelay) // the watch starts only on a request that lasts
			}
			_, _ = io.WriteString(w, req.URL.Path)
		}})
		w, prefix := r.connect()
		head := func(path, padding string) string {
			return "GET " + prefix + path + " HTTP/1.1\r\nHost: site.test\r\nX-Padding: " + padding + "\r\n\r\n"
		}
		for _, early := range []int{0, 5, len(head("/next", ""))} {
			w.say(head("/slow", ""))
			await(t, arrived, "the slow request")
			r.answer(w.say(head("/next", "")[:early])).is(200, "/slow")
			r.answer(w.say(head("/next", "")[early:])).is(200, "/next")
		}
		// Some of these leave net/http's buffer with room for one byte, which is how its own watch reads.
		for size := 4000; size < 4100; size++ {
			r.answer(w.say(head("/long", strings.Repeat("x", size)))).is(200, "/long")
		}
	})
}
