package upstream

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strconv"
)

// A chunkReader undoes the chunked transfer coding, and drops extensions and trailers. Unlike
// net/http's, it takes a bare LF as crawlers do, and can go on after a read that would have waited.
type chunkReader struct {
	left      int64 // of the current chunk's data
	afterData bool  // the line end that follows a chunk's data comes next
	sawLast   bool  // only trailers remain, so the body is whole
	// spare is how many more bytes of trailers are tolerated.
	spare int
}

// read returns data, or takes one line of framing and returns 0.
func (c *chunkReader) read(r *bufio.Reader, p []byte) (n int, err error) {
	if c.left > 0 {
		n, err = r.Read(p[:min(int64(len(p)), c.left)])
		c.left -= int64(n)
	} else {
		var line []byte
		if line, err = takeLine(r); err == nil {
			return 0, c.frame(line)
		}
	}
	if isEnd(err) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func (c *chunkReader) frame(line []byte) error {
	switch {
	case c.sawLast && len(line) == 0:
		return io.EOF
	case c.sawLast:
		if c.spare -= len(line); c.spare < 0 {
			return bufio.ErrTooLong
		}
	case c.afterData:
		if c.afterData = false; len(line) > 0 {
			return fmt.Errorf("a chunk is longer than its size: %.20q follows it", line)
		}
	default:
		digits, _, _ := bytes.Cut(line, []byte(";"))
		size, err := strconv.ParseUint(string(bytes.Trim(digits, " \t")), 16, 63)
		if err != nil {
			return fmt.Errorf("%.20q is not the size of a chunk", line)
		}
		c.left, c.afterData, c.sawLast = int64(size), size > 0, size == 0
	}
	return nil
}

// takeLine consumes nothing until the whole line is there.
func takeLine(r *bufio.Reader) ([]byte, error) {
	for {
		buffered, _ := r.Peek(r.Buffered())
		if end := bytes.IndexByte(buffered, '\n'); end >= 0 {
			_, _ = r.Discard(end + 1) // it has just been peeked
			return bytes.TrimSuffix(buffered[:end], []byte("\r")), nil
		}
		if _, err := r.Peek(len(buffered) + 1); err != nil {
			return nil, err
		}
	}
}
