package script

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/andybalholm/cascadia"
	"golang.org/x/net/html"
)

// A query is a list of CSS selectors, each perhaps with one of parsel's pseudo-elements.
type query []queryPart

type queryPart struct {
	elements  cascadia.Matcher
	text      bool   // ::text
	attribute string // ::attr(name)
}

var pseudoElement = regexp.MustCompile(`(?s)^(.*)::(?:text|attr\(\s*["']?([^\s"')]+)["']?\s*\))$`)

func compileQuery(source string) (q query, err error) {
	for _, written := range splitAtCommas(source) {
		var part queryPart
		written = strings.TrimSpace(written)
		if found := pseudoElement.FindStringSubmatch(written); found != nil {
			written, part.text, part.attribute = found[1], found[2] == "", found[2]
			// To parsel, "p ::text" and "p *::text" are the text of p and of all that is in it.
			switch outer := strings.TrimSpace(strings.TrimSuffix(written, " *")); {
			case outer == "":
				written = "*"
			case strings.ContainsAny(outer[len(outer)-1:], ">+~"):
				written = outer + " *"
			case outer != written:
				written = outer + "," + outer + " *"
			}
		}
		if part.elements, err = cascadia.ParseGroup(written); err != nil {
			return nil, fmt.Errorf("css: %.200q: %w", source, err)
		}
		q = append(q, part)
	}
	return q, nil
}

// splitAtCommas splits a selector list, leaving the commas in brackets and strings.
func splitAtCommas(source string) (parts []string) {
	var quote byte
	depth, start := 0, 0
	for i := 0; i < len(source); i++ {
		switch c := source[i]; {
		case c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == '(' || c == '[':
			depth++
		case c == ')' || c == ']':
			depth--
		case c == ',' && depth == 0:
			parts, start = append(parts, source[start:i]), i+1
		}
	}
	return append(parts, source[start:])
}

// find appends what the query selects in scope, itself included, in document order. It also returns
// how many nodes it looked at.
func (q query) find(scope *html.Node, found selectors) (_ selectors, visited int) {
	// Cut off from its surroundings, so that "div a" means a div within the scope, as in parsel.
	parent, previous := scope.Parent, scope.PrevSibling
	scope.Parent, scope.PrevSibling = nil, nil
	defer func() { scope.Parent, scope.PrevSibling = parent, previous }()

	visit := func(node *html.Node) {
		visited++
		first := len(found)
		for _, part := range q {
			if one, ok := part.pick(node); ok && (len(found) == first || *found[len(found)-1] != one) {
				found = append(found, new(one))
			}
		}
	}
	visit(scope)
	for node := range scope.Descendants() {
		visit(node)
	}
	return found, visited
}

func (p *queryPart) pick(node *html.Node) (selector, bool) {
	switch {
	case p.text:
		return selector{text: node.Data}, node.Type == html.TextNode && p.elements.Match(node.Parent)
	case node.Type != html.ElementNode || !p.elements.Match(node):
		return selector{}, false
	case p.attribute != "":
		value, ok := attribute(node, p.attribute)
		return selector{text: value}, ok
	}
	return selector{node: node}, true
}

func attribute(node *html.Node, name string) (string, bool) {
	for _, attr := range node.Attr {
		if strings.EqualFold(attr.Key, name) {
			return attr.Val, true
		}
	}
	return "", false
}
