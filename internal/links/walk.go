package links

import "bytes"

// walk calls visit for each start tag that can matter to links, with p.tag filled in, until the
// document ends or visit sets p.stop. foreign says that the element belongs to SVG or MathML.
func (p *Page) walk(visit func(name element, foreign bool)) {
	doc := p.doc
	p.stop, p.open = nil, p.open[:0]
	var skip skipper
	readUntil := -1 // no skipping up to here
	for pos := 0; pos < len(doc) && p.stop == nil; {
		if pos > readUntil && len(p.open) == 0 {
			next, certain := skip.toCandidate(doc, pos)
			if certain {
				pos = next
			} else {
				readUntil = next
			}
		}
		if pos < len(doc) && doc[pos] != '<' {
			pos = indexFrom(doc, pos, '<')
		}
		switch {
		case opensStartTag(doc, pos):
			pos = p.startTag(pos, visit)
		case opensEndTag(doc, pos):
			name := span{pos + 2, tagNameEnd(doc, pos+2)}
			p.open.close(doc, name)
			pos = tagEnd(doc, name.end)
		case p.open.inForeignElement() && bytes.HasPrefix(doc[pos:], []byte("<![CDATA[")):
			pos = after(doc, pos, "]]>")
		default:
			pos = nonTagEnd(doc, pos)
		}
	}
}

// startTag handles the tag at pos and returns where markup resumes.
func (p *Page) startTag(pos int, visit func(element, bool)) int {
	doc, t := p.doc, &p.tag
	t.name = span{pos + 1, tagNameEnd(doc, pos+1)}
	name := elementNamed(t.name.of(doc))
	if name == elOther && len(p.open) == 0 {
		return tagEnd(doc, t.name.end)
	}
	if !t.readAttributes(doc) {
		return len(doc)
	}
	foreign := (len(p.open) > 0 || name == elSVG || name == elMath) && p.open.start(doc, t, name)
	visit(name, foreign)
	if foreign || p.xhtml && t.selfClosing {
		return t.end
	}
	return contentEnd(doc, t.end, name, t.name.of(doc))
}

// contentEnd skips what follows an HTML start tag at pos, if that is text that can hold no tags.
func contentEnd(doc []byte, pos int, name element, spelled []byte) int {
	switch name {
	case elScript:
		return scriptEnd(doc, pos)
	case elRawText, elIframe:
		return rawTextEnd(doc, pos, spelled)
	case elPlaintext:
		return len(doc)
	}
	return pos
}

func opensStartTag(doc []byte, pos int) bool {
	return pos+1 < len(doc) && isLetter(doc[pos+1])
}

func opensEndTag(doc []byte, pos int) bool {
	return pos+2 < len(doc) && doc[pos+1] == '/' && isLetter(doc[pos+2])
}

// nonTagEnd returns the end of the comment, doctype or lone '<' at pos.
func nonTagEnd(doc []byte, pos int) int {
	if pos+1 >= len(doc) {
		return len(doc)
	}
	if opensComment(doc, pos) {
		return commentEnd(doc, pos+len("<!--"))
	}
	if c := doc[pos+1]; c == '!' || c == '?' || c == '/' {
		return after(doc, pos, ">")
	}
	return pos + 1
}

func opensComment(doc []byte, pos int) bool {
	return bytes.HasPrefix(doc[pos:], []byte("<!--"))
}

func commentEnd(doc []byte, start int) int {
	for pos := start; ; pos++ {
		if pos = indexFrom(doc, pos, '>'); pos == len(doc) {
			return pos
		}
		// The opening dashes count in "<!-->", but not in "<!--!>".
		if string(doc[pos-2:pos]) == "--" || pos-3 >= start && string(doc[pos-3:pos]) == "--!" {
			return pos + 1
		}
	}
}

// rawTextEnd returns the end of the first end tag of the given name.
func rawTextEnd(doc []byte, pos int, name []byte) int {
	for ; ; pos++ {
		if pos = indexFrom(doc, pos, '<'); pos == len(doc) {
			return pos
		}
		if opensEndTag(doc, pos) && hasTagName(doc, pos+2, name) {
			return tagEnd(doc, pos+2+len(name))
		}
	}
}

// scriptEnd returns the end of a script's end tag. Between "<!--" and "-->", a nested <script>
// takes the next </script> for itself.
func scriptEnd(doc []byte, pos int) int {
	script := []byte("script")
	var escaped, nested bool
	for {
		from := pos
		if pos = indexFrom(doc, pos, '<'); pos+2 >= len(doc) {
			return len(doc)
		}
		if escaped && bytes.Contains(doc[from:pos], []byte("-->")) {
			escaped, nested = false, false
		}
		switch c := doc[pos+1]; {
		case c == '/':
			if hasTagName(doc, pos+2, script) {
				if !nested {
					return tagEnd(doc, pos+len("</script"))
				}
				nested = false
			}
		case !escaped:
			escaped = c == '!' && opensComment(doc, pos)
		case !nested:
			// The standard stays escaped after a '<' that opens no tag. x/net/html does not,
			// which ends the script sooner and so shows more links.
			escaped, nested = isLetter(c), hasTagName(doc, pos+1, script)
		}
		pos++
	}
}

// hasTagName reports whether the tag name at pos is name, which is all letters.
func hasTagName(doc []byte, pos int, name []byte) bool {
	end := pos + len(name)
	if end >= len(doc) || classes[doc[end]]&endsTagName == 0 {
		return false
	}
	for i, c := range name {
		if doc[pos+i]|0x20 != c|0x20 {
			return false
		}
	}
	return true
}
