package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/spidergate/spidergate/policy"
)

func (f *fixture) setting(query, name string) string {
	f.t.Helper()
	return string(decode[map[string]json.RawMessage](f.t, f.ok("GET /v1/settings"+query, "").Text)[name])
}

func TestPriorities(t *testing.T) {
	const rest = "httperror=50 offsite=500 referer=700 urllength=800"
	const classPath = "scrapy.spidermiddlewares.depth.DepthMiddleware"
	f := newFixture(t)
	for _, step := range []struct{ name, request, body, want string }{
		{"at first", "GET /v1/middlewares", "", rest + " depth=900"},
		{"moved", "PUT /v1/middlewares/depth", `{"priority": 10}`, "depth=10 " + rest},
		{"off by 0", "PUT /v1/middlewares/depth", `{"priority": 0}`, rest},
		{"on by class path", "PUT /v1/middlewares/" + classPath, `{"priority": 901}`, rest + " depth=901"},
		{"off by null for one crawl", "PUT /v1/middlewares/depth?crawl=news", `{"priority": null}`, rest},
		{"others keep it", "GET /v1/middlewares?crawl=shop", "", rest + " depth=901"},
	} {
		var chain []string
		resp := f.ok(step.request, step.body, "Content-Type", "application/x-www-form-urlencoded")
		for _, m := range decode[[]policy.MiddlewareInfo](t, resp.Text) {
			if m.Enabled {
				chain = append(chain, fmt.Sprintf("%s=%d", m.Name, m.Priority))
			}
		}
		if got := strings.Join(chain, " "); got != step.want {
			t.Errorf("%s: got %s, want %s", step.name, got, step.want)
		}
	}
}

func TestPatchesLayerAndUndo(t *testing.T) {
	f := newFixture(t)
	const news = "?crawl=news"
	for _, step := range []struct{ name, scope, patch, wantAll, wantNews, wantChanges string }{
		{"nothing", "", `{}`, "2", "2", `{}`},
		{"for all", "", `{"DEPTH_LIMIT": 5}`, "5", "5", `{"DEPTH_LIMIT":5}`},
		{"for one, as text", news, `{"DEPTH_LIMIT": "7"}`, "5", "7", `{"DEPTH_LIMIT":7}`},
		{"undone for all", "", `{"DEPTH_LIMIT": null}`, "2", "7", `{}`},
		{"undone for one", news, `{"DEPTH_LIMIT": null}`, "2", "2", `{}`},
		{"priorities", "", `{"SPIDER_MIDDLEWARES": {"depth": 1, "referer": 0}}`, "2", "2", `{"SPIDER_MIDDLEWARES":{"depth":1,"referer":0}}`},
		{"one priority undone", "", `{"SPIDER_MIDDLEWARES": {"depth": null}}`, "2", "2", `{"SPIDER_MIDDLEWARES":{"referer":0}}`},
		{"all priorities undone", "", `{"SPIDER_MIDDLEWARES": null}`, "2", "2", `{}`},
	} {
		answer := f.ok("PATCH /v1/settings"+step.scope, step.patch, "Content-Type", "application/merge-patch+json").Text
		if want := f.ok("GET /v1/settings"+step.scope, "").Text; answer != want {
			t.Errorf("%s: got answer %s, want %s", step.name, answer, want)
		}
		got := [3]string{f.setting("", "DEPTH_LIMIT"), f.setting(news, "DEPTH_LIMIT"), f.ok("GET /v1/settings/changes"+step.scope, "").Text}
		if want := [3]string{step.wantAll, step.wantNews, step.wantChanges + "\n"}; got != want {
			t.Errorf("%s: got %q, want %q", step.name, got, want)
		}
	}
}

func TestSettingsCanBeSentBackAsRead(t *testing.T) {
	f := newFixture(t)
	read := f.ok("GET /v1/settings", "")
	if got := f.ok("PATCH /v1/settings", read.Text); got.Text != read.Text || got.Header.Get("ETag") != read.Header.Get("ETag") {
		t.Errorf("got %s, want %s with the same ETag", got.Text, read.Text)
	}
}

func TestIfMatch(t *testing.T) {
	f := newFixture(t)
	stale := f.ok("GET /v1/settings", "").Header.Get("ETag")
	value := 10
	for _, call := range [][2]string{{"PATCH /v1/settings", `{"DEPTH_LIMIT": %d}`}, {"PUT /v1/middlewares/depth", `{"priority": %d}`}} {
		f.ok(call[0], fmt.Sprintf(call[1], 9))
		for condition, applies := range map[string]bool{"TAG": true, "*": true, stale + ", TAG": true, stale: false, "W/TAG": false, "": false} {
			value++
			before := f.ok("GET /v1/middlewares", "").Header.Get("ETag")
			resp := f.do(call[0], fmt.Sprintf(call[1], value), "If-Match", strings.Replace(condition, "TAG", before, 1))
			after := f.ok("GET /v1/settings", "").Header.Get("ETag")
			if got := after != before; got != applies {
				t.Errorf("%s with If-Match %s: got applied %t, want %t", call[0], condition, got, applies)
			}
			if !applies {
				checkProblem(t, resp, http.StatusPreconditionFailed, "If-Match")
			} else if got := resp.Header.Get("ETag"); got != after {
				t.Errorf("%s: got ETag %s, want %s", call[0], got, after)
			}
		}
	}
}

func TestOneOfManyConditionalChangesWins(t *testing.T) {
	f := newFixture(t)
	tag := f.ok("GET /v1/settings", "").Header.Get("ETag")
	var wins atomic.Int32
	var callers sync.WaitGroup
	for i := range 8 {
		callers.Go(func() {
			if f.do("PATCH /v1/settings", fmt.Sprintf(`{"DEPTH_LIMIT": %d}`, 10+i), "If-Match", tag).StatusCode == http.StatusOK {
				wins.Add(1)
			}
		})
	}
	if callers.Wait(); wins.Load() != 1 {
		t.Errorf("got %d changes, want 1", wins.Load())
	}
}
