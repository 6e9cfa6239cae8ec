package rig

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/spidergate/spidergate/internal/testenv"
)

// Node returns the command for a script in e2e/crawlers, where Playwright and Crawlee are installed.
func Node(t testing.TB, script string, args ...string) *exec.Cmd {
	t.Helper()
	dir := filepath.Join(testenv.Root(), "e2e", "crawlers")
	if _, err := os.Stat(filepath.Join(dir, "node_modules", "playwright-core")); err != nil {
		testenv.Missing(t, "`npm ci` to have run in e2e/crawlers")
	}
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "node"), append([]string{filepath.Join(dir, script)}, args...)...)
	cmd.Dir = t.TempDir()
	return cmd
}
