package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/testenv"
)

// inFile returns the first group of each match of pattern in a file of the checkout.
func inFile(t *testing.T, name, pattern string) (groups []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testenv.Root(), name))
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1) {
		groups = append(groups, match[1])
	}
	if groups == nil {
		t.Fatalf("%s has nothing like %s", name, pattern)
	}
	return groups
}

func mustRun(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", name, strings.Join(args, " "), err, output)
	}
	return string(output)
}

// needsFullBuild skips a test that compiles every dependency over again, unless this is CI.
func needsFullBuild(t *testing.T) {
	t.Helper()
	if os.Getenv("CI") != "true" {
		t.Skip("takes minutes on a cold build cache; set CI=true to run it")
	}
}

// imageVariables returns the image's variables, with its volume in a new folder. Its ports are left
// to the caller.
func imageVariables(t *testing.T) (env []string, dataDir string) {
	dataDir, volume := t.TempDir(), inFile(t, "Dockerfile", `(?m)^VOLUME (.+)`)[0]
	return strings.Fields(strings.Replace(inFile(t, "Dockerfile", `(?m)^ENV (.+)`)[0], "="+volume, "="+dataDir, 1)), dataDir
}

var freeLoopbackPorts = []string{"--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"}

func TestTheDockerfilesBuildCommandAndEntryPoint(t *testing.T) {
	needsFullBuild(t)
	out := t.TempDir()
	mustRun(t, testenv.Root(), nil, "sh", "-c", strings.Replace(inFile(t, "Dockerfile", `(?m)^RUN (.*go build.*)`)[0], "/out", out, 1))
	env, dataDir := imageVariables(t)
	container := func(args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(out, inFile(t, "Dockerfile", `ENTRYPOINT \["([^"]+)"\]`)[0]), args...)
		cmd.Dir, cmd.Env = t.TempDir(), env
		return cmd
	}
	if output, err := container().CombinedOutput(); err == nil || !strings.Contains(string(output), "open proxy") {
		t.Errorf("with no arguments: got %v, %s; want a refusal to be an open proxy", err, output)
	}
	if output, err := container("config", "check", "--client-network", "172.16.0.0/12").CombinedOutput(); err != nil {
		t.Errorf("with --client-network: %v, %s", err, output)
	}
	p := rig.Serve(t, container(freeLoopbackPorts...))
	if want := filepath.Join(dataDir, "ca.pem"); p.CAFile != want {
		t.Errorf("the CA is at %s, want it in the volume at %s", p.CAFile, want)
	}
	mustRun(t, out, nil, testenv.Program(t, "wget"), "-q", "-Y", "off", "-O", os.DevNull, p.Admin+"/healthz")
	if status := p.Stop(syscall.SIGTERM); status != 0 {
		t.Errorf("exit status after SIGTERM = %d, want 0", status)
	}
	if user := inFile(t, "Dockerfile", `(?m)^USER (\d+)`)[0]; user == "0" {
		t.Error("the image runs as root")
	}
}

func TestTheComposeFilesProxiesShareACAAndTheirCrawls(t *testing.T) {
	t.Parallel()
	redis, site := testenv.Redis(t), rig.NewSite(t, rig.Pages{"https://a.test/": rig.Links("/next"), "https://a.test/next": ""})
	env, _ := imageVariables(t)
	local := strings.NewReplacer("redis://valkey:6379", redis.URL, "${SPIDERGATE_ADMIN_TOKEN:?set it to a secret}", rig.Token,
		inFile(t, "deploy/compose.yaml", `subnet: (\S+)`)[0], "127.0.0.0/8", ": ", "=")
	for _, line := range inFile(t, "deploy/compose.yaml", `(?m)^ +(SPIDERGATE_\w+: .+)`) {
		env = append(env, local.Replace(line))
	}
	var proxies []*rig.Proxy
	for range 2 {
		cmd := rig.Command(t, append(freeLoopbackPorts, "--upstream-ca", site.CAFile, "--connect-to", "a.test:443="+site.Secure.String())...)
		cmd.Dir, cmd.Env = testenv.Root(), env // where config.json is, as it is mounted
		proxies = append(proxies, rig.Serve(t, cmd))
	}
	rig.Get(t, proxies[0].Client(""), "https://a.test/")
	if got := rig.Get(t, proxies[1].Client(""), "https://a.test/next"); got.StatusCode != http.StatusOK || got.Depth() != "1" {
		t.Errorf("through the other proxy: got status %d at depth %q, want 200 at 1", got.StatusCode, got.Depth())
	}
	if proxies[0].CAFile != proxies[1].CAFile || strings.Contains(proxies[1].Output(), "unknown variable") {
		t.Errorf("the CAs are %s and %s, and the second printed %s", proxies[0].CAFile, proxies[1].CAFile, proxies[1].Output())
	}
}

func TestTheSystemdUnitsCommandLine(t *testing.T) {
	t.Parallel()
	local := strings.NewReplacer("/etc/spidergate", testenv.Root(), "/var/lib/spidergate", t.TempDir())
	args := strings.Fields(local.Replace(inFile(t, "deploy/spidergate.service", `ExecStart=\S+ (.+)`)[0]))
	p := rig.Serve(t, rig.Command(t, append(args, freeLoopbackPorts...)...))
	if err := p.Cmd.Process.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	p.Await(regexp.MustCompile("policy reloaded"))
	if status := p.Stop(syscall.SIGTERM); status != 0 {
		t.Errorf("exit status after SIGTERM = %d, want 0", status)
	}
}

// runFirstExample runs the README's first example with an installed binary, in a folder that has examples/.
func runFirstExample(t *testing.T, binary, dir string) {
	t.Helper()
	example := inFile(t, "README.md", "(?m)^(?:go run \\.|spidergate) (check .+)")[0]
	if got := mustRun(t, dir, []string{"HOME=" + t.TempDir()}, binary, strings.Fields(example)...); !strings.Contains(got, "offsite") {
		t.Errorf("spidergate %s printed no verdict of offsite:\n%s", example, got)
	}
}

func TestAReleaseArchiveRunsTheFirstExample(t *testing.T) {
	needsFullBuild(t)
	out, name := t.TempDir(), "spidergate_v9.8.7_"+runtime.GOOS+"_"+runtime.GOARCH
	mustRun(t, testenv.Root(), nil, "go", "run", "./internal/release", "-out", out, "-platforms", runtime.GOOS+"/"+runtime.GOARCH, "v9.8.7")
	mustRun(t, out, nil, "sha256sum", "--check", "SHA256SUMS")
	mustRun(t, out, nil, "tar", "xzf", name+".tar.gz")
	binary := filepath.Join(out, name, "spidergate")
	if got := mustRun(t, out, nil, binary, "--version"); !strings.Contains(got, "v9.8.7") {
		t.Errorf("--version printed %q, want v9.8.7", got)
	}
	runFirstExample(t, binary, filepath.Join(out, name))
}

func TestGoInstallFromAGitURLRunsTheFirstExample(t *testing.T) {
	needsFullBuild(t)
	const module = "github.com/spidergate/spidergate"
	work := t.TempDir()
	origin, bin, examples := filepath.Join(work, "origin"), filepath.Join(work, "bin"), filepath.Join(work, "elsewhere", "examples")
	mustRun(t, work, nil, "git", "clone", "-q", testenv.Root(), origin)
	commit := strings.TrimSpace(mustRun(t, origin, nil, "git", "rev-parse", "HEAD"))
	// Git is told to find the module's URL in the clone, and the dependencies are in the module cache.
	cache := strings.TrimSpace(mustRun(t, work, nil, "go", "env", "GOMODCACHE"))
	mustRun(t, work, []string{"GOBIN=" + bin, "GOPRIVATE=" + module, "GOSUMDB=off", "GOFLAGS=-trimpath", "CGO_ENABLED=0",
		"GOPROXY=file://" + filepath.Join(cache, "cache", "download"), "GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + origin + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module},
		"go", "install", module+"@"+commit)
	if err := os.CopyFS(examples, os.DirFS(filepath.Join(origin, "examples"))); err != nil {
		t.Fatal(err)
	}
	runFirstExample(t, filepath.Join(bin, "spidergate"), filepath.Dir(examples))
}
