package admin

import (
	"fmt"
	"maps"
	"math"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/policy"
)

// A description is the OpenAPI document.
type description object

// at follows keys from node, and any $ref on the way. It returns nil where there is nothing.
func (d description) at(node any, keys ...string) object {
	found, _ := node.(object)
	if ref, ok := found["$ref"].(string); ok {
		found = d.at(object(d), strings.Split(ref, "/")[1:]...)
	}
	if len(keys) == 0 {
		return found
	}
	return d.at(found[keys[0]], keys[1:]...)
}

func (d description) operation(method, pattern string) object {
	return d.at(d["paths"], pattern, strings.ToLower(method))
}

func asList(value any) []any {
	if list, ok := value.([]any); ok || value == nil {
		return list
	}
	return []any{value}
}

func jsonType(value any) string {
	if number, ok := value.(float64); ok && number == math.Trunc(number) {
		return "integer"
	}
	return map[string]string{"<nil>": "null", "bool": "boolean", "string": "string", "float64": "number",
		"[]interface {}": "array", "map[string]interface {}": "object"}[fmt.Sprintf("%T", value)]
}

// check holds a value to a schema, for the keywords that the description uses.
func (d description) check(t *testing.T, path string, node, value any) {
	t.Helper()
	if node == false {
		t.Errorf("%s is not described", path)
	}
	schema := d.at(node)
	for keyword, got := range map[string]any{"type": jsonType(value), "enum": value} {
		if want := asList(schema[keyword]); want != nil && !slices.Contains(want, got) {
			t.Errorf("%s: got %v, want one of %v", path, got, want)
		}
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			d.check(t, path+"[]", schema["items"], item)
		}
	case object:
		for _, name := range asList(schema["required"]) {
			if _, ok := value[name.(string)]; !ok {
				t.Errorf("%s.%s is missing", path, name)
			}
		}
		for name, field := range value {
			described, ok := d.at(schema, "properties")[name]
			if !ok {
				described = schema["additionalProperties"]
			}
			d.check(t, path+"."+name, described, field)
		}
	}
}

func (f *fixture) description() description {
	return decode[description](f.t, f.ok("GET /openapi.json", "").Text)
}

var anyOrder = cmpopts.SortSlices(strings.Compare)

func TestTheDescriptionHasExactlyTheRoutes(t *testing.T) {
	f := newFixture(t)
	d := f.description()
	var routed, described []string
	_ = chi.Walk(f.api.mux, func(method, pattern string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		if !strings.HasPrefix(pattern, "/dashboard/") {
			routed = append(routed, method+" "+pattern)
		}
		return nil
	})
	for pattern := range d.at(d["paths"]) {
		for method := range d.at(d["paths"], pattern) {
			described = append(described, strings.ToUpper(method)+" "+pattern)
		}
	}
	if diff := cmp.Diff(routed, described, anyOrder); diff != "" {
		t.Errorf("(-routed +described):\n%s", diff)
	}
	for _, c := range f.api.guardedCalls() {
		var params []string
		for _, node := range asList(d.operation(c.method, c.pattern)["parameters"]) {
			if param := d.at(node); param["in"] == "query" {
				params = append(params, param["name"].(string))
			}
		}
		if diff := cmp.Diff(c.params, params, anyOrder); diff != "" {
			t.Errorf("%s %s (-taken +described):\n%s", c.method, c.pattern, diff)
		}
	}
}

func TestAnswersFitTheDescription(t *testing.T) {
	f := newFixture(t)
	d := f.description()
	f.crawlSite()
	f.startCrawl("news")
	bodies := map[string]string{http.MethodPut: `{"priority": 901}`, http.MethodPatch: `{"DEPTH_PRIORITY": 1}`}
	examples := strings.NewReplacer("{crawl}/", "default/", "{crawl}", "news", "{name}", "depth",
		"explain", "explain?url=https://a.test/three", "hosts", "hosts?limit=1", "/events", "/events?bad")
	for pattern := range d.at(d["paths"]) {
		for method := range d.at(d["paths"], pattern) {
			method = strings.ToUpper(method)
			request, op := method+" "+examples.Replace(pattern), d.operation(method, pattern)
			good := f.do(request, bodies[method])
			if (good.StatusCode/100 != 2 || good.Text == "[]\n") && pattern != "/v1/events" {
				t.Errorf("%s: got %d %s, want an answer with something in it", request, good.StatusCode, good.Text)
			}
			anonymous := f.doAnonymously(request, bodies[method])
			if _, public := op["security"]; public != (anonymous.StatusCode == http.StatusOK) {
				t.Errorf("%s: got %d without the token, which the description contradicts", request, anonymous.StatusCode)
			}
			d.checkAnswer(t, request, op, good)
			d.checkAnswer(t, request, op, anonymous)
			d.checkAnswer(t, request, op, f.do(request, bodies[method], "If-Match", `"stale"`))
			d.checkAnswer(t, request, op, f.do(request, "bad"))
		}
	}
}

func (d description) checkAnswer(t *testing.T, request string, op object, resp rig.Response) {
	t.Helper()
	described := d.at(op, "responses", strconv.Itoa(resp.StatusCode))
	contentType, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	schema := d.at(described, "content", contentType, "schema")
	if described == nil || resp.Text != "" && schema == nil {
		t.Errorf("%s: %d as %s is not described", request, resp.StatusCode, contentType)
	}
	for _, name := range []string{"ETag", "Link"} {
		if resp.Header.Get(name) != "" && d.at(described, "headers", name) == nil {
			t.Errorf("%s: the header %s is not described", request, name)
		}
	}
	if strings.HasSuffix(contentType, "json") {
		d.check(t, request, schema, decode[any](t, resp.Text))
	}
}

func TestEventsFitTheDescription(t *testing.T) {
	f := newFixture(t)
	d, s := f.description(), f.listen("")
	f.crawlSite()
	for range 5 {
		_, data := s.next()
		d.check(t, "decision", d.at(d["components"], "schemas", "Decision"), decode[any](t, data))
	}
}

// No one answer has every optional field, so these are held to their types.
func TestOptionalFieldsAreDescribed(t *testing.T) {
	d := newFixture(t).description()
	for name, kind := range map[string]reflect.Type{"Decision": reflect.TypeFor[event](), "Explanation": reflect.TypeFor[policy.Explanation]()} {
		var fields []string
		for _, field := range reflect.VisibleFields(kind) {
			if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" && key != "-" {
				fields = append(fields, key)
			}
		}
		described := slices.Collect(maps.Keys(d.at(d["components"], "schemas", name, "properties")))
		if diff := cmp.Diff(fields, described, anyOrder); diff != "" {
			t.Errorf("%s (-sent +described):\n%s", name, diff)
		}
	}
}
