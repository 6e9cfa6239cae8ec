package links

import (
	"iter"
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
	if p.xhtml {
		for name := range attributeNamesIn(p.doc, link.attrs.start) {
			taken = taken || is(name.of(p.doc), string(blockedName))
		}
	}
	for name := range p.hrefNames(link) {
		edit := Edit{name.start, name.end, slices.Clip(blockedName)}
		if p.xhtml && (taken || len(dst) > first) {
			edit.Text = strconv.AppendInt(append(edit.Text, '-'), int64(edit.Start), 10)
		}
		if p.transcoded {
			p.toOriginal(&edit)
		}
		if len(dst) == first {
			dst = append(dst, edit)
			continue
		}
		// Duplicates join the first edit, so that a million of them make no million edits.
		joined := &dst[first]
		joined.Text = append(append(joined.Text, p.body[joined.End:edit.Start]...), edit.Text...)
		joined.End = edit.End
	}
	return dst
}

// hrefNames yields the name of each href in a link's tag, which it seldom needs to read again.
func (p *Page) hrefNames(link *Link) iter.Seq[span] {
	return func(yield func(span) bool) {
		if link.soleHref != (span{}) {
			yield(link.soleHref)
			return
		}
		for name := range attributeNamesIn(p.doc, link.attrs.start) {
			if a := attributeNamed(name.of(p.doc)); (a == atHref || a == atXLinkHref) && !yield(name) {
				return
			}
		}
	}
}

// attributeNamesIn yields the attribute names of the tag whose own name ends at pos.
func attributeNamesIn(doc []byte, pos int) iter.Seq[span] {
	return func(yield func(span) bool) {
		for {
			name, _, next := nextAttribute(doc, pos)
			if name.start == name.end || !yield(name) {
				return
			}
			pos = next
		}
	}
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
