package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/spidergate/spidergate/e2e/rig"
)

func saveScript(t *testing.T, path, source string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
}

// configWithScript returns a config file that names pick.star, beside it, by a relative path.
func configWithScript(t *testing.T, source string, parts ...rig.Object) (config, script string) {
	t.Helper()
	config = rig.WriteConfig(t, append(parts, rig.Object{"scripts": rig.Object{"pick": "pick.star"}})...)
	script = filepath.Join(filepath.Dir(config), "pick.star")
	saveScript(t, script, source)
	return config, script
}

func TestScriptVerdictsOutlastAKillAndChangesOfSettings(t *testing.T) {
	t.Parallel()
	for name, source := range map[string]string{
		"text":     `return [r for r in result if r.text != self.word]`,
		"body":     `return [r for r in result if r.url not in [response.urljoin(h) for h in response.css("a." + self.word + "::attr(href)").getall()]]`,
		"position": `return result[1:]`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := rig.NewSite(t, rig.Pages{"https://a.test/": `<a class=ad href=/no>ad</a><a href=/yes>news</a>`, "https://a.test/yes": ""})
			config, _ := configWithScript(t, `
SETTINGS = {"WORD": "ad", "SPARE": 1}
def from_crawler(crawler):
    return {"word": crawler.settings["WORD"]}
def process_spider_output(response, result):
    `+source, site.Config())
			p := rig.Serve(t, rig.Command(t, "--config", config))
			if page := rig.Get(t, p.Client(""), "https://a.test/").Text; !strings.Contains(page, "data-blocked=/no") || !strings.Contains(page, "href=/yes") {
				t.Fatalf("page = %s, want only /no blocked", page)
			}
			check := func(when string) {
				t.Helper()
				no, yes := rig.Get(t, p.Client(""), "https://a.test/no"), rig.Get(t, p.Client(""), "https://a.test/yes")
				if no.StatusCode != http.StatusForbidden || no.BlockedBy() != "pick" || yes.StatusCode != http.StatusOK {
					t.Errorf("%s: /no got %s by %q and /yes got %s, want 403 by pick and 200", when, no.Status, no.BlockedBy(), yes.Status)
				}
			}
			check("at once")
			p.Stop(syscall.SIGKILL)
			p = rig.Serve(t, rig.Command(t, "--config", config))
			check("after a kill")
			p.API(http.MethodPatch, "/v1/settings", `{"DEPTH_LIMIT": 7}`, nil)
			check("after another's setting changed")
			p.API(http.MethodPatch, "/v1/settings", `{"SPARE": 2}`, nil)
			check("after its own setting changed")
		})
	}
}

func TestScriptReloadsOrKeepsTheOldOne(t *testing.T) {
	t.Parallel()
	dropping := func(suffix string) string {
		return "def process_spider_output(response, result):\n    return [r for r in result if not r.url.endswith('" + suffix + "')]\n"
	}
	site := rig.NewSite(t, rig.Pages{"http://a.test/": rig.Links("/a.pdf", "/a.zip"), "http://a.test/a.pdf": "", "http://a.test/a.zip": ""})
	config, script := configWithScript(t, dropping(".pdf"), site.Config())
	p := rig.Serve(t, rig.Command(t, "--config", config))
	client := p.Client("")
	rig.Get(t, client, "http://a.test/")
	for _, step := range []struct{ source, log, pdf, zip string }{
		{"\ndef process_spider_outputs(response, result):\n    return []\n", `reload failed.*pick\.star:2:5.*did you mean process_spider_output`, "pick", ""},
		{dropping(".zip"), "policy reloaded", "", "pick"},
	} {
		saveScript(t, script, step.source)
		if err := p.Cmd.Process.Signal(syscall.SIGHUP); err != nil {
			t.Fatal(err)
		}
		p.Await(regexp.MustCompile(step.log))
		pdf, zip := rig.Get(t, client, "http://a.test/a.pdf").BlockedBy(), rig.Get(t, client, "http://a.test/a.zip").BlockedBy()
		if pdf != step.pdf || zip != step.zip {
			t.Errorf("after %q: blocked by %q and %q, want %q and %q", step.log, pdf, zip, step.pdf, step.zip)
		}
	}
}

func TestScriptThatNeverEndsClosesTheGate(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, rig.Pages{"http://a.test/": rig.Links("/next")})
	config, _ := configWithScript(t, "def process_spider_output(response, result):\n    while True: pass\n", site.Config())
	p := rig.Serve(t, rig.Command(t, "--config", config))
	if got := rig.Get(t, p.Client(""), "http://a.test/"); got.StatusCode != http.StatusInternalServerError || got.BlockedBy() != "pick" {
		t.Errorf("the page: got %s by %q, want 500 by pick", got.Status, got.BlockedBy())
	}
	p.Await(regexp.MustCompile(`ERROR.*pick\.star:\d+.*SCRIPT_MAX_STEPS`))
	if got := rig.Get(t, p.Client(""), "http://a.test/next"); got.BlockedBy() != "pick" || len(site.URLs()) != 1 {
		t.Errorf("its link: got %s, and the site saw %v; want a refusal", got.Status, site.URLs())
	}
}
