package builtin_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/policy/policytest"
)

func TestHostsOverrideSettings(t *testing.T) {
	crawl := policytest.NewWith(t, policy.Config{Middlewares: builtin.All(), Settings: object{"LINK_DENY": "/all"},
		Hosts: map[string]object{
			"B.test.":       {"LINK_DENY": "/b$", "LINK_DENY_EXTENSIONS": "pdf"},
			"*.deep.b.test": {"LINK_DENY": []any{}},
			"b.test:81":     {"LINK_DENY": "/port"},
			"bücher.test":   {"TRAPS_ENABLED": true},
		}}, policy.Options{})
	checkLinks(t, crawl, "http://a.test/", "rules",
		"/b /x.pdf //ab.test/b //b.test/all //b.test/port //x.deep.b.test/all //x.deep.b.test/b //b.test:81/all",
		"/all //www.b.test/x/b //b.test/x.pdf //x.deep.b.test/x.pdf //b.test:81/port //b.test:81/x.pdf")
	checkLinks(t, crawl, "http://a.test/", "traps", "/x/x/x/x/x", "//xn--bcher-kva.test/x/x/x/x/x")
}

func TestHostsChooseWhatIsEnforced(t *testing.T) {
	crawl := policytest.NewWith(t, policy.Config{Middlewares: builtin.All(), Settings: object{"LINK_DENY": "/no"},
		Hosts: map[string]object{"watched.test": {"ENFORCE": false}, "kept.test": {"BLOCKED_LINKS": "keep"}}}, policy.Options{})
	page := crawl.Get("http://a.test/", "<a href=/no><a href=//watched.test/no><a href=//kept.test/no>")
	if want := "<a data-blocked=/no><a href=//watched.test/no><a href=//kept.test/no>"; page.Body != want {
		t.Errorf("got %s, want %s", page.Body, want)
	}
	checkRefusedBy(t, crawl, "http://watched.test/no", policytest.Page{}, "")
	checkRefusedBy(t, crawl, "http://kept.test/no", policytest.Page{}, "rules")
}

func TestHostsRefuseBadEntries(t *testing.T) {
	for want, hosts := range map[string]map[string]object{
		"hosts.a.test.CLOSESPIDER_PAGECOUNT: this holds for a whole crawl": {"a.test": {"CLOSESPIDER_PAGECOUNT": 1}},
		"hosts.a.test.SPIDER_MIDDLEWARES":                                  {"a.test": {"SPIDER_MIDDLEWARES": object{"depth": 0}}},
		"hosts.a.test.DEPTH_LIMT: unknown setting":                         {"a.test": {"DEPTH_LIMT": 1}},
		`hosts: got "a*.test"`:                                             {"a*.test": {}},
		`hosts: "*.a.test" and "a.test" name the same hosts`:               {"a.test": {}, "*.a.test": {}},
	} {
		if err := (policy.Config{Middlewares: builtin.All(), Hosts: hosts}).Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEachSettingTurnsOnItsMiddleware(t *testing.T) {
	for setting, test := range map[string]struct {
		value any
		want  []string
	}{
		"DEPTH_LIMIT":                    {1, nil},
		"ROBOTSTXT_OBEY":                 {true, []string{"throttle", "robots"}},
		"DOWNLOAD_DELAY":                 {0.1, []string{"throttle"}},
		"CONCURRENT_REQUESTS_PER_DOMAIN": {1, []string{"throttle"}},
		"HOST_PAGECOUNT":                 {1, []string{"budget"}},
		"LINK_OBEY_NOFOLLOW":             {true, []string{"rules"}},
		"TRAPS_ENABLED":                  {true, []string{"traps"}},
	} {
		infos, err := policytest.New(t, object{setting: test.value}, builtin.Robots, builtin.Throttle, builtin.Budget, builtin.Rules, builtin.Traps,
			builtin.Depth).Engine.Middlewares("")
		var got []string
		for _, info := range infos {
			if info.Enabled && info.Name != "depth" {
				got = append(got, info.Name)
			}
		}
		if err != nil || !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v and error %v, want %v", setting, got, err, test.want)
		}
	}
}
