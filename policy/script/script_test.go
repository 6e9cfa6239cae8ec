package script_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/policy/policytest"
	"github.com/spidergate/spidergate/policy/script"
)

const site = "http://a.test"

// chain returns the built-ins, and the scripts as s, s2 and so on. The last is the first to see links.
func chain(t testing.TB, sources ...string) []policy.Definition {
	t.Helper()
	all := builtin.All()
	for i, source := range sources {
		name := []string{"s", "s2"}[i]
		def, err := script.Compile(name, name+".star", source)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, def)
	}
	return all
}

func crawl(t testing.TB, sources ...string) *policytest.Crawl {
	t.Helper()
	return policytest.New(t, nil, chain(t, sources...)...)
}

// def returns a function whose first statement is on its second line.
func def(signature string, lines ...string) string {
	return "def " + signature + ":\n    " + strings.Join(lines, "\n    ") + "\n"
}

func output(lines ...string) string { return def("process_spider_output(response, result)", lines...) }

func wantMatch(t *testing.T, what, got, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(got) {
		t.Errorf("%s = %q, want a match of %s", what, got, pattern)
	}
}

func TestFaultsStopTheLoad(t *testing.T) {
	passing := output("return result")
	for name, c := range map[string]struct{ source, want string }{
		"syntax":          {"\nx = = 1", `s.star:2:\d+: got`},
		"unknown name":    {output("return reslt"), `s.star:2:12: undefined: reslt`},
		"misspelt hook":   {"\n" + def("prcess_spider_input(response)", "pass"), `s.star:2:5: .*did you mean process_spider_input\?`},
		"newer Scrapy":    {def("process_start(start)", "pass"), `s.star:1:5: .*did you mean process_start_requests\?`},
		"misspelt beside": {passing + def("fromcrawler(crawler)", "pass"), `s.star:3:5: .*did you mean from_crawler\?`},
		"too few":         {def("process_spider_output(result)", "pass"), `s.star:1:1: .*want process_spider_output\(response, result\)`},
		"too many":        {def("process_spider_input(a, b, c)", "pass"), `s.star:1:1: .*want process_spider_input\(response\)`},
		"no hook":         {"x = 1", `s.star:1: the script has no hook`},
		"no function":     {"process_spider_input = 1", `want a function`},
		"load":            {`load("other.star", "x")`, `s.star:1:1: a script cannot load`},
		"open":            {`open("notes.txt")`, `s.star:1:1: undefined: open`},
		"yield":           {output("yield result"), `s.star:2:.*no yield`},
		"raise":           {output("raise NotConfigured"), `s.star:2:.*no raise`},
		"class":           {"class Mine:\n    pass", `s.star:1:.*no classes`},
		"f-string":        {output(`print(f"{response.url} is here")`), `s.star:2:.*no f-strings`},
		"generator":       {output(`any(r.url for r in result)`), `s.star:2:.*no generator`},
		"bare generator":  {output(`return (r for r in result)`), `s.star:2:.*no generator`},
		"decorator":       {"@classmethod\n" + passing, `s.star:1:.*no decorators`},
		"cls":             {passing + def("from_crawler(cls, crawler)", `return cls(1)`), `s.star:4:.*no class to call`},
		"unknown cls":     {passing + def("from_crawler(crawler)", `return cls(1)`), `s.star:4:.*no class to call`},
		"endless":         {"while True: pass", `s.star:1:.*too many steps`},
		"early crawler":   {"x = crawler.name", `s.star:1:.*no crawl yet`},
		"setting name":    {passing + `SETTINGS = {"low": 1}`, `s.star:3:1: setting "low"`},
		"setting type":    {passing + `SETTINGS = {"X": None}`, `s.star:3:1: setting "X": the default is None`},
		"taken setting":   {passing + `SETTINGS = {"DEPTH_LIMIT": 1}`, `two middlewares declare it`},
		"from_crawler":    {passing + def("from_crawler(crawler)", `fail("no key")`), `s.star:4:9: in from_crawler: no key`},
		"bad state":       {passing + def("from_crawler(crawler)", `return False`), `s.star:3:1: from_crawler: returned a bool`},
		"bad signal":      {def("from_crawler(crawler)", `crawler.signals.connect(lambda: 1, "spider_close")`), `s.star:2:.*did you mean spider_closed`},
		"idle":            {def("from_crawler(crawler)", `pass`), `no hook but from_crawler`},
	} {
		t.Run(name, func(t *testing.T) {
			loaded, err := script.Compile("s", "s.star", c.source)
			if err == nil {
				err = policy.Config{Middlewares: append(builtin.All(), loaded)}.Check()
			}
			if err == nil {
				t.Fatal("got no error")
			}
			wantMatch(t, "error", err.Error(), c.want)
		})
	}
}

func TestLoadTakesWhatWindowsEditorsSave(t *testing.T) {
	source := "\uFEFF" + strings.ReplaceAll(def("process_link(r)", `return r.url.endswith("a")`)+output("return [r for r in result if process_link(r)]"), "\n", "\r\n")
	path := filepath.Join(t.TempDir(), "s.star")
	if err := os.WriteFile(path, []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	loaded, err := script.Load("s", path)
	if err != nil {
		t.Fatal(err)
	}
	got := policytest.New(t, nil, loaded).Get(site, "<a href=/a></a><a href=/b></a>").Dropped
	if want := []string{site + "/b"}; !slices.Equal(got, want) || loaded.Priority != 543 {
		t.Errorf("dropped %v at priority %d, want %v at 543", got, loaded.Priority, want)
	}
}

func TestFailingScriptClosesTheGate(t *testing.T) {
	for name, c := range map[string]struct{ source, want string }{
		"fail":            {def("process_spider_input(response)", `fail("why", 2)`), `s.star:2:9: in process_spider_input: why 2`},
		"input's False":   {def("process_spider_input(response)", `return False`), `s.star:1:1: .*returned a bool`},
		"no return":       {output("pass"), `s.star:1:1: .*return the list.*return result`},
		"start no return": {def("process_start_requests(start_requests)", "pass"), `return start_requests`},
		"two starts":      {def("process_start_requests(s)", `return s + [Request("http://b.test")]`), `several requests`},
		"text for a link": {output(`return ["/x"]`), `returned a string at index 0`},
		"bad item":        {output(`return [{"f": len}]`), `s.star:1:1: .*item at index 0`},
		"in a helper":     {def("half(n)", "return n // 0") + output("half(1)"), `s.star:2:14: in half: .*division by zero`},
		"misspelt field":  {output("response.stauts"), `did you mean .status`},
		"shared list":     {"seen = []\n" + output("seen.append(1)"), `frozen list; hooks run concurrently`},
		"self":            {output("self.n = 1"), `frozen; hooks run concurrently`},
		"header value":    {output(`result[0].headers["X"] = "a\r\nb: c"`), `not one line`},
		"framing":         {output(`response.headers["content-length"] = "1"`), `cannot change the Content-Length`},
		"depth":           {output(`result[0].meta["depth"] = 0`), `cannot change it`},
		"meta option":     {output(`result[0].meta["handle_httpstatus_all"] = "perhaps"`), `want true or false`},
		"meta's parts":    {output(`result[0].meta["a"] = []`, `result[0].meta["a"].append(1)`), `s.star:3:.*frozen`},
		"bad css":         {output(`response.css("a[")`), `s.star:2:.*css: "a\["`},
		"bad pattern":     {output(`re.search("(", "")`), `s.star:2:.*missing closing`},
		"unnamed setting": {output(`crawler.settings.get("depth_limit".upper())`), `read DEPTH_LIMIT in from_crawler`},
		"endless":         {output("while True: pass"), `s.star:\d.*too many steps.*SCRIPT_MAX_STEPS`},
		"recursion":       {def("f()", "f()") + output("f()"), `called recursively`},
		"range":           {output("list(range(1 << 40))"), `s.star:2:.*too many steps`},
		"repeat":          {output(`"x" * 1000000000`), `s.star:2:.*too much for one step`},
		"repeat a list":   {output(`x = 1000000000`, `x *= [1]`), `too much for one step`},
		"doubling":        {output(`s = "x"`, `while True: s += s`), `too much for one step`},
		"doubling a list": {output(`s = [1] * 3000000`, `s += s`), `too much for one step`},
		"squaring":        {output(`n = 1 << 500`, `for _ in range(40): n = n * n`), `too much for one step`},
		"replace":         {output(`s = "x" * 100000`, `s.replace("x", s)`), `too much for one step`},
		"join":            {output(`s = "x" * 100000`, `s.join([""] * 100000)`), `too much for one step`},
		"format":          {output(`s = "{0}" * 100000`, `s.format(s)`), `too much for one step`},
		"sub":             {output(`s = "x" * 100000`, `re.sub("x", s, s)`), `too much for one step`},
		"shown":           {output(`x = ["x" * 1000]`, `for _ in range(60): x = [x, x]`, `"%s" % x`), `s.star:4:.*too much for one step`},
		"named format":    {output(`s = "%(a)s" * 100000`, `return [s % {"a": s}]`), `s.star:3:.*too much for one step`},
		"named in place":  {output(`s = "%(a)s" * 100000`, `s %= {"a": s}`), `too much for one step`},
		"named in a log":  {output(`s = "%(a)s" * 100000`, `logger.debug(s, {"a": s})`), `too much for one step`},
		"binary item":     {output(`return [{"a": [b"\xff"]}]`), `at key "a": .*not UTF-8`},
		"selector item":   {output(`return [{"a": response.css("a")}]`), `at key "a": JSON cannot hold a Selector`},
		"set_value":       {output(`crawler.stats.set_value("a", 1)`), `s.star:2:.*use inc_value or max_value`},
		"get_value":       {output(`crawler.stats.get_value("a")`), `s.star:2:.*admin API`},
		"decode":          {output(`response.body.decode()`), `s.star:2:.*str\(value\)`},
		"deep JSON":       {output(`json.loads("[" * 20000000)`), `s.star:2:.*not JSON`},
		"cyclic item":     {output(`x = {}`, `x["x"] = x`, `return [x]`), `too much for one step`},
	} {
		t.Run(name, func(t *testing.T) {
			run := crawl(t, c.source)
			got := run.Get(site, "<a href=/a></a>")
			if failures := run.Stats()["spider_exceptions/s"]; got.BlockedBy != "s" || got.Body != "" || failures != 1 {
				t.Errorf("got %+v and %d failures, want the page withheld by s, and 1", got, failures)
			}
			wantMatch(t, "reason", got.Reason, c.want)
		})
	}
}

func FuzzCSS(f *testing.F) {
	for _, query := range []string{`a::text, p ::attr("x")`, `[a=",\""] > *::text`, "::attr()", `\`, ":is(a, b"} {
		f.Add(query)
	}
	defs := chain(f, def("process_spider_input(response)", `response.css(response.request.headers["Query"]).getall()`))
	f.Fuzz(func(t *testing.T, query string) {
		if got := policytest.New(t, nil, defs...).Get(site, page, "Query", query).Reason; got != "" && !strings.Contains(got, "s.star:2") {
			t.Errorf("got %s, want a result or the script's own error", got)
		}
	})
}

func TestLoopOverAHundredThousandLinksPasses(t *testing.T) {
	run := policytest.New(t, map[string]any{"SCRIPT_MAX_STEPS": 1_000_000}, chain(t, output(
		"kept = []", "for r in result:", `    if not r.url.endswith(".pdf"): kept.append(r)`, "return kept"))...)
	if got := run.Get(site, strings.Repeat("<a href=/a></a>", 100_000)+"<a href=/a.pdf>"); got.BlockedBy != "" || len(got.Dropped) != 1 {
		t.Errorf("blocked by %q (%s) with %d links dropped, want the page with 1", got.BlockedBy, got.Reason, len(got.Dropped))
	}
}
