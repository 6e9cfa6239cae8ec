package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/spidergate/spidergate/internal/suggest"
)

var kindNames = map[reflect.Kind]string{reflect.String: "text in double quotes", reflect.Int: "a whole number",
	reflect.Int64: "a whole number", reflect.Float64: "a number of seconds", reflect.Slice: "a list",
	reflect.Bool: "true or false", reflect.Map: "an object", reflect.Struct: "an object"}

var trailingComma = regexp.MustCompile(`^,\s*[]}]`)

// A value is kept out of errors, and so out of logs, if it may be or hold a secret.
var (
	secretKey   = regexp.MustCompile(`^admin$|^crawls\.[^.]*$|(password|token)$`)
	secretValue = regexp.MustCompile(`@|password|token`)
)

func describeJSONError(err error, text []byte) error {
	dotted := func(pointer jsontext.Pointer) string { return strings.Join(slices.Collect(pointer.Tokens()), ".") }
	if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		before := text[:min(int(bad.ByteOffset), len(text))]
		line, column := bytes.Count(before, []byte("\n"))+1, len(before)-bytes.LastIndexByte(before, '\n')
		if errors.Is(bad.Err, jsontext.ErrDuplicateName) {
			return fmt.Errorf("line %d: %s is given twice; keep one", line, dotted(bad.JSONPointer))
		}
		cause := bad.Err.Error()
		switch rest := bytes.TrimSpace(text[len(before):]); {
		case len(bytes.TrimSpace(text)) == 0:
			return errors.New("the file is empty, and JSON needs at least {}")
		case bytes.HasPrefix(rest, []byte("/")), bytes.HasPrefix(rest, []byte("#")):
			cause = "JSON has no comments"
		case trailingComma.Match(rest):
			cause = "remove the comma after the last entry"
		}
		return fmt.Errorf("line %d, column %d: not valid JSON: %s", line, column, cause)
	}
	bad, ok := errors.AsType[*json.SemanticError](err)
	switch {
	case !ok:
		return err
	case errors.Is(bad.Err, json.ErrUnknownName):
		keys := map[string]bool{}
		for field := range bad.GoType.Fields() {
			if field.IsExported() {
				key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
				keys[key] = true
			}
		}
		name := bad.JSONPointer.LastToken()
		if keys["settings"] && name == strings.ToUpper(name) {
			return fmt.Errorf(`%s: unknown key; settings go under "settings"`, dotted(bad.JSONPointer))
		}
		return fmt.Errorf("%s: %w", dotted(bad.JSONPointer), suggest.Unknown("key", name, maps.Keys(keys)))
	}
	got, _ := jsontext.NewDecoder(bytes.NewReader(text[min(int(bad.ByteOffset), len(text)):])).ReadValue()
	path := cmp.Or(dotted(bad.JSONPointer), "the top level")
	if secretKey.MatchString(path) || secretValue.Match(got) {
		got = jsontext.Value("something else")
	}
	return fmt.Errorf("%s: got %.60s, want %s", path, got, kindNames[bad.GoType.Kind()])
}
