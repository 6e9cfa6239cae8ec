package script

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	starjson "go.starlark.net/lib/json"
	"go.starlark.net/starlark"

	"github.com/spidergate/spidergate/policy"
)

// library is what every script can use without asking. None of it reaches a file, the network or a clock.
var library = newLibrary()

// notConfigured is returned, or called, where Scrapy raises it.
var notConfigured = function("NotConfigured", func(arguments) (starlark.Value, error) { return nil, policy.ErrNotConfigured })

func newLibrary() starlark.StringDict {
	encode, decode := sized(function("encode", dumpJSON), argumentsShown), function("decode", decodeJSON)
	all := starlark.StringDict{
		"Request":       function("Request", newRequest),
		"NotConfigured": notConfigured,
		"HttpError":     starlark.String("HttpError"),
		"isinstance":    function("isinstance", isInstance),
		"urlparse":      function("urlparse", urlparse),
		"signals":       signals,
		"re":            newRegexpModule(),
		"json":          module("json", starlark.StringDict{"encode": encode, "dumps": encode, "decode": decode, "loads": decode}),
		"fail":          sized(function("fail", fail), argumentsShown),
	}
	maps.Copy(all, meters())
	return all
}

func dumpJSON(a arguments) (starlark.Value, error) {
	var value starlark.Value
	if err := a.unpack("value", &value); err != nil {
		return nil, err
	}
	return encodeJSON(value)
}

// decodeJSON has encoding/json check the text first. Starlark's decoder has no limit on nesting, and
// a site could overflow the stack with it.
func decodeJSON(a arguments) (starlark.Value, error) {
	var source, fallback starlark.Value
	if err := a.unpack("text", &source, "default?", &fallback); err != nil {
		return nil, err
	}
	if err := json.Unmarshal([]byte(text(source)), new(json.RawMessage)); err != nil {
		if fallback != nil {
			return fallback, nil
		}
		return nil, fmt.Errorf("not JSON: %w", err)
	}
	if err := charge(a.thread, ownSize(source)); err != nil {
		return nil, err
	}
	return starlark.Call(a.thread, starjson.Module.Members["decode"], starlark.Tuple{starlark.String(text(source))}, nil)
}

func fail(a arguments) (starlark.Value, error) {
	if len(a.positional) == 1 && a.positional[0] == starlark.Value(notConfigured) {
		return nil, policy.ErrNotConfigured
	}
	_, err := starlark.Universe["fail"].(*starlark.Builtin).CallInternal(a.thread, a.positional, a.named)
	return nil, errors.New(err.Error()[len("fail: "):])
}

// isInstance takes a constructor such as Request or dict for its type, or a tuple of them.
func isInstance(a arguments) (starlark.Value, error) {
	var value, class starlark.Value
	if err := a.unpack("value", &value, "class", &class); err != nil {
		return nil, err
	}
	classes, ok := class.(starlark.Tuple)
	if !ok {
		classes = starlark.Tuple{class}
	}
	return starlark.Bool(slices.ContainsFunc(classes, func(class starlark.Value) bool {
		if constructor, ok := class.(*starlark.Builtin); ok {
			return constructor.Name() == value.Type() || constructor.Name() == "str" && value.Type() == "string"
		}
		return class == starlark.String(value.Type())
	})), nil
}

func urlparse(a arguments) (starlark.Value, error) {
	var written string
	if err := a.unpack("url", &written); err != nil {
		return nil, err
	}
	u, err := policy.ParseURL(written)
	if err != nil {
		return nil, fmt.Errorf("urlparse: got %.200q, want an absolute http or https URL: %w", written, err)
	}
	return module("URL", starlark.StringDict{
		"scheme": starlark.String(u.Scheme()), "netloc": starlark.String(u.Authority()), "hostname": starlark.String(u.Host()),
		"port": starlark.MakeInt(u.Port()), "path": starlark.String(u.Path()), "query": starlark.String(u.Query()),
	}), nil
}
