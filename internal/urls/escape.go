package urls

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
)

// class is a set of facts about a byte, or about any of the bytes of a string.
type class uint8

const (
	escapedInPath class = 1 << iota
	escapedInQuery
	escapedInKey
	reserved // anything but a letter, a digit or one of -._~
	capital
	backslash
	tabOrNewline
	nonASCII
)

var classes = func() (table [256]class) {
	const unreserved = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~"
	for i := range table {
		in := func(set string) bool { return strings.IndexByte(set, byte(i)) >= 0 }
		invisible := i <= ' ' || i > '~'
		for c, holds := range map[class]bool{
			escapedInPath:  invisible || in("\"#<>?`{}"),
			escapedInQuery: invisible || in(`"#<>'`),
			escapedInKey:   !in(unreserved + "/?:@!$&()*+,;="),
			reserved:       !in(unreserved),
			capital:        'A' <= i && i <= 'Z',
			backslash:      i == '\\',
			tabOrNewline:   in("\t\n\r"),
			nonASCII:       i >= utf8.RuneSelf,
		} {
			if holds {
				table[i] |= c
			}
		}
	}
	return table
}()

// classify returns the union of the classes of the bytes of s. It is unrolled and free of
// branches because every byte of every link passes through it.
func classify(s string) (seen class) {
	for ; len(s) >= 8; s = s[8:] {
		seen |= classes[s[0]] | classes[s[1]] | classes[s[2]] | classes[s[3]] |
			classes[s[4]] | classes[s[5]] | classes[s[6]] | classes[s[7]]
	}
	for i := range len(s) {
		seen |= classes[s[i]]
	}
	return seen
}

// appendEscaped appends s, percent-encoding the bytes that have a class in set.
func appendEscaped(dst []byte, s string, set class) []byte {
	if set == 0 {
		return append(dst, s...)
	}
	for i := range len(s) {
		dst = appendByte(dst, s[i], set)
	}
	return dst
}

func appendByte(dst []byte, c byte, set class) []byte {
	const hex = "0123456789ABCDEF"
	if classes[c]&set == 0 {
		return append(dst, c)
	}
	return append(dst, '%', hex[c>>4], hex[c&15])
}

// appendKey appends the key of the serialised URL text. Decoding cannot uncover a dot segment:
// the Standard has already taken %2e for a dot.
func appendKey(dst, text []byte, pathAt, queryAt int) []byte {
	if queryAt == len(text)-1 {
		text = text[:queryAt]
	}
	copied := 0
	for i := pathAt; i < len(text); i++ {
		c, set := text[i], escapedInKey
		if classes[c]&set == 0 {
			continue
		}
		dst = append(dst, text[copied:i]...)
		if c == '%' && i+2 < len(text) {
			if high, low := unhex(text[i+1]), unhex(text[i+2]); high|low < 16 {
				c, set = high<<4|low, reserved
				i += 2
			}
		}
		dst, copied = appendByte(dst, c, set), i+1
	}
	return append(dst, text[copied:]...)
}

// unhex returns the value of a hexadecimal digit, or 16 for any other byte.
func unhex(c byte) byte {
	switch {
	case c-'0' < 10:
		return c - '0'
	case (c|0x20)-'a' < 6:
		return (c | 0x20) - 'a' + 10
	}
	return 16
}

// encode converts a UTF-8 query to a page's encoding, as browsers do.
func encode(query string, enc encoding.Encoding) string {
	encoder := enc.NewEncoder()
	if probe, _ := encoder.String("a"); probe != "a" {
		return query // UTF-16 pages send UTF-8
	}
	// Of a character that they lack, some encoders fail and others write "&#NNN;".
	if encoded, err := encoder.String(query); err == nil && !strings.Contains(encoded, "&#") {
		return encoded
	}
	var encodable strings.Builder
	for _, r := range query {
		if encoded, err := encoder.String(string(r)); err != nil || strings.HasPrefix(encoded, "&#") {
			encodable.WriteString("%26%23" + strconv.Itoa(int(r)) + "%3B")
		} else {
			encodable.WriteRune(r)
		}
	}
	encoded, _ := encoder.String(encodable.String()) // each character has just been tried
	return encoded
}
