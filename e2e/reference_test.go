package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spidergate/spidergate/internal/testenv"
	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
)

var updateReference = flag.Bool("update-settings", false, "rewrite the table in docs/settings.md")

func TestEverySettingIsInTheReference(t *testing.T) {
	settings, err := policy.Config{Middlewares: builtin.All()}.DescribeSettings()
	if err != nil {
		t.Fatal(err)
	}
	owners := []string{""}
	for _, def := range builtin.All() {
		owners = append(owners, def.Name)
	}
	const heading = "| Setting | Of | Default | Meaning |\n|---|---|---|---|\n"
	want := heading
	for _, owner := range owners {
		for _, s := range settings {
			if s.Middleware == owner {
				want += fmt.Sprintf("| `%s` | %s | `%s` | %s |\n", s.Name, owner, s.Default, strings.ReplaceAll(s.Help, "|", `\|`))
			}
		}
	}
	path := filepath.Join(testenv.Root(), "docs", "settings.md")
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	intro, rows, _ := strings.Cut(string(page), heading)
	if *updateReference {
		if err := os.WriteFile(path, []byte(intro+want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if diff := cmp.Diff(want, heading+rows); diff != "" {
		t.Errorf("docs/settings.md is out of date; run go test ./e2e -run Reference -update-settings\n%s", diff)
	}
}
