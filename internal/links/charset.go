package links

import (
	"bytes"
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
)

// source is a body and its encoding: that of the BOM, else of the Content-Type, else of the first
// meta tag to name one, else of the XML declaration, else UTF-8 if valid, else windows-1252.
type source struct {
	body []byte
	// doc is what the scanner reads. In most encodings, GBK and Shift_JIS among them, the bytes
	// that delimit markup are never part of another character, and doc is the body itself.
	doc        []byte
	transcoded bool
	enc        encoding.Encoding // nil until declared or needed
	declared   bool              // no meta tag can change enc
	offsets    offsetMap
}

func (s *source) load(body []byte, contentType string) {
	*s = source{body: body, doc: body}
	var bom []byte // given more, the library would tokenize it
	if len(body) > 0 && body[0] >= utf8.RuneSelf {
		bom = body[:min(len(body), len("\uFEFF"))]
	}
	if _, name, certain := charset.DetermineEncoding(bom, contentType); certain {
		s.use(name)
	} else if !strings.Contains(strings.ToLower(contentType), "html") && !LooksLikeHTML(body[:min(len(body), 4096)]) {
		s.declared = true // a meta tag quoted in JSON or a script says nothing
	}
}

// use settles on the encoding with the given name, and reports whether there is such a one.
func (s *source) use(name string) bool {
	enc, err := htmlindex.Get(name)
	if err != nil || enc == encoding.Replacement {
		return false
	}
	s.enc, s.declared = enc, true
	if strings.HasPrefix(name, "utf-16") || name == "iso-2022-jp" {
		s.doc, s.transcoded = decodeAll(enc, s.body), true
	}
	return true
}

// declare takes the label in a meta tag, and reports whether what was read so far is now in doubt.
func (s *source) declare(label []byte) bool {
	if len(label) == 0 {
		return false
	}
	guess := s.enc
	return s.use(inlineEncodingName(label)) && (s.transcoded || guess != nil && guess != s.enc)
}

// inlineEncodingName returns the encoding for a label that was read as ASCII from the body itself.
func inlineEncodingName(label []byte) string {
	_, name := charset.Lookup(string(label))
	switch name {
	case "utf-16le", "utf-16be":
		return "utf-8"
	case "x-user-defined":
		return "windows-1252"
	}
	return name
}

var (
	contentCharset = regexp.MustCompile(`(?i)charset\s*=\s*["']?([^\s"';]+)`)
	xmlEncoding    = regexp.MustCompile(`^<\?xml[^>]*\sencoding\s*=\s*["']([^"']+)`)
)

// metaCharset returns the label in the current meta tag, if the page still lacks one.
func (p *Page) metaCharset() []byte {
	if p.declared {
		return nil
	}
	if is(p.tag.value(p.doc, atHTTPEquiv), "content-type") && !p.tag.has(atCharset) {
		return labelIn(p.tag.value(p.doc, atContent), contentCharset)
	}
	return p.tag.value(p.doc, atCharset)
}

func labelIn(text []byte, pattern *regexp.Regexp) []byte {
	if match := pattern.FindSubmatch(text[:min(len(text), 1024)]); match != nil {
		return match[1]
	}
	return nil
}

// encoding returns the body's encoding. A guess reads the whole body, so it waits until here.
func (s *source) encoding() encoding.Encoding {
	if s.enc != nil {
		return s.enc
	}
	if enc, err := htmlindex.Get(inlineEncodingName(labelIn(s.body, xmlEncoding))); err == nil && enc != encoding.Replacement {
		s.enc = enc
	} else if !isPlain(s.body) && utf8.Valid(s.body) {
		s.enc = unicode.UTF8
	} else {
		s.enc = charmap.Windows1252
	}
	return s.enc
}

// queryEncoding returns the encoding of the queries of the page's links, or nil for UTF-8.
func (s *source) queryEncoding() encoding.Encoding {
	enc := s.encoding()
	if name, _ := htmlindex.Name(enc); strings.HasPrefix(name, "utf-") {
		return nil
	}
	return enc
}

// toUTF8 decodes a part of doc, with U+FFFD for NUL and for invalid bytes.
func (s *source) toUTF8(part []byte) []byte {
	enc := s.encoding()
	if s.transcoded {
		enc = unicode.UTF8
	}
	if enc != unicode.UTF8 || !utf8.Valid(part) {
		part = decodeAll(enc, part)
	}
	if bytes.IndexByte(part, 0) >= 0 {
		part = bytes.ReplaceAll(part, []byte{0}, []byte("\uFFFD"))
	}
	return part
}

func decodeAll(enc encoding.Encoding, b []byte) []byte {
	text, _ := enc.NewDecoder().Bytes(b) // decoders replace bad input rather than fail
	return text
}

var errCharsetFound = errors.New("charset found")

// Decode returns a text body in UTF-8, without a BOM. It picks the encoding as Scan does.
func Decode(body []byte, contentType string) string {
	var p Page
	if p.load(body, contentType); !p.declared {
		p.walk(func(name element, _ bool) {
			if name == elMeta {
				if p.declare(p.metaCharset()); p.declared {
					p.stop = errCharsetFound
				}
			}
		})
	}
	text := p.doc
	if !p.transcoded {
		text = decodeAll(p.encoding(), body)
	}
	return strings.TrimPrefix(string(text), "\uFEFF")
}
