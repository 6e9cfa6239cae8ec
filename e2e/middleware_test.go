package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/testenv"
)

func catalogSite(t *testing.T) *rig.Site {
	pages := map[string]string{
		"/":      `<a href="/hats">Hats</a> <a href="/bye">Log out</a> <a href="/shoes">Shoes</a>`,
		"/shoes": `<form id="captcha"></form> <a href="/secret">Behind the captcha</a>`,
	}
	return rig.NewSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		_, _ = io.WriteString(w, "<!doctype html>"+pages[r.URL.Path])
	}))
}

// checkCatalogCrawl holds all three forms of the guide's middleware to one outcome.
func checkCatalogCrawl(t *testing.T, site *rig.Site, origin, itemsFile, log string) {
	t.Helper()
	if diff := cmp.Diff([]string{origin + "/", origin + "/hats", origin + "/shoes"}, site.URLs()); diff != "" {
		t.Errorf("URLs fetched (-want +got):\n%s", diff)
	}
	if got := site.Hits()[0].Header.Get("Accept-Language"); got != "en" {
		t.Errorf("the start request's Accept-Language = %q, want en", got)
	}
	written, err := os.ReadFile(itemsFile)
	if err != nil {
		t.Fatal(err)
	}
	var items []string
	for line := range strings.Lines(strings.ReplaceAll(string(written), origin, "")) {
		var item any
		if err := json.Unmarshal([]byte(line), &item); err != nil {
			t.Fatal(err)
		}
		items = append(items, fmt.Sprint(item))
	}
	slices.Sort(items)
	if diff := cmp.Diff([]string{"map[captcha:true url:/shoes]", "map[links:0 url:/hats]", "map[links:2 url:/]"}, items); diff != "" {
		t.Errorf("items (-want +got):\n%s", diff)
	}
	if !strings.Contains(log, "catalog closed: ") {
		t.Errorf("the log lacks the closing:\n%s", log)
	}
}

func runForCatalog(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
	return string(output)
}

func crawlCatalogWithWget(t *testing.T, binary string, config rig.Object) {
	t.Helper()
	wget, site, items := testenv.Program(t, "wget"), catalogSite(t), filepath.Join(t.TempDir(), "items.jsonl")
	cmd := exec.Command(binary, "--config", rig.WriteConfig(t, site.Config(), config, rig.Object{"items": items}), "-s", "CATALOG_SKIP=log out")
	p := rig.Serve(t, cmd)
	runForCatalog(t, t.TempDir(), []string{"http_proxy=" + p.URL, "no_proxy="}, wget, "-q", "-r", "-e", "robots=off", "http://shop.test/")
	if got := rig.Get(t, p.Client(""), "http://shop.test/bye"); got.BlockedBy() != "catalog" || !strings.Contains(got.Text, "the link says Log out") {
		t.Errorf("asking for the dropped link: got %s %s, want catalog's refusal", got.Status, got.Text)
	}
	stats := p.Stats("default")
	for _, name := range []string{"catalog/opened", "catalog/skipped", "catalog/captchas"} {
		if stats[name] != 1 {
			t.Errorf("%s = %d, want 1", name, stats[name])
		}
	}
	p.Stop(syscall.SIGTERM)
	checkCatalogCrawl(t, site, "http://shop.test", items, p.Output())
}

func TestCatalogInGo(t *testing.T) {
	t.Parallel()
	dir, binary := filepath.Join(testenv.Root(), "examples", "custom"), filepath.Join(t.TempDir(), "custom")
	runForCatalog(t, dir, nil, "go", "test", "-vet=off", ".")
	runForCatalog(t, dir, nil, "go", "build", "-ldflags=-s -w", "-o", binary, ".")
	crawlCatalogWithWget(t, binary, nil)
}

func TestCatalogInStarlark(t *testing.T) {
	t.Parallel()
	script := filepath.Join(testenv.Root(), "examples", "scripts", "catalog.star")
	crawlCatalogWithWget(t, rig.Binary(t), rig.Object{"scripts": rig.Object{"catalog": script}})
}

func TestCatalogInScrapy(t *testing.T) {
	t.Parallel()
	scrapy, site, items := testenv.Program(t, "scrapy"), catalogSite(t), filepath.Join(t.TempDir(), "items.jsonl")
	origin := "http://" + site.Plain.String()
	env := []string{"PYTHONPATH=" + filepath.Join(testenv.Root(), "examples", "scripts"), "PYTHONDONTWRITEBYTECODE=1"}
	log := runForCatalog(t, t.TempDir(), env, scrapy, "runspider", filepath.Join(testenv.Root(), "e2e", "crawlers", "catalog_spider.py"),
		"-a", "url="+origin+"/", "-o", items, "-s", "CATALOG_SKIP=log out", "-s", `SPIDER_MIDDLEWARES={"catalog.CatalogMiddleware": 543}`,
		"-s", "HTTPPROXY_ENABLED=0", "-s", "TELNETCONSOLE_ENABLED=0", "-s", `DEFAULT_REQUEST_HEADERS={"Accept-Language": "fr"}`)
	checkCatalogCrawl(t, site, origin, items, log)
}

func TestMiddlewareDocsShowTheCodeThatRuns(t *testing.T) {
	t.Parallel()
	read := func(path ...string) string {
		content, err := os.ReadFile(filepath.Join(testenv.Root(), filepath.Join(path...)))
		if err != nil {
			t.Fatal(err)
		}
		return string(content)
	}
	// Each block of code comes after a line that links to its file.
	block := regexp.MustCompile("(?s)([^\n]*)\n\n```(?:go|python|starlark)\n(.*?)```")
	link := regexp.MustCompile(`\]\((\.\./examples/[^)]+)\)`)
	for page, want := range map[string]int{"writing-a-middleware.md": 4, "scripts.md": 2} {
		blocks := block.FindAllStringSubmatch(read("docs", page), -1)
		if len(blocks) != want {
			t.Errorf("%s has %d blocks of code, want %d", page, len(blocks), want)
		}
		for _, found := range blocks {
			if file := link.FindStringSubmatch(found[1]); file == nil || !strings.Contains(read("docs", file[1]), found[2]) {
				t.Errorf("%s: the block after %q is not in the example that the line links to", page, found[1])
			}
		}
	}
}
