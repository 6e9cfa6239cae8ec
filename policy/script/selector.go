package script

import (
	"errors"
	"fmt"
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
	"golang.org/x/net/html"
)

var errNoXPath = errors.New("scripts have no XPath; use css")

// A selector is parsel's Selector: an element, or else a piece of text.
type selector struct {
	node *html.Node
	text string
}

func (s *selector) String() string        { return fmt.Sprintf("<Selector %.40q>", s.extract()) }
func (s *selector) Type() string          { return "Selector" }
func (s *selector) Freeze()               {}
func (s *selector) Truth() starlark.Bool  { return true }
func (s *selector) Hash() (uint32, error) { return object(s.Type()).Hash() }
func (s *selector) AttrNames() []string   { return selectors{}.AttrNames() }

func (s *selector) Attr(name string) (starlark.Value, error) {
	if name == "extract" {
		name = "get"
	}
	return selectors{s}.Attr(name)
}

func (s *selector) extract() string {
	if s.node == nil {
		return s.text
	}
	var markup strings.Builder
	_ = html.Render(&markup, s.node) // it stops at a void element with children, which only foreign content has
	return markup.String()
}

func (s *selector) href() (string, bool) {
	if s.node == nil {
		return s.text, true
	}
	return attribute(s.node, "href")
}

// selectors is parsel's SelectorList.
type selectors []*selector

func (s selectors) String() string             { return s.list().String() }
func (s selectors) Type() string               { return "SelectorList" }
func (s selectors) Freeze()                    {}
func (s selectors) Truth() starlark.Bool       { return len(s) > 0 }
func (s selectors) Hash() (uint32, error)      { return object(s.Type()).Hash() }
func (s selectors) Len() int                   { return len(s) }
func (s selectors) Index(i int) starlark.Value { return s[i] }
func (s selectors) Iterate() starlark.Iterator { return s.list().Iterate() }
func (s selectors) AttrNames() []string        { return selectorMethods.namesWith("attrib") }

// CompareSameType keeps Starlark from applying Go's == to a slice.
func (s selectors) CompareSameType(op syntax.Token, other starlark.Value, depth int) (bool, error) {
	return starlark.CompareDepth(op, s.list(), other.(selectors).list(), depth)
}

func (s selectors) Slice(start, end, step int) starlark.Value {
	part := selectors{}
	for i := start; step > 0 && i < end || step < 0 && i > end; i += step {
		part = append(part, s[i])
	}
	return part
}

func (s selectors) list() *starlark.List {
	values := make([]starlark.Value, len(s))
	for i, one := range s {
		values[i] = one
	}
	return starlark.NewList(values)
}

var selectorMethods = methods[selectors]{
	"css": selectors.css, "get": selectors.get, "extract_first": selectors.get,
	"getall": selectors.getall, "extract": selectors.getall, "re": selectors.re, "re_first": selectors.reFirst,
}

func (s selectors) Attr(name string) (starlark.Value, error) {
	switch name {
	case "attrib":
		attrib := new(starlark.Dict)
		if len(s) > 0 && s[0].node != nil {
			for _, attr := range s[0].node.Attr {
				_ = attrib.SetKey(starlark.String(attr.Key), starlark.String(attr.Val)) // strings are hashable
			}
		}
		return attrib, nil
	case "xpath":
		return nil, errNoXPath
	}
	return selectorMethods.bind(s, name)
}

func (s selectors) css(a arguments) (starlark.Value, error) {
	var source string
	if err := a.unpack("query", &source); err != nil {
		return nil, err
	}
	q, err := cached(a.call().patterns.queries, source, compileQuery)
	found := selectors{}
	for i := 0; i < len(s) && err == nil; i++ {
		if s[i].node != nil {
			var visited int
			found, visited = q.find(s[i].node, found)
			a.thread.Steps += uint64(visited)
			err = checkSize(float64(len(found)) * elementBytes)
		}
	}
	return found, err
}

func (s selectors) get(a arguments) (starlark.Value, error) {
	fallback := starlark.Value(starlark.None)
	if err := a.unpack("default?", &fallback); err != nil || len(s) == 0 {
		return fallback, err
	}
	first := s[0].extract()
	return starlark.String(first), charge(a.thread, float64(len(first)))
}

func (s selectors) extractAll(a arguments) ([]string, error) {
	texts, size := make([]string, len(s)), 0.0
	for i := 0; i < len(s) && size <= maxValueBytes; i++ {
		texts[i] = s[i].extract()
		size += float64(len(texts[i]))
	}
	return texts, charge(a.thread, size)
}

func (s selectors) getall(a arguments) (starlark.Value, error) {
	texts, err := s.extractAll(a)
	return stringList(texts), errors.Join(err, a.unpack())
}

// matches returns the groups of each match in each selector, or the whole match if there is no group.
func (s selectors) matches(a arguments, written starlark.Value) (found []starlark.Value, err error) {
	p, err := newPattern(written, 0)
	if err != nil {
		return nil, err
	}
	texts, err := s.extractAll(a)
	for i := 0; i < len(texts) && err == nil; i++ {
		var matches []match
		matches, err = p.all(a, texts[i], 0)
		for _, m := range matches {
			if found = append(found, m.groups(starlark.String(""))...); m.regexp.NumSubexp() == 0 {
				found = append(found, m.group(0, nil))
			}
		}
	}
	return found, err
}

func (s selectors) re(a arguments) (starlark.Value, error) {
	var written starlark.Value
	if err := a.unpack("regex", &written); err != nil {
		return nil, err
	}
	found, err := s.matches(a, written)
	return starlark.NewList(found), err
}

func (s selectors) reFirst(a arguments) (starlark.Value, error) {
	var written starlark.Value
	fallback := starlark.Value(starlark.None)
	if err := a.unpack("regex", &written, "default?", &fallback); err != nil {
		return nil, err
	}
	found, err := s.matches(a, written)
	return append(found, fallback)[0], err
}
