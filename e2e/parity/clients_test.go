package parity

import (
	"encoding/json"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/testenv"
)

// A crawler follows every link from start, through the proxy.
type crawler func(t *testing.T, proxy *rig.Proxy, start string)

func proxyVariables(proxy *rig.Proxy) []string {
	return []string{"http_proxy=" + proxy.URL, "https_proxy=" + proxy.URL, "SSL_CERT_FILE=" + proxy.CAFile}
}

func wget(t *testing.T, proxy *rig.Proxy, start string) {
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "wget"), "--no-config", "--no-hsts", "--quiet", "-r", "--level=inf",
		"--span-hosts", "--protocol-directories", "--ca-certificate="+proxy.CAFile, start)
	cmd.Dir, cmd.Env = t.TempDir(), proxyVariables(proxy)
	const someErrorStatus = 8
	run(t, cmd, someErrorStatus)
}

func colly(t *testing.T, proxy *rig.Proxy, start string) {
	program := filepath.Join(t.TempDir(), "colly")
	run(t, exec.CommandContext(t.Context(), "go", "build", "-C", filepath.Join(testenv.Root(), "e2e", "crawlers", "colly"), "-o", program))
	cmd := exec.CommandContext(t.Context(), program, start)
	cmd.Env = proxyVariables(proxy)
	run(t, cmd)
}

func crawlee(t *testing.T, proxy *rig.Proxy, start string) {
	run(t, rig.Node(t, "crawlee.js", proxy.URL, start))
}

func chromium(t *testing.T, proxy *rig.Proxy, start string) { browse(t, proxy, start) }

// browse returns the protocol of each page that Chromium opened.
func browse(t *testing.T, proxy *rig.Proxy, start string) (protocols map[string]string) {
	cmd := rig.Node(t, "browse.js", testenv.Program(t, "chromium"), proxy.URL, start)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + cmd.Dir}
	if err := json.Unmarshal(run(t, cmd), &protocols); err != nil {
		t.Fatal(err)
	}
	return protocols
}

var anyReference = regexp.MustCompile(`(?:href|data-blocked|src)="([^"]*)"`)

// unruly sends no Referer, and follows renamed links too.
func unruly(t *testing.T, proxy *rig.Proxy, start string) {
	client := proxy.Client("")
	unrulyCrawl(t, start, func() *http.Client { return client })
}

// unrulyCrawl goes breadth-first, with the client that next gives for each request, and returns the
// depth that each URL was said to have.
func unrulyCrawl(t *testing.T, start string, next func() *http.Client) map[string]string {
	t.Helper()
	depths := map[string]string{}
	for queue := []string{start}; len(queue) > 0; {
		target := queue[0]
		if queue = queue[1:]; depths[target] != "" {
			continue
		}
		resp := rig.Get(t, next(), target)
		if depths[target] = resp.Depth(); resp.Depth() == "" {
			t.Fatalf("%s was not judged: %s", target, resp.Text)
		}
		if location, err := resp.Location(); err == nil {
			queue = append([]string{location.String()}, queue...)
		}
		for _, match := range anyReference.FindAllStringSubmatch(resp.Text, -1) {
			href, err := url.Parse(match[1])
			if err != nil {
				t.Fatal(err)
			}
			queue = append(queue, resp.Request.URL.ResolveReference(href).String())
		}
	}
	return depths
}
