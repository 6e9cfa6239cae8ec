package script

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	starjson "go.starlark.net/lib/json"
	"go.starlark.net/starlark"
)

// An object gives the type of that name the methods that every Starlark value needs.
type object string

func (o object) String() string        { return "<" + string(o) + ">" }
func (o object) Type() string          { return string(o) }
func (o object) Freeze()               {}
func (o object) Truth() starlark.Bool  { return true }
func (o object) Hash() (uint32, error) { return 0, fmt.Errorf("unhashable type: %s", string(o)) }

// arguments are those of one call of a built-in.
type arguments struct {
	thread     *starlark.Thread
	name       string
	positional starlark.Tuple
	named      []starlark.Tuple
}

func (a arguments) unpack(pairs ...any) error {
	return starlark.UnpackArgs(a.name, a.positional, a.named, pairs...)
}

func (a arguments) call() *call { return callOf(a.thread) }

func function(name string, body func(arguments) (starlark.Value, error)) *starlark.Builtin {
	return starlark.NewBuiltin(name, func(thread *starlark.Thread, _ *starlark.Builtin, positional starlark.Tuple, named []starlark.Tuple) (starlark.Value, error) {
		return body(arguments{thread, name, positional, named})
	})
}

// methods are those of a type, by name.
type methods[T any] map[string]func(T, arguments) (starlark.Value, error)

// bind returns nil if there is no such method, as Attr should.
func (m methods[T]) bind(receiver T, name string) (starlark.Value, error) {
	method := m[name]
	if method == nil {
		return nil, nil
	}
	return function(name, func(a arguments) (starlark.Value, error) { return method(receiver, a) }), nil
}

func (m methods[T]) namesWith(fields ...string) []string {
	return slices.AppendSeq(fields, maps.Keys(m))
}

// A namespace is a bag of attributes, which can be set until it is frozen.
type namespace struct {
	object
	fields starlark.StringDict
	frozen bool
}

func newNamespace(name string, fields starlark.StringDict) *namespace {
	return &namespace{object: object(name), fields: fields}
}

func module(name string, fields starlark.StringDict) *namespace {
	n := newNamespace(name, fields)
	n.Freeze()
	return n
}

func (n *namespace) Attr(name string) (starlark.Value, error) { return n.fields[name], nil }
func (n *namespace) AttrNames() []string                      { return n.fields.Keys() }

func (n *namespace) Freeze() {
	if !n.frozen {
		n.frozen = true
		n.fields.Freeze()
	}
}

func (n *namespace) SetField(name string, value starlark.Value) error {
	if n.frozen {
		return fmt.Errorf("cannot set %s.%s, which is frozen", n.Type(), name)
	}
	n.fields[name] = value
	return nil
}

// text is Python's str, but that bytes are taken for text.
func text(value starlark.Value) string {
	switch value := value.(type) {
	case starlark.String:
		return string(value)
	case starlark.Bytes:
		return string(value)
	}
	return value.String()
}

func stringList(texts []string) *starlark.List {
	values := make([]starlark.Value, len(texts))
	for i, text := range texts {
		values[i] = starlark.String(text)
	}
	return starlark.NewList(values)
}

// toGo returns a value as encoding/json would decode it, with numbers exact.
func toGo(value starlark.Value) (decoded any, err error) {
	if err := checkSize(shownSize(value)); err != nil {
		return nil, err
	}
	encoded, err := encodeJSON(value)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(strings.NewReader(text(encoded)))
	decoder.UseNumber()
	err = decoder.Decode(&decoded)
	return decoded, err
}

// encodeJSON is for a value whose size and nesting have been checked.
func encodeJSON(value starlark.Value) (starlark.Value, error) {
	value, err := encodable(value)
	if err != nil {
		return nil, err
	}
	return starjson.Module.Members["encode"].(*starlark.Builtin).CallInternal(nil, starlark.Tuple{value}, nil)
}

// encodable copies a value with its bytes as text, and refuses objects. Starlark's encoder would take
// the methods of either for fields.
func encodable(value starlark.Value) (_ starlark.Value, err error) {
	switch value := value.(type) {
	case starlark.Bytes:
		if !utf8.ValidString(string(value)) {
			return nil, errors.New("JSON cannot hold bytes that are not UTF-8; for a page, use response.text")
		}
		return starlark.String(value), nil
	case starlark.IterableMapping:
		dict := new(starlark.Dict)
		for _, item := range value.Items() {
			pair, err := encodable(item)
			if err == nil {
				err = dict.SetKey(pair.(starlark.Tuple)[0], pair.(starlark.Tuple)[1])
			}
			if err != nil {
				return nil, fmt.Errorf("at key %.100s: %w", item[0], err)
			}
		}
		return dict, nil
	case starlark.Iterable:
		parts := starlark.Tuple(slices.Collect(starlark.Elements(value)))
		for i := 0; i < len(parts) && err == nil; i++ {
			parts[i], err = encodable(parts[i])
		}
		return parts, err
	case starlark.String, *namespace:
	case starlark.HasAttrs:
		return nil, fmt.Errorf("JSON cannot hold a %s; take text from it, as with .get() or .url", value.Type())
	}
	return value, nil
}

func fromGo(value any) (starlark.Value, error) {
	encoded, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return starlark.Call(new(starlark.Thread), starjson.Module.Members["decode"], starlark.Tuple{starlark.String(encoded)}, nil)
}
