package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/spidergate/spidergate/internal/suggest"
)

const (
	prioritiesSetting = "SPIDER_MIDDLEWARES"
	// Each priority is held as a setting of its own, so that layers merge them name by name.
	priorityPrefix = prioritiesSetting + "."
)

// A value is a setting's value, with the JSON by which it is shown and compared.
type value struct {
	parsed any
	json   string
}

func newValue(parsed any) (value, error) {
	encoded, err := json.Marshal(parsed)
	return value{parsed, string(encoded)}, err
}

// A layer is the settings from one source.
type layer map[string]value

// A view is layers, of which the later win.
type view []layer

func (v view) get(name string) value {
	for _, settings := range slices.Backward(v) {
		if found, ok := settings[name]; ok {
			return found
		}
	}
	return value{}
}

// document returns the settings in force, in the form in which users write them.
func (v view) document() map[string]json.RawMessage {
	document, priorities := map[string]json.RawMessage{}, map[string]json.RawMessage{}
	for _, settings := range v {
		for name, value := range settings {
			if middleware, ok := strings.CutPrefix(name, priorityPrefix); ok {
				priorities[middleware] = json.RawMessage(value.json)
			} else {
				document[name] = json.RawMessage(value.json)
			}
		}
	}
	document[prioritiesSetting], _ = json.Marshal(priorities) // valid JSON cannot fail
	return document
}

// A schema is the middlewares and settings that exist.
type schema struct {
	middlewares []Definition
	names       map[string]string // a middleware's name, by each of its names
	settings    map[string]settingSpec
	defaults    layer
}

// A name goes into headers, stat names and metric labels.
var middlewareName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.-]{0,63}$`)

func newSchema(middlewares []Definition) (*schema, error) {
	s := &schema{middlewares: middlewares, names: map[string]string{}, settings: map[string]settingSpec{}, defaults: layer{}}
	s.settings[prioritiesSetting] = settingSpec{crawlWide: true,
		help: "Middleware names and their priorities, merged over the built-in ones; 0 or null turns one off."}
	declared := slices.Clone(coreSettings)
	for _, def := range middlewares {
		if !middlewareName.MatchString(def.Name) || def.New == nil {
			return nil, fmt.Errorf("middleware %q: want a constructor, and a name of letters, digits, _, . and - that starts with a letter", def.Name)
		}
		for _, name := range append([]string{def.Name}, def.Aliases...) {
			if s.names[name] != "" || name == blockedByLineage || name == BlockedByNetwork {
				return nil, fmt.Errorf("middleware %q: the name is taken; choose another", name)
			}
			s.names[name] = def.Name
		}
		declared = append(declared, def.Settings...)
	}
	for i, setting := range declared {
		spec := setting.spec()
		if _, taken := s.settings[spec.name]; taken && !slices.Contains(declared[:i], setting) {
			return nil, fmt.Errorf("setting %s: two middlewares declare it; rename one", spec.name)
		}
		fallback, err := newValue(spec.fallback)
		if err != nil {
			return nil, fmt.Errorf("setting %s: %w", spec.name, err)
		}
		s.settings[spec.name], s.defaults[spec.name] = spec, fallback
	}
	return s, nil
}

// resolve returns the name of the middleware that goes by alias.
func (s *schema) resolve(alias string) (string, error) {
	if name, ok := s.names[alias]; ok {
		return name, nil
	}
	return "", suggest.Unknown("middleware", alias, maps.Keys(s.names))
}

// ResolveMiddleware returns the name of the middleware that goes by alias, or a suggestion.
func (e *Engine) ResolveMiddleware(alias string) (string, error) { return e.plan.Load().resolve(alias) }

// flatten checks the names in raw, and gives each priority its own. Errors start with path.
func (s *schema) flatten(path string, raw map[string]any) (map[string]any, error) {
	flat := map[string]any{}
	for _, name := range slices.Sorted(maps.Keys(raw)) {
		if _, ok := s.settings[name]; !ok {
			return nil, fmt.Errorf("%s%s: %w", path, name, suggest.Unknown("setting", name, maps.Keys(s.settings)))
		}
		flat[name] = raw[name]
	}
	written := flat[prioritiesSetting]
	delete(flat, prioritiesSetting)
	text, isText := written.(string)
	if !isText {
		encoded, _ := json.Marshal(written) // what cannot be encoded cannot be decoded below
		text = string(encoded)
	}
	var priorities map[string]any
	if json.Unmarshal([]byte(text), &priorities) != nil {
		return nil, fmt.Errorf("%s%s: %w", path, prioritiesSetting, want(`an object such as {"depth": 900}`, written))
	}
	for _, alias := range slices.Sorted(maps.Keys(priorities)) {
		name, err := s.resolve(alias)
		if err != nil {
			return nil, fmt.Errorf("%s%s%s: %w", path, priorityPrefix, alias, err)
		}
		if _, twice := flat[priorityPrefix+name]; twice {
			return nil, fmt.Errorf("%s%s%s: %s is listed under two names; keep one", path, priorityPrefix, alias, name)
		}
		flat[priorityPrefix+name] = priorities[alias]
	}
	return flat, nil
}

// parseValue parses one entry of what flatten returns.
func (s *schema) parseValue(name string, raw any) (value, error) {
	var parsed any
	var err error
	if middleware, ok := strings.CutPrefix(name, priorityPrefix); ok && s.names[middleware] != "" {
		if parsed = 0; raw != nil {
			parsed, err = parseInt(raw, 0, math.MaxInt)
		}
	} else if parse := s.settings[name].parse; parse != nil {
		parsed, err = parse(raw)
	} else {
		err = errors.New("unknown setting")
	}
	if err != nil {
		return value{}, err
	}
	return newValue(parsed)
}

// parseLayer parses configured settings, where null leaves a setting unset but turns a middleware off.
func (s *schema) parseLayer(path string, raw map[string]any) (layer, error) {
	flat, err := s.flatten(path, raw)
	if err != nil {
		return nil, err
	}
	parsed := layer{}
	for _, name := range slices.Sorted(maps.Keys(flat)) {
		if flat[name] == nil && !strings.HasPrefix(name, priorityPrefix) {
			continue
		}
		if parsed[name], err = s.parseValue(name, flat[name]); err != nil {
			return nil, fmt.Errorf("%s%s: %w", path, name, err)
		}
	}
	return parsed, nil
}

// SettingInfo describes a setting.
type SettingInfo struct {
	Name    string          `json:"name"`
	Default json.RawMessage `json:"default"`
	Help    string          `json:"help"`
	// Middleware is empty for a setting of the engine's own.
	Middleware string `json:"middleware"`
}

// DescribeSettings lists every setting, by name.
func (e *Engine) DescribeSettings() []SettingInfo { return e.plan.Load().describe() }

// DescribeSettings lists every setting that the configuration's middlewares have, by name.
func (c Config) DescribeSettings() ([]SettingInfo, error) {
	s, err := newSchema(c.Middlewares)
	if err != nil {
		return nil, err
	}
	return s.describe(), nil
}

func (s *schema) describe() []SettingInfo {
	owners := map[string]string{}
	for _, def := range slices.Backward(s.middlewares) {
		for _, setting := range def.Settings {
			owners[setting.spec().name] = def.Name
		}
	}
	defaults := view{s.defaults}.document()
	var infos []SettingInfo
	for _, name := range slices.Sorted(maps.Keys(s.settings)) {
		infos = append(infos, SettingInfo{name, defaults[name], s.settings[name].help, owners[name]})
	}
	return infos
}
