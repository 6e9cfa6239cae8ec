package links

import (
	"bytes"
	"slices"

	"golang.org/x/text/encoding/unicode"
)

// LooksLikeHTML reports whether a body without a telling Content-Type is HTML, given its first
// few kilobytes. After any BOM, comments and XML prolog, the first tag must be one of HTML's.
// Outside XML, junk such as a server's warning may come first, if a doctype or an html tag follows
// and the junk does not read as code or data.
func LooksLikeHTML(prefix []byte) bool {
	if bytes.HasPrefix(prefix, []byte("\xff\xfe")) || bytes.HasPrefix(prefix, []byte("\xfe\xff")) {
		prefix = decodeAll(unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM), prefix)
	}
	doc := bytes.TrimLeft(prefix, spaces+"\x00\uFEFF")
	pos := 0
	for opensComment(doc, pos) || startsWith(doc[pos:], "<?") {
		pos = skipSpace(doc, nonTagEnd(doc, pos))
	}
	if pos == len(doc) {
		return opensComment(doc, 0)
	}
	if doc[pos] == '<' && (opensDocument(doc[pos:]) || opensCommonTag(doc, pos)) {
		return true
	}
	if startsWith(doc, "<?xml") {
		return false
	}
	for ; pos < len(doc); pos++ {
		switch c := doc[pos]; {
		case c < ' ' && !isSpace(c), c == '{', c == '`', c == '<' && startsWith(doc[pos:], "<![cdata["):
			return false
		case c == '<' && opensDocument(doc[pos:]):
			return !endsInCode(doc[:pos])
		}
	}
	return false
}

func opensDocument(markup []byte) bool {
	if startsWith(markup, "<!doctype") {
		return startsWith(markup[skipSpace(markup, len("<!doctype")):], "html")
	}
	return hasTagName(markup, 1, []byte("html")) || hasTagName(markup, 1, []byte("head"))
}

var commonTags = []string{
	"a", "article", "b", "base", "blockquote", "body", "br", "center", "div", "dl", "em", "font",
	"footer", "form", "frameset", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "i", "iframe",
	"img", "li", "link", "main", "meta", "nav", "noscript", "ol", "p", "pre", "script", "section",
	"span", "strong", "style", "table", "td", "title", "tr", "ul",
}

func opensCommonTag(doc []byte, pos int) bool {
	name := doc[pos+1 : tagNameEnd(doc, pos+1)]
	return slices.ContainsFunc(commonTags, func(tag string) bool { return is(name, tag) })
}

// endsInCode reports whether text stops inside a string literal or a code comment.
func endsInCode(text []byte) bool {
	line := bytes.TrimSpace(text[bytes.LastIndexByte(text, '\n')+1:])
	return bytes.Count(line, []byte(`"`))%2 == 1 || bytes.Count(line, []byte(`'`))%2 == 1 ||
		bytes.HasPrefix(line, []byte("//")) ||
		bytes.LastIndex(text, []byte("/*")) > bytes.LastIndex(text, []byte("*/"))
}
