package parity

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/testenv"
)

// A trial is a site crawled twice: by Scrapy with its own middlewares, and by Scrapy with those off,
// through spidergate.
type trial struct {
	name  string
	site  http.Handler
	start []string
	// settings are for spidergate and for Scrapy on its own, over which the latter has scrapyOnly.
	settings, scrapyOnly rig.Object
	// referer is one that the crawler sends of its own accord.
	referer string

	scrapy, spidergate outcome
}

type outcome struct {
	Downloads map[string]*download
	Parsed    []string
	Stats     map[string]int64
}

type download struct {
	Depth, Priority int
	Redirected      bool
	// Ceiling is the Referer that Scrapy's REFERRER_POLICY gives, where a page has no policy.
	Ceiling string
	referer string
}

var scrapyPaths = map[string]string{
	"httperror": "scrapy.spidermiddlewares.httperror.HttpErrorMiddleware",
	"referer":   "scrapy.spidermiddlewares.referer.RefererMiddleware",
	"urllength": "scrapy.spidermiddlewares.urllength.UrlLengthMiddleware",
	"depth":     "scrapy.spidermiddlewares.depth.DepthMiddleware",
}

func merged(objects ...rig.Object) rig.Object {
	all := rig.Object{}
	for _, object := range objects {
		maps.Copy(all, object)
	}
	return all
}

// runTrials fills in both outcomes of each trial.
func runTrials(t *testing.T, trials []*trial) {
	t.Helper()
	python := filepath.Join(filepath.Dir(testenv.Program(t, "scrapy")), "python")
	// A crawl's name is its User-Agent.
	sites, outcomes, crawls := map[string]http.Handler{}, map[string]*outcome{}, rig.Object{}
	site := rig.NewSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { sites[r.UserAgent()].ServeHTTP(w, r) }))
	for i, trial := range trials {
		crawls[fmt.Sprint("gate", i)] = rig.Settings(merged(trial.settings))
	}
	direct, proxy := relay(t, site), rig.Start(t, site.Config(), rig.Object{"crawls": crawls})

	var jobs []rig.Object
	for i, trial := range trials {
		own, gated, common := fmt.Sprint("scrapy", i), fmt.Sprint("gate", i), rig.Object{}
		if trial.referer != "" {
			common["DEFAULT_REQUEST_HEADERS"] = rig.Object{"Referer": trial.referer}
		}
		sites[own], sites[gated], outcomes[own], outcomes[gated] = trial.site, trial.site, &trial.scrapy, &trial.spidergate
		jobs = append(jobs,
			rig.Object{"name": own, "start": trial.start, "proxy": direct, "settings": merged(common, trial.settings, trial.scrapyOnly)},
			rig.Object{"name": gated, "start": trial.start, "proxy": "http://" + gated + ":x@" + proxy.Address(),
				"settings": merged(common, rig.Object{"SPIDER_MIDDLEWARES_BASE": rig.Object{}})})
	}
	input, err := json.Marshal(jobs)
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), python, filepath.Join(testenv.Root(), "e2e", "crawlers", "scrapy_crawl.py"))
	cmd.Stdin = bytes.NewReader(input)
	var reports map[string]outcome
	if err := json.Unmarshal(run(t, cmd), &reports); err != nil {
		t.Fatal(err)
	}

	// What counts as fetched, and with which Referer, is what the origin saw.
	for name, o := range outcomes {
		*o = outcome{Downloads: map[string]*download{}, Parsed: reports[name].Parsed, Stats: reports[name].Stats}
		if crawls[name] != nil {
			o.Stats = proxy.Stats(name)
		}
	}
	for _, hit := range site.Hits() {
		name := hit.Header.Get("User-Agent")
		d := reports[name].Downloads[hit.URL]
		if d == nil {
			t.Fatalf("the origin saw %s, which %s did not report", hit.URL, name)
		}
		d.referer, outcomes[name].Downloads[hit.URL] = hit.Header.Get("Referer"), d
	}
}

// relay returns the URL of a proxy with no policy, which leads to the site whatever is asked for.
func relay(t *testing.T, site *rig.Site) string {
	transport := new(http.Transport)
	plain := &httputil.ReverseProxy{Transport: transport, Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Host = site.Plain.String() }}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			plain.ServeHTTP(w, r)
			return
		}
		origin, err := net.Dial("tcp", site.Secure.String())
		if err != nil {
			t.Error(err)
			return
		}
		defer origin.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, origin) }()
		_, _ = io.Copy(origin, client)
	}))
	t.Cleanup(server.Close)
	t.Cleanup(transport.CloseIdleConnections)
	return server.URL
}

var comparedStats = regexp.MustCompile(`^(offsite/|httperror/|urllength/|request_depth_|downloader/(request_count|response_count|response_status_count/))`)

// differences lists each as "what: Scrapy's value | spidergate's".
func (tr *trial) differences() (lines []string) {
	ours, theirs := tr.spidergate.facts(), tr.scrapy.facts()
	for what := range merged(ours, theirs) {
		if ours[what] != theirs[what] {
			lines = append(lines, fmt.Sprintf("%s: %v | %v", what, cmp.Or(theirs[what], "none"), cmp.Or(ours[what], "none")))
		}
	}
	slices.Sort(lines)
	return lines
}

func (o *outcome) facts() rig.Object {
	facts := rig.Object{}
	for url, d := range o.Downloads {
		facts["depth of "+url], facts["priority of "+url] = d.Depth, d.Priority
		if d.referer != "" {
			facts["Referer of "+url] = d.referer
		}
	}
	for name, n := range o.Stats {
		if comparedStats.MatchString(name) && n != 0 {
			facts[name] = n
		}
	}
	if o.Parsed != nil {
		facts["callbacks"] = len(o.Parsed)
	}
	return facts
}

func (tr *trial) checkAlike(t *testing.T) {
	t.Helper()
	if lines := tr.differences(); len(lines) > 0 {
		t.Errorf("%d differences (Scrapy | spidergate):\n%.3000s", len(lines), strings.Join(lines, "\n"))
	}
}
