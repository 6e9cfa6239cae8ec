package script

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"github.com/spidergate/spidergate/internal/suggest"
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
			values = a.positional[1]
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

const spiderOpened, spiderClosed = "spider_opened", "spider_closed"

var signals = module("signals", starlark.StringDict{
	spiderOpened: starlark.String(spiderOpened), spiderClosed: starlark.String(spiderClosed),
	"connect": function("connect", connect),
})

// connect registers a handler, which gets its arguments by name, as in Scrapy.
func connect(a arguments) (starlark.Value, error) {
	var handler *starlark.Function
	var signal string
	if err := a.unpack("receiver", &handler, "signal", &signal); err != nil {
		return nil, err
	}
	m := a.call().middleware
	offered := map[string][]string{spiderOpened: {"spider", "crawler"}, spiderClosed: {"spider", "crawler", "reason"}}[signal]
	switch {
	case m.crawler == nil || m.built:
		return nil, errors.New("connect signals in from_crawler")
	case offered == nil:
		return nil, fmt.Errorf("%s: %w", signal, suggest.Unknown("signal", signal, slices.Values([]string{spiderOpened, spiderClosed})))
	}
	for _, name := range parameters(handler) {
		if !slices.Contains(offered, name) {
			return nil, fmt.Errorf("%s has a parameter %s, and %s offers only %s", handler.Name(), name, signal, strings.Join(offered, ", "))
		}
	}
	m.handlers = append(m.handlers, handler)
	if signal == spiderOpened {
		m.crawler.OnOpened(func() {
			if err := m.signal(handler, ""); err != nil {
				panic(err) // which is how an opening fails
			}
		})
	} else {
		m.crawler.OnClosed(func(reason string) {
			if err := m.signal(handler, reason); err != nil {
				m.log.Error("script failed on closing the crawl", "error", err)
			}
		})
	}
	return starlark.None, nil
}

func (m *middleware) signal(handler *starlark.Function, reason string) error {
	var args starlark.Tuple
	if takesSelf(handler) {
		args = append(args, m.self)
	}
	for _, name := range parameters(handler) {
		if args = append(args, m.spider); name == "reason" {
			args[len(args)-1] = starlark.String(reason)
		}
	}
	return m.newCall(nil, nil).run(0, func(thread *starlark.Thread) error {
		_, err := starlark.Call(thread, handler, args, nil)
		return err
	})
}
