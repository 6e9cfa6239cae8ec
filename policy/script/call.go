package script

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"go.starlark.net/starlark"

	"github.com/spidergate/spidergate/policy"
)

var maxSteps = policy.Int("SCRIPT_MAX_STEPS", 10_000_000, 1000, 2_000_000_000,
	"The most Starlark steps for one call of a script's hook; each 10,000 links that it is given add as many again.")

const (
	linksPerAllowance = 10_000
	// A step can be slow, such as a search of a large page, so steps alone do not bound the time.
	maxCallTime = 30 * time.Second
	maxLogLine  = 4096
	callKey     = "call"
)

// A call is one run of a script's code, on one goroutine.
type call struct {
	*middleware
	req      *policy.Request // on whose behalf; nil in from_crawler and signal handlers
	response *response
	steps    uint64
	hidden   error // the true cause of an error that Starlark words wrongly
}

func (m *middleware) newCall(req *policy.Request, resp *policy.Response) *call {
	c := &call{middleware: m, req: req}
	if resp != nil {
		c.response = &response{object: "Response", Response: resp}
	}
	return c
}

func callOf(thread *starlark.Thread) *call { return thread.Local(callKey).(*call) }

func (c *call) dryRun() bool { return c.req != nil && c.req.DryRun }

// run runs code within the limits for that many links, and gives its error a file and line.
func (c *call) run(links int, code func(*starlark.Thread) error) error {
	thread := &starlark.Thread{Print: func(_ *starlark.Thread, line string) { c.print(slog.LevelInfo, line) }}
	thread.SetLocal(callKey, c)
	c.steps = uint64(c.maxSteps) * uint64(linksPerAllowance+links) / linksPerAllowance
	thread.SetMaxExecutionSteps(c.steps)
	thread.OnMaxSteps = func(thread *starlark.Thread) { thread.Cancel(c.tooManySteps().Error()) }
	defer time.AfterFunc(maxCallTime, func() { thread.Cancel("it ran for " + maxCallTime.String()) }).Stop()

	err := code(thread)
	failed, ok := errors.AsType[*starlark.EvalError](err)
	if !ok {
		return err
	}
	if err = withHint(cmp.Or(c.hidden, err)); strings.Contains(failed.Msg, "frozen") {
		err = fmt.Errorf("%w; hooks run concurrently, so only from_crawler can change what they share", err)
	}
	for _, frame := range slices.Backward(failed.CallStack) {
		if frame.Pos.Filename() == c.program.Filename() {
			return fmt.Errorf("%s: in %s: %w", frame.Pos, frame.Name, err)
		}
	}
	return err
}

func (c *call) tooManySteps() error {
	if c.crawler == nil { // the settings cannot be read until the script has declared its own
		return fmt.Errorf("too many steps: the limit at the top level is %d; move the work into from_crawler", c.steps)
	}
	return fmt.Errorf("too many steps: the limit is %d; raise %s", c.steps, maxSteps.Name)
}

// hook calls the named hook, and hands what it returns to take.
func (c *call) hook(name string, links int, take func(starlark.Value) error, args ...starlark.Value) error {
	hook := c.hooks[name]
	if len(parameters(hook)) > len(args) {
		args = append(args, c.spider)
	}
	if takesSelf(hook) {
		args = slices.Insert(args, 0, starlark.Value(c.self))
	}
	return c.run(links, func(thread *starlark.Thread) error {
		returned, err := starlark.Call(thread, hook, args, nil)
		switch {
		case err != nil:
			return err
		case c.response != nil && c.response.reason != "":
			return policy.Drop("%s", c.response.reason)
		}
		if err := take(returned); err != nil {
			return fmt.Errorf("%s: %s: %w", hook.Position(), name, err)
		}
		return nil
	})
}

// collect sorts the list that a hook returned into requests and items.
func (c *call) collect(returned starlark.Value, unchanged string) (result policy.Result, err error) {
	list, ok := returned.(starlark.Indexable)
	if kind := returned.Type(); !ok || kind != "list" && kind != "tuple" {
		return result, fmt.Errorf("returned %s; return the list of requests and items, as in: return %s", kind, unchanged)
	}
	for i := range list.Len() {
		if req, ok := list.Index(i).(*request); ok {
			req.returned = true
		}
	}
	result.Requests = make([]*policy.Request, 0, list.Len())
	for i := range list.Len() {
		switch entry := list.Index(i).(type) {
		case starlark.NoneType:
		case *request:
			if entry.reason == "" {
				result.Requests = append(result.Requests, entry.settle())
			}
		case *starlark.Dict:
			item, err := toGo(entry)
			if err != nil {
				return result, fmt.Errorf("the item at index %d: %w", i, err)
			}
			result.Items = append(result.Items, item)
		default:
			return result, fmt.Errorf("returned a %s at index %d; want a Request, or a dict for an item", entry.Type(), i)
		}
	}
	return result, nil
}

func (c *call) emit(item policy.Item) error {
	if c.dryRun() {
		return nil
	}
	return c.crawler.Emit(item)
}

func (c *call) print(level slog.Level, line string) {
	if c.dryRun() {
		return
	}
	if len(line) > maxLogLine {
		line = strings.ToValidUTF8(line[:maxLogLine], "") + "..."
	}
	c.log.Log(context.Background(), level, line)
}
