package parity

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/testenv"
)

// gridTrial returns a trial in which Scrapy is set up to do what spidergate does. Priorities are by
// spidergate's names, and nil turns a middleware off.
func gridTrial(name string, site http.Handler, start string, settings, priorities rig.Object) *trial {
	ours, theirs := rig.Object{}, rig.Object{}
	tr := &trial{name: name, site: site, start: []string{start},
		settings:   merged(rig.Object{"DEPTH_STATS_VERBOSE": true, "SPIDER_MIDDLEWARES": ours}, settings),
		scrapyOnly: rig.Object{"SPIDER_MIDDLEWARES": theirs}}
	for name, priority := range priorities {
		switch {
		case name != "offsite":
			ours[scrapyPaths[name]], theirs[scrapyPaths[name]] = priority, priority
		case priority == nil:
			ours[name], tr.scrapyOnly["ALLOWED_DOMAINS"] = nil, nil
		default: // offsite-in-chain
			ours[name], theirs["__main__.OffsiteInChain"] = priority, priority
		}
	}
	if settings["REFERRER_POLICY"] == nil { // default-policy
		tr.scrapyOnly["REFERRER_POLICY"] = "strict-origin-when-cross-origin"
	}
	return tr
}

// allowForIntended takes out of a grid trial the differences that no setting of Scrapy's can. Each
// comment names an entry of intended, which asserts it.
func (tr *trial) allowForIntended() {
	tr.scrapy.Parsed, tr.spidergate.Parsed = nil, nil // filtered-response
	priority, moved := tr.settings["SPIDER_MIDDLEWARES"].(rig.Object)[scrapyPaths["depth"]]
	for url, theirs := range tr.scrapy.Downloads {
		ours := tr.spidergate.Downloads[url]
		if ours == nil {
			continue
		}
		if theirs.Redirected { // redirect-referer
			theirs.referer = ours.referer
		} else if tr.settings["REFERRER_POLICY"] != nil && len(theirs.Ceiling) < len(theirs.referer) { // policy-ceiling
			theirs.referer = theirs.Ceiling
		}
		if moved && priority == nil { // Scrapy then keeps no depths
			theirs.Depth = ours.Depth
		}
	}
}

func checkGrid(t *testing.T, trials []*trial, wantExercised ...string) {
	t.Helper()
	runTrials(t, trials)
	exercised, fetched := map[string]int64{}, 0
	for _, tr := range trials {
		t.Run(tr.name, func(t *testing.T) {
			tr.allowForIntended()
			tr.checkAlike(t)
			if len(tr.scrapy.Downloads) < 3 {
				t.Errorf("Scrapy fetched only %d URLs", len(tr.scrapy.Downloads))
			}
		})
		fetched += len(tr.scrapy.Downloads)
		for name, n := range tr.scrapy.Stats {
			exercised[name] += n
		}
	}
	for _, name := range wantExercised {
		if exercised[name] == 0 {
			t.Errorf("no crawl counted %s", name)
		}
	}
	t.Logf("%d pairs of crawls, %d fetches on each side", len(trials), fetched)
}

func TestScrapyAgreesOnRandomSites(t *testing.T) {
	t.Parallel()
	type cell struct{ settings, priorities rig.Object }
	tight := rig.Object{"DEPTH_LIMIT": 2, "URLLENGTH_LIMIT": 80, "DEPTH_PRIORITY": 1}
	grid := map[string]cell{
		"defaults":           {settings: rig.Object{"ALLOWED_DOMAINS": []string{}, "DEPTH_STATS_VERBOSE": false}},
		"depth 1":            {settings: rig.Object{"DEPTH_LIMIT": 1}},
		"depth 3":            {settings: rig.Object{"DEPTH_LIMIT": 3, "DEPTH_PRIORITY": -2, "START_URLS": home}},
		"one domain":         {settings: rig.Object{"ALLOWED_DOMAINS": []string{"a.test"}}},
		"any length":         {settings: rig.Object{"URLLENGTH_LIMIT": 0}},
		"404 allowed":        {settings: rig.Object{"HTTPERROR_ALLOWED_CODES": []int{404}}},
		"all allowed":        {settings: rig.Object{"HTTPERROR_ALLOW_ALL": true}},
		"two redirects":      {settings: rig.Object{"REDIRECT_MAX_TIMES": 2}},
		"no referer":         {settings: rig.Object{"REFERER_ENABLED": false, "DEPTH_LIMIT": 2}},
		"tight":              {settings: tight},
		"depth last":         {tight, rig.Object{"depth": 10, "offsite": 500}},
		"offsite first":      {tight, rig.Object{"offsite": 950}},
		"offsite second":     {tight, rig.Object{"offsite": 850, "urllength": 950, "depth": 800}},
		"reversed":           {tight, rig.Object{"httperror": 900, "offsite": 800, "referer": 700, "urllength": 500, "depth": 50}},
		"depth off":          {tight, rig.Object{"depth": nil}},
		"all but depth, off": {tight, rig.Object{"httperror": nil, "offsite": nil, "referer": nil, "urllength": nil}},
	}
	for _, policy := range append([]string{"scrapy-default"}, policies...) {
		grid[policy] = cell{settings: rig.Object{"REFERRER_POLICY": policy, "DEPTH_LIMIT": 3}}
	}
	var trials []*trial
	for seed := range uint64(3) {
		site := randomWeb(seed, forScrapy)
		for name, c := range grid {
			trials = append(trials, gridTrial(fmt.Sprintf("seed %d/%s", seed, name), site, home,
				merged(rig.Object{"ALLOWED_DOMAINS": onSite}, c.settings), c.priorities))
		}
	}
	checkGrid(t, trials, "offsite/filtered", "urllength/request_ignored_count", "httperror/response_ignored_count",
		"request_depth_count/4", "downloader/response_status_count/308")
}

func TestScrapyAgreesOnPythonDocs(t *testing.T) {
	t.Parallel()
	const root = "/usr/share/doc/python3.11/html"
	if _, err := os.Stat(root); err != nil {
		testenv.Missing(t, "Debian's python3.11-doc")
	}
	// http.FileServer would redirect each index.html.
	site := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if text, err := os.ReadFile(filepath.Join(root, r.URL.Path)); err == nil && strings.HasSuffix(r.URL.Path, ".html") {
			w.Header().Set("Content-Type", "text/html; charset=utf-8")
			_, _ = w.Write(text)
		} else {
			http.NotFound(w, r)
		}
	})
	with := func(settings rig.Object) rig.Object {
		return merged(rig.Object{"ALLOWED_DOMAINS": []string{"docs.test"}}, settings)
	}
	checkGrid(t, []*trial{
		gridTrial("all of it", site, "https://docs.test/index.html", with(nil), nil),
		gridTrial("depth 1", site, "http://docs.test/tutorial/index.html", with(rig.Object{"DEPTH_LIMIT": 1, "REFERRER_POLICY": "origin"}), nil),
		gridTrial("short URLs, reordered", site, "https://docs.test/faq/index.html",
			with(rig.Object{"DEPTH_LIMIT": 1, "URLLENGTH_LIMIT": 35}), rig.Object{"offsite": 950, "depth": 10}),
	}, "offsite/filtered", "urllength/request_ignored_count", "httperror/response_ignored_count")
}
