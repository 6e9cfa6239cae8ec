package script_test

import (
	"encoding/json"
	"net/http"
	"os/exec"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spidergate/spidergate/internal/testenv"
	"github.com/spidergate/spidergate/policy/policytest"
)

const page = `<!doctype html><html><head><base href="/shop/"><title>Hats &amp; caps</title></head><body>
<div id="list" class="a b"><p>One <b>bold</b> end</p><ul><li><a href="x?a=1,2" rel="nofollow">First <i>hat</i></a></li>
<li><a href="/y">No. 22</a></li></ul></div><a href="mailto:a@b.test">Mail</a></body></html>`

// evaluate returns the value of an expression in an output hook on page.
func evaluate(t *testing.T, expression string) any {
	t.Helper()
	run := crawl(t, output(`return [{"value": `+expression+`}]`))
	got := run.Fetch(site+"/p?q=1", policytest.Page{Body: page, Header: http.Header{"X-Many": {"1", "2"}}},
		"User-Agent", "bot", "Spidergate-Meta", `{"handle_httpstatus_list": [404]}`)
	if got.BlockedBy != "" {
		t.Fatalf("%s: %s", expression, got.Reason)
	}
	return run.Items()[0].(map[string]any)["value"]
}

func TestWhatScriptsSee(t *testing.T) {
	for expression, want := range map[string]string{
		`[response.url, response.status, response.text[:9], b"Hats" in response.body]`:         `["http://a.test/p?q=1",200,"<!doctype",true]`,
		`[(r.url, r.text, r.depth, r.priority, r.nofollow, r.method) for r in result][0]`:      `["http://a.test/shop/x?a=1,2","First hat",1,0,true,"GET"]`,
		`[response.headers["x-many"], response.headers.getlist(b"X-MANY")]`:                    `["2",["1","2"]]`,
		`["x-many" in response.headers, "no" in response.headers]`:                             `[true,false]`,
		`[response.headers.get("no"), response.headers.get("no", "d")]`:                        `[null,"d"]`,
		`[response.request.headers["user-agent"], response.request.url == response.url]`:       `["bot",true]`,
		`[dict(response.meta), result[0].meta["depth"], len(result[0].meta)]`:                  `[{"depth":0,"handle_httpstatus_list":[404]},1,1]`,
		`[response.urljoin("z"), response.urljoin("mailto:a"), response.follow("mailto:a")]`:   `["http://a.test/shop/z","mailto:a",null]`,
		`[response.follow(response.css("a")[1]).url, Request(url = "http://b.test").depth]`:    `["http://a.test/y",1]`,
		`dict(response.follow("z", None, meta = response.meta, dont_filter = True).meta)`:      `{"depth":1,"handle_httpstatus_list":[404]}`,
		`[result[0].replace(priority = 3).priority, result[0].priority]`:                       `[3,0]`,
		`[type(result[0]), isinstance({}, (Request, dict)), isinstance("", str)]`:              `["Request",true,true]`,
		`[crawler.name, crawler.settings["URLLENGTH_LIMIT"], crawler.settings["NONE"]]`:        `["default",2083,null]`,
		`[crawler.settings.getint("NONE", 4), crawler.settings.getlist("NONE")]`:               `[4,[]]`,
		`[crawler.settings.getbool("ENFORCE"), crawler.settings.getfloat("DOWNLOAD_TIMEOUT")]`: `[true,180]`,
		`[urlparse(response.url).hostname, urlparse(response.url).query]`:                      `["a.test","q=1"]`,
		`[response.headers.get(b"X-Many") == b"2", response.headers[b"x-many"] == b"2"]`:       `[true,true]`,
		`[type(response.headers.getlist(k)[0]) for k in [b"X-Many", "X-Many"]]`:                `["bytes","string"]`,
		`[{b"k": (response.body[:9],)}, json.dumps([b"a"])]`:                                   `[{"k":["<!doctype"]},"[\"a\"]"]`,
		`["%(a)s%(a)s%(n)d" % {"a": "x", "n": 1}, "%s" % {"a": 1}]`:                            `["xx1","{\"a\": 1}"]`,
		`response.json(default = "html")`:                                                      `"html"`,
		`json.loads(json.dumps({"a": [1, None]}))`:                                             `{"a":[1,null]}`,
	} {
		var decoded any
		if err := json.Unmarshal([]byte(want), &decoded); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(decoded, evaluate(t, expression)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", expression, diff)
		}
	}
}

func TestExpressionsMeanWhatTheyDoInScrapy(t *testing.T) {
	expressions := []string{
		`response.css("title::text").get()`,
		`response.css("p::text").getall()`,
		`response.css("p ::text").getall()`,
		`response.css("p *::text").getall()`,
		`response.css("li > ::text").getall()`,
		`response.css("a::attr(href)").getall()`,
		`response.css("li ::attr(rel)").extract()`,
		`response.css("i::text, b::text, title::text").getall()`,
		`response.css('a[href="x?a=1,2"]::attr(rel), b').getall()`,
		`[response.css("nav").get(), response.css("nav").get(default = "d"), bool(response.css("nav"))]`,
		`[response.css("div").attrib, response.css("nav").attrib, response.css("a")[-1].attrib["href"]]`,
		`[li.css("a::text").get() for li in response.css("li")]`,
		`[a.css("::attr(href)").get() for a in response.css("a")[1:]]`,
		`response.css("li").css("::text").getall()`,
		`[len(response.css("ul").css(q)) for q in ["ul", "div a", "li a", "li:nth-child(2)"]]`,
		`[response.css("b")[0].extract(), response.css("b::text")[0].getall()]`,
		`[response.css("a::text").re(r"(\w+)\. (\d+)"), response.css("a::text").re_first(r"\d+"), response.css("b").re_first("z")]`,
		`[bool(f("b|bc", s)) for f in [re.search, re.match, re.fullmatch] for s in ["abc", "bcd", "bc"]]`,
		`[re.search(r"(?P<n>\d+)(x)?", "a12").group(g) for g in [0, "n", 2]]`,
		`[re.match("(a)(b)", "AB", re.I).groups(), re.compile("a.", flags = re.S | re.I).search("A\n")[0]]`,
		`[re.findall(p, "a1 b2") for p in [r"\w\d", r"\w(\d)", r"(\w)(\d)"]]`,
		`[re.sub(r"(\w)(?P<d>\d)", r"\g<d>$1\1\\", "a1 b2"), re.sub("a", "", "aaa", count = 2)]`,
		`[re.split(r"\s*([,;])", "a ,b;c"), re.split(",", "a,b,c", maxsplit = 1), re.escape("a.b")]`,
		`[1 + 2 * 3, 2 * "ab" + "c", [1] * 2 + [2], 7 % 4, "%s-%d" % ("a", 1), 1.5 * 2 + 0.5, (1,) + (2,)]`,
		`[",".join("a b".split()), "{}{x}".format(1, x = 2), "aa".replace("a", "b", 1), str(1), list(range(1, 6, 2))]`,
	}
	input, _ := json.Marshal(map[string]any{"page": page, "expressions": expressions})
	python := exec.Command(testenv.Program(t, "python3"), "-c", `import json, re, sys, parsel
given = json.loads(sys.argv[1])
response = parsel.Selector(given["page"])
print(json.dumps([eval(e) for e in given["expressions"]]))`, string(input))
	testenv.Program(t, "scrapy") // which brings parsel
	answer, err := python.CombinedOutput()
	var want []any
	if err != nil || json.Unmarshal(answer, &want) != nil {
		t.Fatalf("python: %v\n%s", err, answer)
	}
	for i, expression := range expressions {
		if diff := cmp.Diff(want[i], evaluate(t, expression)); diff != "" {
			t.Errorf("%s (-Python +Starlark):\n%s", expression, diff)
		}
	}
}
