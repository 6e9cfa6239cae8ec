package admin

import (
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"
	"github.com/google/go-cmp/cmp"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/state"
	"github.com/spidergate/spidergate/internal/testenv"
	"github.com/spidergate/spidergate/policy"
)

func checkProblem(t *testing.T, resp rig.Response, status int, detail string) {
	t.Helper()
	if got := resp.Header.Get("Content-Type"); resp.StatusCode != status || got != "application/problem+json" {
		t.Fatalf("got %d as %s: %s; want a problem with status %d", resp.StatusCode, got, resp.Text, status)
	}
	got := decode[problem](t, resp.Text)
	if got.Status != status || got.Title != http.StatusText(status) || !strings.Contains(got.Detail, detail) || len(got.Detail) > 2100 {
		t.Errorf("got %+v, want status %d and a short detail with %q", got, status, detail)
	}
}

func TestOnlyPublicRoutesGoWithoutTheToken(t *testing.T) {
	f := newFixture(t)
	public := regexp.MustCompile(`^/(healthz|ca\.pem|dashboard/[a-z]+\.(js|css|svg))?$`)
	err := chi.Walk(f.api.mux, func(method, pattern string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		want := http.StatusUnauthorized
		if public.MatchString(pattern) {
			want = http.StatusOK
		}
		path := strings.NewReplacer("{crawl}", "default", "{name}", "depth").Replace(pattern)
		resp := f.doAnonymously(method+" "+path+"?token="+testToken+"&access_token="+testToken, "")
		if resp.StatusCode != want || resp.Header.Get("Content-Security-Policy") != contentSecurityPolicy {
			t.Errorf("%s %s: got %d with %v, want %d with the CSP", method, pattern, resp.StatusCode, resp.Header, want)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestAuthorization(t *testing.T) {
	f := newFixture(t)
	const missing, wrong = `Bearer realm="spidergate"`, `Bearer realm="spidergate", error="invalid_token"`
	for name, c := range map[string]struct{ header, challenge string }{
		"right":           {bearer, ""},
		"lower case":      {"bearer  " + testToken, ""},
		"none":            {"", missing},
		"no scheme":       {testToken, missing},
		"another scheme":  {"Basic " + testToken, missing},
		"empty":           {"Bearer ", missing},
		"part of a token": {bearer[:len(bearer)-1], wrong},
		"more than one":   {bearer + "x", wrong},
	} {
		t.Run(name, func(t *testing.T) {
			resp := f.doAnonymously("GET /v1/crawls", "", "Authorization", c.header)
			if got := resp.Header.Get("WWW-Authenticate"); got != c.challenge || (resp.StatusCode == http.StatusOK) != (got == "") {
				t.Errorf("got %d with challenge %q, want %q", resp.StatusCode, got, c.challenge)
			}
			if c.challenge != "" {
				checkProblem(t, resp, http.StatusUnauthorized, "token")
			}
		})
	}
}

func TestAnEmptyTokenLetsNobodyIn(t *testing.T) {
	server := httptest.NewServer(New(Options{Engine: newFixture(t).Engine}))
	defer server.Close()
	checkProblem(t, rig.Get(t, server.Client(), server.URL+"/v1/crawls", "Authorization", "Bearer "), http.StatusUnauthorized, "")
}

func TestBadCallsAreExplainedAndChangeNothing(t *testing.T) {
	f := newFixture(t)
	f.crawlSite()
	const put, patch, crawl = "PUT /v1/middlewares/depth", "PATCH /v1/settings", "GET /v1/crawls/default"
	for name, c := range map[string]struct {
		request, body string
		status        int
		detail        string
	}{
		"unknown path":         {"GET /v1/setings", "", 404, "did you mean /v1/settings?"},
		"unknown file":         {"GET /dashboard/none.js", "", 404, "unknown path"},
		"unknown middleware":   {"PUT /v1/middlewares/dept", `{"priority": 1}`, 404, "dept: unknown middleware; did you mean depth?"},
		"unknown crawl":        {"GET /v1/crawls/none/stats", "", 404, `no such crawl: "none"`},
		"delete unknown crawl": {"DELETE /v1/crawls/none", "", 404, "no such crawl"},
		"explain in no crawl":  {"GET /v1/crawls/none/explain?url=http://a.test/", "", 404, "no such crawl"},
		"no priority":          {put, `{}`, 400, "priority: it is missing"},
		"misspelt priority":    {put, `{"Priority": 1}`, 400, "Priority: unknown field; did you mean priority?"},
		"negative priority":    {put, `{"priority": -1}`, 400, "priority: got -1, want a whole number"},
		"fractional priority":  {put, `{"priority": 1.5}`, 400, "priority: got 1.5"},
		"huge priority":        {put, `{"priority": 1e30}`, 400, "priority: got 1e+30"},
		"priority as text":     {put, `{"priority": "1"}`, 400, `priority: got "1"`},
		"repeated field":       {put, `{"priority": 1, "priority": 2}`, 400, `duplicate`},
		"trailing data":        {put, `{"priority": 1} {}`, 400, "the body:"},
		"no body":              {put, "", 400, "want a JSON object"},
		"null body":            {patch, "null", 400, "got null, want a JSON object"},
		"JSON Patch":           {patch, `[{"op": "add"}]`, 400, "want a JSON object"},
		"unknown setting":      {patch, `{"DEPTH_LIMT": 1}`, 400, "DEPTH_LIMT: unknown setting; did you mean DEPTH_LIMIT?"},
		"very long setting":    {patch, `{"` + strings.Repeat("X", 1e5) + `": 1}`, 400, "unknown setting"},
		"an address":           {patch, `{"listen": ":80"}`, 400, "listen: unknown setting"},
		"one bad among good":   {patch, `{"DEPTH_LIMIT": 9, "ENFORCE": "maybe"}`, 400, `ENFORCE: got "maybe", want true or false`},
		"misspelt scope":       {patch + "?crwl=news", `{"DEPTH_LIMIT": 9}`, 400, "crwl: unknown query parameter; did you mean crawl?"},
		"empty scope":          {patch + "?crawl=", `{"DEPTH_LIMIT": 9}`, 400, "crawl: bad crawl name"},
		"undecodable scope":    {patch + "?crawl=100%", `{"DEPTH_LIMIT": 9}`, 400, "percent-encode"},
		"two scopes":           {patch + "?crawl=a&crawl=b", `{"DEPTH_LIMIT": 9}`, 400, "crawl: it is given 2 times"},
		"too large":            {patch, `{"DEPTH_LIMIT": 9}` + strings.Repeat(" ", maxBody), 413, "1048576 bytes"},
		"needless parameter":   {crawl + "/stats?limit=1", "", 400, "takes no query parameter"},
		"zero limit":           {crawl + "/hosts?limit=0", "", 400, "limit: got \"0\", want a whole number from 1 to 1000"},
		"high limit":           {crawl + "/frontier?limit=1001", "", 400, "limit:"},
		"high limit for top":   {crawl + "/hosts?sort=requests&limit=101", "", 400, "from 1 to 100"},
		"cursor for top":       {crawl + "/hosts?sort=requests&cursor=a", "", 400, "cursor:"},
		"unknown order":        {crawl + "/hosts?sort=size", "", 400, `sort: got "size"`},
		"bad cursor":           {crawl + "/frontier?cursor=zz", "", 400, "cursor:"},
		"no URL":               {crawl + "/explain", "", 400, "url:"},
		"relative URL":         {crawl + "/explain?url=/one", "", 400, `url: got "/one"`},
		"unknown outcome":      {"GET /v1/events?outcome=fetched,refuse", "", 400, "did you mean refused?"},
	} {
		t.Run(name, func(t *testing.T) { checkProblem(t, f.do(c.request, c.body), c.status, c.detail) })
	}
	if got := f.ok("GET /v1/settings/changes", "").Text; got != "{}\n" {
		t.Errorf("got changes %s, want none", got)
	}
}

func TestABodyOfUnknownLengthIsLimitedToo(t *testing.T) {
	f := newFixture(t)
	req, _ := http.NewRequest(http.MethodPatch, f.server.URL+"/v1/settings", io.MultiReader(strings.NewReader(strings.Repeat(" ", maxBody+1))))
	req.Header.Set("Authorization", bearer)
	resp, err := f.server.Client().Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusRequestEntityTooLarge {
		t.Errorf("got %s, want 413", resp.Status)
	}
}

func TestMethods(t *testing.T) {
	f := newFixture(t)
	for request, want := range map[string]string{
		"POST /v1/settings":         "GET, HEAD, PATCH",
		"GET /v1/middlewares/depth": "PUT",
		"GET /v1/crawls/a%2Fb":      "DELETE",
		"BREW /healthz":             "GET, HEAD",
	} {
		resp := f.do(request, "")
		checkProblem(t, resp, http.StatusMethodNotAllowed, want)
		if got := resp.Header.Get("Allow"); got != want {
			t.Errorf("%s: got Allow %q, want %q", request, got, want)
		}
	}
	f.ok("HEAD /healthz", "")
	f.ok("HEAD /v1/events", "")
}

func TestStaticAnswers(t *testing.T) {
	f := newFixture(t)
	for path, want := range map[string][2]string{
		"/healthz":            {"application/json", `{"status":"ok"}`},
		"/ca.pem":             {"application/x-pem-file", "the CA"},
		"/":                   {"text/html; charset=utf-8", "<!doctype html>"},
		"/dashboard/main.js":  {"text/javascript; charset=utf-8", "//"},
		"/dashboard/base.css": {"text/css; charset=utf-8", "/*"},
	} {
		resp := f.doAnonymously("GET "+path, "")
		if diff := cmp.Diff(want, [2]string{resp.Header.Get("Content-Type"), resp.Text[:len(want[1])]}); diff != "" {
			t.Errorf("%s (-want +got):\n%s", path, diff)
		}
	}
}

func TestALostStoreIs503(t *testing.T) {
	redis := testenv.Redis(t)
	store, err := state.OpenRedis(t.Context(), redis.URL, state.Options{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { store.Close() })
	f := newFixtureWith(t, policy.Options{Store: store})
	redis.Stop()
	for request, body := range map[string]string{"GET /v1/crawls/default/stats": "", "PATCH /v1/settings": `{"DEPTH_LIMIT": 9}`} {
		checkProblem(t, f.do(request, body), http.StatusServiceUnavailable, "crawl state is unavailable")
	}
	f.ok("GET /healthz", "")
	f.ok("GET /metrics", "")
	if got := f.setting("", "DEPTH_LIMIT"); got != "2" {
		t.Errorf("got DEPTH_LIMIT %s after a change that failed, want 2", got)
	}
}
