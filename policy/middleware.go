// Package policy is spidergate's middleware API and the engine that runs it. It knows no sockets.
//
// A middleware is any value with one or more of the hooks below. It is described by a Definition,
// and built for each crawl from that crawl's settings.
//
//	Hook           Scrapy's name             Order       Sees
//	StartHook      process_start_requests    descending  each request with no parent
//	InputHook      process_spider_input      ascending   each response
//	OutputHook     process_spider_output     descending  each response's links and items
//	ExceptionHook  process_spider_exception  descending  each failure of an input or output hook
//	Rule           start and output in one   descending  each request, when found and when it arrives
//	Gate           -                         descending  each allowed request, last before it leaves
//
// Hooks run concurrently, and must not keep a Request, Response or Result after they return. A panic
// is a failure like any other. Failures close the gate; they never open it.
package policy

import (
	"context"
	"errors"
)

// A Definition names a middleware and says how to build it.
type Definition struct {
	// Name stands in SPIDER_MIDDLEWARES, the API, stats and Spidergate-Blocked-By.
	Name string
	// Aliases are further names for SPIDER_MIDDLEWARES, such as Scrapy's class paths.
	Aliases []string
	// Priority places it unless SPIDER_MIDDLEWARES does. With 0 it is off until it is given one.
	Priority int
	// Settings are the settings that it adds.
	Settings []AnySetting
	// Version, when it changes, makes a reload rebuild the middleware and judge known links afresh.
	Version string
	// New builds the middleware, or returns ErrNotConfigured. It runs for each crawl, again for
	// other values of the settings that it read, and in trial runs that check a configuration,
	// so side effects belong in Crawler.OnOpened.
	New func(*Crawler) (Middleware, error)
}

// ErrNotConfigured is what Definition.New returns to keep a middleware out of the chain.
var ErrNotConfigured = errors.New("not configured")

// A Middleware implements any of the hook interfaces, or is a Hooks.
type Middleware any

// A StartHook passes a start request with nil, having perhaps edited it, or drops it with a Verdict.
type StartHook interface {
	ProcessStartRequest(*Request) error
}

// An InputHook passes a response with nil. After an error the remaining input hooks are skipped,
// and the failure goes to the request's errback if it has one, else to the exception hooks.
type InputHook interface {
	ProcessSpiderInput(*Response) error
}

// An OutputHook edits, drops or adds links and items, in place. An error goes to the exception
// hooks after this one. What it decides for a link is recorded, and holds when the link is
// requested. A link that it has not judged under the current settings is put to it then, alone, in
// a dry run.
type OutputHook interface {
	ProcessSpiderOutput(*Response, *Result) error
}

// An ExceptionHook passes a failure on with a nil Result, or recovers with one, which may be empty
// and goes through the output hooks after this one. An error replaces the failure.
type ExceptionHook interface {
	ProcessSpiderException(resp *Response, failure error) (*Result, error)
}

// A Rule judges one request at a time: it passes it with nil, having perhaps edited it, or drops it
// with a Verdict. It sees links, embeds and redirects when they are found, and every request when it
// arrives, so it must be quick and must not wait.
type Rule interface {
	Judge(*Request) error
}

// A Gate sees a request that all rules and hooks allowed. It may wait, spend a budget, or refuse
// with a Verdict; in a dry run it only answers. If done is not nil it is called once the exchange is
// over, with the response, or with nil if there was none.
type Gate interface {
	Admit(ctx context.Context, req *Request) (done func(*Response), err error)
}

// Hooks is a Middleware made of functions, any of which may be nil.
type Hooks struct {
	Start     func(*Request) error
	Input     func(*Response) error
	Output    func(*Response, *Result) error
	Exception func(*Response, error) (*Result, error)
	Judge     func(*Request) error
	Admit     func(context.Context, *Request) (done func(*Response), err error)
}

func hooksOf(m Middleware) Hooks {
	hooks, _ := m.(Hooks)
	if h, ok := m.(StartHook); ok {
		hooks.Start = h.ProcessStartRequest
	}
	if h, ok := m.(InputHook); ok {
		hooks.Input = h.ProcessSpiderInput
	}
	if h, ok := m.(OutputHook); ok {
		hooks.Output = h.ProcessSpiderOutput
	}
	if h, ok := m.(ExceptionHook); ok {
		hooks.Exception = h.ProcessSpiderException
	}
	if h, ok := m.(Rule); ok {
		hooks.Judge = h.Judge
	}
	if h, ok := m.(Gate); ok {
		hooks.Admit = h.Admit
	}
	return hooks
}

func (h *Hooks) names() []string {
	names := []string{}
	add := func(name string, present bool) {
		if present {
			names = append(names, name)
		}
	}
	add("process_start_requests", h.Start != nil || h.Judge != nil)
	add("process_spider_input", h.Input != nil)
	add("process_spider_output", h.Output != nil || h.Judge != nil)
	add("process_spider_exception", h.Exception != nil)
	add("admit", h.Admit != nil)
	return names
}
