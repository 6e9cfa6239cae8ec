package script_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/policytest"
)

func wantItems(t *testing.T, run *policytest.Crawl, want string) {
	t.Helper()
	if got := fmt.Sprint(run.Items()); got != want {
		t.Errorf("items = %s, want %s", got, want)
	}
}

func TestStateFromFromCrawlerReachesConcurrentHooks(t *testing.T) {
	for name, source := range map[string]string{
		"self":   def("from_crawler(crawler)", "self.n = [1]") + output(`return [{"n": n} for n in self.n]`),
		"global": "n = []\nalias = n\n" + def("from_crawler(crawler)", "m = n", "m += (1,)") + output(`return [{"n": alias[0]}]`),
		"dict":   def("from_crawler(crawler)", `return {"n": 1}`) + output(`return [{"n": self.n}]`),
		"methods": def("from_crawler(cls, crawler)", "cls.n = 1", "return cls") +
			def("process_spider_output(self, response, result, spider)", `spider.crawler.stats.max_value("n", 1, spider = spider)`, `return [{"n": self.n}]`),
	} {
		t.Run(name, func(t *testing.T) {
			run := crawl(t, source)
			var requests sync.WaitGroup
			for range 3 {
				requests.Go(func() { run.Get(site, "") })
			}
			requests.Wait()
			wantItems(t, run, "[map[n:1] map[n:1] map[n:1]]")
		})
	}
}

func TestNotConfigured(t *testing.T) {
	for _, statement := range []string{"return NotConfigured", `return NotConfigured("off")`, "fail(NotConfigured)"} {
		if got := crawl(t, def("from_crawler(crawler)", statement)+output("fail()")).Get(site, ""); got.BlockedBy != "" {
			t.Errorf("%s: got %+v, want the script left out", statement, got)
		}
	}
}

func TestOwnSettingsAreTypedAndLive(t *testing.T) {
	defs := chain(t, `SETTINGS = {"B": False, "I": 1, "F": 0.5, "S": "x", "L": ["a"], "N": [1], "D": {}}`+"\n"+
		output(`return [{"v": [crawler.settings[name] for name in SETTINGS], "n": 3 in crawler.settings.getlist("N")}]`))
	run := policytest.New(t, nil, defs...)
	run.Get(site, "")
	run.Set(map[string]any{"B": "true", "I": "-2", "F": "1.5", "S": "y", "L": "b,c", "N": "2,3", "D": `{"k": 1}`})
	run.Get(site, "")
	wantItems(t, run, "[map[n:false v:[false 1 0.5 x [a] [1] map[]]] map[n:true v:[true -2 1.5 y [b c] [2 3] map[k:1]]]]")
	for _, name := range []string{"B", "I", "F", "N", "D"} {
		if err := (policy.Config{Middlewares: defs, Settings: map[string]any{name: "many"}}).Check(); err == nil {
			t.Errorf(`%s took "many"`, name)
		}
	}
}

func TestStartHook(t *testing.T) {
	run := crawl(t, def("process_start_requests(start_requests)", "r = start_requests[0]",
		`if "drop" in r.url: r.drop("not here")`,
		`if "omit" in r.url: return []`,
		`r.headers["x-key"] = "k"`, `r.headers.pop("Cookie")`, `r.meta["tag"] = "t"`,
		`return [r.replace(url = r.url.replace("old", "new"))]`)+
		output(`return [{"tag": response.meta["tag"]}]`))
	wantMatch(t, "reason", run.Get(site+"/drop", "").Reason, "^not here$")
	wantMatch(t, "reason", run.Get(site+"/omit", "").Reason, "^process_start_requests in s.star left it out$")
	wantMatch(t, "the move", run.Get("http://old.test/", "", "Cookie", "c").MovedTo, "^http://new.test/$")
	if diff := cmp.Diff(http.Header{"X-Key": {"k"}}, run.Get("http://new.test/", "", "Cookie", "c").Sent); diff != "" {
		t.Errorf("headers after the move (-want +got):\n%s", diff)
	}
	wantItems(t, run, "[map[tag:t]]")
	run.Fetch("http://new.test/", policytest.Page{Status: 302, Header: http.Header{"Location": {"http://other.test/"}}})
	if got := run.Get("http://other.test/", "").Sent.Get("X-Key"); got != "" {
		t.Errorf("X-Key after a redirect to another origin = %q, want none", got)
	}
}

func TestExceptionHook(t *testing.T) {
	run := crawl(t, def("process_spider_input(response)", `if "bad" in response.url: fail("boom")`, `if "skip" in response.url: response.drop("dull")`)+
		def("process_spider_exception(response, exception)",
			`if isinstance(exception, HttpError): return [{"error": str(exception)}]`,
			`if "boom" in exception and "take" in response.url: return [response.follow("/retry", priority = 4)]`))
	run.Fetch(site, policytest.Page{Status: 404})
	wantItems(t, run, "[map[error:status 404 is not handled or not allowed]]")
	wantMatch(t, "a filtered response's reason", run.Get(site+"/skip", "x").Reason, "^dull$")
	run.Get(site+"/bad/take", "")
	if got := run.Get(site+"/retry", ""); got.Depth != 1 || got.Priority != 4 {
		t.Errorf("the recovered link: got %+v, want depth 1 and priority 4", got)
	}
	wantMatch(t, "an untaken failure's reason", run.Get(site+"/bad", "").Reason, "failed: s.star:2:.*boom")
	if got := run.Stats()["spider_exceptions/count"]; got != 1 {
		t.Errorf("spider_exceptions/count = %d, want 1", got)
	}
}

func TestItemsPassFromScriptToScript(t *testing.T) {
	run := crawl(t, output(`return [dict(e, twice = e["n"] * 2) for e in result if type(e) == "dict" and e["n"] > 1]`),
		output(`return result + [{"n": 1}, None, {"n": 2}]`))
	run.Get(site, "<a href=/a></a>")
	wantItems(t, run, "[map[n:2 twice:4]]")
}

func TestSignalsCountAndDryRunsDoNot(t *testing.T) {
	effects := []string{`crawler.stats.inc_value("n", 2)`, `crawler.stats.max_value("most", 5)`, `print("printed")`, `crawler.emit({"hook": 1})`, "return links"}
	run := crawl(t, def("from_crawler(crawler)",
		`crawler.signals.connect(lambda spider: spider.stats.inc_value("opened"), signals.spider_opened)`,
		`crawler.signals.connect(lambda reason, spider: crawler.emit({spider.name: reason}), signal = signals.spider_closed)`)+
		def("process_start_requests(links)", effects...)+def("process_spider_output(response, links)", effects...))
	run.Get(site, "<a href=/a></a>")
	run.Set(map[string]any{"DEPTH_LIMIT": 9})
	for _, path := range []string{"/a", "/unseen"} {
		if !run.Explain(site + path).Allowed {
			t.Errorf("%s is not allowed", path)
		}
	}
	stats := run.Stats()
	if got := fmt.Sprint(stats["opened"], stats["n"], stats["most"], strings.Count(run.Log(), "printed")); got != "1 4 5 2" {
		t.Errorf("opened, n, most and lines printed = %s, want 1 4 5 2", got)
	}
	run.Close()
	wantItems(t, run, "[map[hook:1] map[hook:1] map[default:shutdown]]")
}
