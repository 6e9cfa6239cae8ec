package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/testenv"
)

// docsNotRun has the blocks that TestDocsBlocks does not run. A pattern matches the whole of the page's
// name, a space, the block's language, a newline and its text. Go commands are checked for what they name.
var docsNotRun = []struct{ pattern, reason string }{
	{`\S+ sh\n((\w+=\S+ )*(go test|time \./\w+\.test) .*\n)+`, "CI runs the tests, and benchmarks take minutes"},
	{`\S+ sh\n((go build .*\n)?go run \./bench.*\n)+`, "benchmarks and the soak take minutes"},
	{`deploy.md sh\ngo install \.\n`, "TestGoInstallFromAGitURLRunsTheFirstExample installs it"},
	{`deploy.md sh\ngo run \./internal/release \S+\n`, "TestAReleaseArchiveRunsTheFirstExample runs it"},
	{`deploy.md sh\n(docker .*\n)+`, "needs Docker; TestTheDockerfilesBuildCommandAndEntryPoint runs what is in the image"},
	{`(scripts|writing-a-middleware).md (go|python|starlark)\n(?s:.*)`, "TestMiddlewareDocsShowTheCodeThatRuns holds these equal to the files in examples/, which tests run"},
	{`writing-a-middleware.md sh\ncd examples/custom\ngo run \. .*\n`, "TestCatalogInGo builds and runs it"},
	{`clients.md sh\nspidergate run -- node crawl.mjs\n`, "needs Node 24; an older one would go round the proxy, to the network"},
	{`api.md yaml\nscrape_configs:(?s:.*)`, "needs Prometheus"},
	{`architecture.md mermaid\n(?s:.*)`, "a diagram"},
}

// docConfigCheck is for each JSON block that docRuns does not name. env makes the CA that one of them names.
var docConfigCheck = docRun{script: "spidergate env\ncp examples/scripts/* .\n" + docFile("page.json", "{{}}") + "spidergate config check page.json"}

const (
	docFetch = `curl -sSf -x http://127.0.0.1:8080 --cacert ~/.config/spidergate/ca.pem `
	docAPI   = "{ {{TOKEN=}}; } > answers\n"
)

var (
	docCurl, docWget, docScrapy = []string{"curl"}, []string{"wget"}, []string{"scrapy"}

	docFirstPage = []string{docHome}
	docTwoDeep   = []string{docHome, docHome + "1", docHome + "2"}
	docWholeSite = []string{docHome, docHome + "1", docHome + "2", docHome + "3"}
)

var docRuns = []docRun{
	{block: "README.md go run . check", prints: "6 fetched"},
	{block: "README.md OUTCOME", script: "{{go run . check}}"},
	docServes("README.md go run .\n", docHome, "Spidergate-Depth: 0"),
	{block: "README.md go install", needs: docWget, requests: docTwoDeep},

	{block: "api.md TOKEN=", needs: docCurl, server: "spidergate", script: "{{}}\napi /v1/settings/changes", prints: `"DEPTH_LIMIT":3`},
	{block: "api.md $ api /v1/events", needs: docCurl, server: "spidergate",
		// The response's head says that the stream is open.
		script: docAPI + "exec 3< <({{}} -D - 2>&1)\nwhile read -r line <&3 && [ ${#line} -gt 1 ]; do :; done\n" +
			docFetch + "-o page " + docHome + "\nsed -n '/^event:/p; /^data:/{p;q}' <&3"},
	{block: "api.md $ api /v1/settings", needs: docCurl, server: "spidergate", script: docAPI + "{{}} 2> errors", status: 22},

	{block: "clients.md CA=", server: "spidergate", script: "{{}}\ncat \"$CA\"", prints: "BEGIN CERTIFICATE"},
	{block: "clients.md spidergate run -- curl", needs: docCurl, server: "spidergate", script: "{{CA=}}\n{{}}", requests: docFirstPage},
	{block: "clients.md spidergate run -s DEPTH_LIMIT=2 -- wget", needs: docWget, server: "spidergate", script: "{{CA=}}\n{{}}", requests: docWholeSite},
	{block: "clients.md spidergate run -s DEPTH_LIMIT=2 -- scrapy", needs: docScrapy, script: docSpider("any", docHome, docFollow) + "{{}}", requests: docTwoDeep},
	{block: "clients.md yield", needs: docScrapy, script: docSpider("any", docHome, "{{}}") + "{{spidergate run -s DEPTH_LIMIT=2 -- scrapy}}", requests: docTwoDeep},
	{block: "clients.md spidergate run -- python", needs: docScrapy, // whose Python has requests
		script: docFile("crawl.py", "import requests\nrequests.get('"+docHome+"').raise_for_status()") + "{{}}", requests: docFirstPage},
	{block: "clients.md session.", needs: docScrapy, server: "spidergate", requests: docFirstPage,
		script: docFile("crawl.py", "import requests\nsession = requests.Session()\nsession.trust_env = False\n{{}}\nsession.get('"+docHome+"').raise_for_status()") + "python crawl.py"},
	{block: "clients.md go build", prepare: docColly, requests: docWholeSite},
	{block: "clients.md spidergate run -- java", needs: []string{"java"}, script: docFile("Fetch.java", docJava) + "{{}}", requests: []string{docHome, docHome + "1"}},
	{block: "clients.md import { Cheerio", prepare: docNodeModules, script: docNode, requests: docWholeSite},
	{block: "clients.md import { chromium", prepare: docPlaywright, script: docNode, requests: docFirstPage},

	{block: "fleet.md maxmemory-policy", needs: docCurl, prepare: docRedis, server: "spidergate",
		script: docFetch + docHome + "{,1,2,3} -i\ntest ! -e ~/.config/spidergate/state", prints: "spidergate-depth: 3"},

	docServes("middlewares.md spidergate -s ROBOTSTXT_OBEY", docHome, "Spidergate-Depth: 0"),
	docServes("middlewares.md spidergate -s 'LINK_DENY", docHome, `data-blocked="/1"`),

	{block: "recording.md spidergate run --record", needs: docWget, prints: "refused    depth      2     403  https://example.com/2", requests: docWholeSite},
	{block: "recording.md $ spidergate check -c examples/shop.json examples/shop.warc.gz\n"},
	{block: "recording.md $ spidergate check -c examples/shop.json examples/shop.warc.gz --expect", status: 1},
	{block: "recording.md spidergate check -c config.json", script: "cp examples/shop.warc.gz crawl.warc.gz\n{{}}\ncat crawl.report.json", prints: shopHome},
	{block: "recording.md - run:", needs: docScrapy, prints: "<testsuite",
		script: docSpider("shop", shopHome, docFollow) + "cp examples/shop.warc.gz crawl.warc.gz\n{{spidergate check -c config.json}}\n{{}}\ncat policy.xml"},

	{block: "run.md $ spidergate run", needs: docWget, status: wgetServerError},
	{block: "run.md eval", needs: docCurl, server: "spidergate", script: "{{}}\ncurl -sSf " + docHome + "\nspidergate explain --crawl news " + docHome + "1", prints: "> " + docHome + "1"},
	{block: "run.md $ spidergate explain", needs: docCurl, server: "spidergate -c examples/shop.json --listen 127.0.0.1:8080 --admin-listen 127.0.0.1:8081",
		script: docFetch + shopHome + "{,teas/,teas/sencha} > pages\n{{}}"},
	{block: "run.md $ spidergate config check", script: docFile("staging.json", `{"settings": {"DEPTH_LIMT": 2}}`) + "{{}}", status: 2},

	docServes("scrapy.md spidergate -s", shopHome, "Spidergate-Blocked-By: offsite"),
	{block: "scrapy.md export", needs: docScrapy, server: "spidergate", requests: docWholeSite, prints: "> " + docHome + "3",
		script: docSpider("news", docHome, docFollow) + "{{}}\nspidergate explain --crawl news " + docHome + "3"},

	{block: "wire.md curl", needs: docCurl, server: "spidergate", prints: "404 page not found"},
}

// docServes is for a block that starts a server, whose response for url must have want in it.
func docServes(block, url, want string) docRun {
	return docRun{block: block, needs: docCurl, server: "{{}}", script: docFetch + "--no-fail --http1.1 -i " + url, prints: want}
}

func docFile(name, content string) string {
	return fmt.Sprintf("cat > %s <<'EOF'\n%s\nEOF\n", name, content)
}

const docFollow = `yield from response.follow_all(css="a[href]")`

// docSpider writes a Scrapy project, whose spider has parse for the body of its callback.
func docSpider(name, start, parse string) string {
	return docFile("scrapy.cfg", "[settings]\ndefault = settings") +
		docFile("settings.py", "SPIDER_MODULES = ['spider']\nTELNETCONSOLE_ENABLED = False\nLOG_LEVEL = 'ERROR'") +
		docFile("spider.py", fmt.Sprintf("import scrapy\nclass Spider(scrapy.Spider):\n  name = %q\n  start_urls = [%q]\n  def parse(self, response):\n    %s", name, start, parse))
}

const docJava = `import java.net.*;
import java.net.http.*;
class Fetch {
  public static void main(String[] args) throws Exception {
    URI.create("` + docHome + `").toURL().openStream().readAllBytes();
    HttpClient.newHttpClient().send(HttpRequest.newBuilder(URI.create("` + docHome + `1")).build(), HttpResponse.BodyHandlers.discarding());
  }
}`

var docNode = docFile("crawl.mjs", "{{}}") + "spidergate run -- node crawl.mjs"

func docNodeModules(t *testing.T, s *docScratch, _ docBlock) {
	rig.Node(t, "") // skips without Node or the modules
	if err := os.Symlink(filepath.Join(testenv.Root(), "e2e", "crawlers", "node_modules"), filepath.Join(s.dir, "node_modules")); err != nil {
		t.Fatal(err)
	}
}

// docPlaywright has the recipe drive the installed Chromium, which finds no address without the proxy.
func docPlaywright(t *testing.T, s *docScratch, block docBlock) {
	docNodeModules(t, s, block)
	s.swaps = append(s.swaps, "'playwright'", "'playwright-core'", "launch({",
		fmt.Sprintf("launch({ executablePath: %q, args: ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],", testenv.Program(t, "chromium")))
}

// docColly makes the folder a colly crawler's module, which builds from the usual caches.
func docColly(t *testing.T, s *docScratch, _ docBlock) {
	module := filepath.Join(testenv.Root(), "e2e", "crawlers", "colly")
	if err := os.CopyFS(s.dir, os.DirFS(module)); err != nil {
		t.Fatal(err)
	}
	mustRun(t, module, nil, "go", "list", "-deps") // downloads what is missing
	caches := strings.Fields(mustRun(t, module, nil, "go", "env", "GOCACHE", "GOMODCACHE"))
	s.env = append(s.env, "GOCACHE="+caches[0], "GOMODCACHE="+caches[1], "GOPROXY=off")
	mustRun(t, s.dir, s.env, "go", "telemetry", "off") // or a child of go may still be writing when the folder is removed
}

// docRedis starts a Redis with the block for its config, and names it to spidergate.
func docRedis(t *testing.T, s *docScratch, block docBlock) {
	s.env = append(s.env, "SPIDERGATE_REDIS_URL=redis://spidergate:PASSWORD@"+testenv.Redis(t, block.text).Addr)
}
