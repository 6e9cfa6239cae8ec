package links

import "bytes"

// foreignStack holds the open elements from the outermost svg or math inward. It is all the tree
// that the scanner keeps: in there, title, style and script hold markup and CDATA is text.
type foreignStack []openElement

type openElement struct {
	name      span
	namespace namespace
	holds     content
}

type namespace uint8

const (
	nsHTML namespace = iota
	nsSVG
	nsMath
)

// content says which of an element's children are HTML.
type content uint8

const (
	holdsForeign    content = iota
	holdsHTML               // an HTML element or an HTML integration point
	holdsMathText           // all but mglyph and malignmark
	holdsAnnotation         // none, but an svg child is SVG
)

// These bound the memory for deep nesting and the time for a stray end tag.
const (
	maxOpenElements = 512
	maxImpliedEnds  = 32
)

func (s foreignStack) inForeignElement() bool {
	return len(s) > 0 && s[len(s)-1].namespace != nsHTML
}

// start takes note of a start tag and reports whether its element is foreign.
func (s *foreignStack) start(doc []byte, t *tag, el element) bool {
	var folded keyword
	name := folded.fold(t.name.of(doc))
	ns := s.inherited(name)
	if ns != nsHTML && breaksOut(name, t) {
		for len(*s) > 0 && s.inherited(name) != nsHTML {
			*s = (*s)[:len(*s)-1]
		}
		ns = nsHTML
	}
	if ns == nsHTML {
		switch {
		case el == elSVG:
			ns = nsSVG
		case el == elMath:
			ns = nsMath
		case len(*s) == 0 || isLeaf(name, el):
			return false
		}
	}
	if (ns == nsHTML || !t.selfClosing) && len(*s) < maxOpenElements {
		*s = append(*s, openElement{t.name, ns, contentOf(ns, name, t.value(doc, atEncoding))})
	}
	return ns != nsHTML
}

// inherited returns the namespace that the current element gives to a child.
func (s foreignStack) inherited(child []byte) namespace {
	if len(s) == 0 {
		return nsHTML
	}
	parent := s[len(s)-1]
	switch {
	case parent.holds == holdsHTML,
		parent.holds == holdsMathText && string(child) != "mglyph" && string(child) != "malignmark",
		parent.holds == holdsAnnotation && string(child) == "svg":
		return nsHTML
	}
	return parent.namespace
}

// close takes note of an end tag. One that matches nothing here may close an HTML ancestor, which
// only a tree could tell. Ignoring it reads more as markup, and so finds more links.
func (s *foreignStack) close(doc []byte, name span) {
	for i := len(*s) - 1; i >= max(0, len(*s)-maxImpliedEnds); i-- {
		open := (*s)[i].name
		if open.end-open.start == name.end-name.start && bytes.EqualFold(open.of(doc), name.of(doc)) {
			*s = (*s)[:i]
			return
		}
	}
}

func contentOf(ns namespace, name, encoding []byte) content {
	switch ns {
	case nsHTML:
		return holdsHTML
	case nsSVG:
		switch string(name) {
		case "desc", "foreignobject", "title":
			return holdsHTML
		}
	case nsMath:
		switch string(name) {
		case "mi", "mn", "mo", "ms", "mtext":
			return holdsMathText
		case "annotation-xml":
			if is(encoding, "text/html") || is(encoding, "application/xhtml+xml") {
				return holdsHTML
			}
			return holdsAnnotation
		}
	}
	return holdsForeign
}

// isLeaf reports whether the scanner will see no end tag for an HTML element.
func isLeaf(name []byte, el element) bool {
	switch string(name) {
	case "area", "base", "br", "col", "embed", "frame", "hr", "image", "img", "input", "link",
		"meta", "param", "source", "track", "wbr":
		return true
	}
	return el == elScript || el == elRawText || el == elIframe
}

// breaksOut reports whether a start tag closes the foreign elements around it.
func breaksOut(name []byte, t *tag) bool {
	switch string(name) {
	case "b", "big", "blockquote", "body", "br", "center", "code", "dd", "div", "dl", "dt", "em",
		"embed", "h1", "h2", "h3", "h4", "h5", "h6", "head", "hr", "i", "img", "li", "listing",
		"menu", "meta", "nobr", "ol", "p", "pre", "ruby", "s", "small", "span", "strike", "strong",
		"sub", "sup", "table", "tt", "u", "ul", "var":
		return true
	case "font":
		return t.has(atFontStyle)
	}
	return false
}
