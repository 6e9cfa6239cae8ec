package script

import (
	"errors"
	"strings"

	"go.starlark.net/starlark"

	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
)

// An exception is a failure as process_spider_exception sees it.
type exception struct {
	object
	message string
}

func newException(failure error, req *policy.Request) *exception {
	e := &exception{"Exception", failure.Error()}
	if verdict, ok := errors.AsType[*policy.Verdict](failure); ok && verdict.Reason != nil {
		e.message = verdict.Reason(req)
	}
	if errors.Is(failure, builtin.ErrHTTPStatus) {
		e.object = "HttpError"
	}
	return e
}

func (e *exception) String() string      { return e.message }
func (e *exception) AttrNames() []string { return []string{"message"} }

func (e *exception) Attr(name string) (starlark.Value, error) {
	if name != "message" {
		return nil, nil
	}
	return starlark.String(e.message), nil
}

func (e *exception) Has(part starlark.Value) (bool, error) {
	return strings.Contains(e.message, text(part)), nil
}
