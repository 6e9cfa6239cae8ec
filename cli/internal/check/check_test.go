package check

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/spidergate/spidergate/internal/report"
	"github.com/spidergate/spidergate/internal/testenv"
	"github.com/spidergate/spidergate/internal/traffic"
	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/proxy"
)

// An exchange is recorded with lineage unless its depth is foreign. URLs are relative to site.
type exchange struct {
	url    string
	depth  int
	parent string
	// body is HTML, a list of hrefs, "-> target" for a redirect, or "fail".
	body           string
	status         int
	crawl, referer string
}

const (
	foreign = -1
	site    = "https://a.test"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func absolute(ref string) string {
	if strings.HasPrefix(ref, "/") {
		return site + ref
	}
	return ref
}

func (x exchange) RoundTrip(*http.Request) (*http.Response, error) {
	header, status, body := http.Header{"Content-Type": {"text/html"}}, cmp.Or(x.status, http.StatusOK), x.body
	if target, ok := strings.CutPrefix(body, "-> "); ok {
		status, header["Location"] = http.StatusFound, []string{target}
	} else if body == "fail" {
		return nil, io.EOF
	} else if !strings.Contains(body, "<") && !strings.HasSuffix(x.url, "/robots.txt") {
		body = ""
		for href := range strings.FieldsSeq(x.body) {
			body += `<a href="` + href + `">link</a>`
		}
	}
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(strings.NewReader(body)), ContentLength: int64(len(body))}, nil
}

func record(t testing.TB, name string, exchanges []exchange) (path string) {
	path = filepath.Join(t.TempDir(), name)
	recorder := must(traffic.NewRecorder(path, traffic.RecordOptions{}))
	for _, x := range exchanges {
		ctx, url := t.Context(), absolute(x.url)
		if x.depth != foreign {
			ctx = traffic.WithLineage(ctx, traffic.Lineage{Crawl: x.crawl, URL: must(policy.ParseURL(url)), Depth: x.depth, Parent: absolute(x.parent)})
		}
		req := must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil))
		if x.referer != "" {
			req.Header.Set("Referer", absolute(x.referer))
		}
		if resp, err := recorder.Wrap(x).RoundTrip(req); err == nil {
			resp.Body.Close()
		}
	}
	must(0, recorder.Close())
	return path
}

func judge(t testing.TB, config policy.Config, path string) *report.Report {
	archive := must(traffic.Open([]string{path}, nil))
	defer archive.Close()
	config.Middlewares = builtin.All()
	return must(Run(t.Context(), archive, Options{Policy: config, Limits: proxy.DefaultLimits()}))
}

func outline(r *report.Report) string {
	var rows []string
	for _, row := range r.Rows {
		words := fmt.Sprintln(row.Crawl, strings.TrimPrefix(row.URL, site), row.Outcome, row.BlockedBy, row.Depth)
		rows = append(rows, strings.Join(strings.Fields(words), " "))
	}
	return strings.Join(rows, ", ")
}

type settings = map[string]any

var checkTests = []struct {
	name      string
	settings  settings
	exchanges []exchange
	want      string
}{
	{"the children of a refused page are no start requests", settings{"URLLENGTH_LIMIT": 18},
		[]exchange{{url: "/", body: "/long"}, {url: "/long", depth: 1, parent: "/", body: "/c"},
			{url: "/c", depth: 2, parent: "/long", body: "/d"}, {url: "/d", depth: 3, parent: "/c"}},
		"/ fetched 0, /c unreached urllength 2, /d unreached urllength 3, /long refused urllength 1"},
	{"another path, recorded later, still leads to a child", settings{"URLLENGTH_LIMIT": 18},
		[]exchange{{url: "/", body: "/long /x"}, {url: "/long", depth: 1, parent: "/", body: "/c"}, {url: "/c", depth: 2, parent: "/long"},
			{url: "/x", depth: 1, parent: "/", body: "/y"}, {url: "/y", depth: 2, parent: "/x", body: "/c"}},
		"/ fetched 0, /c fetched 3, /long refused urllength 1, /x fetched 1, /y fetched 2"},
	{"depth is the least, in whatever order it was recorded", settings{"DEPTH_LIMIT": 2},
		[]exchange{{url: "/", body: "/a /x"}, {url: "/a", depth: 1, parent: "/", body: "/b"}, {url: "/b", depth: 2, parent: "/a", body: "/c"},
			{url: "/c", depth: 3, parent: "/b"}, {url: "/x", depth: 1, parent: "/", body: "/c"}},
		"/ fetched 0, /a fetched 1, /b fetched 2, /c fetched 2, /x fetched 1"},
	{"links that were never requested", settings{"ALLOWED_DOMAINS": "a.test", "DEPTH_LIMIT": 1},
		[]exchange{{url: "/", body: "/a /new https://b.test/ /out"}, {url: "/a", depth: 1, parent: "/", body: "/ /new /deep"},
			{url: "/out", depth: 1, parent: "/", body: "-> https://c.test/"}},
		"/ fetched 0, /a fetched 1, /deep dropped depth 2, /new missing 1, /out fetched 1, https://b.test/ dropped offsite 1, https://c.test/ refused offsite 1"},
	{"a filtered page leads nowhere", nil,
		[]exchange{{url: "/", status: 404, body: "/a"}, {url: "/a", depth: 1, parent: "/"}},
		"/ filtered httperror 0, /a unreached httperror 1"},
	{"with ENFORCE off, a blocked page is followed", settings{"ENFORCE": false},
		[]exchange{{url: "/", status: 404, body: "/a"}, {url: "/a", depth: 1, parent: "/"}},
		"/ filtered httperror 0, /a fetched 1"},
	{"a retry, and a dead link", nil,
		[]exchange{{url: "/", status: 503}, {url: "/", body: "/dead"}, {url: "/", body: "/dead"}, {url: "/dead", depth: 1, parent: "/", body: "fail"}},
		"/ filtered httperror 0, / fetched 0, /dead failed 1"},
	{"a URL from a script keeps its parent", settings{"DEPTH_LIMIT": 1},
		[]exchange{{url: "/"}, {url: "/api", depth: 1, parent: "/"}, {url: "/more", depth: 2, parent: "/api"}},
		"/ fetched 0, /api fetched 1, /more refused depth 2"},
	{"embeds and redirects keep their depth", settings{"DEPTH_LIMIT": 1},
		[]exchange{{url: "/", body: "/r"}, {url: "/r", depth: 1, parent: "/", body: "-> /t"},
			{url: "/t", depth: 1, parent: "/r", body: "<img src=/i>"}, {url: "/i", depth: 1, parent: "/t"}},
		"/ fetched 0, /i fetched 1, /r fetched 1, /t fetched 1"},
	{"one start request links to another", nil,
		[]exchange{{url: "/", body: "/s"}, {url: "/s"}},
		"/ fetched 0, /s fetched 0"},
	{"START_URLS have moved", settings{"START_URLS": site + "/a," + site + "/z", "UNKNOWN_URLS": "refuse"},
		[]exchange{{url: "/", body: "/a"}, {url: "/a", depth: 1, parent: "/", body: "/b"}, {url: "/b", depth: 2, parent: "/a"}},
		"/ refused lineage 0, /a fetched 0, /b fetched 1, /z missing 0"},
	{"the recording began in the middle", settings{"DEPTH_LIMIT": 4},
		[]exchange{{url: "/a", depth: 4, parent: "/before", body: "/b"}, {url: "/b", depth: 5, parent: "/a"}},
		"/a fetched 4, /b refused depth 5"},
	{"each crawl has its own state and settings", nil,
		[]exchange{{url: "/", body: "/a"}, {url: "/", crawl: "strict", body: "/a"}, {url: "/a", depth: 1, parent: "/"},
			{url: "/a", crawl: "strict", depth: 1, parent: "/"}, {url: "/a", crawl: "third"}},
		"/ fetched 0, /a fetched 1, strict / fetched 0, strict /a refused urllength 1, third /a fetched 0"},
	{"robots.txt is replayed for the middleware, whose delays are skipped", settings{"ROBOTSTXT_OBEY": true, "DOWNLOAD_DELAY": 3600},
		[]exchange{{url: "/robots.txt", depth: foreign, body: "User-agent: *\nDisallow: /no\nCrawl-delay: 60"},
			{url: "/", body: "/no /none /yes"}, {url: "/no", depth: 1, parent: "/"}, {url: "/yes", depth: 1, parent: "/"}},
		"/ fetched 0, /no refused robots 1, /none dropped robots 1, /yes fetched 1"},
	{"a budget goes to the shallowest", settings{"CLOSESPIDER_PAGECOUNT": 3},
		[]exchange{{url: "/", body: "/a /x"}, {url: "/a", depth: 1, parent: "/", body: "/b /new"}, {url: "/b", depth: 2, parent: "/a"},
			{url: "/x", depth: 1, parent: "/"}},
		"/ fetched 0, /a fetched 1, /b refused budget 2, /new refused budget 2, /x fetched 1"},
	{"no lineage: a redirect's target is not its Referer's child", settings{"URLLENGTH_LIMIT": 18},
		[]exchange{{url: "/", depth: foreign, body: "/long"}, {url: "/long", depth: foreign, referer: "/", body: "-> /t"},
			{url: "/t", depth: foreign, referer: "/"}},
		"/ fetched 0, /long refused urllength 1, /t unreached urllength 1"},
	{"no lineage and no Referer", settings{"DEPTH_LIMIT": 1},
		[]exchange{{url: "/", depth: foreign, body: "/a"}, {url: "/s", depth: foreign}, {url: "/a", depth: foreign, body: "/b /s"},
			{url: "/b", depth: foreign, body: "/c"}, {url: "/c", depth: foreign}},
		"/ fetched 0, /a fetched 1, /b refused depth 2, /c unreached depth 3, /s fetched 0"},
}

func TestRun(t *testing.T) {
	for _, tt := range checkTests {
		for _, name := range []string{"r.warc.gz", "r.har"} {
			t.Run(tt.name+"/"+name, func(t *testing.T) {
				config := policy.Config{Settings: tt.settings, Crawls: map[string]settings{"strict": {"URLLENGTH_LIMIT": 15}}}
				got := outline(judge(t, config, record(t, name, tt.exchanges)))
				if diff := gocmp.Diff(strings.Split(tt.want, ", "), strings.Split(got, ", ")); diff != "" {
					t.Errorf("(-want +got):\n%s", diff)
				}
			})
		}
	}
}

func TestRunReadsOtherToolsFiles(t *testing.T) {
	for _, path := range must(filepath.Glob(filepath.Join(testenv.Shared(t, "vectors"), "*ar*", "*"))) {
		archive, err := traffic.Open([]string{path}, nil)
		if err != nil {
			continue // the traffic package tests those that are damaged
		}
		listed := map[string]bool{}
		for _, row := range judge(t, policy.Config{}, path).Rows {
			listed[row.URL] = listed[row.URL] || row.Outcome != report.Missing
		}
		for entry := range archive.Entries() {
			if !listed[entry.URL.Key()] {
				t.Errorf("%s: the report lacks %s", path, entry.URL)
			}
		}
		archive.Close()
	}
}
