package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/spidergate/spidergate/"

func TestImportsPointOneWay(t *testing.T) {
	mayImport := map[string][]string{
		"cli":      {"proxy", "admin", "certs", "policy", "internal"},
		"proxy":    {"certs", "policy", "internal"},
		"admin":    {"policy", "internal"},
		"policy":   {"internal"},
		"certs":    {"internal"},
		"internal": {},
	}
	listing, err := exec.Command("go", "list", "-json=ImportPath,Imports", "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	top := func(path string) string { return strings.Split(strings.TrimPrefix(path, module), "/")[0] }
	checked := map[string]bool{}
	for decoder := json.NewDecoder(strings.NewReader(string(listing))); decoder.More(); {
		var pkg struct {
			ImportPath string
			Imports    []string
		}
		if err := decoder.Decode(&pkg); err != nil {
			t.Fatal(err)
		}
		allowed, ruled := mayImport[top(pkg.ImportPath)]
		for _, imported := range pkg.Imports {
			if !ruled || !strings.HasPrefix(imported, module) {
				continue
			}
			checked[top(pkg.ImportPath)] = true
			if top(imported) != top(pkg.ImportPath) && !slices.Contains(allowed, top(imported)) {
				t.Errorf("%s imports %s", pkg.ImportPath, imported)
			}
			// These parse a format, as any outsider's library might; the rest of internal is the engine's.
			outsiders := []string{module + "policy", module + "internal/robots"}
			if pkg.ImportPath == module+"policy/builtin" && !slices.Contains(outsiders, imported) {
				t.Errorf("a built-in imports %s, which is not the public API", imported)
			}
		}
	}
	if len(checked) < 4 {
		t.Errorf("checked only %v", checked)
	}
}

func TestNoPackageHasAnInitFunction(t *testing.T) {
	files, err := exec.Command("go", "list", "-f", `{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	declaresInit := regexp.MustCompile(`(?m)^func init\(\)`)
	for file := range strings.Lines(string(files)) {
		if source, err := os.ReadFile(strings.TrimSpace(file)); err != nil || declaresInit.Match(source) {
			t.Errorf("%s declares init, or cannot be read (%v)", strings.TrimSpace(file), err)
		}
	}
}
