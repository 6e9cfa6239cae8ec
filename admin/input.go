package admin

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/go-chi/chi/v5"
	"github.com/go-json-experiment/json"

	"github.com/spidergate/spidergate/internal/suggest"
	"github.com/spidergate/spidergate/policy"
)

const (
	maxBody         = 1 << 20
	defaultPageSize = 100
	maxPageSize     = 1000
)

// checkQuery is strict because a misspelt or empty crawl would turn a change for one into one for all.
func checkQuery(r *http.Request, known []string) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return badRequest("the query: %v; percent-encode each value", err)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		switch {
		case known == nil:
			return badRequest("%s: this call takes no query parameter", name)
		case !slices.Contains(known, name):
			return badRequest("%s: %v", name, suggest.Unknown("query parameter", name, slices.Values(known)))
		case len(query[name]) > 1:
			return badRequest("%s: it is given %d times; keep one", name, len(query[name]))
		}
	}
	if query.Has("crawl") {
		if err := policy.CheckCrawlName(query.Get("crawl")); err != nil {
			return badRequest("crawl: %v", err)
		}
	}
	return nil
}

func queryParam(r *http.Request, name string) string { return r.URL.Query().Get(name) }

func pathParam(r *http.Request, name string) string {
	value, _ := url.PathUnescape(chi.URLParam(r, name)) // net/http has refused any bad escape
	return value
}

func pageSize(r *http.Request, most int) (int, error) {
	text := queryParam(r, "limit")
	if text == "" {
		return defaultPageSize, nil
	}
	limit, err := strconv.Atoi(text)
	if err != nil || limit < 1 || limit > most {
		return 0, badRequest("limit: got %.40q, want a whole number from 1 to %d", text, most)
	}
	return limit, nil
}

// readObject decodes a JSON object, whatever its Content-Type: `curl -d` calls it a form.
func readObject(w http.ResponseWriter, r *http.Request, example string) (map[string]any, error) {
	tooLarge := failure(http.StatusRequestEntityTooLarge, "the body is over the limit of %d bytes", maxBody)
	if r.ContentLength > maxBody {
		return nil, tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge
	}
	var decoded any
	if err == nil {
		err = json.Unmarshal(body, &decoded)
	}
	if err != nil {
		return nil, badRequest("the body: %v; want a JSON object such as %s", err, example)
	}
	object, ok := decoded.(map[string]any)
	if !ok {
		return nil, badRequest("the body: got %.40s, want a JSON object such as %s", body, example)
	}
	return object, nil
}
