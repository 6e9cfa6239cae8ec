package links

import (
	"strings"

	"golang.org/x/net/html"
)

// maxTextBytes is how much of the page's text an a element yields: an unclosed one has no end.
const maxTextBytes = 4096

// Text returns the text of the a element of Links[i] in UTF-8, without tags or scripts, with
// entities decoded and white space collapsed. Other elements have none.
func (p *Page) Text(i int) string {
	if !p.Links[i].hasText {
		return ""
	}
	// Stopping at the next anchor means that no byte is read for two links.
	doc := p.doc
	for j := i + 1; j < len(p.Links); j++ {
		if p.Links[j].hasText {
			doc = doc[:p.Links[j].attrs.start-len("<a")]
			break
		}
	}
	var text []byte
	for pos := p.Links[i].attrs.end; pos < len(doc) && len(text) < maxTextBytes; {
		next := indexFrom(doc, pos, '<')
		if start := skipSpace(doc, pos); start > pos {
			text, pos = append(text, ' '), start
		}
		text = append(text, doc[pos:min(next, pos+maxTextBytes-len(text))]...)
		if pos = p.markupEnd(doc, next); pos == next+1 {
			text = append(text, '<')
		}
	}
	if !isPlain(text) {
		text = p.toUTF8(text)
	}
	isSeparator := func(r rune) bool { return strings.ContainsRune(spaces, r) }
	return strings.Join(strings.FieldsFunc(html.UnescapeString(string(text)), isSeparator), " ")
}

// markupEnd returns where an anchor's text resumes after the '<' at pos, or len(doc) if it is over.
func (p *Page) markupEnd(doc []byte, pos int) int {
	start := pos + 1
	if opensEndTag(doc, pos) {
		start++
	} else if !opensStartTag(doc, pos) {
		return nonTagEnd(doc, pos)
	}
	t := tag{name: span{start, tagNameEnd(doc, start)}}
	name := elementNamed(t.name.of(doc))
	if name == elA || !t.readAttributes(doc) {
		return len(doc)
	}
	if opensEndTag(doc, pos) || t.selfClosing {
		return t.end
	}
	return contentEnd(doc, t.end, name, t.name.of(doc))
}
