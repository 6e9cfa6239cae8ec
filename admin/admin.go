// Package admin is spidergate's REST API and dashboard.
package admin

import (
	"cmp"
	"crypto/subtle"
	_ "embed" // for the API's description
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-chi/chi/v5"

	"github.com/spidergate/spidergate/internal/suggest"
	"github.com/spidergate/spidergate/policy"
)

//go:embed openapi.json
var openAPI []byte

// Options are what the API serves.
type Options struct {
	Engine *policy.Engine
	// Token is what callers send as a bearer token. If it is empty, nobody gets in.
	Token string
	// CA is the certificate that crawlers must trust, as PEM.
	CA      []byte
	Version string
	// Connections, if not nil, returns the number of open connections from crawlers.
	Connections func() int
}

// New returns the API's handler. Its metrics count the engine's requests from now on.
func New(o Options) http.Handler { return newAPI(o).mux }

type api struct {
	Options
	mux       *chi.Mux
	listeners chan struct{} // holds a place for each event stream
	heartbeat time.Duration
}

// A call is one operation of the API. Its serve gets no query parameter but those in params, and
// has written nothing if it returns an error.
type call struct {
	method, pattern string
	params          []string
	serve           func(http.ResponseWriter, *http.Request) error
}

func (a *api) guardedCalls() []call {
	scoped := []string{"crawl"}
	return []call{
		{http.MethodGet, "/v1/middlewares", scoped, a.listMiddlewares},
		{http.MethodPut, "/v1/middlewares/{name}", scoped, a.setPriority},
		{http.MethodGet, "/v1/settings", scoped, a.getSettings},
		{http.MethodPatch, "/v1/settings", scoped, a.patchSettings},
		{http.MethodGet, "/v1/settings/changes", scoped, a.listChanges},
		{http.MethodGet, "/v1/settings/help", nil, a.describeSettings},
		{http.MethodGet, "/v1/crawls", nil, a.listCrawls},
		{http.MethodDelete, "/v1/crawls/{crawl}", nil, a.deleteCrawl},
		{http.MethodGet, "/v1/crawls/{crawl}/stats", nil, a.getStats},
		{http.MethodGet, "/v1/crawls/{crawl}/hosts", []string{"limit", "cursor", "sort"}, a.listHosts},
		{http.MethodGet, "/v1/crawls/{crawl}/frontier", []string{"limit", "cursor"}, a.listFrontier},
		{http.MethodGet, "/v1/crawls/{crawl}/explain", []string{"url"}, a.explain},
		{http.MethodGet, "/v1/events", []string{"crawl", "outcome", "blocked_by", "contains"}, a.streamEvents},
	}
}

func newAPI(o Options) *api {
	a := &api{Options: o, mux: chi.NewRouter(), listeners: make(chan struct{}, maxListeners), heartbeat: heartbeatInterval}
	a.mux.Use(protect, routeAsWritten)
	a.mux.Get("/healthz", constant("application/json", []byte(`{"status":"ok"}`+"\n")))
	a.mux.Get("/ca.pem", constant("application/x-pem-file", o.CA))
	routeDashboard(a.mux)

	guarded := a.mux.With(a.requireToken)
	guarded.Get("/openapi.json", constant("application/json", openAPI))
	guarded.Method(http.MethodGet, "/metrics", a.metricsHandler())
	for _, c := range a.guardedCalls() {
		guarded.Method(c.method, c.pattern, c)
	}
	unrouted := a.requireToken(http.HandlerFunc(a.unrouted)).ServeHTTP
	a.mux.NotFound(unrouted)
	a.mux.MethodNotAllowed(unrouted)
	return a
}

func (c call) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	err := checkQuery(r, c.params)
	if err == nil {
		err = c.serve(w, r)
	}
	if err != nil {
		writeProblem(w, err)
	}
}

func constant(contentType string, body []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		_, _ = w.Write(body)
	}
}

// With Trusted Types required and no policy allowed, a browser refuses to parse any string as markup.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// protect keeps browsers from running, framing or storing what crawled sites put in an answer.
func protect(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

// routeAsWritten routes HEAD as GET, and always by the escaped path. Left to itself chi decodes some
// paths and not others, so that a parameter with a % in it is ambiguous.
func routeAsWritten(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		route := chi.RouteContext(r.Context())
		route.RoutePath = escapedPath(r)
		if r.Method == http.MethodHead {
			route.RouteMethod = http.MethodGet
		}
		next.ServeHTTP(w, r)
	})
}

func escapedPath(r *http.Request) string { return cmp.Or(r.URL.RawPath, r.URL.EscapedPath()) }

func (a *api) requireToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		token = strings.TrimSpace(token)
		switch {
		case !strings.EqualFold(scheme, "Bearer") || token == "":
			w.Header().Set("WWW-Authenticate", `Bearer realm="spidergate"`)
			writeProblem(w, failure(http.StatusUnauthorized,
				"send the header Authorization: Bearer TOKEN, with admin.token or the file admin-token in the data folder"))
		case subtle.ConstantTimeCompare([]byte(token), []byte(a.Token)) != 1:
			w.Header().Set("WWW-Authenticate", `Bearer realm="spidergate", error="invalid_token"`)
			writeProblem(w, failure(http.StatusUnauthorized, "that is not the admin token"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// unrouted answers 405 if the path has other methods, and otherwise 404.
func (a *api) unrouted(w http.ResponseWriter, r *http.Request) {
	var patterns, allowed []string
	for _, route := range a.mux.Routes() {
		patterns = append(patterns, route.Pattern)
	}
	for _, method := range []string{http.MethodGet, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if a.mux.Match(chi.NewRouteContext(), method, escapedPath(r)) {
			if allowed = append(allowed, method); method == http.MethodGet {
				allowed = append(allowed, http.MethodHead)
			}
		}
	}
	if allowed == nil {
		writeProblem(w, failure(http.StatusNotFound, "%.200s: %v", r.URL.Path, suggest.Unknown("path", r.URL.Path, slices.Values(patterns))))
		return
	}
	methods := strings.Join(allowed, ", ")
	w.Header().Set("Allow", methods)
	writeProblem(w, failure(http.StatusMethodNotAllowed, "this path takes %s, and not %.20s", methods, r.Method))
}
