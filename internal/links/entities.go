package links

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/net/html"
)

// entityDecoder decodes character references as in an attribute value, where "&copy=1" is literal.
// The library exports only the rules for text, so it is asked about one reference at a time.
type entityDecoder struct {
	buf   []byte
	known map[string]string // the library's answers, which cost an allocation each
}

const (
	maxKnownEntities = 1024
	maxEntityLength  = len("&CounterClockwiseContourIntegral;")
)

// decode returns value decoded, valid until the next call. A bare entity is a named one without
// its semicolon: withBare says whether to decode those, and sawBare whether there was one.
func (d *entityDecoder) decode(value []byte, withBare bool) (decoded []byte, sawBare bool) {
	pos := bytes.IndexByte(value, '&')
	if pos < 0 {
		return value, false
	}
	d.buf = append(d.buf[:0], value[:pos]...)
	for pos < len(value) {
		end := referenceEnd(value, pos)
		reference := value[pos:end]
		bare := len(reference) > 1 && reference[1] != '#' && value[end-1] != ';'
		var text string
		if !bare || end == len(value) || value[end] != '=' {
			text = d.lookUp(reference)
		}
		sawBare = sawBare || bare && text != ""
		if text != "" && (withBare || !bare) {
			d.buf, pos = append(d.buf, text...), end
		}
		next := indexFrom(value, end, '&')
		d.buf, pos = append(d.buf, value[pos:next]...), next
	}
	return d.buf, sawBare
}

// referenceEnd returns the end of what may be a reference at the '&' at pos.
func referenceEnd(value []byte, pos int) int {
	letters := byte(26) // how much of the alphabet may appear
	if pos++; pos < len(value) && value[pos] == '#' {
		letters = 0
		if pos++; pos < len(value) && value[pos]|0x20 == 'x' {
			letters = 6
			pos++
		}
	}
	for pos < len(value) && (isDigit(value[pos]) || (value[pos]|0x20)-'a' < letters) {
		pos++
	}
	if pos < len(value) && value[pos] == ';' {
		pos++
	}
	return pos
}

// lookUp returns what the whole of reference stands for, or "".
func (d *entityDecoder) lookUp(reference []byte) string {
	if string(reference) == "&amp;" {
		return "&"
	}
	if len(reference) < len("&lt") {
		return ""
	}
	text, ok := d.known[string(reference)]
	if ok {
		return text
	}
	text = html.UnescapeString(string(reference))
	// More characters than one reference can stand for mean a match of a prefix, or none.
	if n := utf8.RuneCountInString(text); n > 2 || n == 2 && reference[len(reference)-1] != ';' {
		text = ""
	}
	if len(reference) <= maxEntityLength {
		if d.known == nil || len(d.known) == maxKnownEntities {
			d.known = map[string]string{}
		}
		d.known[string(reference)] = text
	}
	return text
}
