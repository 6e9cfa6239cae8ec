// Package admin is spidergate's REST API and dashboard.
package admin

import (
	"crypto/subtle"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/spidergate/spidergate/policy"
)

// Options are what the API serves.
type Options struct {
	Engine *policy.Engine
	Token  string
	// CA is the certificate that crawlers must trust, as PEM.
	CA      []byte
	Version string
	// Connections returns the number of open connections from crawlers.
	Connections func() int
}

// New returns the API's handler.
func New(o Options) http.Handler {
	r := chi.NewRouter()
	r.Get("/healthz", func(w http.ResponseWriter, _ *http.Request) { reply(w, map[string]string{"status": "ok"}, nil) })
	r.Get("/ca.pem", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(o.CA) })
	r.Group(func(r chi.Router) {
		r.Use(o.requireToken)
		r.Get("/v1/middlewares", o.listMiddlewares)
		r.Put("/v1/middlewares/{name}", o.setPriority)
		r.Get("/v1/crawls/{crawl}/stats", func(w http.ResponseWriter, r *http.Request) {
			stats, err := o.Engine.Stats(r.Context(), chi.URLParam(r, "crawl"))
			reply(w, stats, err)
		})
	})
	return r
}

func (o Options) requireToken(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+o.Token)) != 1 {
			http.Error(w, "send Authorization: Bearer TOKEN", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (o Options) listMiddlewares(w http.ResponseWriter, r *http.Request) {
	middlewares, err := o.Engine.Middlewares(r.URL.Query().Get("crawl"))
	reply(w, middlewares, err)
}

func (o Options) setPriority(w http.ResponseWriter, r *http.Request) {
	var body struct{ Priority int }
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&body)
	if err == nil {
		patch := map[string]any{"SPIDER_MIDDLEWARES": map[string]any{chi.URLParam(r, "name"): body.Priority}}
		err = o.Engine.Change(r.Context(), r.URL.Query().Get("crawl"), patch, nil)
	}
	if err != nil {
		reply(w, nil, err)
		return
	}
	o.listMiddlewares(w, r)
}

func reply(w http.ResponseWriter, body any, err error) {
	switch {
	case errors.Is(err, policy.ErrUnknownCrawl):
		http.Error(w, err.Error(), http.StatusNotFound)
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
	default:
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(body)
	}
}
