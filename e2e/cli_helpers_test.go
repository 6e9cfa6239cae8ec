package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/e2e/rig"
)

// wgetServerError is wget's exit status after any 4xx or 5xx.
const wgetServerError = 8

// A cliResult is a command that has ended.
type cliResult struct {
	status              int
	stdout, stderr, dir string
}

func cliRun(t *testing.T, args ...string) cliResult {
	t.Helper()
	return cliFinish(t, rig.Command(t, args...))
}

func cliFinish(t *testing.T, cmd *exec.Cmd) cliResult {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		t.Fatal(err)
	}
	return cliResult{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String(), cmd.Dir}
}

// want checks the status, and that each of texts is on stdout or stderr.
func (r cliResult) want(t *testing.T, status int, texts ...string) cliResult {
	t.Helper()
	if r.status != status {
		t.Fatalf("got status %d, want %d\nstdout: %s\nstderr: %s", r.status, status, r.stdout, r.stderr)
	}
	for _, text := range texts {
		if !strings.Contains(r.stdout+r.stderr, text) {
			t.Errorf("the output lacks %q\nstdout: %s\nstderr: %s", text, r.stdout, r.stderr)
		}
	}
	return r
}

func cliWrite(t *testing.T, dir, name, content string) (path string) {
	t.Helper()
	path = filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func cliRead(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// cliSite is a chain of pages over HTTPS, with a link off site.
func cliSite(t *testing.T) *rig.Site {
	return rig.NewSite(t, rig.Pages{
		"https://a.test/":  rig.Links("/1", "https://b.test/"),
		"https://a.test/1": rig.Links("/2"),
		"https://a.test/2": rig.Links("/3"),
		"https://b.test/":  rig.Links(),
	})
}
