package script

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"go.starlark.net/starlark"
	"golang.org/x/net/http/httpguts"
)

// A table is a dict-like view of headers or meta. Setting an entry to None removes it.
type table struct {
	object
	keys   func() []string
	get    func(key string) (starlark.Value, error) // nil if there is no such entry
	set    func(key string, value starlark.Value) error
	header http.Header // for getlist; nil for meta
}

// The proxy frames messages itself, and a wrong value would corrupt them.
var framingHeaders = []string{"Host", "Content-Length", "Content-Encoding", "Transfer-Encoding", "Connection", "Upgrade"}

// newHeaders views header. Those of a link are pending: edits to make to what the crawler will send.
func newHeaders(header http.Header, pending bool) *table {
	t := &table{object: "Headers", header: header}
	t.keys = func() []string {
		return slices.DeleteFunc(slices.Sorted(maps.Keys(header)), func(name string) bool { return len(header[name]) == 0 })
	}
	t.get = func(name string) (starlark.Value, error) {
		if values := header.Values(name); len(values) > 0 {
			return starlark.String(values[len(values)-1]), nil // the last, as in Scrapy
		}
		return nil, nil
	}
	t.set = func(name string, value starlark.Value) error {
		if !httpguts.ValidHeaderFieldName(name) {
			return fmt.Errorf("%.100q is not a header name", name)
		}
		values, err := headerValues(value)
		switch name = http.CanonicalHeaderKey(name); {
		case err != nil:
			return fmt.Errorf("header %s: %w", name, err)
		case slices.Contains(framingHeaders, name) && !slices.Equal(values, header[name]):
			return fmt.Errorf("a script cannot change the %s header", name)
		case values == nil && !pending:
			delete(header, name)
		default:
			header[name] = values
		}
		return nil
	}
	return t
}

func headerValues(value starlark.Value) (values []string, err error) {
	list, ok := value.(*starlark.List)
	if !ok {
		list = starlark.NewList([]starlark.Value{value})
	}
	for element := range list.Elements() {
		switch element.(type) {
		case starlark.NoneType:
			continue
		case starlark.String, starlark.Bytes, starlark.Int:
			if httpguts.ValidHeaderFieldValue(text(element)) {
				values = append(values, text(element))
				continue
			}
		}
		return nil, fmt.Errorf("got a %s that is not one line of text", element.Type())
	}
	return values, nil
}

const depthKey = "depth"

func newMeta(r *request) *table {
	all := func() map[string]any {
		r.dependOnPage()
		return r.Meta.All()
	}
	t := &table{object: "Meta", keys: func() []string { return append(slices.Sorted(maps.Keys(all())), depthKey) }}
	t.get = func(key string) (starlark.Value, error) {
		if key == depthKey {
			return starlark.MakeInt(r.Depth), nil
		}
		stored, ok := all()[key]
		if !ok {
			return nil, nil
		}
		value, err := fromGo(stored)
		if err == nil {
			value.Freeze() // it is a copy, so a change to it would be lost in silence
		}
		return value, err
	}
	t.set = func(key string, value starlark.Value) error {
		if key == depthKey || key == "depth_reset" && value != starlark.None {
			return errors.New("depth comes from the lineage, and a script cannot change it")
		}
		stored, err := toGo(value)
		if err == nil {
			err = r.Meta.Set(key, stored)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		return nil
	}
	return t
}

func (t *table) Get(key starlark.Value) (starlark.Value, bool, error) {
	value, err := t.get(text(key))
	return t.like(key, value), value != nil, err
}

// like gives a header's value as bytes if it was asked for by bytes, as ported code expects.
func (t *table) like(key, value starlark.Value) starlark.Value {
	if s, ok := value.(starlark.String); ok && t.header != nil && key.Type() == "bytes" {
		return starlark.Bytes(s)
	}
	return value
}

func (t *table) SetKey(key, value starlark.Value) error { return t.set(text(key), value) }
func (t *table) Iterate() starlark.Iterator             { return stringList(t.keys()).Iterate() }
func (t *table) Len() int                               { return len(t.keys()) }
func (t *table) Truth() starlark.Bool                   { return t.Len() > 0 }
func (t *table) String() string                         { return t.dict().String() }

func (t *table) Items() (items []starlark.Tuple) {
	for _, key := range t.keys() {
		if value, _ := t.get(key); value != nil {
			items = append(items, starlark.Tuple{starlark.String(key), value})
		}
	}
	return items
}

func (t *table) dict() *starlark.Dict {
	dict := new(starlark.Dict)
	for _, item := range t.Items() {
		_ = dict.SetKey(item[0], item[1]) // strings are hashable
	}
	return dict
}

// isFixed reports whether the key is one that comes along when a whole table is copied, but is not the script's to set.
func (t *table) isFixed(key string) bool {
	if t.header == nil {
		return key == depthKey || key == "depth_reset"
	}
	return slices.Contains(framingHeaders, http.CanonicalHeaderKey(key))
}

func (t *table) update(items []starlark.Tuple) error {
	for _, item := range items {
		if key := text(item[0]); !t.isFixed(key) {
			if err := t.set(key, item[1]); err != nil {
				return err
			}
		}
	}
	return nil
}

// become gives the table the entries of value. Meta loses its others. Headers keep theirs, which are
// the crawler's, much as Scrapy's downloader adds its own to a request's.
func (t *table) become(value starlark.Value) error {
	mapping, ok := value.(starlark.IterableMapping)
	if !ok {
		return fmt.Errorf("got %s, want a dict", value.Type())
	}
	var removals []starlark.Tuple
	if t.header == nil {
		for _, key := range t.keys() {
			removals = append(removals, starlark.Tuple{starlark.String(key), starlark.None})
		}
	}
	return t.update(append(removals, mapping.Items()...))
}

// lookUp takes the arguments (key, default), and returns the entry or else the default.
func (t *table) lookUp(a arguments) (key string, value starlark.Value, err error) {
	var written starlark.Value
	fallback := starlark.Value(starlark.None)
	if err := a.unpack("key", &written, "default?", &fallback); err != nil {
		return "", nil, err
	}
	if value, _, err = t.Get(written); value == nil {
		value = fallback
	}
	return text(written), value, err
}

var tableMethods = methods[*table]{
	"get": func(t *table, a arguments) (starlark.Value, error) {
		_, value, err := t.lookUp(a)
		return value, err
	},
	"pop": func(t *table, a arguments) (starlark.Value, error) {
		key, value, err := t.lookUp(a)
		if err == nil {
			err = t.set(key, starlark.None)
		}
		return value, err
	},
	"setdefault": func(t *table, a arguments) (starlark.Value, error) {
		key, value, err := t.lookUp(a)
		if old, _ := t.get(key); err == nil && old == nil {
			err = t.set(key, value)
		}
		return value, err
	},
	"update": func(t *table, a arguments) (starlark.Value, error) {
		given, err := starlark.Call(a.thread, starlark.Universe["dict"], a.positional, a.named)
		if err != nil {
			return nil, err
		}
		return starlark.None, t.update(given.(*starlark.Dict).Items())
	},
	"copy": func(t *table, a arguments) (starlark.Value, error) { return t.dict(), a.unpack() },
}

func (t *table) AttrNames() []string { return tableMethods.namesWith("keys", "values", "items") }

func (t *table) Attr(name string) (starlark.Value, error) {
	switch {
	case name == "keys" || name == "values" || name == "items":
		return t.dict().Attr(name)
	case name == "getlist" && t.header != nil:
		return function(name, func(a arguments) (starlark.Value, error) {
			var key starlark.Value
			if err := a.unpack("key", &key); err != nil {
				return nil, err
			}
			var values []starlark.Value
			for _, value := range t.header.Values(text(key)) {
				values = append(values, t.like(key, starlark.String(value)))
			}
			return starlark.NewList(values), nil
		}), nil
	}
	return tableMethods.bind(t, name)
}
