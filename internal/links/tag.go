package links

// attribute names an attribute that matters to links.
type attribute uint8

const (
	atOther attribute = iota
	atCharset
	atContent
	atData
	atEncoding
	atFontStyle // color, face or size
	atHref
	atHTTPEquiv
	atImageSrcset
	atName
	atPoster
	atReferrerPolicy
	atRel
	atSrc
	atSrcset
	atType
	atXLinkHref
	attributeCount
)

var attributeNames = map[string]attribute{
	"charset": atCharset, "color": atFontStyle, "content": atContent, "data": atData,
	"encoding": atEncoding, "face": atFontStyle, "href": atHref, "http-equiv": atHTTPEquiv,
	"imagesrcset": atImageSrcset, "name": atName, "poster": atPoster,
	"referrerpolicy": atReferrerPolicy, "rel": atRel, "size": atFontStyle, "src": atSrc,
	"srcset": atSrcset, "type": atType, "xlink:href": atXLinkHref,
}

type namedAttribute struct {
	name   string
	folded uint64
	id     attribute
}

// attributeSlots is attributeNames under a hash that has no collisions among them.
var attributeSlots = func() (slots [64]namedAttribute) {
	for name, id := range attributeNames {
		folded := foldStart([]byte(name))
		slots[attributeSlot(folded)] = namedAttribute{name, folded, id}
	}
	return slots
}()

// attributeSlot's multiplier was found by trying random ones. If a new name collides, a test says so.
func attributeSlot(folded uint64) uint64 { return folded * 0xc2ce6f447ed4d57b >> 58 }

func attributeNamed(name []byte) attribute {
	folded := foldStart(name)
	slot := &attributeSlots[attributeSlot(folded)]
	if folded != slot.folded || len(name) >= 8 && !is(name, slot.name) {
		return atOther
	}
	return slot.id
}

// tag is a start tag.
type tag struct {
	name        span
	end         int
	selfClosing bool
	present     uint32 // a bit for each attribute
	values      [attributeCount]span
	hrefs       int  // how many attributes are href or xlink:href
	hrefName    span // of the last
}

func (t *tag) has(a attribute) bool { return t.present&(1<<a) != 0 }

// value returns an attribute as written, or nothing.
func (t *tag) value(doc []byte, a attribute) []byte {
	if !t.has(a) {
		return nil
	}
	return t.values[a].of(doc)
}

// readAttributes reads the rest of the tag after its name. The first of duplicates counts.
// It returns false if the document ends first, which voids the tag.
func (t *tag) readAttributes(doc []byte) bool {
	t.present, t.hrefs = 0, 0
	for pos := t.name.end; ; {
		if pos < len(doc) && doc[pos] == '>' {
			t.end, t.selfClosing = pos+1, false
			return true
		}
		name, value, next := nextAttribute(doc, pos)
		if name.start == name.end {
			t.end = next
			t.selfClosing = name.start > pos && doc[name.start-1] == '/'
			return name.start < len(doc)
		}
		a := attributeNamed(name.of(doc))
		if a == atHref || a == atXLinkHref {
			t.hrefs, t.hrefName = t.hrefs+1, name
		}
		if a != atOther && !t.has(a) {
			t.present |= 1 << a
			t.values[a] = value
		}
		pos = next
	}
}

// nextAttribute reads on from pos inside a tag. When no attribute is left, name is an empty span
// at the '>' or at the end of the document, and next is the end of the tag.
func nextAttribute(doc []byte, pos int) (name, value span, next int) {
	if pos+len(` 12345678="`) <= len(doc) && doc[pos] == ' ' { // the usual form needs no loop
		end := pos + 1 + countLetterLike(doc[pos+1:])
		if end > pos+1 && string(doc[end:end+2]) == `="` {
			closed := indexFrom(doc, end+2, '"')
			return span{pos + 1, end}, span{end + 2, closed}, min(closed+1, len(doc))
		}
	}
	for ; pos < len(doc) && classes[doc[pos]]&endsTagName != 0; pos++ {
		if doc[pos] == '>' {
			return span{pos, pos}, span{}, pos + 1
		}
	}
	if pos == len(doc) {
		return span{pos, pos}, span{}, pos
	}
	name = span{pos, indexClass(doc, pos+1, endsAttributeName)} // a name may begin with '='
	if pos = skipSpace(doc, name.end); pos == len(doc) || doc[pos] != '=' {
		return name, span{}, pos
	}
	if pos = skipSpace(doc, pos+1); pos < len(doc) && (doc[pos] == '"' || doc[pos] == '\'') {
		end := indexFrom(doc, pos+1, doc[pos])
		return name, span{pos + 1, end}, min(end+1, len(doc))
	}
	end := indexClass(doc, pos, endsUnquotedValue)
	return name, span{pos, end}, end
}

func tagNameEnd(doc []byte, pos int) int { return indexClass(doc, pos, endsTagName) }

// tagEnd returns the end of the tag whose name ends at pos.
func tagEnd(doc []byte, pos int) int {
	for {
		name, _, next := nextAttribute(doc, pos)
		if name.start == name.end {
			return next
		}
		pos = next
	}
}
