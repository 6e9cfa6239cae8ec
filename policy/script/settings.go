package script

import (
	"encoding/json"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/spidergate/spidergate/policy"
)

// settingsGlobal is the dict in which a script declares its settings, with their defaults.
const settingsGlobal = "SETTINGS"

var settingName = regexp.MustCompile(`^[A-Z][A-Z0-9_]{0,99}$`)

func declaredSettings(file *syntax.File, declared starlark.Value) (all []policy.AnySetting, err error) {
	if declared == nil {
		return nil, nil
	}
	at := syntax.Start(file)
	for _, statement := range file.Stmts {
		if assignment, ok := statement.(*syntax.AssignStmt); ok {
			if name, ok := assignment.LHS.(*syntax.Ident); ok && name.Name == settingsGlobal {
				at = name.NamePos
			}
		}
	}
	dict, ok := declared.(*starlark.Dict)
	if !ok {
		return nil, fmt.Errorf(`%s: %s is a %s; want a dict such as {"MAX_LINKS": 10}`, at, settingsGlobal, declared.Type())
	}
	for key, fallback := range dict.Entries() {
		if !settingName.MatchString(text(key)) {
			return nil, fmt.Errorf("%s: setting %s: want a name of capitals, digits and _", at, key)
		}
		setting, err := declare(text(key), fallback, "A setting of "+filepath.Base(file.Path)+".")
		if err != nil {
			return nil, fmt.Errorf("%s: setting %s: %w", at, key, err)
		}
		all = append(all, setting)
	}
	return all, nil
}

// declare makes a setting that takes values of its default's type.
func declare(name string, fallback starlark.Value, help string) (policy.AnySetting, error) {
	plain, err := toGo(fallback)
	if err != nil {
		return nil, err
	}
	switch plain := plain.(type) {
	case bool:
		return policy.Bool(name, plain, help), nil
	case string:
		return policy.String(name, plain, help), nil
	case json.Number:
		if number, ok := fallback.(starlark.Float); ok {
			return &policy.Setting[float64]{Name: name, Default: float64(number), Help: help, Parse: parseFloat}, nil
		}
		number, err := starlark.AsInt32(fallback)
		return policy.Int(name, number, math.MinInt32, math.MaxInt32, help), err
	case []any:
		element := func(value any) (any, error) { return value, nil }
		if len(plain) > 0 {
			if _, numeric := plain[0].(json.Number); numeric {
				element = func(value any) (any, error) { return parseFloat(value) }
			}
		}
		list := policy.List(name, help, element)
		list.Default = plain
		return list, nil
	case map[string]any:
		return &policy.Setting[map[string]any]{Name: name, Default: plain, Help: help, Parse: parseObject}, nil
	}
	return nil, fmt.Errorf("the default is %s; want a bool, int, float, string, list or dict, which gives the type", fallback)
}

func parseFloat(value any) (float64, error) {
	number, err := strconv.ParseFloat(strings.TrimSpace(fmt.Sprint(value)), 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return 0, fmt.Errorf("got %.200q, want a number", fmt.Sprint(value))
	}
	return number, nil
}

func parseObject(value any) (map[string]any, error) {
	parsed, ok := value.(map[string]any)
	if written, isText := value.(string); isText {
		ok = json.Unmarshal([]byte(written), &parsed) == nil && parsed != nil
	}
	if !ok {
		return nil, fmt.Errorf("got %.200q, want a JSON object", fmt.Sprint(value))
	}
	return parsed, nil
}

// readSetting keeps a setting for the hooks, while the middleware is being built.
func (m *middleware) readSetting(name string) {
	m.settings[name] = nil
	if parsed := (&policy.Setting[any]{Name: name}).Get(m.crawler); parsed != nil {
		m.settings[name], _ = fromGo(parsed) // the engine has encoded it before
		m.settings[name].Freeze()
	}
}

// settings is crawler.settings.
type settings struct {
	object
	m *middleware
}

// lookUp returns nil if there is no such setting.
func (s *settings) lookUp(name string) (starlark.Value, error) {
	if _, known := s.m.settings[name]; !known {
		if s.m.built {
			return nil, fmt.Errorf("a hook can read only the settings whose names are written out in the script; read %.100s in from_crawler", name)
		}
		s.m.readSetting(name)
	}
	if s.m.settings[name] == nil && !s.m.built {
		s.m.log.Warn("the script reads a setting that does not exist; declare it in "+settingsGlobal, "setting", name)
	}
	return s.m.settings[name], nil
}

func (s *settings) Get(name starlark.Value) (starlark.Value, bool, error) {
	value, err := s.lookUp(text(name))
	if value == nil {
		value = starlark.None // as in Scrapy
	}
	return value, true, err
}

func (s *settings) Has(name starlark.Value) (bool, error) {
	value, err := s.lookUp(text(name))
	return value != nil, err
}

func (s *settings) AttrNames() []string                      { return settingsMethods.namesWith() }
func (s *settings) Attr(name string) (starlark.Value, error) { return settingsMethods.bind(s, name) }

var settingsMethods = methods[*settings]{
	"get":      getter(starlark.None, ""),
	"getint":   getter(starlark.MakeInt(0), "int"),
	"getfloat": getter(starlark.Float(0), "float"),
	"getbool":  getter(starlark.False, "bool"),
	"getlist":  getter(starlark.Tuple{}, "list"),
	"getdict":  getter(starlark.Tuple{}, "dict"),
}

// getter makes a method that returns a setting, or else a default, as the given type.
func getter(zero starlark.Value, kind string) func(*settings, arguments) (starlark.Value, error) {
	return func(s *settings, a arguments) (starlark.Value, error) {
		name, fallback := "", zero
		if err := a.unpack("name", &name, "default??", &fallback); err != nil {
			return nil, err
		}
		value, err := s.lookUp(name)
		if value == nil {
			value = fallback
		}
		written, isText := starlark.AsString(value)
		switch {
		case err != nil || kind == "":
			return value, err
		case isText && kind == "list":
			return stringList(strings.FieldsFunc(written, func(r rune) bool { return r == ',' })), nil
		case isText && kind == "bool":
			truth, err := strconv.ParseBool(written)
			return starlark.Bool(truth), err
		}
		return starlark.Call(a.thread, starlark.Universe[kind], starlark.Tuple{value}, nil)
	}
}
