package script

import (
	"fmt"
	"strings"

	"go.starlark.net/starlark"
	"golang.org/x/net/html"

	"github.com/spidergate/spidergate/policy"
)

// A response is a policy.Response as a script sees it. Its body is read, decoded and parsed only when
// asked for, and then once.
type response struct {
	object
	*policy.Response
	reason     string // from drop
	text, body starlark.Value
	document   selectors
}

var responseMethods = methods[*response]{
	"css": (*response).css, "urljoin": (*response).urljoin, "follow": (*response).follow, "drop": (*response).drop,
	"json": (*response).json,
}

func (r *response) String() string { return fmt.Sprintf("<%d %s>", r.Status(), r.Request.URL) }

func (r *response) AttrNames() []string {
	return responseMethods.namesWith("url", "status", "headers", "text", "body", "meta", "request")
}

func (r *response) Attr(name string) (starlark.Value, error) {
	switch name {
	case "url":
		return starlark.String(r.Request.URL.String()), nil
	case "status":
		return starlark.MakeInt(r.Status()), nil
	case "headers":
		return newHeaders(r.Header(), false), nil
	case "request":
		return r.request(), nil
	case "meta":
		return newMeta(r.request()), nil
	case "text":
		return r.decoded()
	case "body":
		if r.body == nil {
			body, err := r.Body()
			if err != nil {
				return nil, err
			}
			r.body = starlark.Bytes(body)
		}
		return r.body, nil
	case "xpath":
		return nil, errNoXPath
	}
	return responseMethods.bind(r, name)
}

func (r *response) request() *request { return &request{Request: r.Request, answer: r.Response} }

func (r *response) decoded() (starlark.Value, error) {
	if r.text == nil {
		decoded, err := r.Text()
		if err != nil {
			return nil, err
		}
		r.text = starlark.String(decoded)
	}
	return r.text, nil
}

func (r *response) css(a arguments) (starlark.Value, error) {
	// Hooks see images and downloads too, which are not worth holding in memory to find nothing.
	if r.document == nil && (r.IsHTML() || strings.Contains(r.Header().Get("Content-Type"), "xml")) {
		source, err := r.decoded()
		if err != nil {
			return nil, err
		}
		root, err := html.ParseWithOptions(strings.NewReader(text(source)), html.ParseOptionEnableScripting(false))
		if err != nil {
			return nil, err
		}
		r.document = selectors{{node: root}}
	}
	return r.document.css(a)
}

func (r *response) json(a arguments) (starlark.Value, error) {
	source, err := r.decoded()
	if err != nil {
		return nil, err
	}
	a.positional = append(starlark.Tuple{source}, a.positional...)
	return decodeJSON(a)
}

func (r *response) urljoin(a arguments) (starlark.Value, error) {
	var href string
	if err := a.unpack("url", &href); err != nil {
		return nil, err
	}
	if target, err := r.Join(href); err == nil {
		href = target.String()
	}
	return starlark.String(href), nil
}

// follow gives None for an href such as mailto:, which no page should be able to fail a script with.
func (r *response) follow(a arguments) (starlark.Value, error) {
	target, options, err := a.target()
	if err != nil {
		return nil, err
	}
	href, ok := starlark.AsString(target)
	if found, isSelector := target.(*selector); isSelector {
		if href, ok = found.href(); !ok {
			return starlark.None, nil
		}
	}
	if !ok {
		return nil, fmt.Errorf("follow: got %s, want a URL or a Selector", target.Type())
	}
	link, err := r.Follow(href)
	if err != nil {
		return starlark.None, nil
	}
	return (&request{Request: link}).set(options)
}

func (r *response) drop(a arguments) (starlark.Value, error) {
	var err error
	r.reason, err = dropReason(a)
	return starlark.None, err
}
