package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/internal/testenv"
)

// A docPage is a Markdown file, split into its fenced blocks and the rest.
type docPage struct {
	path   string
	prose  string
	blocks []docBlock
}

type docBlock struct {
	line           int
	language, text string
}

var docFence = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

func readDocPage(t *testing.T, path string) docPage {
	text := cliRead(t, path)
	page := docPage{path: path, prose: docFence.ReplaceAllString(text, "")}
	for _, at := range docFence.FindAllStringSubmatchIndex(text, -1) {
		page.blocks = append(page.blocks, docBlock{strings.Count(text[:at[0]], "\n") + 1, text[at[2]:at[3]], text[at[4]:at[5]]})
	}
	return page
}

func docPages(t *testing.T) (pages []docPage) {
	for _, pattern := range []string{"README.md", "SECURITY.md", "docs/*.md"} {
		paths, err := filepath.Glob(filepath.Join(testenv.Root(), pattern))
		if err != nil || paths == nil {
			t.Fatalf("found no %s: %v", pattern, err)
		}
		for _, path := range paths {
			pages = append(pages, readDocPage(t, path))
		}
	}
	return pages
}

// anchors returns the fragment of each heading, as GitHub makes it.
func (p docPage) anchors() (anchors []string) {
	punctuation := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.+)`).FindAllStringSubmatch(p.prose, -1) {
		anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return anchors
}

func TestDocsLinksResolve(t *testing.T) {
	t.Parallel()
	readme, link := cliRead(t, testenv.Root(), "README.md"), regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	for _, page := range docPages(t) {
		name := filepath.Base(page.path)
		if name != "README.md" && !strings.Contains(readme, name+")") {
			t.Errorf("README.md has no link to %s", name)
		}
		for _, found := range link.FindAllStringSubmatch(page.prose, -1) {
			target, anchor := page.path, found[2]
			if found[1] != "" {
				target = filepath.Join(filepath.Dir(page.path), found[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", name, err)
			} else if anchor != "" && !slices.Contains(readDocPage(t, target).anchors(), anchor) {
				t.Errorf("%s: %s has no heading #%s", name, filepath.Base(target), anchor)
			}
		}
	}
}

func TestDocsGiveEachMiddlewaresSettingsAsTheReferenceDoes(t *testing.T) {
	t.Parallel()
	page := strings.ReplaceAll(cliRead(t, testenv.Root(), "docs", "middlewares.md"), "`", "")
	for _, row := range inFile(t, "docs/settings.md", "(?m)^\\| (`\\w+` \\| \\w+ \\| `.*?`) \\|") {
		cells := strings.Split(strings.NewReplacer("`", "", `""`, "unset").Replace(row), " | ")
		_, section, _ := strings.Cut(page, "\n## "+cells[1]+"\n")
		section, _, _ = strings.Cut(section, "\n## ")
		if want := "| " + cells[0] + " | " + cells[2] + " |"; !strings.Contains(section, want) {
			t.Errorf("middlewares.md has no row %q under %s", want, cells[1])
		}
	}
}

// TestDocsBlocks holds that each block is run by docRuns, is a valid config, or is in docsNotRun.
func TestDocsBlocks(t *testing.T) {
	t.Parallel()
	unfenced := regexp.MustCompile("(?m)\n\n(?: {4}|\t).*|^ *(?:```|~~~).*")
	used := map[string]bool{}
	for _, page := range docPages(t) {
		name := filepath.Base(page.path)
		for _, code := range unfenced.FindAllString(page.prose, -1) {
			t.Errorf("%s: fence this at the margin, so that it is tested: %s", name, strings.TrimSpace(code))
		}
		for _, block := range page.blocks {
			key, test := docTestFor(page, block)
			used[key] = true
			t.Run(fmt.Sprint(name, ":", block.line), func(t *testing.T) {
				t.Parallel()
				test(t)
			})
		}
	}
	for _, run := range docRuns {
		if !used[run.block] {
			t.Errorf("docRuns: no block begins with %q", run.block)
		}
	}
	for _, entry := range docsNotRun {
		if !used[entry.pattern] {
			t.Errorf("docsNotRun: no block matches %q", entry.pattern)
		}
	}
}

// docTestFor returns a block's test, and the key of the table entry that chose it.
func docTestFor(page docPage, block docBlock) (key string, test func(*testing.T)) {
	name := filepath.Base(page.path)
	for _, run := range docRuns {
		if strings.HasPrefix(name+" "+block.text, run.block) {
			return run.block, func(t *testing.T) { run.test(t, page, block) }
		}
	}
	for _, entry := range docsNotRun {
		if regexp.MustCompile(`\A(?:` + entry.pattern + `)\z`).MatchString(name + " " + block.language + "\n" + block.text) {
			return entry.pattern, func(t *testing.T) {
				t.Log("not run here:", entry.reason)
				if block.language == "sh" {
					checkDocGoCommands(t, block.text)
				}
			}
		}
	}
	if block.language == "json" {
		return "", func(t *testing.T) { docConfigCheck.test(t, page, block) }
	}
	return "", func(t *testing.T) { t.Errorf("this block is in neither docRuns nor docsNotRun:\n%s", block.text) }
}

// checkDocGoCommands checks that the packages, tests and benchmarks that commands name exist.
func checkDocGoCommands(t *testing.T, commands string) {
	named := regexp.MustCompile(`\bcd (\S+)|\bgo (?:test|run|build|install)\b.*? (\.(?:/[\w/]*)?)|-(?:test\.)?(run|bench)[ =]'?([^\s'/]+)`)
	dir, pkg := testenv.Root(), ""
	for _, found := range named.FindAllStringSubmatch(commands, -1) {
		switch folder, path, flag, pattern := found[1], found[2], found[3], found[4]; {
		case folder != "":
			dir = filepath.Join(dir, folder)
		case path != "":
			pkg = filepath.Join(dir, path)
			if files, _ := filepath.Glob(filepath.Join(pkg, "*.go")); files == nil {
				t.Errorf("there is no package %s", path)
			}
		case pattern != "^$":
			kind := map[string]string{"run": "Test", "bench": "Benchmark"}[flag]
			if !slices.ContainsFunc(docTestFunctions(t, pkg, kind), regexp.MustCompile(pattern).MatchString) {
				t.Errorf("-%s %s matches nothing in %s", flag, pattern, pkg)
			}
		}
	}
}

func docTestFunctions(t *testing.T, pkg, kind string) (names []string) {
	files, _ := filepath.Glob(filepath.Join(pkg, "*_test.go")) // with none, the caller finds no name
	for _, file := range files {
		for _, found := range regexp.MustCompile(`(?m)^func (`+kind+`\w*)`).FindAllStringSubmatch(cliRead(t, file), -1) {
			names = append(names, found[1])
		}
	}
	return names
}
