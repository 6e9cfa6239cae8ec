package script

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"

	"go.starlark.net/starlark"

	"github.com/spidergate/spidergate/policy"
)

// A request is a policy.Request as a script sees it. A page's are made in one allocation.
type request struct {
	*policy.Request
	replaces *request         // the one that replace made this from
	answer   *policy.Response // set if this is response.request
	reason   string           // from drop
	returned bool             // the hook returned it, or a replacement for it
}

func (r *request) String() string       { return fmt.Sprintf("<%s %s>", r.method(), r.URL) }
func (r *request) Type() string         { return "Request" }
func (r *request) Freeze()              {} // it lasts no longer than one call
func (r *request) Truth() starlark.Bool { return true }
func (r *request) Hash() (uint32, error) {
	return 0, errors.New("unhashable type: Request; use its url")
}

func (r *request) method() string {
	if r.Method == "" {
		return http.MethodGet
	}
	return r.Method
}

func (r *request) original() *request {
	if r.replaces != nil {
		return r.replaces
	}
	return r
}

var requestMethods = methods[*request]{"replace": (*request).replace, "copy": (*request).replace, "drop": (*request).drop}

func (r *request) AttrNames() []string {
	return requestMethods.namesWith("url", "text", "depth", "priority", "meta", "headers", "method", "nofollow")
}

func (r *request) Attr(name string) (starlark.Value, error) {
	switch name {
	case "url":
		return starlark.String(r.URL.String()), nil
	case "depth":
		return starlark.MakeInt(r.Depth), nil
	case "meta":
		return newMeta(r), nil
	}
	r.dependOnPage()
	switch name {
	case "text":
		return starlark.String(r.original().Text()), nil
	case "priority":
		return starlark.MakeInt(r.Priority), nil
	case "method":
		return starlark.String(r.method()), nil
	case "nofollow":
		return starlark.Bool(r.NoFollow), nil
	case "headers":
		return newHeaders(r.Header(), !r.Arrived), nil
	}
	return requestMethods.bind(r, name)
}

// dependOnPage is for what a page's request had, other than its URL and depth: none of it is stored.
func (r *request) dependOnPage() {
	if r.answer != nil {
		r.answer.DependOnPage()
	}
}

func (r *request) SetField(name string, value starlark.Value) (err error) {
	switch {
	case r.answer != nil:
		return errors.New("response.request has been sent; use its replace method to make another")
	case name == "url":
		target, err := policy.ParseURL(text(value))
		if err != nil {
			return fmt.Errorf("url: got %.200s, want an absolute http or https URL: %w", value, err)
		}
		r.URL = target
	case name == "priority":
		r.Priority, err = starlark.AsInt32(value)
	case name == "meta":
		err = newMeta(r).become(value)
	case name == "headers":
		err = newHeaders(r.Header(), !r.Arrived).become(value)
	default:
		return fmt.Errorf("cannot set a request's %s; only url, priority, meta and headers", name)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// set applies the keyword arguments of Request, follow and replace.
func (r *request) set(named []starlark.Tuple) (starlark.Value, error) {
	for _, pair := range named {
		// Callbacks and the duplicate filter are the crawler's own.
		if name := text(pair[0]); name != "callback" && name != "dont_filter" && pair[1] != starlark.None {
			if err := r.SetField(name, pair[1]); err != nil {
				return nil, err
			}
		}
	}
	return r, nil
}

func (r *request) replace(a arguments) (starlark.Value, error) {
	if len(a.positional) > 0 {
		return nil, fmt.Errorf(`%s takes keywords only, as in replace(url = "...")`, a.name)
	}
	if r.answer == nil {
		return (&request{Request: r.Clone(), replaces: r.original(), reason: r.reason}).set(a.named)
	}
	link, err := r.answer.Follow(r.URL.String())
	if err != nil {
		return nil, err
	}
	link.Meta, link.Priority = r.Clone().Meta, r.Priority
	return (&request{Request: link}).set(a.named)
}

func (r *request) drop(a arguments) (starlark.Value, error) {
	var err error
	r.reason, err = dropReason(a)
	return starlark.None, err
}

func dropReason(a arguments) (reason string, err error) {
	if err = a.unpack("reason?", &reason); reason == "" {
		at := a.thread.CallFrame(1).Pos
		reason = fmt.Sprintf("%s:%d dropped it", filepath.Base(at.Filename()), at.Line)
	}
	return reason, err
}

func (r *request) verdict(m *middleware, hook string) *policy.Verdict {
	file := filepath.Base(m.program.Filename())
	reason := r.reason
	if reason == "" {
		reason = hook + " in " + file + " left it out"
	}
	return &policy.Verdict{Reason: func(*policy.Request) string { return reason },
		Remedy: "change " + file + ", or turn it off in SPIDER_MIDDLEWARES"}
}

// settle returns the request to hand to the engine. A replacement becomes an edit of the link that it
// replaces, which keeps its place in the page; beside that link, it is a new one.
func (r *request) settle() *policy.Request {
	if r.answer != nil { // a retry: the engine takes only links
		link, _ := r.answer.Follow(r.URL.String())
		return link
	}
	if original := r.replaces; original != nil && !original.returned {
		assign(original.Request, r.Request)
		original.returned, r.Request, r.replaces = true, original.Request, nil
	}
	return r.Request
}

func assign(to, from *policy.Request) {
	if to != from {
		to.URL, to.Priority, to.Meta = from.URL, from.Priority, from.Meta
		clear(to.Header())
		maps.Copy(to.Header(), from.Header())
	}
}

// newRequest is Request(url, ...).
func newRequest(a arguments) (starlark.Value, error) {
	target, options, err := a.target()
	if err != nil {
		return nil, err
	}
	made := new(request)
	switch c := a.call(); {
	case c.response != nil:
		if made.Request, err = c.response.Follow(text(target)); err != nil {
			return nil, fmt.Errorf("got %.200s, want an http or https URL: %w", target, err)
		}
	case c.req != nil:
		made.Request = c.req.Clone()
		if err := made.SetField("url", target); err != nil {
			return nil, err
		}
	default:
		return nil, errors.New("a Request can only be made in a process_ hook")
	}
	return made.set(options)
}

// target separates the url of Request and follow from their other keywords. A second positional
// argument is Scrapy's callback.
func (a arguments) target() (target starlark.Value, options []starlark.Tuple, err error) {
	var named []starlark.Tuple
	for _, pair := range a.named {
		if text(pair[0]) == "url" {
			named = append(named, pair)
		} else {
			options = append(options, pair)
		}
	}
	var callback starlark.Value
	err = starlark.UnpackArgs(a.name, a.positional, named, "url", &target, "callback?", &callback)
	return target, options, err
}
