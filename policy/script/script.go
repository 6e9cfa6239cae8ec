// Package script runs middlewares written in Starlark. It uses nothing but the public API of policy.
package script

import (
	"crypto/sha256"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/spidergate/spidergate/internal/suggest"
	"github.com/spidergate/spidergate/internal/textfile"
	"github.com/spidergate/spidergate/policy"
)

// defaultPriority places a script that SPIDER_MIDDLEWARES does not. It is the number in Scrapy's
// project template.
const defaultPriority = 543

const (
	fromCrawler   = "from_crawler"
	startHook     = "process_start_requests"
	inputHook     = "process_spider_input"
	outputHook    = "process_spider_output"
	exceptionHook = "process_spider_exception"
)

var hookParameters = map[string][]string{
	fromCrawler:   {"crawler"},
	startHook:     {"start_requests"},
	inputHook:     {"response"},
	outputHook:    {"response", "result"},
	exceptionHook: {"response", "exception"},
}

// A script is a compiled file, from which each crawl builds its middleware.
type script struct {
	program *starlark.Program
	// mentioned holds the string literals that could name a setting.
	mentioned []string
	patterns  *patterns
}

// Load reads the script at path, as the middleware of that name. A fault in it is reported with its
// file and line.
func Load(name, path string) (policy.Definition, error) {
	source, err := textfile.Read(path)
	if err != nil {
		return policy.Definition{}, err
	}
	return Compile(name, path, string(source))
}

// Compile is Load for a script that is already in memory. Errors call it filename.
func Compile(name, filename, source string) (policy.Definition, error) {
	options := syntax.FileOptions{Set: true, While: true, TopLevelControl: true, GlobalReassign: true}
	file, err := options.Parse(filename, source, 0)
	if err != nil {
		return policy.Definition{}, withSyntaxHint(err, source)
	}
	s := &script{patterns: newPatterns()}
	if err := s.survey(file); err != nil {
		return policy.Definition{}, err
	}
	meter(file)
	trial := s.newMiddleware(nil, slog.New(slog.DiscardHandler), maxSteps.Default)
	if s.program, err = starlark.FileProgram(file, trial.predeclared.Has); err != nil {
		return policy.Definition{}, withHint(err)
	}
	if err := trial.runTopLevel(); err != nil {
		return policy.Definition{}, err
	}
	settings, err := declaredSettings(file, trial.globals[settingsGlobal])
	return policy.Definition{Name: name, Priority: defaultPriority, Settings: append(settings, maxSteps),
		Version: fmt.Sprintf("%x", sha256.Sum256([]byte(source))), New: s.build}, err
}

// survey notes the settings that the file mentions, and refuses load and misspelt hooks.
func (s *script) survey(file *syntax.File) (err error) {
	uses := map[string]int{}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Ident:
			uses[node.Name]++
		case *syntax.Literal:
			if text, _ := node.Value.(string); settingName.MatchString(text) {
				s.mentioned = append(s.mentioned, text)
			}
		case *syntax.LoadStmt:
			err = fmt.Errorf("%s: a script cannot load other files; json and re are there already", node.Load)
		}
		return true
	})
	for _, statement := range file.Stmts {
		// A function that nothing calls, with a name like a hook's, was meant to be one.
		if def, ok := statement.(*syntax.DefStmt); ok && uses[def.Name.Name] == 1 && resemblesHook(def.Name.Name) {
			name, meant := def.Name.Name, maps.Keys(hookParameters)
			if name == "process_start" { // as Scrapy has called it since 2.13
				meant = slices.Values([]string{startHook})
			}
			return fmt.Errorf("%s: %s: %w", def.Name.NamePos, name, suggest.Unknown("hook", name, meant))
		}
	}
	return err
}

func resemblesHook(name string) bool {
	const slips = 3
	folded := strings.ToLower(name)
	near := func(hook string) bool {
		return levenshtein.ComputeDistance(folded, hook) <= slips || "process_"+folded == hook
	}
	return hookParameters[name] == nil && (strings.HasPrefix(folded, "process") || strings.HasPrefix(folded, "from_") ||
		slices.ContainsFunc(slices.Collect(maps.Keys(hookParameters)), near))
}
