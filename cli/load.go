package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spidergate/spidergate/internal/suggest"
	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/script"
)

// A setup is a checked configuration, ready to start from.
type setup struct {
	*config
	policy policy.Config
	network
	warnings []string
}

// load reads the file, then the variables, then the flags, over base, and checks the result.
func (inv *invocation) load(base *config) (*setup, error) {
	return inv.loadWith(base, func(*config) {})
}

// loadWith is load with an edit that only flags can override.
func (inv *invocation) loadWith(base *config, edit func(*config)) (*setup, error) {
	s := &setup{config: base}
	if err := inv.readConfigFile(s.config); err != nil {
		return nil, err
	}
	s.policy = policy.Config{Middlewares: slices.Clone(inv.middlewares), Settings: s.Settings, Overrides: s.overrides,
		Hosts: s.Hosts, Crawls: map[string]map[string]any{}}
	for name, crawl := range s.Crawls {
		s.policy.Crawls[name] = crawl.Settings
	}
	for _, name := range slices.Sorted(maps.Keys(s.Scripts)) {
		loaded, err := script.Load(name, s.besideFile(s.Scripts[name]))
		if err != nil {
			return nil, within("scripts."+name, err)
		}
		s.policy.Middlewares = append(s.policy.Middlewares, loaded)
	}
	if err := s.readVariables(); err != nil {
		return nil, err
	}
	edit(s.config)
	for _, o := range options {
		if values := inv.given[o.flag]; values != nil {
			if err := o.set(s.config, values); err != nil {
				return nil, fmt.Errorf("--%s: %w", o.flag, err)
			}
		}
	}
	for _, assignment := range inv.settings {
		name, value, ok := strings.Cut(assignment, "=")
		if !ok {
			return nil, fmt.Errorf("-s %s: want NAME=VALUE", assignment)
		}
		s.overrides[name] = value
	}
	if err := s.check(); err != nil {
		return nil, err
	}
	return s, s.policy.Check()
}

func (inv *invocation) readConfigFile(c *config) error {
	for _, named := range []string{inv.configFile, os.Getenv(configVariable)} {
		if named != "" {
			return c.readFile(named)
		}
	}
	if err := c.readFile(usualConfig); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (s *setup) readVariables() error {
	settings, err := s.policy.DescribeSettings()
	if err != nil {
		return err
	}
	known := map[string]func(value string) error{configVariable: func(string) error { return nil }}
	for _, setting := range settings {
		known[variablePrefix+setting.Name] = func(value string) error { s.overrides[setting.Name] = value; return nil }
	}
	for _, o := range options {
		for _, name := range o.variables() {
			known[name] = func(value string) error { return o.set(s.config, []string{value}) }
		}
	}
	for _, variable := range slices.Sorted(slices.Values(os.Environ())) {
		name, value, _ := strings.Cut(variable, "=")
		if !strings.HasPrefix(name, variablePrefix) || value == "" {
			continue
		}
		if set, ok := known[name]; !ok {
			// Not an error, since Kubernetes makes up such variables for any service named spidergate.
			s.warnings = append(s.warnings, fmt.Sprintf("%s: %v", name, suggest.Unknown("variable", name, maps.Keys(known))))
		} else if err := set(value); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
