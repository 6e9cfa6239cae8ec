package builtin_test

import (
	"strings"
	"testing"

	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/policy/policytest"
)

func TestURLLength(t *testing.T) {
	const home = "http://a.test/"
	fill := func(length int) string { return strings.Repeat("x", length-len(home)) }
	for name, test := range map[string]struct {
		settings map[string]any
		href     string
		want     string
	}{
		"at the default":          {nil, fill(2083), ""},
		"past the default":        {nil, fill(2084), "urllength"},
		"0 turns it off":          {map[string]any{"URLLENGTH_LIMIT": 0}, fill(5000), ""},
		"escapes at the limit":    {map[string]any{"URLLENGTH_LIMIT": 20}, "é", ""},
		"escapes past the limit":  {map[string]any{"URLLENGTH_LIMIT": 19}, "é", "urllength"},
		"the query counts":        {map[string]any{"URLLENGTH_LIMIT": 20}, "?q=45678", "urllength"},
		"the fragment does not":   {map[string]any{"URLLENGTH_LIMIT": 20}, "x#" + fill(100), ""},
		"START_URLS are measured": {map[string]any{"START_URLS": home + fill(2084)}, fill(2084), "urllength"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, source := range []policytest.Page{{}, redirectPage(test.href), {Body: `<a href="` + test.href + `">`}} {
				crawl := policytest.New(t, test.settings, builtin.URLLength)
				var want int64
				if test.want != "" && source.Body != "" {
					want = 1
				}
				if got := crawl.Fetch(home, source).Dropped; int64(len(got)) != want {
					t.Errorf("got %d links dropped, want %d", len(got), want)
				}
				checkScrapyStats(t, crawl, map[string]int64{"urllength/request_ignored_count": want})
				checkRefusedBy(t, crawl, home+test.href, policytest.Page{}, test.want)
			}
		})
	}
}
