package links

import (
	"slices"
	"strconv"

	"golang.org/x/text/encoding"
)

// Edit replaces body[Start:End] with Text, which is shared and must not be changed.
type Edit struct {
	Start, End int
	Text       []byte
}

var blockedName = []byte("data-blocked")

// Block appends the edits that rename the href of Links[i], and any duplicate of it, to
// data-blocked. They ascend, and are in the offsets and encoding of the body given to Scan.
// Only an Anchor has any. Calls are cheapest in ascending order of i.
//
// XHTML forbids two attributes of one name, so there a name that is taken gets a number added.
func (p *Page) Block(dst []Edit, i int) []Edit {
	link := &p.Links[i]
	if link.Kind != Anchor {
		return dst
	}
	first, taken := len(dst), false
	for pos := link.attrs.start; ; {
		name, _, next := nextAttribute(p.doc, pos)
		if name.start == name.end {
			break
		}
		if a := attributeNamed(name.of(p.doc)); a == atHref || a == atXLinkHref {
			dst = append(dst, Edit{name.start, name.end, blockedName})
		}
		taken = taken || p.xhtml && is(name.of(p.doc), string(blockedName))
		pos = next
	}
	for j := first; j < len(dst); j++ {
		edit := &dst[j]
		if p.xhtml && (taken || j > first) {
			edit.Text = strconv.AppendInt(slices.Concat(blockedName, []byte("-")), int64(edit.Start), 10)
		}
		if p.transcoded {
			p.toOriginal(edit)
		}
	}
	return dst
}

// toOriginal turns an edit of a transcoded document into one of the body.
func (s *source) toOriginal(edit *Edit) {
	edit.Start, edit.End = s.bodyOffset(edit.Start), s.bodyOffset(edit.End)
	const escape, escapeLength = 0x1b, 3
	for s.body[edit.End-escapeLength] == escape { // an ISO-2022-JP shift after the name stays
		edit.End -= escapeLength
	}
	edit.Text, _ = s.enc.NewEncoder().Bytes(edit.Text) // every encoding has ASCII
}

// offsetMap is a place in both a body and its transcoded document.
type offsetMap struct {
	decoder   *encoding.Decoder
	body, doc int
	scratch   []byte
}

// bodyOffset finds an offset of doc in the body, by decoding again from the last one asked for.
func (s *source) bodyOffset(offset int) int {
	m := &s.offsets
	if m.decoder == nil || offset < m.doc {
		*m = offsetMap{decoder: s.enc.NewDecoder(), scratch: make([]byte, 4096)}
	}
	for m.doc < offset {
		// The decoder stops, with an error, when the room given to it is full.
		written, read, _ := m.decoder.Transform(m.scratch[:min(len(m.scratch), offset-m.doc)], s.body[m.body:], true)
		if written == 0 {
			break
		}
		m.doc, m.body = m.doc+written, m.body+read
	}
	return m.body
}
