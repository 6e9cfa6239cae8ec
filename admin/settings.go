package admin

import (
	"encoding/json"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/spidergate/spidergate/internal/suggest"
)

func (a *api) listMiddlewares(w http.ResponseWriter, r *http.Request) error {
	crawl := queryParam(r, "crawl")
	// The tag is read first: should a change come between the two, it is stale, which is the safe side.
	_, tag := a.Engine.Settings(crawl)
	middlewares, err := a.Engine.Middlewares(crawl)
	if err != nil {
		return err
	}
	setETag(w, tag)
	return writeList(w, middlewares)
}

func (a *api) setPriority(w http.ResponseWriter, r *http.Request) error {
	alias := pathParam(r, "name")
	name, err := a.Engine.ResolveMiddleware(alias)
	if err != nil {
		return failure(http.StatusNotFound, "%s: %v", alias, err)
	}
	priority, err := readPriority(w, r)
	if err != nil {
		return err
	}
	if err := a.change(r, map[string]any{"SPIDER_MIDDLEWARES": map[string]any{name: priority}}); err != nil {
		return err
	}
	return a.listMiddlewares(w, r)
}

func readPriority(w http.ResponseWriter, r *http.Request) (int, error) {
	const field, example = "priority", `{"priority": 500}`
	body, err := readObject(w, r, example)
	if err != nil {
		return 0, err
	}
	for _, name := range slices.Sorted(maps.Keys(body)) {
		if name != field {
			return 0, badRequest("%s: %v", name, suggest.Unknown("field", name, slices.Values([]string{field})))
		}
	}
	value, given := body[field]
	if !given {
		return 0, badRequest("%s: it is missing; send %s, or 0 or null to turn the middleware off", field, example)
	}
	number, isNumber := value.(float64)
	if value != nil && (!isNumber || number < 0 || number > math.MaxInt32 || number != math.Trunc(number)) {
		shown, _ := json.Marshal(value) // it was decoded from JSON
		return 0, badRequest("%s: got %.40s, want a whole number from 0 to %d, or null", field, shown, math.MaxInt32)
	}
	return int(number), nil
}

func (a *api) getSettings(w http.ResponseWriter, r *http.Request) error {
	settings, tag := a.Engine.Settings(queryParam(r, "crawl"))
	setETag(w, tag)
	return writeJSON(w, settings)
}

func (a *api) patchSettings(w http.ResponseWriter, r *http.Request) error {
	patch, err := readObject(w, r, `{"DEPTH_LIMIT": 3}`)
	if err != nil {
		return err
	}
	if err := a.change(r, patch); err != nil {
		return err
	}
	return a.getSettings(w, r)
}

func (a *api) listChanges(w http.ResponseWriter, r *http.Request) error {
	return writeJSON(w, a.Engine.Changes(queryParam(r, "crawl")))
}

func (a *api) describeSettings(w http.ResponseWriter, _ *http.Request) error {
	return writeList(w, a.Engine.DescribeSettings())
}

func (a *api) change(r *http.Request, patch map[string]any) error {
	return a.Engine.Change(r.Context(), queryParam(r, "crawl"), patch, ifMatch(r))
}

func setETag(w http.ResponseWriter, tag string) { w.Header().Set("ETag", `"`+tag+`"`) }

// ifMatch returns the request's condition on the settings' tag, or nil if it has none.
func ifMatch(r *http.Request) func(tag string) bool {
	lines := r.Header.Values("If-Match")
	if len(lines) == 0 {
		return nil
	}
	return func(tag string) bool {
		return slices.ContainsFunc(strings.Split(strings.Join(lines, ","), ","), func(listed string) bool {
			listed = strings.TrimSpace(listed)
			return listed == "*" || strings.Trim(listed, `"`) == tag
		})
	}
}
