package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/spidergate/spidergate/policy"
)

// stepwise sends its head, and then a word for each value of next.
func stepwise(next <-chan string) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", req.URL.RawQuery)
		for {
			w.(http.Flusher).Flush()
			select {
			case word, ok := <-next:
				if _, _ = io.WriteString(w, word); !ok {
					return
				}
			case <-req.Context().Done():
				return
			}
		}
	}
}

func expect(t *testing.T, from io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(from, got); err != nil || string(got) != want {
		t.Fatalf("got %q and %v, want %q", got, err, want)
	}
}

func TestStreamsPassAsTheyCome(t *testing.T) {
	for _, kind := range []string{"text/event-stream", "application/x-ndjson", "text/plain"} {
		t.Run(kind, func(t *testing.T) {
			onRoutes(t, allRoutes, func(t *testing.T, via route) {
				next := make(chan string, 1)
				r := start(t, setup{route: via, handler: stepwise(next)})
				next <- "one"
				resp := r.open(r.request("GET", "/?"+kind, nil))
				expect(t, resp.Body, "one")
				next <- "two"
				expect(t, resp.Body, "two")
				close(next)
				r.read(resp).is(200, "")
			})
		})
	}
}

func TestAQuietEventStreamOutlastsEveryTimeout(t *testing.T) {
	const timeout = 3 * brief
	onRoutes(t, allRoutes, func(t *testing.T, via route) {
		next := make(chan string)
		r := start(t, setup{route: via, handler: stepwise(next), settings: settings{"DOWNLOAD_TIMEOUT": timeout.Seconds()},
			limits: func(l *Limits) { l.ClientTimeout, l.IdleTimeout = timeout, timeout }})
		resp := r.open(r.request("POST", "/?text/event-stream", strings.NewReader("query")))
		defer resp.Body.Close()
		time.AfterFunc(timeout+brief, func() { next <- "late" })
		expect(t, resp.Body, "late")
	})
}

func TestFullDuplex(t *testing.T) {
	onRoutes(t, allRoutes, func(t *testing.T, via route) {
		r := start(t, setup{route: via, handler: func(w http.ResponseWriter, req *http.Request) {
			_ = http.NewResponseController(w).EnableFullDuplex()
			w.Header().Set("Content-Type", "application/x-echo")
			for n, _ := io.CopyN(w, req.Body, 3); n > 0; n, _ = io.CopyN(struct{ io.Writer }{w}, req.Body, 3) {
				w.(http.Flusher).Flush()
			}
		}})
		body, sender := io.Pipe()
		resp := r.open(r.request("POST", "/", io.MultiReader(strings.NewReader("one"), body)))
		expect(t, resp.Body, "one")
		_, _ = io.WriteString(sender, "two")
		expect(t, resp.Body, "two")
		sender.Close()
		r.read(resp).is(200, "")
	})
}

func TestWebSockets(t *testing.T) {
	onRoutes(t, http1Crawlers[:2], func(t *testing.T, via route) {
		r := start(t, setup{route: via, settings: onSite, handler: func(w http.ResponseWriter, req *http.Request) {
			conn := must(websocket.Accept(w, req, nil))
			defer func() { _ = conn.CloseNow() }()
			if kind, message, err := conn.Read(req.Context()); err == nil {
				_ = conn.Write(req.Context(), kind, message)
			}
		}})
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		options := &websocket.DialOptions{HTTPClient: r.client}
		conn, _, err := websocket.Dial(ctx, r.url("/"), options)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = conn.CloseNow() }()
		_ = conn.Write(ctx, websocket.MessageText, []byte("hello"))
		if _, got, err := conn.Read(ctx); string(got) != "hello" {
			t.Errorf("got %q and %v, want hello", got, err)
		}
		if _, _, err := conn.Read(ctx); !errors.Is(err, io.EOF) {
			t.Errorf("got %v once the origin had closed, want EOF", err)
		}
		if _, resp, _ := websocket.Dial(ctx, strings.Replace(r.url("/"), "site", "other", 1), options); resp.StatusCode != http.StatusForbidden {
			t.Errorf("got %d off site, want 403", resp.StatusCode)
		}
	})
}

const (
	upgradeRequest  = "GET / HTTP/1.1\r\nHost: site.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
	upgradeResponse = "HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
)

func TestAWebSocketInAClearTunnelKeepsItsFirstBytes(t *testing.T) {
	t.Parallel()
	r := start(t, setup{script: answering(upgradeResponse+"first", func(w *wire) { _, _ = io.Copy(w.Conn, w.reader) })})
	w := r.tunnel("site.test:80").say(upgradeRequest + "early")
	w.head()
	expect(t, w, "firstearly")
	if err := r.server.Shutdown(t.Context()); err != nil || !w.awaitClose() {
		t.Errorf("got %v, want a shutdown that closes the WebSocket", err)
	}
}

func TestShutdownFinishesRequestsInFlight(t *testing.T) {
	onRoutes(t, allRoutes, func(t *testing.T, via route) {
		next := make(chan string)
		r := start(t, setup{route: via, handler: stepwise(next)})
		download, events := r.open(r.request("GET", "/?image/png", nil)), r.open(r.request("GET", "/?text/event-stream", nil))
		idle := r.tunnel("site.test:443")
		defer idle.Close()
		stopped := make(chan error, 1)
		go func() { stopped <- r.server.Shutdown(t.Context()) }()
		r.read(events).isCut()
		select {
		case err := <-stopped:
			t.Fatalf("shutdown returned %v with a download in flight", err)
		case <-time.After(3 * brief):
		}
		next <- "rest"
		close(next)
		r.read(download).is(200, "rest")
		if err := await(t, stopped, "the shutdown"); err != nil {
			t.Error(err)
		}
	})
}

func TestShutdownOutOfTimeAnswers503(t *testing.T) {
	for _, path := range []string{"/at-a-gate", "/at-the-origin"} {
		t.Run(path, func(t *testing.T) {
			onRoutes(t, allRoutes, func(t *testing.T, via route) {
				ctx, outOfTime := context.WithCancel(t.Context())
				wait := func(request context.Context) { outOfTime(); <-request.Done() }
				gate := policy.Hooks{Admit: func(ctx context.Context, req *policy.Request) (func(*policy.Response), error) {
					if req.URL.Path() == "/at-a-gate" {
						wait(ctx)
					}
					return nil, ctx.Err()
				}}
				r := start(t, setup{route: via, handler: func(_ http.ResponseWriter, req *http.Request) { wait(req.Context()) },
					extra: []policy.Definition{{Name: "gate", Priority: 1, New: func(*policy.Crawler) (policy.Middleware, error) { return gate, nil }}}})
				stopped := make(chan error, 1)
				context.AfterFunc(ctx, func() { stopped <- r.server.Shutdown(ctx) })
				r.get(path).fails(503, internalError, "shutting down")
				if await(t, stopped, "the shutdown") == nil {
					t.Error("got no error from a shutdown that cut a request")
				}
			})
		})
	}
}
