package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/testenv"
)

// faultsCommand returns a program that uses the proxy, and has not been told of its CA.
func faultsCommand(t *testing.T, p *rig.Proxy, dir, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, program), args...)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "http_proxy=" + p.URL, "https_proxy=" + p.URL}
	return cmd
}

func TestWgetResumesAndRevalidates(t *testing.T) {
	t.Parallel()
	files := map[string]string{
		"/index.html": rig.Links("http://other.test/", "one.html", "data.bin") + strings.Repeat("text ", 500),
		"/one.html":   rig.Links("two.html"),
		"/data.bin":   strings.Repeat("\x00\x01\x02", 5000),
	}
	want := map[string]string{"/data.bin": files["/data.bin"],
		"/index.html": strings.Replace(files["/index.html"], "href", "data-blocked", 1),
		"/one.html":   strings.Replace(files["/one.html"], "href", "data-blocked", 1)}
	site := rig.NewSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, r.URL.Path, time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), strings.NewReader(files[r.URL.Path]))
	}))
	dir := t.TempDir()
	mirror := func(p *rig.Proxy, option string) {
		t.Helper()
		output, err := faultsCommand(t, p, dir, "wget", option, "-r", "-nH", "--ca-certificate", p.CAFile, "https://site.test/index.html").CombinedOutput()
		if err != nil {
			t.Fatalf("wget %s: %v\n%s", option, err, output)
		}
		for path, want := range want {
			if got, _ := os.ReadFile(filepath.Join(dir, path)); string(got) != want {
				t.Errorf("wget %s: got %d bytes %.200q for %s, want %d bytes %.200q", option, len(got), got, path, len(want), want)
			}
		}
		if got := rig.Get(t, p.Client(""), "https://site.test/two.html"); got.BlockedBy() != "depth" || got.Depth() != "2" {
			t.Errorf("wget %s: got %d at depth %s for the third page, want a refusal at depth 2", option, got.StatusCode, got.Depth())
		}
	}
	newCrawl := func() *rig.Proxy {
		return rig.Start(t, site.Config(), rig.Settings(rig.Object{"ALLOWED_DOMAINS": []string{"site.test"}, "DEPTH_LIMIT": 1}))
	}
	p := newCrawl()
	mirror(p, "-N")
	mirror(p, "-N")
	p = newCrawl() // it knows none of the links in wget's copies
	mirror(p, "-N")
	for _, p := range []*rig.Proxy{p, newCrawl()} {
		for path, whole := range want {
			if err := os.Truncate(filepath.Join(dir, path), int64(len(whole)*2/3)); err != nil {
				t.Fatal(err)
			}
		}
		mirror(p, "-c")
	}
}

func TestAClientThatRejectsTheCAIsToldOnce(t *testing.T) {
	t.Parallel()
	const target, node = "https://site.test/", `
		const via = new URL(process.env.https_proxy);
		require("http").request({host: via.hostname, port: via.port, method: "CONNECT", path: "site.test:443"})
			.on("connect", (_, socket) => require("tls").connect({socket, servername: "site.test"})).end();`
	advice := regexp.MustCompile(`rejected spidergate's CA; .*ca_file=\S+ca.pem`)
	site := rig.NewSite(t, rig.Pages{})
	for program, args := range map[string][]string{
		"curl":    {target},
		"wget":    {target},
		"python3": {"-c", "import urllib.request; urllib.request.urlopen('" + target + "')"},
		"node":    {"-e", node},
	} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			p := rig.Start(t, site.Config())
			for range 2 {
				if output, err := faultsCommand(t, p, t.TempDir(), program, args...).CombinedOutput(); err == nil {
					t.Fatalf("it trusted the CA: %s", output)
				}
			}
			if p.Await(advice); len(advice.FindAllString(p.Output(), -1)) != 1 {
				t.Error("got more than one line")
			}
		})
	}
}
