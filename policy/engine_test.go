package policy_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/policy/policytest"
)

func begin(t *testing.T, e *policy.Engine, crawl, url string) *policy.Exchange {
	t.Helper()
	target, err := policy.ParseURL(url)
	if err != nil {
		t.Fatal(err)
	}
	x, err := e.Begin(t.Context(), policy.Incoming{Crawl: crawl, Method: http.MethodGet, URL: target, Header: http.Header{}})
	if err != nil {
		t.Fatal(err)
	}
	return x
}

var colour = policy.String("COLOUR", "red", "A colour.")

// signalling is a middleware that notes its signals, and stays out of the chain when it has no colour.
type signalling struct {
	mu      sync.Mutex
	signals []string
}

func (s *signalling) note(signal string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.signals = append(s.signals, signal)
}

func (s *signalling) take() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken := strings.Join(s.signals, ", ")
	s.signals = nil
	return taken
}

func (s *signalling) definition() policy.Definition {
	return policy.Definition{Name: "paint", Priority: 10, Settings: []policy.AnySetting{colour},
		New: func(c *policy.Crawler) (policy.Middleware, error) {
			chosen := colour.Get(c)
			switch chosen {
			case "":
				return nil, policy.ErrNotConfigured
			case "plaid":
				return nil, errors.New("plaid is no colour")
			}
			c.OnOpened(func() { s.note(c.Name + " " + chosen + " opened") })
			c.OnClosed(func(reason string) {
				s.note(c.Name + " " + chosen + " " + reason)
				c.Stats.Counter("paint/closed").Inc(nil)
			})
			return policy.Hooks{}, nil
		}}
}

func TestSignalsFollowAMiddlewaresLife(t *testing.T) {
	s := &signalling{}
	crawl := policytest.New(t, nil, s.definition(), builtin.Depth)
	check(t, "before any request", s.take(), "")
	crawl.Get("http://a.test/", "")
	check(t, "first request", s.take(), "default red opened")

	crawl.Set(map[string]any{"DEPTH_LIMIT": 3})
	crawl.Get("http://a.test/", "")
	check(t, "after a change that it did not read", s.take(), "")

	inFlight := begin(t, crawl.Engine, "default", "http://a.test/slow")
	crawl.Set(map[string]any{"COLOUR": "blue"})
	crawl.Get("http://a.test/", "")
	check(t, "after a change that it read", s.take(), "default blue opened")
	inFlight.Close(0)
	check(t, "once the old chain's last request is over", s.take(), "default red reconfigured")
	check(t, "counted on closing", crawl.Stats()["paint/closed"], 1)

	err := crawl.Engine.Change(t.Context(), "", map[string]any{"COLOUR": "plaid", "DEPTH_LIMIT": 9}, nil)
	check(t, "a change that a constructor refuses", errors.Is(err, policy.ErrInvalidChange), true)
	settings, _ := crawl.Engine.Settings("")
	check(t, "changes nothing", string(settings["DEPTH_LIMIT"]), "3")

	begin(t, crawl.Engine, "news", "http://a.test/").Close(0)
	check(t, "deleting", crawl.Engine.DeleteCrawl(t.Context(), "news"), nil)
	check(t, "another crawl", s.take(), "news blue opened, news blue deleted")
	crawl.Close()
	check(t, "shutdown", s.take(), "default blue shutdown")
}

func TestNotConfiguredStaysOutOfTheChain(t *testing.T) {
	crawl := policytest.New(t, map[string]any{"COLOUR": ""}, (&signalling{}).definition(), builtin.HTTPError)
	got, err := crawl.Engine.Middlewares("")
	check(t, "error", err, nil)
	check(t, "middlewares", got, []policy.MiddlewareInfo{{Name: "paint", Priority: 10, Hooks: []string{}},
		{Name: "httperror", Priority: 50, Enabled: true, Hooks: []string{"process_spider_input", "process_spider_exception"}}})
}

func TestIdleCrawlsAreForgotten(t *testing.T) {
	var ahead atomic.Int64
	crawl := policytest.NewWith(t,
		policy.Config{Crawls: map[string]map[string]any{"forever": {"CRAWL_IDLE_TIMEOUT": 0}, "brief": {"CRAWL_IDLE_TIMEOUT": 60}}},
		policy.Options{Now: func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }})
	for _, name := range []string{"default", "news", "forever", "brief"} {
		begin(t, crawl.Engine, name, "http://a.test/").Close(0)
	}
	streaming := begin(t, crawl.Engine, "streaming", "http://a.test/")
	defer streaming.Close(0)
	const day = 24 * time.Hour
	for _, step := range []struct {
		idle time.Duration
		want string
	}{
		{0, "brief default forever news streaming"},
		{59 * time.Minute, "default forever news streaming"},
		{61 * time.Minute, "forever news streaming"},
		{29 * day, "forever news streaming"},
		{31 * day, "forever streaming"},
	} {
		ahead.Store(int64(step.idle))
		check(t, "sync", crawl.Engine.Sync(t.Context()), nil)
		crawls, err := crawl.Engine.Crawls(t.Context())
		check(t, "listing", err, nil)
		var names []string
		for _, c := range crawls {
			names = append(names, c.Name)
		}
		check(t, fmt.Sprint("crawls after ", step.idle), strings.Join(names, " "), step.want)
	}
}

func TestStatNamesAreBounded(t *testing.T) {
	crawl := policytest.New(t, nil, policy.Definition{Name: "greedy", Priority: 1, New: func(c *policy.Crawler) (policy.Middleware, error) {
		return policy.Hooks{Start: func(req *policy.Request) error {
			for i := range 12_000 {
				c.Stats.Counter(fmt.Sprint("greedy/", i)).Inc(req)
			}
			return nil
		}}, nil
	}})
	crawl.Get("http://a.test/", "")
	stats := crawl.Stats()
	var kept int64
	for name, n := range stats {
		if strings.HasPrefix(name, "greedy/") {
			kept += n
		}
	}
	if kept > 10_000 || kept+stats["spidergate/stats_overflow"] < 12_000 {
		t.Errorf("%d names kept and %d overflowed, want at most 10000 kept and none unaccounted for", kept, stats["spidergate/stats_overflow"])
	}
	check(t, "the engine's own stats", stats["downloader/response_status_count/200"], 1)
}

func TestConfigErrorsNameThePathTheValueAndTheRemedy(t *testing.T) {
	type settings = map[string]any
	tests := []struct {
		config policy.Config
		want   string
	}{
		{policy.Config{Settings: settings{"DEPTH_LIMT": 1}}, "settings.DEPTH_LIMT: unknown setting; did you mean DEPTH_LIMIT?"},
		{policy.Config{Settings: settings{"depth_limit": 1}}, "settings.depth_limit: unknown setting; did you mean DEPTH_LIMIT?"},
		{policy.Config{Settings: settings{"DEPTH_LIMIT": -1}}, "settings.DEPTH_LIMIT: got -1, want a whole number, 0 or more"},
		{policy.Config{Settings: settings{"DEPTH_LIMIT": 1.5}}, "settings.DEPTH_LIMIT: got 1.5, want a whole number, 0 or more"},
		{policy.Config{Overrides: settings{"ENFORCE": "maybe"}}, `settings.ENFORCE: got "maybe", want true or false`},
		{policy.Config{Settings: settings{"UNKNOWN_URLS": "deny"}}, `settings.UNKNOWN_URLS: got "deny", want "start" or "refuse"`},
		{policy.Config{Settings: settings{"ALLOWED_DOMAINS": []any{"a.test", 7}}}, "settings.ALLOWED_DOMAINS: entry 2: got 7, want text"},
		{policy.Config{Settings: settings{"ALLOWED_DOMAINS": []any{"a.test,b.test"}}},
			`settings.ALLOWED_DOMAINS: got "a.test,b.test", want a domain such as example.com`},
		{policy.Config{Settings: settings{"ALLOWED_DOMAINS": []any{""}}}, `settings.ALLOWED_DOMAINS: got "", want a domain such as example.com`},
		{policy.Config{Settings: settings{"START_URLS": "a.test"}}, `settings.START_URLS: entry 1: got "a.test", want a URL such as https://example.com/`},
		{policy.Config{Settings: settings{"HTTPERROR_ALLOWED_CODES": "404,44"}},
			`settings.HTTPERROR_ALLOWED_CODES: entry 2: got "44", want a whole number from 100 to 999`},
		{policy.Config{Settings: settings{"SPIDER_MIDDLEWARES": settings{"dept": 1}}},
			"settings.SPIDER_MIDDLEWARES.dept: unknown middleware; did you mean depth?"},
		{policy.Config{Settings: settings{"SPIDER_MIDDLEWARES": []any{"depth"}}},
			`settings.SPIDER_MIDDLEWARES: got ["depth"], want an object such as {"depth": 900}`},
		{policy.Config{Crawls: map[string]settings{"news": {"DEPTH_LIMIT": "x"}}},
			`crawls.news.settings.DEPTH_LIMIT: got "x", want a whole number, 0 or more`},
		{policy.Config{Hosts: map[string]settings{"a.test": {"START_URLS": []any{}}}},
			"hosts.a.test.START_URLS: this holds for a whole crawl; move it to settings"},
		{policy.Config{Middlewares: []policy.Definition{builtin.Depth}}, `middleware "depth": the name is taken; choose another`},
		{policy.Config{Middlewares: []policy.Definition{define("idle", 1, policy.Hooks{})}},
			"middleware idle: policy.Hooks has no hook; check the names, receivers and signatures of its methods"},
	}
	for _, tt := range tests {
		t.Run(tt.want, func(t *testing.T) {
			tt.config.Middlewares = append(builtin.All(), tt.config.Middlewares...)
			check(t, "error", fmt.Sprint(tt.config.Check()), tt.want)
		})
	}
}

func TestSendingBackTheSettingsChangesNothing(t *testing.T) {
	crawl := policytest.New(t, map[string]any{"DEPTH_LIMIT": 2}, builtin.All()...)
	read, _ := crawl.Engine.Settings("")
	encoded, err := json.Marshal(read)
	check(t, "encoding", err, nil)
	var patch map[string]any
	check(t, "decoding", json.Unmarshal(encoded, &patch), nil)
	patch["URLLENGTH_LIMIT"] = 99
	crawl.Set(patch)
	check(t, "live changes", crawl.Engine.Changes(""), map[string]json.RawMessage{"URLLENGTH_LIMIT": json.RawMessage("99")})
	settings, _ := crawl.Engine.Settings(policy.DefaultCrawl)
	check(t, "the default crawl's idle timeout", string(settings["CRAWL_IDLE_TIMEOUT"]), "3600")
}

func TestAHeadLeavesALinkInTheFrontier(t *testing.T) {
	crawl := policytest.New(t, nil)
	crawl.Get("http://a.test/", `<a href=/next>`)
	for _, step := range []struct {
		method string
		queued int
	}{{http.MethodHead, 1}, {http.MethodGet, 0}} {
		target, _ := policy.ParseURL("http://a.test/next")
		x, err := crawl.Engine.Begin(t.Context(), policy.Incoming{Crawl: policy.DefaultCrawl, Method: step.method, URL: target, Header: http.Header{}})
		check(t, "beginning", err, nil)
		_, err = x.Respond(t.Context(), policy.Reply{Status: http.StatusOK, Header: http.Header{}})
		check(t, "responding", err, nil)
		x.Close(0)
		queued, _, err := crawl.Engine.Frontier(t.Context(), policy.DefaultCrawl, "", 10)
		check(t, "listing", err, nil)
		check(t, "queued after a "+step.method, len(queued), step.queued)
	}
}
