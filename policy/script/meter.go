package script

import (
	"cmp"
	"fmt"
	"strings"

	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

// Starlark counts "x" * 1000000000 as one step, and has no hook for allocation. So the operations
// whose result can be far larger than their operands are routed through code that sizes it first.
const (
	maxValueBytes = 64 << 20
	bytesPerStep  = 64
	elementBytes  = 16
	maxNesting    = 100
)

func checkSize(bytes float64) error {
	if bytes > maxValueBytes {
		return fmt.Errorf("too much for one step: a value may have %d MiB and %d levels of nesting", maxValueBytes>>20, maxNesting)
	}
	return nil
}

// charge refuses a value of that size, or counts it as steps.
func charge(thread *starlark.Thread, bytes float64) error {
	if err := checkSize(bytes); err != nil {
		return err
	}
	thread.Steps += uint64(max(bytes, 0)) / bytesPerStep
	return nil
}

// meter rewrites a file to call the functions of meters, whose names no script can write.
func meter(file *syntax.File) {
	through := func(name string, operand *syntax.Expr) {
		start, end := (*operand).Span()
		*operand = &syntax.CallExpr{Fn: &syntax.Ident{NamePos: start, Name: name}, Lparen: start, Args: []syntax.Expr{*operand}, Rparen: end}
	}
	byOperator := map[syntax.Token]string{syntax.PLUS: "$+", syntax.PLUS_EQ: "$+=", syntax.STAR: "$*", syntax.STAR_EQ: "$*",
		syntax.PERCENT: "$%", syntax.PERCENT_EQ: "$%"}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.BinaryExpr:
			if name := byOperator[node.Op]; name != "" {
				through(name, &node.Y)
			}
		case *syntax.AssignStmt:
			if name := byOperator[node.Op]; name != "" {
				through(name, &node.RHS)
			}
		case *syntax.DotExpr:
			if methodSizes[node.Name.Name] != nil {
				through("$.", &node.X)
			}
		}
		return true
	})
}

func meters() starlark.StringDict {
	all := starlark.StringDict{
		"$+": operandOf("+", false), "$+=": operandOf("+", true), "$*": operandOf("*", false),
		"$%": function("%", func(a arguments) (starlark.Value, error) {
			return formatValues(a.thread, a.positional[0]), charge(a.thread, shownSize(a.positional[0]))
		}),
		"$.": function(".", func(a arguments) (starlark.Value, error) {
			switch value := a.positional[0].(type) {
			case starlark.String, starlark.Bytes, *starlark.List:
				return receiver{value.(starlark.HasAttrs)}, nil
			}
			return a.positional[0], nil
		}),
		// A range takes no room, but any list made of it does.
		"range": function("range", func(a arguments) (starlark.Value, error) {
			made, err := starlark.Universe["range"].(*starlark.Builtin).CallInternal(a.thread, a.positional, a.named)
			if err == nil && checkSize(ownSize(made)) != nil {
				err = fmt.Errorf("too many steps: a range may have %d elements", maxValueBytes/elementBytes)
			}
			return made, err
		}),
	}
	for _, name := range []string{"str", "repr", "print"} {
		all[name] = sized(starlark.Universe[name].(*starlark.Builtin), argumentsShown)
	}
	return all
}

// An operand stands to the right of + or *. Starlark knows no such type, and so hands it both sides.
type operand struct {
	starlark.Value
	thread  *starlark.Thread
	inPlace bool
}

func operandOf(name string, inPlace bool) *starlark.Builtin {
	return function(name, func(a arguments) (starlark.Value, error) {
		if _, isInt := a.positional[0].(starlark.Int); isInt && name == "+" {
			return a.positional[0], nil
		}
		return operand{a.positional[0], a.thread, inPlace}, nil
	})
}

func (o operand) Binary(op syntax.Token, left starlark.Value, _ starlark.Side) (starlark.Value, error) {
	if list, ok := left.(*starlark.List); ok && o.inPlace {
		extend, _ := receiver{list}.Attr("extend")
		_, err := starlark.Call(o.thread, extend, starlark.Tuple{o.Value}, nil)
		return list, err
	}
	size := ownSize(left) + ownSize(o.Value)
	if op == syntax.STAR {
		size = max(size, repeatedSize(left, o.Value), repeatedSize(o.Value, left))
	}
	if err := charge(o.thread, size); err != nil {
		return nil, err
	}
	return starlark.Binary(op, left, o.Value)
}

// namedValues stand to the right of %, and are sized each time that the format names one.
type namedValues struct {
	starlark.Mapping
	thread *starlark.Thread
	size   float64
}

func formatValues(thread *starlark.Thread, values starlark.Value) starlark.Value {
	if mapping, ok := values.(starlark.Mapping); ok {
		return &namedValues{Mapping: mapping, thread: thread}
	}
	return values
}

// Get leaves its error with the call as well, because % reports any as a missing key.
func (n *namedValues) Get(key starlark.Value) (starlark.Value, bool, error) {
	value, found, err := n.Mapping.Get(key)
	if !found {
		return nil, false, err
	}
	size := shownSize(value)
	n.size += size
	if err := cmp.Or(checkSize(n.size), charge(n.thread, size)); err != nil {
		callOf(n.thread).hidden = err
		return nil, false, err
	}
	return value, true, nil
}

func repeatedSize(sequence, times starlark.Value) float64 {
	if n, ok := times.(starlark.Int); ok && starlark.Len(sequence) > 0 {
		return ownSize(sequence) * float64(n.Float())
	}
	return 0
}

// ownSize is the bytes of a value, without those of the values that it refers to.
func ownSize(value starlark.Value) float64 {
	switch value := value.(type) {
	case starlark.String, starlark.Bytes:
		return float64(starlark.Len(value))
	case starlark.Int:
		if _, small := value.Int64(); !small {
			return float64(value.BigInt().BitLen()) * bytesPerStep // overstated, since arithmetic on it is slow
		}
	}
	return float64(max(starlark.Len(value), 0)) * elementBytes
}

// shownSize is about the bytes of a value as text, in which a part is repeated wherever it is used.
// It gives up once past the limit.
func shownSize(value starlark.Value) (size float64) {
	var add func(value starlark.Value, depth int)
	add = func(value starlark.Value, depth int) {
		if size += ownSize(value); depth > maxNesting {
			size += maxValueBytes + 1
		}
		var parts starlark.Iterable
		switch value := value.(type) {
		case *starlark.List, starlark.Tuple, *starlark.Set, *starlark.Dict:
			parts = value.(starlark.Iterable)
		default:
			return
		}
		dict, isDict := value.(*starlark.Dict)
		for part := range starlark.Elements(parts) {
			if size > maxValueBytes {
				return
			}
			if add(part, depth+1); isDict {
				entry, _, _ := dict.Get(part)
				add(entry, depth+1)
			}
		}
	}
	add(value, 0)
	return size
}

// A sizer bounds what a built-in will make of its receiver, if it has one, and its arguments.
type sizer func(receiver starlark.Value, a arguments) float64

func sized(builtin *starlark.Builtin, size sizer) *starlark.Builtin {
	return function(builtin.Name(), func(a arguments) (starlark.Value, error) {
		if err := charge(a.thread, size(builtin.Receiver(), a)); err != nil {
			return nil, err
		}
		return builtin.CallInternal(a.thread, a.positional, a.named)
	})
}

func argumentsShown(_ starlark.Value, a arguments) float64 {
	size := shownSize(a.positional)
	for _, pair := range a.named {
		size += shownSize(pair)
	}
	return size
}

func (a arguments) at(i int) starlark.Value {
	if i < len(a.positional) {
		return a.positional[i]
	}
	return starlark.None
}

func occurrences(in, of starlark.Value) float64 {
	if part, ok := starlark.AsString(of); ok {
		return float64(strings.Count(text(in), part))
	}
	return ownSize(in) / 8 // white space: about a word
}

func pieces(s starlark.Value, a arguments) float64   { return occurrences(s, a.at(0)) * elementBytes }
func elements(s starlark.Value, _ arguments) float64 { return ownSize(s) * elementBytes }

var methodSizes = map[string]sizer{
	"extend": func(list starlark.Value, a arguments) float64 {
		if total := ownSize(list) + ownSize(a.at(0)); total > maxValueBytes {
			return total
		}
		return ownSize(a.at(0))
	},
	"join": func(s starlark.Value, a arguments) float64 {
		return shownSize(a.at(0)) + ownSize(s)*ownSize(a.at(0))/elementBytes
	},
	"replace": func(s starlark.Value, a arguments) float64 {
		return ownSize(s) + occurrences(s, a.at(0))*ownSize(a.at(1))
	},
	"format": func(s starlark.Value, a arguments) float64 {
		return occurrences(s, starlark.String("{")) * argumentsShown(s, a)
	},
	"split": pieces, "rsplit": pieces,
	"splitlines": func(s starlark.Value, _ arguments) float64 {
		return occurrences(s, starlark.String("\n")) * elementBytes
	},
	"elems": elements, "elem_ords": elements, "codepoints": elements, "codepoint_ords": elements,
}

// A receiver stands to the left of one of the methodSizes.
type receiver struct{ starlark.HasAttrs }

func (r receiver) Attr(name string) (starlark.Value, error) {
	method, err := r.HasAttrs.Attr(name)
	if builtin, ok := method.(*starlark.Builtin); ok && builtin != nil {
		return sized(builtin, methodSizes[name]), nil
	}
	return method, err
}
