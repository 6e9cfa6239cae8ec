package traffic

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// JSON's two-character escapes, and the bytes that they stand for.
const (
	escapeLetters = "\"ntr\\/bf"
	escapedBytes  = "\"\n\t\r\\/\b\f"
	longestEscape = len(`\ud83d\ude00`)
)

// A stringReader streams the value of a JSON string, from after its opening quote through its
// closing one. encoding/json would hold all of it in memory, and is several times slower.
type stringReader struct {
	in      *bufio.Reader
	pending []byte // the part of a character that did not fit the last read
	scratch [utf8.UTFMax]byte
	ended   bool
}

func (s *stringReader) Read(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var read int
		switch {
		case len(s.pending) > 0:
			read = copy(p[n:], s.pending)
			s.pending = s.pending[read:]
		case s.ended:
			return n, io.EOF
		default:
			if read = s.readBuffered(p[n:]); read == 0 {
				err = s.step()
			}
		}
		n += read
	}
	return n, err
}

// readBuffered takes plain text and two-character escapes from what is buffered.
func (s *stringReader) readBuffered(p []byte) (n int) {
	// An escape only ever shrinks, so this much fits.
	data, _ := s.in.Peek(min(s.in.Buffered(), len(p)))
	used := 0
	for used < len(data) {
		run := data[used:]
		escape := bytes.IndexByte(run, '\\')
		if escape >= 0 {
			run = run[:escape]
		}
		if quote := bytes.IndexByte(run, '"'); quote >= 0 {
			run, escape = run[:quote], -1
		}
		n += copy(p[n:], run)
		used += len(run)
		if escape < 0 || used+1 == len(data) {
			break
		}
		c, ok := shortEscape(data[used+1])
		if !ok {
			break
		}
		p[n] = c
		n, used = n+1, used+2
	}
	_, _ = s.in.Discard(used) // it is buffered
	return n
}

func shortEscape(letter byte) (byte, bool) {
	for i := range len(escapeLetters) {
		if escapeLetters[i] == letter {
			return escapedBytes[i], true
		}
	}
	return 0, false
}

// step reads one character of any kind, or the closing quote.
func (s *stringReader) step() error {
	data, err := s.in.Peek(longestEscape)
	used := 1
	switch {
	case len(data) == 0:
		return unexpected(err)
	case data[0] == '"':
		s.ended = true
	case data[0] != '\\':
		s.pending = append(s.scratch[:0], data[0])
	default:
		var r rune
		if r, used = unescape(data); used == 0 {
			if err != nil && !strings.Contains(string(data), `"`) {
				return unexpected(err)
			}
			return fmt.Errorf("invalid escape %.6q in a string", data)
		}
		s.pending = utf8.AppendRune(s.scratch[:0], r)
	}
	_, _ = s.in.Discard(used) // it is buffered
	return nil
}

// unescape decodes the escape that data starts with. Its length is 0 if it is not valid.
func unescape(data []byte) (r rune, length int) {
	if len(data) > 1 {
		if c, ok := shortEscape(data[1]); ok {
			return rune(c), 2
		}
	}
	r, ok := hexEscape(data)
	if !ok {
		return 0, 0
	}
	if low, ok := hexEscape(data[6:]); ok && utf16.DecodeRune(r, low) != utf8.RuneError {
		return utf16.DecodeRune(r, low), longestEscape
	}
	return r, 6
}

func hexEscape(data []byte) (rune, bool) {
	if len(data) < 6 || data[0] != '\\' || data[1] != 'u' {
		return 0, false
	}
	code, err := strconv.ParseUint(string(data[2:6]), 16, 16)
	return rune(code), err == nil
}
