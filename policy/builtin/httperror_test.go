package builtin_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/policy/policytest"
)

func TestHTTPError(t *testing.T) {
	allow404, allowAll := map[string]any{"HTTPERROR_ALLOWED_CODES": "404"}, map[string]any{"HTTPERROR_ALLOW_ALL": true}
	for name, test := range map[string]struct {
		status       int
		header       http.Header
		settings     map[string]any
		meta, path   string
		wantFiltered bool
	}{
		"101":                           {status: 101},
		"200":                           {status: 200},
		"299":                           {status: 299},
		"304":                           {status: 304},
		"a redirect":                    {status: 308, header: http.Header{"Location": {"/x"}}},
		"a redirect to nowhere":         {status: 302, wantFiltered: true},
		"a challenge":                   {status: 401, header: http.Header{"WWW-Authenticate": {"Basic"}}},
		"401 with no challenge":         {status: 401, wantFiltered: true},
		"404":                           {status: 404, wantFiltered: true},
		"503":                           {status: 503, wantFiltered: true},
		"robots.txt":                    {status: 404, path: "robots.txt"},
		"an allowed code":               {status: 404, settings: allow404},
		"another code":                  {status: 410, settings: allow404, wantFiltered: true},
		"all allowed":                   {status: 500, settings: allowAll},
		"the meta's list":               {status: 410, meta: `{"handle_httpstatus_list": [410]}`},
		"which replaces the codes":      {status: 404, settings: allow404, meta: `{"handle_httpstatus_list": [410]}`, wantFiltered: true},
		"and ALLOW_ALL, even if empty":  {status: 404, settings: allowAll, meta: `{"handle_httpstatus_list": []}`, wantFiltered: true},
		"the meta's all beats its list": {status: 500, meta: `{"handle_httpstatus_all": true, "handle_httpstatus_list": []}`},
	} {
		t.Run(name, func(t *testing.T) {
			crawl := policytest.New(t, test.settings, builtin.HTTPError)
			var headers []string
			if test.meta != "" {
				headers = []string{policy.MetaHeader, test.meta}
			}
			got := crawl.Fetch("http://a.test/"+test.path, policytest.Page{Status: test.status, Header: test.header, Body: "text"}, headers...)
			wantBy, wantBody, wantCount := "", "text", int64(0)
			if test.wantFiltered {
				wantBy, wantBody, wantCount = "httperror", "", 1
			}
			if got.BlockedBy != wantBy || got.Body != wantBody {
				t.Errorf("got %q blocked by %q, want %q blocked by %q", got.Body, got.BlockedBy, wantBody, wantBy)
			}
			checkScrapyStats(t, crawl, map[string]int64{"httperror/response_ignored_count": wantCount,
				fmt.Sprint("httperror/response_ignored_status_count/", test.status): wantCount})
		})
	}
}

func TestHTTPErrorPageGivesLinksOnlyIfAllowed(t *testing.T) {
	for status, want := range map[int]string{404: "", 500: "lineage"} {
		crawl := policytest.New(t, map[string]any{"HTTPERROR_ALLOWED_CODES": "404", "START_URLS": "http://a.test/", "UNKNOWN_URLS": "refuse"},
			builtin.HTTPError)
		crawl.Fetch("http://a.test/", policytest.Page{Status: status, Body: "<a href=/1>"})
		checkRefusedBy(t, crawl, "http://a.test/1", policytest.Page{}, want)
	}
}
