package script

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.starlark.net/syntax"
)

var keywordHints = map[string]string{
	"yield":        "Starlark has no yield: collect a list and return it",
	"raise":        `Starlark has no raise: call fail("why"), or return NotConfigured`,
	"class":        "Starlark has no classes: write the hooks at the top level",
	"import":       "Starlark has no import: json, re, Request and the like are there already",
	"try":          "Starlark has no try: test first",
	"is":           "Starlark has no is: write == None",
	"global":       "Starlark has no global: set self.name in from_crawler",
	"@classmethod": "Starlark has no decorators: leave the line out",
	"async":        "Starlark has no async: write a plain def or for",
}

var fString = regexp.MustCompile(`(?i)\b(r?f|fr)["']`)

const noInstance = "there is no class to call: set self.name in from_crawler, and return nothing"

// messageHints are by a part of Starlark's own message.
var messageHints = [][2]string{
	{"got for, want", "Starlark has no generator expressions: write a list, as in any([x for x in y])"},
	{"undefined: cls", noInstance},
	{"invalid call of non-function (self)", noInstance},
	{"Stats has no .set_value", "stats add up over hooks and proxies: use inc_value or max_value"},
	{"Stats has no .min_value", "use inc_value or max_value"},
	{"Stats has no .get_", "a script cannot read stats: count with inc_value, and read them from the admin API"},
	{"bytes has no .", "str(value) makes text of bytes, and a header asked for by a text name is text"},
	{"string has no .decode", "it is text already"},
}

// withHint adds the remedy to an error that comes of writing Python.
func withHint(err error) error {
	for _, hint := range messageHints {
		if strings.Contains(err.Error(), hint[0]) {
			return fmt.Errorf("%w; %s", err, hint[1])
		}
	}
	return err
}

// withSyntaxHint is withHint for a syntax error, whose line may tell more than its message.
func withSyntaxHint(err error, source string) error {
	bad, ok := errors.AsType[syntax.Error](err)
	if lines := strings.Split(source, "\n"); ok && bad.Pos.Line > 0 && int(bad.Pos.Line) <= len(lines) {
		line := lines[bad.Pos.Line-1]
		if strings.HasPrefix(bad.Msg, "got string literal") && fString.MatchString(line) {
			return fmt.Errorf(`%w; Starlark has no f-strings: write "%%s" %% x or "{}".format(x)`, err)
		}
		for word := range strings.FieldsSeq(strings.ReplaceAll(line, ":", " ")) {
			if hint := keywordHints[word]; hint != "" {
				return fmt.Errorf("%w; %s", err, hint)
			}
		}
	}
	return withHint(err)
}
