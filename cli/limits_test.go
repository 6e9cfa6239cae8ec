package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spidergate/spidergate/internal/testenv"
	"github.com/spidergate/spidergate/policy/policytest"
)

func TestTheTableOfLimitsHasTheDefaults(t *testing.T) {
	want := map[string]float64{}
	for field, value := range reflect.ValueOf(defaultConfig().Limits).Fields() {
		want["limits."+field.Tag.Get("json")], _ = strconv.ParseFloat(fmt.Sprint(value), 64)
	}
	settings, _ := policytest.New(t, nil).Engine.Settings("")
	for _, name := range []string{"DOWNLOAD_TIMEOUT", "DOWNLOAD_MAXSIZE"} {
		want[name], _ = strconv.ParseFloat(string(settings[name]), 64)
	}
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs", "limits.md"))
	if err != nil {
		t.Fatal(err)
	}
	got := map[string]float64{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(limits\\.\\w+|DOWNLOAD_\\w+)` \\| (\\d+)").FindAllStringSubmatch(string(page), -1) {
		got[row[1]], _ = strconv.ParseFloat(row[2], 64)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("docs/limits.md (-defaults +table):\n%s", diff)
	}
}
