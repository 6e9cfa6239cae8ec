//go:build unix

package e2e

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/testenv"
)

const (
	runSpider = `import scrapy
class S(scrapy.Spider):
    name, start_urls = "s", ["https://a.test/"]
    def parse(self, response):
        yield from response.follow_all(css="a[href]")
`
	runRequests = `import requests
for path in ("", "1", "2"):
    requests.get("https://a.test/" + path)
`
	runJava = `import java.net.URI;
import java.net.http.*;
class Fetch {
    public static void main(String[] args) throws Exception {
        URI.create("https://a.test/").toURL().openStream().readAllBytes();
        var request = HttpRequest.newBuilder(URI.create("https://a.test/1")).build();
        HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
        System.out.println("mine=" + System.getProperty("mine"));
    }
}
`
)

func TestRunNeedsNoOtherSetUp(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		name, file, source string
		command            []string
		want               string
	}{
		{"wget", ".wgetrc", "use_proxy = off\nhttps_proxy = http://127.0.0.1:1\nno_proxy = .test\nrecursive = on\nrobots = off",
			[]string{"wget", "-H", "https://a.test/"}, "2 fetched, 2 links dropped"},
		{"curl", ".curlrc", "noproxy = \"*\"\n-x 127.0.0.1:1\nwrite-out = \"<%{http_code}>\"\noutput = page",
			[]string{"curl", "https://a.test/", "https://a.test/1", "https://b.test/"}, "<403>"},
		{"Scrapy", "s.py", runSpider, []string{"scrapy", "runspider", "s.py"}, "2 fetched, 2 links dropped"},
		{"requests", "r.py", runRequests, []string{"python3", "r.py"}, "2 fetched, 1 refused"},
		{"Java", "Fetch.java", runJava, []string{"java", "Fetch.java"}, "mine=kept"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			testenv.Program(t, tt.command[0])
			if tt.name == "requests" {
				testenv.Program(t, "scrapy") // whose Python has requests too
			}
			site := cliSite(t)
			cmd := rig.Command(t, append([]string{"run", "-c", rig.WriteConfig(t, site.Config()),
				"-s", "DEPTH_LIMIT=1", "-s", "ALLOWED_DOMAINS=a.test", "--"}, tt.command...)...)
			cliWrite(t, cmd.Dir, tt.file, tt.source)
			temp := filepath.Join(cmd.Dir, `it's "my" temp`)
			if err := os.Mkdir(temp, 0o700); err != nil {
				t.Fatal(err)
			}
			cmd.Env = append(cmd.Env, "no_proxy=.test", "NO_PROXY=*", "all_proxy=http://127.0.0.1:1", "JAVA_TOOL_OPTIONS=-Dmine=kept", "TMPDIR="+temp)
			cliFinish(t, cmd).want(t, 0, tt.want, "dashboard at http://127.0.0.1:")
			if diff := cmp.Diff([]string{"https://a.test/", "https://a.test/1"}, site.URLs()); diff != "" {
				t.Errorf("the site's requests (-want +got):\n%s", diff)
			}
			if left, _ := os.ReadDir(temp); len(left) > 0 {
				t.Errorf("got %v left in the temporary folder, want nothing", left)
			}
		})
	}
}

// The site's CA stands in for the system's roots.
func TestRunFailsAClientThatGoesAround(t *testing.T) {
	t.Parallel()
	site := cliSite(t)
	const script = `const [host, port] = process.argv[1].split(":");
require("tls").connect({host, port, servername: "a.test"}, function () { console.log("trusted"); this.destroy() })
	.on("error", e => console.log(e.code, process.title))`
	cmd := rig.Command(t, "run", "--", testenv.Program(t, "node"), "-e", script, site.Secure.String())
	cmd.Env = append(cmd.Env, "SSL_CERT_FILE="+site.CAFile, "NODE_OPTIONS=--title=kept")
	cliFinish(t, cmd).want(t, 0, "UNABLE_TO_VERIFY_LEAF_SIGNATURE kept", "no request came through")
}

func TestRunExitStatus(t *testing.T) {
	testenv.Program(t, "sh")
	t.Parallel()
	for _, tt := range []struct {
		name   string
		args   []string
		status int
		says   string
	}{
		{"the command's", []string{"sh", "-c", "exit 42"}, 42, "no request came through"},
		{"killed", []string{"--", "sh", "-c", "kill -KILL $$"}, 137, ""},
		{"not found", []string{"--", "no-such-crawler"}, 127, "no-such-crawler"},
		{"no such path", []string{"--", "./no-such-crawler"}, 127, "no-such-crawler"},
		{"not executable", []string{"--", shopFile("shop.json")}, 126, "permission denied"},
		{"no command", nil, 2, "run takes a command"},
		{"a bad setting", []string{"-s", "DEPTH_LIMT=1", "--", "true"}, 2, "did you mean DEPTH_LIMIT?"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			cliRun(t, append([]string{"run"}, tt.args...)...).want(t, tt.status, tt.says)
		})
	}
}

func TestRunLeavesStdinAndStdoutAlone(t *testing.T) {
	testenv.Program(t, "cat")
	t.Parallel()
	const input = "bytes\x00\xff\r\n"
	cmd := rig.Command(t, "run", "cat")
	cmd.Stdin = strings.NewReader(input)
	got := cliFinish(t, cmd).want(t, 0)
	if got.stdout != input || strings.Contains(got.stderr, "\x1b") {
		t.Errorf("got stdout %q and stderr %q, want %q and no escape sequence", got.stdout, got.stderr, input)
	}
}

func TestRunForwardsSignals(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGUSR1} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			// The proxy must still serve while the crawler winds down.
			const script = `trap 'curl -sf https://a.test/ && exit 7' INT TERM USR1; echo ready; read -r never`
			cmd := rig.Command(t, "run", "-c", rig.WriteConfig(t, cliSite(t).Config()), "--", "sh", "-c", script)
			cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from any terminal that the tests have
			stdin, _ := cmd.StdinPipe()
			defer stdin.Close()
			stdout, _ := cmd.StdoutPipe()
			testenv.Program(t, "curl")
			if err := cmd.Start(); err != nil {
				t.Fatal(err)
			}
			_, _ = bufio.NewReader(stdout).ReadString('\n')
			_ = cmd.Process.Signal(signal)
			_, _ = io.Copy(io.Discard, stdout)
			if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 7 {
				t.Errorf("got %v, want exit status 7", cmd.ProcessState)
			}
		})
	}
}

func TestRunOnATerminal(t *testing.T) {
	t.Parallel()
	// SIGUSR1 follows any second SIGINT through the wrapper, and so ends the count.
	const child = `let n = 0;
process.on("SIGINT", () => { n++; process.kill(process.ppid, "SIGUSR1") });
process.on("SIGUSR1", () => { console.log("interrupts: " + n + "."); process.exit(3) });
require("child_process").execSync("curl -s https://a.test/");
setInterval(() => {}, 1000);`
	cmd := rig.Command(t)
	cliWrite(t, cmd.Dir, "child.cjs", child)
	cmd.Path = testenv.Program(t, "script")
	cmd.Args = []string{"script", "-qec", "stty rows 24 cols 80; exec " + rig.Binary(t) + " run -c " +
		rig.WriteConfig(t, cliSite(t).Config()) + " -- " + testenv.Program(t, "node") + " child.cjs", os.DevNull}
	keyboard, _ := cmd.StdinPipe()
	screen, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	var shown strings.Builder
	for !strings.Contains(shown.String(), "\x1b[7m spidergate: 1 fetched") {
		if _, err := io.CopyN(&shown, screen, 1); err != nil {
			t.Fatalf("got no status line in %q", shown.String())
		}
	}
	_, _ = io.WriteString(keyboard, "\x03")
	_, _ = io.Copy(&shown, screen)
	_ = cmd.Wait()
	cliResult{status: cmd.ProcessState.ExitCode(), stdout: shown.String()}.want(t, 3, "interrupts: 1.", "\x1b[r", "Fetched by depth")
}

func TestRunBesideAServer(t *testing.T) {
	t.Parallel()
	site := cliSite(t)
	server := rig.Start(t, site.Config())
	rig.Get(t, server.Client(""), "https://a.test/")
	config := rig.WriteConfig(t, site.Config(), rig.Object{
		"listen": server.Address(), "admin": rig.Object{"listen": strings.TrimPrefix(server.Admin, "http://")},
		"data_dir": filepath.Dir(server.CAFile), "client_networks": []string{"192.0.2.0/24"},
		"state": rig.Object{"redis_url": "redis://" + server.Address()},
		"crawls": rig.Object{"default": rig.Object{"password": "secret"},
			"news": rig.Object{"listen": server.Address(), "settings": rig.Object{"ALLOWED_DOMAINS": []string{"b.test"}}}}})
	curl := []string{"--", testenv.Program(t, "curl"), "-si", "--cacert", server.CAFile, "https://a.test/1"}

	got := cliRun(t, append([]string{"run", "-c", config}, curl...)...).want(t, 0, "spidergate-depth: 0", "1 fetched")
	if strings.Contains(got.stderr, rig.Token) {
		t.Errorf("the server's token is in %q", got.stderr)
	}
	cliRun(t, append([]string{"run", "-c", config, "--crawl", "news"}, curl...)...).want(t, 0, "offsite  1 refused")
	if got := server.Stats("default")["downloader/request_count"]; got != 1 {
		t.Errorf("the server's requests: got %d, want 1", got)
	}
}
