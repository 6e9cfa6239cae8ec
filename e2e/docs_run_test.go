package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/testenv"
)

// A docRun says how to run one block of the docs, and what must come of it.
type docRun struct {
	block string // the page's name, a space, and the start of the block
	// script is for bash, and is the block itself if empty. In it {{}} stands for the block, and
	// {{text}} for the page's block that starts with text. A block of `text` is its output.
	script   string
	needs    []string                                          // outside programs
	prepare  func(t *testing.T, s *docScratch, block docBlock) // runs first
	server   string                                            // the command of a server, for the script to use
	status   int
	prints   string
	requests []string // every URL that the site must see, if not nil
}

const docHome = "https://example.com/"

// docSite is a chain of pages at example.com, beside the shop.
func docSite(w http.ResponseWriter, r *http.Request) {
	if r.Host != "example.com" {
		shopSite(w, r)
		return
	}
	rig.Pages{docHome: rig.Links("/1"), docHome + "1": rig.Links("/2"), docHome + "2": rig.Links("/3"), docHome + "3": rig.Links()}.ServeHTTP(w, r)
}

// A docScratch is a new user's folder and home. Every host leads to site, and the default ports to free ones.
type docScratch struct {
	dir   string
	env   []string
	site  *rig.Site
	swaps []string // pairs of text in the docs and what stands for it here
}

func newDocScratch(t *testing.T) *docScratch {
	s := &docScratch{dir: t.TempDir(), site: rig.NewSite(t, http.HandlerFunc(docSite))}
	data := filepath.Join(s.dir, ".config", "spidergate")
	s.env = []string{"HOME=" + s.dir, "PATH=" + filepath.Dir(rig.Binary(t)) + ":" + os.Getenv("PATH"), "SPIDERGATE_UPSTREAM_CA=" + s.site.CAFile,
		fmt.Sprintf("SPIDERGATE_CONNECT_TO=*:80=%s,*:443=%s", s.site.Plain, s.site.Secure)}
	s.swaps = []string{
		"127.0.0.1:8080", "127.0.0.1:" + testenv.FreePort(t), "127.0.0.1:8081", "127.0.0.1:" + testenv.FreePort(t),
		"/etc/spidergate", data, "/path/to", data, "redis-ca.pem", "ca.pem",
		"go install .\n", "", "go run .", "spidergate", // the rig has built it
	}
	if err := os.CopyFS(filepath.Join(s.dir, "examples"), os.DirFS(filepath.Join(testenv.Root(), "examples"))); err != nil {
		t.Fatal(err)
	}
	cliWrite(t, s.dir, "config.json", s.localize(cliRead(t, testenv.Root(), "config.json")))
	return s
}

func (s *docScratch) localize(text string) string {
	return strings.NewReplacer(s.swaps...).Replace(text)
}

func (s *docScratch) bash(t *testing.T, script string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, testenv.Program(t, "bash"), "-e", "-o", "pipefail", "-c", s.localize(script))
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.dir, s.env, time.Second
	return cmd
}

// split returns what a block has the reader type, and the output that it shows.
func (b docBlock) split() (typed, shown string) {
	prompt := map[string]string{"console": "$ ", "yaml": "- run: "}[b.language]
	for line := range strings.Lines(b.text) {
		if command, found := strings.CutPrefix(line, prompt); found {
			typed += command
		} else {
			shown += line
		}
	}
	return typed, shown
}

// expand puts the page's blocks in a script's placeholders.
func (p docPage) expand(t *testing.T, script string, own docBlock) string {
	return regexp.MustCompile(`\{\{.*?\}\}`).ReplaceAllStringFunc(script, func(placeholder string) string {
		block := own
		if start := strings.Trim(placeholder, "{}"); start != "" {
			i := slices.IndexFunc(p.blocks, func(b docBlock) bool { return strings.HasPrefix(b.text, start) })
			if i < 0 {
				t.Fatalf("no block begins with %q", start)
			}
			block = p.blocks[i]
		}
		typed, _ := block.split()
		return strings.TrimSuffix(typed, "\n")
	})
}

func (r docRun) test(t *testing.T, page docPage, block docBlock) {
	for _, program := range r.needs {
		testenv.Program(t, program)
	}
	s := newDocScratch(t)
	if r.prepare != nil {
		r.prepare(t, s, block)
	}
	if r.server != "" {
		rig.Serve(t, s.bash(t, "exec "+page.expand(t, r.server, block)))
	}
	if r.script == "" {
		r.script = "{{}}"
	}
	_, shown := block.split()
	if block.language == "text" {
		shown = block.text
	}
	cmd := s.bash(t, page.expand(t, r.script, block))
	output, err := cmd.CombinedOutput()
	if got := cmd.ProcessState.ExitCode(); got != r.status {
		t.Fatalf("exit status = %d (%v), want %d\n%s\n%s", got, err, r.status, cmd.Args[len(cmd.Args)-1], output)
	}
	if !strings.Contains(string(output), r.prints) {
		t.Errorf("the output lacks %q:\n%s", r.prints, output)
	}
	if shown != "" && !docOutputPattern(shown).Match(output) {
		t.Errorf("got\n%s\nbut the page shows\n%s", output, shown)
	}
	if r.requests != nil {
		// A browser also asks for an icon, and calls its maker.
		got := slices.DeleteFunc(s.site.URLs(), func(url string) bool {
			return !strings.Contains(url, "://example.com/") || strings.HasSuffix(url, "/favicon.ico")
		})
		if diff := cmp.Diff(r.requests, got); diff != "" {
			t.Errorf("requests (-want +got):\n%s\n%s", diff, output)
		}
	}
}

// docOutputPattern matches the whole of an output as shown, where "..." is anything, and ports and times vary.
func docOutputPattern(shown string) *regexp.Regexp {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(shown)), `\.\.\.`, `.*`)
	pattern = regexp.MustCompile(`:\d{5}\b|\d{4}-\d\d-\d\dT[^"]+`).ReplaceAllString(pattern, `[-+:.\dTZ]+`)
	return regexp.MustCompile(`(?s)\A\s*` + pattern + `\s*\z`)
}
