package script

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/spidergate/spidergate/policy"
)

// A middleware is one run of a script's top level and from_crawler. All that they made is frozen
// afterwards, so hooks can share it.
type middleware struct {
	*script
	crawler     *policy.Crawler // nil while the script is only being checked
	log         *slog.Logger
	maxSteps    int
	predeclared starlark.StringDict
	globals     starlark.StringDict
	self        *namespace
	spider      *spider
	hooks       map[string]*starlark.Function
	settings    map[string]starlark.Value // nil for a name that is no setting
	handlers    []starlark.Value
	built       bool
}

func (s *script) newMiddleware(c *policy.Crawler, log *slog.Logger, maxSteps int) *middleware {
	m := &middleware{script: s, crawler: c, log: log, maxSteps: maxSteps, self: newNamespace("self", starlark.StringDict{}),
		hooks: map[string]*starlark.Function{}, settings: map[string]starlark.Value{}}
	m.spider = &spider{object: "Crawler", m: m}
	m.predeclared = starlark.StringDict{"self": m.self, "crawler": m.spider, "logger": logger}
	maps.Copy(m.predeclared, library)
	return m
}

// runTopLevel runs the file, and finds its hooks.
func (m *middleware) runTopLevel() error {
	err := m.newCall(nil, nil).run(0, func(thread *starlark.Thread) (err error) {
		m.globals, err = m.program.Init(thread, m.predeclared)
		return err
	})
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(hookParameters)) {
		value, defined := m.globals[name]
		if !defined {
			continue
		}
		hook, ok := value.(*starlark.Function)
		if !ok {
			return fmt.Errorf("%s: %s is a %s; want a function", m.program.Filename(), name, value.Type())
		}
		want := hookParameters[name]
		if n := len(parameters(hook)); n != len(want) && (n != len(want)+1 || name == fromCrawler) || hook.HasVarargs() || hook.NumKwonlyParams() > 0 {
			return fmt.Errorf("%s: %s has the wrong parameters; want %s(%s)", hook.Position(), name, name, strings.Join(want, ", "))
		}
		m.hooks[name] = hook
	}
	if len(m.hooks) == 0 {
		return fmt.Errorf("%s:1: the script has no hook; define one of %s", m.program.Filename(), strings.Join(slices.Sorted(maps.Keys(hookParameters)), ", "))
	}
	return nil
}

// takesSelf reports whether a function still has the first parameter that it had as a method.
func takesSelf(f *starlark.Function) bool {
	if f.NumParams() == 0 {
		return false
	}
	first, _ := f.Param(0)
	return first == "self" || first == "cls"
}

// parameters returns the names of a function's parameters, but for self and **kwargs.
func parameters(f *starlark.Function) (names []string) {
	for i := range f.NumParams() {
		if name, _ := f.Param(i); (i > 0 || !takesSelf(f)) && (i < f.NumParams()-1 || !f.HasKwargs()) {
			names = append(names, name)
		}
	}
	return names
}

func (s *script) build(c *policy.Crawler) (policy.Middleware, error) {
	m := s.newMiddleware(c, c.Log, maxSteps.Get(c))
	for _, name := range s.mentioned {
		m.readSetting(name) // now, so that the engine rebuilds the middleware when it changes
	}
	if err := m.runTopLevel(); err != nil {
		return nil, err
	}
	if m.hooks[fromCrawler] != nil {
		if err := m.newCall(nil, nil).hook(fromCrawler, 0, m.adopt, m.spider); err != nil {
			return nil, err
		}
	}
	m.built = true
	m.globals.Freeze()
	m.self.Freeze()
	starlark.Tuple(m.handlers).Freeze()

	var hooks policy.Hooks
	if m.hooks[startHook] != nil {
		hooks.Start = m.start
	}
	if m.hooks[inputHook] != nil {
		hooks.Input = m.input
	}
	if m.hooks[outputHook] != nil {
		hooks.Output = m.output
	}
	if m.hooks[exceptionHook] != nil {
		hooks.Exception = m.exception
	}
	if len(m.hooks) == 1 && m.hooks[fromCrawler] != nil && m.handlers == nil {
		return nil, fmt.Errorf("%s: the script has no hook but from_crawler, which connects no signal", m.hooks[fromCrawler].Position())
	}
	return hooks, nil
}

// adopt takes what from_crawler returned.
func (m *middleware) adopt(returned starlark.Value) error {
	if state, ok := returned.(*starlark.Dict); ok {
		for key, value := range state.Entries() {
			m.self.fields[text(key)] = value
		}
		return nil
	}
	switch returned {
	case notConfigured:
		return policy.ErrNotConfigured
	case starlark.None, m.self:
		return nil
	}
	return fmt.Errorf("returned a %s; return nothing, NotConfigured, or a dict to put on self", returned.Type())
}

func (m *middleware) start(req *policy.Request) error {
	c := m.newCall(req, nil)
	given := &request{Request: req}
	var result policy.Result
	err := c.hook(startHook, 1, func(returned starlark.Value) (err error) {
		if result, err = c.collect(returned, "start_requests"); err == nil && len(result.Requests) > 1 {
			err = errors.New("returned several requests; the crawler asked for one, so keep it, replace it or leave it out")
		}
		return err
	}, starlark.NewList([]starlark.Value{given}))
	if err != nil {
		return err
	}
	for _, item := range result.Items {
		if err := c.emit(item); err != nil {
			return err
		}
	}
	if len(result.Requests) == 0 {
		return given.verdict(m, startHook)
	}
	assign(req, result.Requests[0])
	return nil
}

func (m *middleware) input(resp *policy.Response) error {
	c := m.newCall(resp.Request, resp)
	return c.hook(inputHook, 0, func(returned starlark.Value) error {
		if returned != starlark.None {
			return fmt.Errorf(`returned a %s; return nothing to pass the response, or call fail("why")`, returned.Type())
		}
		return nil
	}, c.response)
}

func (m *middleware) output(resp *policy.Response, result *policy.Result) error {
	c := m.newCall(resp.Request, resp)
	given := make([]request, len(result.Requests))
	values := make([]starlark.Value, len(given), len(given)+len(result.Items))
	for i, link := range result.Requests {
		given[i].Request = link
		values[i] = &given[i]
	}
	var opaque []policy.Item // what is no JSON object has no dict, and passes unseen
	for _, item := range result.Items {
		if value, _ := fromGo(item); value != nil && value.Type() == "dict" {
			values = append(values, value)
		} else {
			opaque = append(opaque, item)
		}
	}
	return c.hook(outputHook, len(values), func(returned starlark.Value) error {
		collected, err := c.collect(returned, "result")
		if err != nil {
			return err
		}
		// Filter is how a link gets its reason. It visits them in order.
		i, leftOut := -1, new(request).verdict(m, outputHook)
		result.Filter(func(*policy.Request) *policy.Verdict {
			if i++; given[i].reason != "" {
				return given[i].verdict(m, outputHook)
			}
			return leftOut
		})
		result.Requests, result.Items = append(result.Requests, collected.Requests...), slices.Concat(collected.Items, opaque)
		return nil
	}, c.response, starlark.NewList(values))
}

func (m *middleware) exception(resp *policy.Response, failure error) (recovered *policy.Result, err error) {
	c := m.newCall(resp.Request, resp)
	err = c.hook(exceptionHook, 0, func(returned starlark.Value) error {
		if returned == starlark.None {
			return nil
		}
		result, err := c.collect(returned, "[]")
		recovered = &result
		return err
	}, c.response, newException(failure, resp.Request))
	return recovered, err
}
