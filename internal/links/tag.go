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
	name string
	id   attribute
}

// attributeSlots is attributeNames under a hash that has no collisions among them.
var attributeSlots = func() (slots [256]namedAttribute) {
	for name, id := range attributeNames {
		slots[attributeSlot([]byte(name))] = namedAttribute{name, id}
	}
	return slots
}()

func attributeSlot(name []byte) uint8 {
	return (name[0] & 31) + (name[len(name)/2] & 31) + uint8(len(name))*16
}

func attributeNamed(name []byte) attribute {
	if slot := &attributeSlots[attributeSlot(name)]; string(name) == slot.name || is(name, slot.name) {
		return slot.id
	}
	return atOther
}

// tag is a start tag.
type tag struct {
	name        span
	end         int
	selfClosing bool
	present     uint32 // a bit for each attribute
	values      [attributeCount]span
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
	t.present = 0
	for pos := t.name.end; ; {
		name, value, next := nextAttribute(doc, pos)
		if name.start == name.end {
			t.end = next
			t.selfClosing = name.start > pos && doc[name.start-1] == '/'
			return name.start < len(doc)
		}
		if a := attributeNamed(name.of(doc)); !t.has(a) {
			t.present |= 1 << a
			t.values[a] = value
		}
		pos = next
	}
}

// nextAttribute reads on from pos inside a tag. When no attribute is left, name is an empty span
// at the '>' or at the end of the document, and next is the end of the tag.
func nextAttribute(doc []byte, pos int) (name, value span, next int) {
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
