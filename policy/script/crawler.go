package script

import (
	"errors"
	"fmt"
	"log/slog"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

// A spider is both Scrapy's crawler and its spider: each leads to the other, and here they are one.
type spider struct {
	object
	m *middleware
}

var spiderFields = starlark.StringDict{
	"stats": module("Stats", starlark.StringDict{
		"inc_value": function("inc_value", incValue), "max_value": function("max_value", maxValue)}),
	"signals": signals,
	"logger":  logger,
	"log":     logger.fields["info"],
	"emit":    function("emit", emit),
}

func (s *spider) AttrNames() []string {
	return append(spiderFields.Keys(), "name", "settings", "crawler", "spider")
}

func (s *spider) Attr(name string) (starlark.Value, error) {
	if s.m.crawler == nil {
		return nil, errors.New("there is no crawl yet at the top level; use crawler in from_crawler or a hook")
	}
	switch name {
	case "name":
		return starlark.String(s.m.crawler.Name), nil
	case "settings":
		return &settings{"Settings", s.m}, nil
	case "crawler", "spider":
		return s, nil
	}
	return spiderFields[name], nil
}

func incValue(a arguments) (starlark.Value, error) {
	var key string
	var spider starlark.Value
	count := int64(1)
	if err := a.unpack("key", &key, "count?", &count, "spider?", &spider); err != nil {
		return nil, err
	}
	c := a.call()
	if !c.dryRun() { // even a name that is never counted takes one of the crawl's places
		c.crawler.Stats.Counter(key).Add(c.req, count)
	}
	return starlark.None, nil
}

func maxValue(a arguments) (starlark.Value, error) {
	var key string
	var spider starlark.Value
	var value int64
	if err := a.unpack("key", &key, "value", &value, "spider?", &spider); err != nil {
		return nil, err
	}
	if c := a.call(); !c.dryRun() {
		c.crawler.Stats.Maximum(key).Offer(c.req, value)
	}
	return starlark.None, nil
}

func emit(a arguments) (starlark.Value, error) {
	var dict *starlark.Dict
	if err := a.unpack("item", &dict); err != nil {
		return nil, err
	}
	if !a.call().built {
		return nil, errors.New("from_crawler also runs to check a configuration; emit from a hook or a signal handler")
	}
	item, err := toGo(dict)
	if err != nil {
		return nil, err
	}
	return starlark.None, a.call().emit(item)
}

var logger = module("Logger", starlark.StringDict{
	"debug": logAt("debug", slog.LevelDebug), "info": logAt("info", slog.LevelInfo),
	"warning": logAt("warning", slog.LevelWarn), "error": logAt("error", slog.LevelError),
})

// logAt formats as Python's logging does: the message % the other arguments, or % a lone dict.
func logAt(name string, level slog.Level) *starlark.Builtin {
	return sized(function(name, func(a arguments) (starlark.Value, error) {
		if len(a.positional) == 0 {
			return nil, fmt.Errorf("%s: missing the message", name)
		}
		message, values := a.positional[0], starlark.Value(a.positional[1:])
		if len(a.positional) == 2 && a.positional[1].Type() == "dict" {
			values = formatValues(a.thread, a.positional[1])
		}
		if len(a.positional) > 1 {
			var err error
			if message, err = starlark.Binary(syntax.PERCENT, message, values); err != nil {
				return nil, err
			}
		}
		a.call().print(level, text(message))
		return starlark.None, nil
	}), argumentsShown)
}
