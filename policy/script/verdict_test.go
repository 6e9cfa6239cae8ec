package script_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/internal/state"
	"github.com/spidergate/spidergate/internal/testenv"
	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/policytest"
)

const threeLinks = `<a href=/a class=ad>ad</a><a href=/b>news</a><a href=/c>more</a>`

// fates asks for /a, /b and /c, and says what became of each.
func fates(run *policytest.Crawl) string {
	var all []string
	for _, path := range []string{"/a", "/b", "/c"} {
		got := run.Fetch(site+path, policytest.Page{Status: http.StatusNotModified}, "Cookie", "c")
		fate := "ok"
		switch {
		case got.Refused:
			fate = "no:" + got.BlockedBy
		case got.MovedTo != "":
			fate = strings.TrimPrefix(got.MovedTo, site)
		case got.Priority != 0:
			fate = fmt.Sprint(got.Priority)
		case got.Sent.Get("Cookie") != "c":
			fate = "cookie=" + got.Sent.Get("Cookie")
		}
		all = append(all, fate)
	}
	return strings.Join(all, " ")
}

func TestVerdictsHoldWhenTheRequestArrives(t *testing.T) {
	for name, c := range map[string]struct{ body, want string }{
		"url":             {`return [r for r in result if not r.url.endswith("a")]`, "no:s ok ok"},
		"text":            {`return [r for r in result if r.text != "ad"]`, "no:s ok ok"},
		"only by text":    {`return [r for r in result if r.text == "news"]`, "no:s ok no:s"},
		"body":            {`return [] if "class=ad" in response.text else result`, "no:s no:s no:s"},
		"only by body":    {`return result if response.css("a.ad") else []`, "ok ok ok"},
		"page's meta":     {`return result[:2] if response.meta["errback"] else []`, "ok ok no:s"},
		"page's headers":  {`return result if response.request.headers.get("X-Go") else []`, "ok ok ok"},
		"first":           {`return result[:1]`, "ok no:s no:s"},
		"all but first":   {`return result[1:]`, "no:s ok ok"},
		"last":            {`return result[-1:]`, "no:s no:s ok"},
		"by index":        {`return [result[1]]`, "no:s ok no:s"},
		"too many":        {`return [] if len(result) > 2 else result`, "no:s no:s no:s"},
		"too few":         {`return [] if len(result) < 2 else result`, "ok ok ok"},
		"rank":            {`return [r.replace(priority = i) for i, r in enumerate(result)]`, "ok 1 2"},
		"favour first":    {`return [result[0].replace(priority = 9)] + result[1:]`, "9 ok ok"},
		"move":            {`return [r.replace(url = r.url + "2") for r in result]`, "/a2 /b2 /c2"},
		"move by text":    {`return [r.replace(url = response.urljoin(r.text)) for r in result]`, "/ad /news /more"},
		"header by text":  {`return [r.replace(headers = {"cookie": r.text}) for r in result]`, "cookie=ad cookie=news cookie=more"},
		"header removed":  {`return [r.replace(headers = {"cookie": None}) for r in result]`, "cookie= cookie= cookie="},
		"remade":          {`return [Request(r.url, priority = 2) for r in result[:2]]`, "2 2 no:s"},
		"remade from css": {`return [response.follow(a) for a in response.css("a:not(.ad)")]`, "no:s ok ok"},
		"failure":         {`return [r for r in result if 1 // (len(r.text) - 2)]`, "no:s no:s no:s"},
	} {
		t.Run(name, func(t *testing.T) {
			source := `SETTINGS = {"OWN": 1}` + "\n" + output(c.body)
			run := crawl(t, source)
			fetch := func() { run.Get(site, threeLinks, "X-Go", "1", "Spidergate-Meta", `{"errback": true}`) }
			for _, step := range []struct {
				name string
				do   func()
			}{
				{"the page", fetch},
				{"a restart", run.Restart},
				{"a change of another's setting", func() { run.Set(map[string]any{"DEPTH_LIMIT": 9}) }},
				{"another restart", run.Restart},
				{"a change of its own setting", func() { run.Set(map[string]any{"OWN": 2}) }},
				{"an edit of the script", func() { run.Reload(chain(t, source+"# edited")...) }},
				{"the page again", fetch},
			} {
				if step.do(); fates(run) != c.want {
					t.Errorf("after %s: got %s, want %s", step.name, fates(run), c.want)
				}
			}
		})
	}
}

func TestChangedScriptJudgesKnownLinksAfresh(t *testing.T) {
	byURL := func(suffix string) string {
		return output(`return [r for r in result if not r.url.endswith("` + suffix + `")]`)
	}
	byText := func(text string) string { return output(`return [r for r in result if r.text != "` + text + `"]`) }
	for name, c := range map[string]struct{ before, after, atOnce, onceRefetched string }{
		"url":                {byURL("a"), byURL("b"), "ok no:s ok", "ok no:s ok"},
		"text":               {byText("ad"), byText("news"), "no:s ok ok", "ok no:s ok"},
		"limit lifted":       {output("return result[:1]"), output("return result[:5]"), "ok ok ok", "ok ok ok"},
		"limit raised":       {output("return result[:1]"), output("return result[:2]"), "ok no:s no:s", "ok ok no:s"},
		"mended":             {output("fail()"), byURL("b"), "ok no:s ok", "ok no:s ok"},
		"broken":             {byURL("b"), output("fail()"), "no:s no:s no:s", "no:s no:s no:s"},
		"hook removed":       {byText("ad"), def("process_spider_input(response)", "pass"), "ok ok ok", "ok ok ok"},
		"edit changed":       {output("return [r.replace(priority = 1) for r in result]"), output("return [r.replace(priority = 2) for r in result]"), "2 2 2", "2 2 2"},
		"edit by text ended": {output(`return [r.replace(priority = len(r.text)) for r in result]`), byText("none"), "2 4 4", "ok ok ok"},
	} {
		t.Run(name, func(t *testing.T) {
			run := crawl(t, c.before)
			run.Get(site, threeLinks)
			if run.Reload(chain(t, c.after)...); fates(run) != c.atOnce {
				t.Errorf("at once: got %s, want %s", fates(run), c.atOnce)
			}
			if run.Get(site, threeLinks); fates(run) != c.onceRefetched {
				t.Errorf("once the page is fetched again: got %s, want %s", fates(run), c.onceRefetched)
			}
			if run.Set(map[string]any{"DEPTH_LIMIT": 9}); fates(run) != c.onceRefetched {
				t.Errorf("after a further change of settings: got %s, want %s", fates(run), c.onceRefetched)
			}
		})
	}
}

func TestUnchangedScriptIsNotAskedAgain(t *testing.T) {
	run := crawl(t, output(`return result[1:] if len(result) == 3 and result[2].url.endswith("c") else []`))
	run.Get(site, threeLinks)
	run.Set(map[string]any{"DEPTH_LIMIT": 9})
	if run.Restart(); fates(run) != "no:s ok ok" {
		t.Errorf("got %s, want no:s ok ok", fates(run))
	}
}

func TestVerdictsHoldOnAnotherProxyOfTheCrawl(t *testing.T) {
	redis := testenv.Redis(t)
	proxy := func(settings map[string]any) *policytest.Crawl {
		store, err := state.OpenRedis(t.Context(), redis.URL, state.Options{CacheURLs: 100, MaxCrawls: 1})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { store.Close() })
		defs := chain(t, output(`return [result[1].replace(priority = 3), result[2]] if len(result) == 3 else []`))
		return policytest.NewWith(t, policy.Config{Middlewares: defs, Settings: settings}, policy.Options{Store: store})
	}
	proxy(nil).Get(site, threeLinks)
	if got := fates(proxy(map[string]any{"DEPTH_LIMIT": 9})); got != "no:s 3 ok" {
		t.Errorf("got %s, want no:s 3 ok", got)
	}
}

func TestThePagesHostChoosesTheSettings(t *testing.T) {
	defs := chain(t, `SETTINGS = {"KEEP": 3}`+"\n"+output(`return result[:crawler.settings.getint("KEEP")]`))
	run := policytest.NewWith(t, policy.Config{Middlewares: defs, Hosts: map[string]map[string]any{"hub.test": {"KEEP": 1}}}, policy.Options{})
	run.Get("http://hub.test/", "<base href="+site+">"+threeLinks)
	if run.Set(map[string]any{"KEEP": 4}); fates(run) != "ok no:s no:s" {
		t.Errorf("got %s, want ok no:s no:s", fates(run))
	}
}

func TestWithoutEnforceAScriptChangesNothing(t *testing.T) {
	run := policytest.New(t, map[string]any{"ENFORCE": false},
		chain(t, output(`return [result[1].replace(url = response.urljoin("/x")), result[2].replace(headers = {"Cookie": None})]`))...)
	if body := run.Get(site, threeLinks).Body; body != threeLinks || fates(run) != "ok ok ok" || run.Stats()["spidergate/refused/s"] != 1 {
		t.Errorf("got %s and %s, with stats %v; want the page whole, all ok, and one refusal counted", body, fates(run), run.Stats())
	}
}

func TestLinkThatThePageStillShowsIsAllowed(t *testing.T) {
	run := crawl(t, output(`return [r for r in result if r.text != "ad"]`))
	for _, limit := range []int{8, 9} {
		run.Set(map[string]any{"DEPTH_LIMIT": limit})
		if run.Get(site, threeLinks+"<a href=/a>story</a>"); fates(run) != "ok ok ok" {
			t.Errorf("with DEPTH_LIMIT %d: got %s, want all ok", limit, fates(run))
		}
	}
}

func TestEachScriptAnswersForItsOwnEdits(t *testing.T) {
	second := output(`for r in result: r.meta.pop("gone")`, `return result + [{"meta": dict(response.meta)}]`)
	first := output(`return [r.replace(headers = {"Cookie": "s2"}, meta = {"gone": 1, "kept": [2], "handle_httpstatus_list": [404]}) for r in result]`)
	run := crawl(t, second, first)
	run.Get(site, threeLinks)
	run.Fetch(site+"/a", policytest.Page{Status: http.StatusNotFound})
	wantItems(t, run, "[map[meta:map[depth:0]] map[meta:map[depth:1 handle_httpstatus_list:[404] kept:[2]]]]")
	if run.Set(map[string]any{"SPIDER_MIDDLEWARES": `{"s2": 0}`}); fates(run) != "ok ok ok" {
		t.Errorf("with the script that set the header off: got %s, want all ok", fates(run))
	}
}

func TestLinkKnownOnlyByItsRefererIsJudged(t *testing.T) {
	run := crawl(t, output(`return [r for r in result if not r.url.endswith(".pdf")]`))
	run.Get(site, "")
	if got := run.Get(site+"/x.pdf", "", "Referer", site); !got.Refused {
		t.Errorf("got %+v, want a refusal", got)
	}
}

func TestLinkThatWasTooDeepForTheScriptToSeeIsJudgedOnceItIsNot(t *testing.T) {
	run := crawl(t, output(`return [r for r in result if not r.url.endswith("a")]`))
	run.Set(map[string]any{"DEPTH_LIMIT": 1})
	run.Get(site, "<a href=/hub></a>")
	run.Get(site+"/hub", threeLinks)
	if run.Set(map[string]any{"DEPTH_LIMIT": 2}); fates(run) != "no:s ok ok" {
		t.Errorf("got %s, want no:s ok ok", fates(run))
	}
}
