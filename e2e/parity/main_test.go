// Package parity checks spidergate's decisions against Scrapy's, and with other real crawlers.
package parity

import (
	"bytes"
	"os/exec"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spidergate/spidergate/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// run returns what cmd printed. It must exit with 0 or one of the tolerated statuses.
func run(t *testing.T, cmd *exec.Cmd, tolerated ...int) []byte {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil && !slices.Contains(tolerated, cmd.ProcessState.ExitCode()) {
		t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	if stderr.Len() > 0 {
		t.Logf("%s logged:\n%.4000s", cmd, &stderr)
	}
	return stdout
}

func check[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
