package policy_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/policytest"
)

// A tracer makes middlewares that note each hook call, and then do what their script says for it.
type tracer struct {
	calls []string
	// script holds "fail", "panic", "verdict" or "recover", by call, such as "b.input".
	script map[string]string
}

func (tr *tracer) call(name string) error {
	tr.calls = append(tr.calls, name)
	switch tr.script[name] {
	case "fail":
		return errors.New(name + " failed")
	case "panic":
		panic(name + " panicked")
	case "verdict":
		return policy.Drop("%s said no", name)
	}
	return nil
}

func (tr *tracer) middleware(name string, priority int) policy.Definition {
	return define(name, priority, policy.Hooks{
		Start:  func(*policy.Request) error { return tr.call(name + ".start") },
		Input:  func(*policy.Response) error { return tr.call(name + ".input") },
		Output: func(*policy.Response, *policy.Result) error { return tr.call(name + ".output") },
		Exception: func(resp *policy.Response, _ error) (*policy.Result, error) {
			if err := tr.call(name + ".exception"); err != nil || tr.script[name+".exception"] != "recover" {
				return nil, err
			}
			link, err := resp.Follow("/recovered")
			return &policy.Result{Requests: []*policy.Request{link}, Items: []policy.Item{name}}, err
		},
	})
}

func define(name string, priority int, hooks policy.Hooks) policy.Definition {
	return policy.Definition{Name: name, Priority: priority,
		New: func(*policy.Crawler) (policy.Middleware, error) { return hooks, nil }}
}

func check[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// The routes are those of Scrapy's "Spider Middleware" page, where a has the lowest priority number.
func TestHookOrderAndEveryRouteOfAFailure(t *testing.T) {
	const (
		page, blocked = `<a href="/next">`, `<a data-blocked="/next">`
		starts        = "c.start b.start a.start "
		inputs        = starts + "a.input b.input c.input "
	)
	type script = map[string]string
	tests := []struct {
		name    string
		script  script
		errback bool

		calls, blockedBy, body string
		refused                bool
		items                  []any
		unhandled              int64
	}{
		{name: "no failure", calls: inputs + "c.output b.output a.output", body: page},
		{name: "start hook drops", script: script{"b.start": "verdict"}, calls: "c.start b.start", blockedBy: "b", refused: true},
		{name: "start hook fails", script: script{"b.start": "fail"}, calls: "c.start b.start", blockedBy: "b", refused: true, unhandled: 1},
		{name: "start hook panics", script: script{"c.start": "panic"}, calls: "c.start", blockedBy: "c", refused: true, unhandled: 1},
		{name: "input failure that nobody takes", script: script{"b.input": "fail"},
			calls: starts + "a.input b.input c.exception b.exception a.exception", blockedBy: "b", unhandled: 1},
		{name: "input panic", script: script{"a.input": "panic"},
			calls: starts + "a.input c.exception b.exception a.exception", blockedBy: "a", unhandled: 1},
		{name: "input verdict filters without counting as a fault", script: script{"c.input": "verdict"},
			calls: inputs + "c.exception b.exception a.exception", blockedBy: "c"},
		{name: "input failure goes to the errback, whose output is judged", script: script{"b.input": "fail"}, errback: true,
			calls: starts + "a.input b.input c.output b.output a.output", blockedBy: "b", body: page},
		{name: "input failure recovered by the first", script: script{"a.input": "fail", "c.exception": "recover"},
			calls: starts + "a.input c.exception b.output a.output", blockedBy: "a", items: []any{"c"}},
		{name: "input failure recovered by the last", script: script{"c.input": "fail", "a.exception": "recover"},
			calls: inputs + "c.exception b.exception a.exception", blockedBy: "c", items: []any{"a"}},
		{name: "output failure skips its own and earlier exception hooks", script: script{"b.output": "fail"},
			calls: inputs + "c.output b.output a.exception", blockedBy: "b", unhandled: 1},
		{name: "output failure of the last has nowhere to go", script: script{"a.output": "panic"},
			calls: inputs + "c.output b.output a.output", blockedBy: "a", unhandled: 1},
		{name: "output failure never goes to the errback", script: script{"b.output": "fail"}, errback: true,
			calls: inputs + "c.output b.output a.exception", blockedBy: "b", unhandled: 1},
		{name: "output failure recovered, with the page's own links lost", script: script{"c.output": "fail", "b.exception": "recover"},
			calls: inputs + "c.output b.exception a.output", body: blocked, items: []any{"b"}},
		{name: "recovered output fails again", script: script{"a.input": "fail", "c.exception": "recover", "b.output": "fail"},
			calls: starts + "a.input c.exception b.output a.exception", blockedBy: "b", unhandled: 1},
		{name: "recovered twice", script: script{"a.input": "fail", "c.exception": "recover", "b.output": "fail", "a.exception": "recover"},
			calls: starts + "a.input c.exception b.output a.exception", blockedBy: "a", items: []any{"a"}},
		{name: "exception hook's own failure goes on", script: script{"a.input": "verdict", "c.exception": "panic"},
			calls: starts + "a.input c.exception b.exception a.exception", blockedBy: "c", unhandled: 1},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			tr := &tracer{script: tt.script}
			crawl := policytest.New(t, nil, tr.middleware("b", 200), tr.middleware("c", 300), tr.middleware("a", 100))
			got := crawl.Get("http://a.test/", page, policy.MetaHeader, fmt.Sprintf(`{"errback": %t}`, tt.errback))
			check(t, "calls", strings.Join(tr.calls, " "), tt.calls)
			check(t, "blocked by", got.BlockedBy, tt.blockedBy)
			check(t, "refused", got.Refused, tt.refused)
			check(t, "body", got.Body, tt.body)
			check(t, "items", crawl.Items(), tt.items)
			check(t, "failures counted", crawl.Stats()["spider_exceptions/count"], tt.unhandled)
			check(t, "failures logged", int64(strings.Count(crawl.Log(), "level=ERROR")), tt.unhandled)
			if tt.items != nil {
				check(t, "depth of the recovered link", crawl.Explain("http://a.test/recovered").Depth, 1)
			}
			if slices.Contains(tr.calls, "c.output") {
				check(t, "the page's link is allowed", crawl.Explain("http://a.test/next").Allowed, tt.body == page)
			}
		})
	}
}

func TestSpiderMiddlewaresOrdersTheChain(t *testing.T) {
	tests := []struct {
		name       string
		priorities any
		want       string
	}{
		{"the base", nil, "a b c"},
		{"merged over the base", map[string]any{"a": 250}, "b a c"},
		{"0 turns one off", map[string]any{"b": 0}, "a c"},
		{"null turns one off", map[string]any{"b": nil}, "a c"},
		{"ties go by name", map[string]any{"c": 100, "b": 100}, "a b c"},
		{"an alias", map[string]any{"project.middlewares.C": 1}, "c a b"},
		{"as text, from -s", `{"a": 999}`, "b c a"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			tr := &tracer{}
			c := tr.middleware("c", 300)
			c.Aliases = []string{"project.middlewares.C"}
			crawl := policytest.New(t, map[string]any{"SPIDER_MIDDLEWARES": tt.priorities}, c, tr.middleware("b", 200), tr.middleware("a", 100))
			crawl.Get("http://a.test/", "")
			var inputs []string
			for _, call := range tr.calls {
				if name, ok := strings.CutSuffix(call, ".input"); ok {
					inputs = append(inputs, name)
				}
			}
			check(t, "input order", strings.Join(inputs, " "), tt.want)
		})
	}
}

func TestARuleThatFailsClosesTheGateInBothPlaces(t *testing.T) {
	crawl := policytest.New(t, nil, define("brittle", 100, policy.Hooks{Judge: func(req *policy.Request) error {
		if req.URL.Path() == "/bad" {
			panic("no such thing")
		}
		return nil
	}}))
	page := crawl.Get("http://a.test/", `<a href="/good"><a href="/bad">`)
	check(t, "the page", page.BlockedBy+page.Body, "brittle")
	if !strings.Contains(page.Reason, "chain_test.go:") {
		t.Errorf("reason = %q, want the place of the panic", page.Reason)
	}
	check(t, "the request is refused", crawl.Get("http://b.test/bad", "").Refused, true)
}

func TestAStartHookEditsTheRequest(t *testing.T) {
	crawl := policytest.New(t, nil, define("edit", 100, policy.Hooks{Start: func(req *policy.Request) (err error) {
		req.Header().Set("X-Seed", "yes")
		if req.Priority = 7; req.URL.Path() == "/old" {
			req.URL, err = req.URL.Resolve("/new")
		}
		return err
	}}))
	got := crawl.Get("http://a.test/", "")
	check(t, "sent", got.Sent, http.Header{"X-Seed": {"yes"}})
	check(t, "priority", got.Priority, 7)
	check(t, "moved to", crawl.Get("http://a.test/old", "").MovedTo, "http://a.test/new")
	check(t, "path", crawl.Explain("http://a.test/new").Path, []string{"http://a.test/old", "http://a.test/new"})
}

func TestARemarkShowsInItsOwnVerdictOnly(t *testing.T) {
	crawl := policytest.New(t, nil,
		define("chatty", 2, policy.Hooks{Judge: func(req *policy.Request) error { req.Remark("so far"); return nil }}),
		define("quiet", 1, policy.Hooks{Judge: func(*policy.Request) error { return nil }}))
	check(t, "refused", crawl.Get("http://a.test/", `<a href=/next>`).Refused, false)
	check(t, "verdicts", crawl.Explain("http://a.test/next").Verdicts, []policy.StageVerdict{
		{Middleware: "chatty", Priority: 2, Allowed: true, Reason: "so far"}, {Middleware: "quiet", Priority: 1, Allowed: true}})
}
