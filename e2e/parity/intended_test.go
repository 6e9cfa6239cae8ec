package parity

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/testenv"
)

const (
	first  = "https://a.test/first"
	second = "https://a.test/second"
	away   = "https://b.test/"
)

// intended has each difference from Scrapy, in the order of docs/scrapy.md, and a line of
// trial.differences that shows it. Crawls start at first unless they say otherwise.
var intended = []struct {
	trial
	want string
}{
	{trial{name: "depth-per-url", start: []string{first, second}, site: web{first: linksTo(second)}},
		"depth of " + second + ": 0 | 1"},
	{trial{name: "embed-depth", site: web{first: {markup: "<iframe src=/second></iframe>"}}},
		"depth of " + second + ": 1 | 0"},
	{trial{name: "robots-txt", site: web{first: linksTo("/robots.txt")}},
		"httperror/response_ignored_count: 1 | none"},
	{trial{name: "offsite-in-chain", site: web{first: linksTo(second), second: linksTo(away)},
		settings:   rig.Object{"ALLOWED_DOMAINS": []string{"a.test"}, "DEPTH_LIMIT": 1, "SPIDER_MIDDLEWARES": rig.Object{"offsite": 950}},
		scrapyOnly: rig.Object{"SPIDER_MIDDLEWARES": rig.Object{}}},
		"offsite/filtered: none | 1"},
	{trial{name: "offsite-start", site: web{}, settings: rig.Object{"ALLOWED_DOMAINS": []string{"b.test"}},
		scrapyOnly: rig.Object{"START_URLS": first}},
		"depth of " + first + ": 0 | none"},
	{trial{name: "domain-entries", site: web{first: linksTo(away)}, settings: rig.Object{"ALLOWED_DOMAINS": []string{"a.test", "b.test:443"}}},
		"depth of " + away + ": none | 1"},
	{trial{name: "redirect-length", site: web{first: redirectTo(second)}, settings: rig.Object{"URLLENGTH_LIMIT": len(first)}},
		"depth of " + second + ": 0 | none"},
	{trial{name: "default-policy", site: web{first: linksTo(away)}},
		"Referer of " + away + ": " + first + " | " + home},
	{trial{name: "policy-ceiling", site: web{first: {policy: "unsafe-url", links: []link{{url: away}}}},
		settings: rig.Object{"REFERRER_POLICY": "same-origin"}},
		"Referer of " + away + ": " + first + " | none"},
	{trial{name: "policy-in-markup", site: web{first: {tagPolicy: "no-referrer", links: []link{{url: second}}}}},
		"Referer of " + second + ": " + first + " | none"},
	{trial{name: "own-referer", site: web{}, referer: away + "private"},
		"Referer of " + first + ": " + away + "private | " + away},
	{trial{name: "redirect-referer", site: web{first: linksTo("/old"), home + "old": redirectTo(second)}},
		"Referer of " + second + ": " + home + "old | " + first},
	{trial{name: "filtered-response", site: web{}},
		"callbacks: 0 | 1"},
	{trial{name: "challenges", site: web{first: {status: 401, header: map[string]string{"WWW-Authenticate": "Basic"}}}},
		"httperror/response_ignored_count: 1 | none"},
	{trial{name: "link-stats", site: web{first: {markup: "<link rel=license href=" + away + ">"}},
		settings: rig.Object{"ALLOWED_DOMAINS": []string{"a.test"}}},
		"offsite/filtered: none | 1"},
	{trial{name: "priority-zero", site: web{first: linksTo(second)},
		settings: rig.Object{"URLLENGTH_LIMIT": len(first), "SPIDER_MIDDLEWARES": rig.Object{scrapyPaths["urllength"]: 0}}},
		"depth of " + second + ": none | 1"},
}

func TestIntendedDifferencesFromScrapy(t *testing.T) {
	t.Parallel()
	var trials []*trial
	for _, difference := range intended {
		if difference.start == nil {
			difference.start = []string{first}
		}
		trials = append(trials, &difference.trial)
	}
	runTrials(t, trials)
	for i, tr := range trials {
		if got := tr.differences(); !slices.Contains(got, intended[i].want) {
			t.Errorf("%s: got\n%s\nwant among them\n%s", tr.name, strings.Join(got, "\n"), intended[i].want)
		}
	}
}

func TestIntendedDifferencesAreDocumented(t *testing.T) {
	doc, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "scrapy.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(doc), "\n## Differences")
	section, _, _ = strings.Cut(section, "\n## ")
	var got, want []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([^`]+)` (\\| [^|]+ ){3}\\|").FindAllStringSubmatch(section, -1) {
		got = append(got, row[1])
	}
	for _, difference := range intended {
		want = append(want, difference.name)
	}
	check(t, "the rows of docs/scrapy.md, each with both behaviours and a reason", got, want)
}
