package admin

import (
	"bufio"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/policy/policytest"
)

const (
	testToken = "secret"
	bearer    = "Bearer " + testToken
	// readTimeout is short, so that every event stream of these tests soon outlives it.
	readTimeout = time.Second
)

// A fixture is the API on a socket, over a real engine.
type fixture struct {
	*policytest.Crawl
	t      testing.TB
	api    *api
	server *httptest.Server
}

func newFixture(t testing.TB) *fixture { return newFixtureWith(t, policy.Options{}) }

func newFixtureWith(t testing.TB, o policy.Options) *fixture {
	t.Helper()
	f := &fixture{t: t, Crawl: policytest.NewWith(t, policy.Config{
		Middlewares: []policy.Definition{builtin.HTTPError, builtin.Offsite, builtin.Referer, builtin.URLLength, builtin.Depth},
		Settings:    map[string]any{"ALLOWED_DOMAINS": []any{"a.test"}, "DEPTH_LIMIT": 2},
	}, o)}
	f.api = newAPI(Options{Engine: f.Engine, Token: testToken, CA: []byte("the CA"), Version: "1.2.3", Connections: func() int { return 7 }})
	f.api.heartbeat = readTimeout / 10
	f.server = httptest.NewUnstartedServer(f.api.mux)
	f.server.Config.ReadTimeout, f.server.Config.IdleTimeout = readTimeout, time.Minute
	f.server.Start()
	t.Cleanup(f.server.Close)
	return f
}

// crawlSite leaves a.test/queued and b.a.test/ in the frontier, and blocks something by each means.
func (f *fixture) crawlSite() {
	f.Get("https://a.test/", rig.Links("/one", "/queued", "/gone", "https://b.a.test/", "https://other.test/"))
	f.Get("https://a.test/one", rig.Links("/two"))
	f.Get("https://a.test/two", rig.Links("/three", "/three-too", "https://other.test/"))
	f.Fetch("https://a.test/gone", policytest.Page{Status: http.StatusNotFound})
	f.Get("https://other.test/unlinked", "")
}

// startCrawl makes one request, which offsite refuses, in the named crawl.
func (f *fixture) startCrawl(name string) {
	f.t.Helper()
	target, _ := policy.ParseURL("https://other.test/unlinked")
	x, err := f.Engine.Begin(f.t.Context(), policy.Incoming{Crawl: name, Method: http.MethodGet, URL: target, Header: http.Header{}})
	if err != nil {
		f.t.Fatal(err)
	}
	x.Close(0)
}

// do sends a request such as "GET /v1/crawls", with the token.
func (f *fixture) do(request, body string, headers ...string) rig.Response {
	f.t.Helper()
	return f.doAnonymously(request, body, append(headers, "Authorization", bearer)...)
}

func (f *fixture) doAnonymously(request, body string, headers ...string) rig.Response {
	f.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	return rig.Do(f.t, f.server.Client(), method, f.server.URL+path, body, headers...)
}

// ok is do for a call that must succeed.
func (f *fixture) ok(request, body string, headers ...string) rig.Response {
	f.t.Helper()
	resp := f.do(request, body, headers...)
	if resp.StatusCode/100 != 2 {
		f.t.Fatalf("%s: got %s: %s", request, resp.Status, resp.Text)
	}
	return resp
}

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

func nextPage(resp rig.Response) string {
	return strings.TrimSuffix(strings.TrimPrefix(resp.Header.Get("Link"), "<"), `>; rel="next"`)
}

type stream struct {
	*http.Response
	t     testing.TB
	lines *bufio.Scanner
}

func (f *fixture) listen(query string) *stream {
	f.t.Helper()
	req, _ := http.NewRequest(http.MethodGet, f.server.URL+"/v1/events"+query, nil)
	req.Header.Set("Authorization", bearer)
	resp, err := (&http.Client{Transport: f.server.Client().Transport, Timeout: time.Minute}).Do(req)
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { resp.Body.Close() })
	return &stream{resp, f.t, bufio.NewScanner(resp.Body)}
}

// await returns the rest of the next line that starts with prefix.
func (s *stream) await(prefix string) string {
	s.t.Helper()
	for s.lines.Scan() {
		if rest, ok := strings.CutPrefix(s.lines.Text(), prefix); ok {
			return rest
		}
	}
	s.t.Fatalf("the stream ended before %q: %v", prefix, s.lines.Err())
	return ""
}

func (s *stream) next() (name, data string) {
	s.t.Helper()
	return s.await("event: "), s.await("data: ")
}
