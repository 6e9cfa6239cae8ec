package builtin_test

import (
	"net/http"
	"testing"

	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/policy/policytest"
)

func redirectPage(location string) policytest.Page {
	return policytest.Page{Status: http.StatusFound, Header: http.Header{"Location": {location}}}
}

// checkScrapyStats compares the named stats. One that is absent counts as 0.
func checkScrapyStats(t *testing.T, crawl *policytest.Crawl, want map[string]int64) {
	t.Helper()
	got := crawl.Stats()
	for name, n := range want {
		if got[name] != n {
			t.Errorf("%s: got %d, want %d", name, got[name], n)
		}
	}
}

// checkRefusedBy requests url, and compares who refused it; "" is nobody.
func checkRefusedBy(t *testing.T, crawl *policytest.Crawl, url string, page policytest.Page, want string, headers ...string) {
	t.Helper()
	if got := crawl.Fetch(url, page, headers...); got.BlockedBy != want || got.Refused != (want != "") {
		t.Errorf("%s: got blocked by %q (%s), want %q", url, got.BlockedBy, got.Reason, want)
	}
}

func TestScrapyClassPathsAndPriorities(t *testing.T) {
	for path, test := range map[string]struct {
		name     string
		priority int
	}{
		"scrapy.spidermiddlewares.httperror.HttpErrorMiddleware": {"httperror", 50},
		"scrapy.spidermiddlewares.offsite.OffsiteMiddleware":     {"offsite", 500},
		"scrapy.downloadermiddlewares.offsite.OffsiteMiddleware": {"offsite", 500},
		"scrapy.spidermiddlewares.referer.RefererMiddleware":     {"referer", 700},
		"scrapy.spidermiddlewares.urllength.UrlLengthMiddleware": {"urllength", 800},
		"scrapy.spidermiddlewares.depth.DepthMiddleware":         {"depth", 900},
	} {
		t.Run(path, func(t *testing.T) {
			crawl := policytest.New(t, nil, builtin.All()...)
			info := func() policy.MiddlewareInfo {
				infos, err := crawl.Engine.Middlewares("")
				for _, info := range infos {
					if info.Name == test.name {
						return info
					}
				}
				t.Fatalf("no %s in %v: %v", test.name, infos, err)
				return policy.MiddlewareInfo{}
			}
			if got := info(); got.Priority != test.priority || !got.Enabled {
				t.Errorf("got %+v, want it on at %d", got, test.priority)
			}
			crawl.Set(map[string]any{"SPIDER_MIDDLEWARES": map[string]any{path: 0}})
			if got := info(); got.Enabled {
				t.Errorf("got %+v, want it off", got)
			}
		})
	}
}
