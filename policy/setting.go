package policy

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Setting is a named, typed value that users set in the config file, with -s, or over the API.
type Setting[T any] struct {
	Name    string
	Default T
	Help    string
	// Parse takes a decoded JSON value, or the text after -s NAME=. What it returns must marshal to
	// JSON that it takes again.
	Parse func(any) (T, error)
	// CrawlWide keeps the setting out of the hosts section.
	CrawlWide bool
}

// AnySetting is a *Setting of any type.
type AnySetting interface{ spec() settingSpec }

type settingSpec struct {
	help      string
	name      string
	crawlWide bool
	fallback  any
	parse     func(any) (any, error)
}

func (s *Setting[T]) spec() settingSpec {
	return settingSpec{name: s.Name, help: s.Help, crawlWide: s.CrawlWide, fallback: s.Default,
		parse: func(raw any) (any, error) { return s.Parse(raw) }}
}

// Get returns the setting's value. Call it in the constructor: the engine notes what was read, and
// builds the middleware anew wherever that differs.
func (s *Setting[T]) Get(c *Crawler) T {
	if c.read != nil {
		c.read[s.Name] = c.settings.get(s.Name).json
	}
	return s.in(c.settings)
}

func (s *Setting[T]) in(settings view) T {
	if parsed, ok := settings.get(s.Name).parsed.(T); ok {
		return parsed
	}
	return s.Default
}

// Settings returns the JSON of every setting, for a middleware that cannot know which it will need.
func (c *Crawler) Settings() map[string]json.RawMessage {
	all := c.settings.document()
	for name := range all {
		if c.read != nil && name != prioritiesSetting {
			c.read[name] = c.settings.get(name).json
		}
	}
	return all
}

// Bool declares a setting that is true or false.
func Bool(name string, fallback bool, help string) *Setting[bool] {
	return &Setting[bool]{Name: name, Default: fallback, Help: help, Parse: parseBool}
}

// Int declares a setting that is a whole number from least to most.
func Int(name string, fallback, least, most int, help string) *Setting[int] {
	return &Setting[int]{Name: name, Default: fallback, Help: help,
		Parse: func(value any) (int, error) { return parseInt(value, least, most) }}
}

// Count declares a setting that is a whole number, 0 or more.
func Count(name string, fallback int, help string) *Setting[int] {
	return Int(name, fallback, 0, math.MaxInt, help)
}

// String declares a setting that is text, and one of the choices if there are any.
func String(name, fallback, help string, choices ...string) *Setting[string] {
	return &Setting[string]{Name: name, Default: fallback, Help: help, Parse: func(value any) (string, error) {
		text, err := ParseString(value)
		if choices != nil && !slices.Contains(choices, text) {
			return "", want(`"`+strings.Join(choices, `" or "`)+`"`, value)
		}
		return text, err
	}}
}

// List declares a setting that is a list, empty by default. As text it is separated by commas.
func List[T any](name, help string, element func(any) (T, error)) *Setting[[]T] {
	return &Setting[[]T]{Name: name, Default: []T{}, Help: help,
		Parse: func(value any) ([]T, error) { return parseList(value, element) }}
}

// Seconds is a duration that users write as a number of seconds.
type Seconds struct{ time.Duration }

// MarshalJSON gives the number of seconds.
func (s Seconds) MarshalJSON() ([]byte, error) { return json.Marshal(s.Seconds()) }

// UnmarshalJSON takes a number of seconds.
func (s *Seconds) UnmarshalJSON(data []byte) (err error) {
	*s, err = parseSeconds(strings.Trim(string(data), `"`))
	return err
}

// Duration declares a setting that is a number of seconds, 0 or more.
func Duration(name string, fallback time.Duration, help string) *Setting[Seconds] {
	return &Setting[Seconds]{Name: name, Default: Seconds{fallback}, Help: help, Parse: parseSeconds}
}

// ParseString takes text.
func ParseString(value any) (string, error) {
	text, ok := value.(string)
	if !ok {
		return "", want("text", value)
	}
	return text, nil
}

// ParseStatuses takes a list of HTTP statuses.
func ParseStatuses(value any) ([]int, error) {
	return parseList(value, func(element any) (int, error) { return parseInt(element, 100, 999) })
}

func parseBool(value any) (bool, error) {
	parsed, err := strconv.ParseBool(strings.TrimSpace(fmt.Sprint(value)))
	if err != nil {
		return false, want("true or false", value)
	}
	return parsed, nil
}

func parseNumber(value any) (float64, bool) {
	number, err := strconv.ParseFloat(strings.TrimSpace(fmt.Sprint(value)), 64)
	return number, err == nil && math.Abs(number) <= 1<<53
}

func parseInt(value any, least, most int) (int, error) {
	number, ok := parseNumber(value)
	if n := int(number); ok && float64(n) == number && n >= least && n <= most {
		return n, nil
	}
	if most == math.MaxInt {
		return 0, want(fmt.Sprintf("a whole number, %d or more", least), value)
	}
	return 0, want(fmt.Sprintf("a whole number from %d to %d", least, most), value)
}

func parseSeconds(value any) (Seconds, error) {
	const century = 100 * 365 * 24 * 3600
	number, ok := parseNumber(value)
	if !ok || number < 0 || number > century {
		return Seconds{}, want("a number of seconds, 0 or more", value)
	}
	return Seconds{time.Duration(math.Round(number * float64(time.Second)))}, nil
}

func parseList[T any](value any, element func(any) (T, error)) ([]T, error) {
	var elements []any
	if text, ok := value.(string); ok {
		if json.Unmarshal([]byte(text), &elements) != nil {
			for part := range strings.SplitSeq(text, ",") {
				if part = strings.TrimSpace(part); part != "" {
					elements = append(elements, part)
				}
			}
		}
	} else if list := reflect.ValueOf(value); list.Kind() == reflect.Slice {
		for i := range list.Len() {
			elements = append(elements, list.Index(i).Interface())
		}
	} else {
		return nil, want("a list", value)
	}
	parsed := make([]T, len(elements))
	for i, raw := range elements {
		var err error
		if parsed[i], err = element(raw); err != nil {
			return nil, fmt.Errorf("entry %d: %w", i+1, err)
		}
	}
	return parsed, nil
}

func want(what string, got any) error {
	shown, _ := json.Marshal(got)
	return fmt.Errorf("got %.200s, want %s", shown, what)
}
