package traffic

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
)

const (
	maxEntrySize = 64 << 20 // without its bodies
	maxNesting   = 1000
)

// A span is a range of a file's bytes.
type span struct{ start, end int64 }

// A harText is a body in a HAR file.
type harText struct {
	span           // the inside of the JSON string; zero if the entry has none
	length   int64 // once unescaped
	symbols  int64 // how much of that is neither base64 padding nor line ends
	nonASCII bool
}

// A harScanner walks a HAR file's JSON. It keeps the text of the entry in hand, less the bodies,
// for encoding/json to decode and check.
type harScanner struct {
	section *io.SectionReader
	base    int64
	in      *bufio.Reader
	kept    []byte
	buffer  []byte
}

func newHARScanner(f *file, offset int64) *harScanner {
	section := f.from(offset)
	return &harScanner{section: section, base: offset, in: bufio.NewReaderSize(section, scanBuffer), buffer: make([]byte, 16<<10)}
}

func (s *harScanner) offset() int64 {
	read, _ := s.section.Seek(0, io.SeekCurrent) // only reports the position
	return s.base + read - int64(s.in.Buffered())
}

// peek returns the next byte that is not white space.
func (s *harScanner) peek() (byte, error) {
	for {
		c, err := s.in.ReadByte()
		if err != nil {
			return 0, unexpected(err)
		}
		if c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c, s.in.UnreadByte()
		}
	}
}

// take consumes the next byte, which must be one of those allowed.
func (s *harScanner) take(allowed string) (byte, error) {
	c, err := s.peek()
	if err != nil {
		return 0, err
	}
	if strings.IndexByte(allowed, c) < 0 {
		return 0, fmt.Errorf("invalid JSON at offset %d: expected %s, found %q",
			s.offset(), strings.Join(strings.Split(allowed, ""), " or "), []byte{c})
	}
	_, _ = s.in.Discard(1) // it is buffered
	return c, s.keep(c)
}

func (s *harScanner) keep(data ...byte) error {
	if s.kept = append(s.kept, data...); len(s.kept) > maxEntrySize {
		return fmt.Errorf("more than %d MB of JSON that is not a body", maxEntrySize>>20)
	}
	return nil
}

// sequence reads an array or object, with item called for each of its parts.
func (s *harScanner) sequence(opening, commaOrClosing string, item func() error) error {
	if _, err := s.take(opening); err != nil {
		return err
	}
	if c, _ := s.peek(); c == commaOrClosing[1] {
		_, err := s.take(commaOrClosing)
		return err
	}
	for {
		if err := item(); err != nil {
			return err
		}
		if c, err := s.take(commaOrClosing); err != nil || c != ',' {
			return err
		}
	}
}

func (s *harScanner) array(item func() error) error { return s.sequence("[", ",]", item) }

// object calls member to read each value. The name is valid until then.
func (s *harScanner) object(member func(name []byte) error) error {
	return s.sequence("{", ",}", func() error {
		start := len(s.kept)
		if err := s.quoted(); err != nil {
			return err
		}
		name := s.kept[start+1 : len(s.kept)-1]
		if _, err := s.take(":"); err != nil {
			return err
		}
		return member(name)
	})
}

func (s *harScanner) quoted() error {
	if _, err := s.take(`"`); err != nil {
		return err
	}
	for {
		part, err := s.in.ReadSlice('"')
		if err := s.keep(part...); err != nil {
			return err
		}
		if err == bufio.ErrBufferFull { //nolint:errorlint // bufio returns it bare, and this path is hot
			continue
		}
		if err != nil {
			return unexpected(err)
		}
		backslashes := 0
		for s.kept[len(s.kept)-2-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return nil
		}
	}
}

// value reads a value of any kind.
func (s *harScanner) value(nesting int) error {
	c, err := s.peek()
	switch {
	case err != nil:
		return err
	case nesting > maxNesting:
		return fmt.Errorf("JSON nested more than %d deep", maxNesting)
	case c == '"':
		return s.quoted()
	case c == '{':
		return s.object(func([]byte) error { return s.value(nesting + 1) })
	case c == '[':
		return s.array(func() error { return s.value(nesting + 1) })
	case !isLiteral(c):
		return fmt.Errorf("invalid JSON at offset %d: expected a value, found %q", s.offset(), []byte{c})
	}
	for {
		if c, err = s.in.ReadByte(); err != nil {
			return unexpected(err)
		}
		if !isLiteral(c) {
			return s.in.UnreadByte()
		}
		if err := s.keep(c); err != nil {
			return err
		}
	}
}

func isLiteral(c byte) bool {
	return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' || c == '+' || c == '.' || c == 'E'
}

// entry reads one of log.entries, and notes where its bodies are.
func (s *harScanner) entry(item *harItem) error {
	s.kept = s.kept[:0]
	err := s.object(func(name []byte) error {
		switch string(name) {
		case "request":
			return s.textAt(&item.sent, "postData", "text")
		case "response":
			return s.textAt(&item.received, "content", "text")
		}
		return s.value(0)
	})
	item.end = s.offset()
	return err
}

// textAt reads a value, passing over the string that path leads to.
func (s *harScanner) textAt(text *harText, path ...string) error {
	switch c, _ := s.peek(); {
	case len(path) == 0 && c == '"':
		return s.text(text)
	case len(path) == 0 || c != '{':
		return s.value(0)
	}
	return s.object(func(name []byte) error {
		if string(name) == path[0] {
			return s.textAt(text, path[1:]...)
		}
		return s.value(0)
	})
}

func (s *harScanner) text(text *harText) error {
	if text.start != 0 {
		return fmt.Errorf("a second text for one body at offset %d", s.offset())
	}
	if _, err := s.take(`"`); err != nil {
		return err
	}
	text.start = s.offset()
	for r := (&stringReader{in: s.in}); !r.ended; {
		n, err := r.Read(s.buffer)
		if err != nil && !r.ended {
			return err
		}
		text.measure(s.buffer[:n])
	}
	text.end = s.offset() - 1
	return s.keep('"')
}

func (t *harText) measure(data []byte) {
	t.length += int64(len(data))
	t.symbols += int64(len(data) - bytes.Count(data, []byte("=")) - bytes.Count(data, []byte("\n")) - bytes.Count(data, []byte("\r")))
	t.nonASCII = t.nonASCII || !isASCII(data)
}

func isASCII(data []byte) bool {
	var bits uint64
	for ; len(data) >= 8; data = data[8:] {
		bits |= binary.LittleEndian.Uint64(data)
	}
	for _, c := range data {
		bits |= uint64(c)
	}
	return bits&0x8080808080808080 == 0
}
