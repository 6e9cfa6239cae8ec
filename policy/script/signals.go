package script

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/spidergate/spidergate/internal/suggest"
)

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
