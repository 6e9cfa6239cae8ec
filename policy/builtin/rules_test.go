package builtin_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/policy/policytest"
)

// checkLinks serves a page with each href, and compares what is dropped from it and refused on arrival.
func checkLinks(t *testing.T, crawl *policytest.Crawl, page, by, kept, dropped string) {
	t.Helper()
	base, _ := policy.ParseURL(page)
	for want, hrefs := range map[string]string{"": kept, by: dropped} {
		for href := range strings.FieldsSeq(hrefs) {
			if got := crawl.Get(page, `<a href="`+href+`">`); got.Refused || (got.Dropped != nil) != (want != "") {
				t.Errorf("%s: got page %q (%s), want it dropped by %q", href, got.Body, got.Reason, want)
			}
			target, _ := base.Resolve(href)
			checkExplained(t, crawl, target.String(), want)
			checkRefusedBy(t, crawl, target.String(), policytest.Page{}, want)
		}
	}
}

func TestRules(t *testing.T) {
	for name, test := range map[string]struct {
		settings      object
		kept, dropped string
	}{
		"allow searches":   {object{"LINK_ALLOW": `/docs/,\?page=\d+$`}, "/en/docs/a /x?page=2", "/doc /DOCS/ /x?page=2&y"},
		"the whole URL":    {object{"LINK_DENY": `^http://b\.test/`}, "/b.test/", "//b.test/ //B.test:80/x"},
		"deny wins":        {object{"LINK_ALLOW": "/docs/", "LINK_DENY": "(?i)old"}, "/docs/new", "/docs/OLD /other"},
		"either spelling":  {object{"LINK_DENY": `/private,f\[`}, "/f", "/%70rivate /x?f[0]"},
		"extensions":       {object{"LINK_DENY_EXTENSIONS": "PDF,.tar.gz"}, "/pdf /a.pdf/ /a.gz /a.xpdf /a?b.pdf", "/a.pdf /a.b.Pdf?x /a.tar.gz /a%2Epd%66"},
		"a comma, as JSON": {object{"LINK_DENY": `["/a,b"]`}, "/a /b", "/a,b"},
	} {
		t.Run(name, func(t *testing.T) {
			crawl := policytest.New(t, test.settings, builtin.Rules)
			checkLinks(t, crawl, "http://a.test/", "rules", test.kept, test.dropped)
			checkScrapyStats(t, crawl, map[string]int64{"rules/filtered": int64(2 * len(strings.Fields(test.dropped)))})
		})
	}
}

func TestRulesAreOnlyForLinks(t *testing.T) {
	crawl := policytest.New(t, object{"LINK_DENY": "."}, builtin.Rules)
	checkRefusedBy(t, crawl, "http://a.test/", redirectPage("/home"), "")
	checkRefusedBy(t, crawl, "http://a.test/home", policytest.Page{Body: "<a href=/i><img src=/i>"}, "")
	checkRefusedBy(t, crawl, "http://a.test/i", policytest.Page{}, "")
	checkRefusedBy(t, crawl, "http://a.test/unseen", policytest.Page{}, "rules", "Referer", "http://a.test/home")
}

func TestRulesNoFollow(t *testing.T) {
	crawl := policytest.New(t, object{"LINK_OBEY_NOFOLLOW": true}, builtin.Rules)
	crawl.Get("http://a.test/", `<a href=/1 rel="ugc NoFollow"><a href=/2 rel=nofollow><a href=/2>`)
	crawl.Get("http://a.test/meta", `<meta name=robots content=nofollow><a href=/3>`)
	for path, want := range map[string]string{"/1": "rules", "/2": "", "/3": "rules"} {
		checkRefusedBy(t, crawl, "http://a.test"+path, policytest.Page{}, want)
	}
}

func TestPatternsAsText(t *testing.T) {
	for text, want := range map[string]string{
		`a, b`:                `["a","b"]`,
		`\d{1,3},[,(],(a,b)$`: `["\\d{1,3}","[,(]","(a,b)$"]`,
		`a\,b`:                `["a\\,b"]`,
		`[1,2]`:               `["[1,2]"]`,
		``:                    `[]`,
	} {
		settings, _ := policytest.New(t, object{"LINK_DENY": text}, builtin.Rules).Engine.Settings("")
		if got, _ := json.Marshal(settings["LINK_DENY"]); string(got) != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestRulesRefuseBadSettings(t *testing.T) {
	for _, test := range []struct{ setting, value, want string }{
		{"LINK_DENY", `a,/(?!en)`, "entry 2: error parsing regexp"},
		{"LINK_DENY", `(?<=a)b`, "RE2, which has no lookahead"},
		{"LINK_ALLOW", `(a)\1`, "RE2, which has no lookahead"},
		{"LINK_ALLOW", `a{,3}`, "want {0,n}"},
		{"LINK_ALLOW", `*.pdf`, "missing argument to repetition operator"},
		{"LINK_DENY", `["\.pdf$"]`, "not a JSON list"},
		{"LINK_DENY_EXTENSIONS", `*.pdf`, "want an extension such as pdf"},
	} {
		err := policy.Config{Middlewares: builtin.All(), Settings: object{test.setting: test.value}}.Check()
		if err == nil || !strings.Contains(err.Error(), test.want) || !strings.Contains(err.Error(), test.setting) {
			t.Errorf("%s=%s: got %v, want %q", test.setting, test.value, err, test.want)
		}
	}
}
