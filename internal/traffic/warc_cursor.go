package traffic

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/net/http/httpguts"
)

// Reading is done here and not by gowarc, which copies every block to memory or a temporary file
// and so cannot stream a body or skip one.

const warcMagic = "WARC/"

var errNotWARC = errors.New("expected a WARC record")

// A cursor reads one WARC record after another.
type cursor struct {
	section  *io.SectionReader
	base     int64
	raw      *bufio.Reader
	inflater gzip.Reader
	inflated *bufio.Reader
	in       *bufio.Reader // raw or inflated

	fields  http.Header // the WARC header of the current record
	block   exactReader
	message *bufio.Reader // reads block
}

var cursors = sync.Pool{New: func() any {
	return &cursor{raw: bufio.NewReaderSize(nil, 16<<10), inflated: bufio.NewReader(nil), message: bufio.NewReader(nil)}
}}

func (c *cursor) release() { cursors.Put(c) }

func (c *cursor) seek(f *file, offset int64) {
	c.section, c.base = f.from(offset), offset
	c.raw.Reset(c.section)
}

// offset is exact between gzip members too, as gzip does not read ahead of a bufio.Reader.
func (c *cursor) offset() int64 {
	read, _ := c.section.Seek(0, io.SeekCurrent) // only reports the position
	return c.base + read - int64(c.raw.Buffered())
}

// next reads the header of the record that starts here.
func (c *cursor) next(gzipped bool) error {
	c.in = c.raw
	if gzipped {
		if err := c.inflater.Reset(c.raw); err != nil {
			return unexpected(err)
		}
		c.inflater.Multistream(false)
		c.inflated.Reset(&c.inflater)
		c.in = c.inflated
	}
	if start, _ := c.in.Peek(len(warcMagic)); !strings.HasPrefix(warcMagic, string(start)) {
		return fmt.Errorf("%w, found %q", errNotWARC, start)
	}
	var err error
	if _, c.fields, err = readHead(c.in); err != nil {
		return err
	}
	length := contentLength(c.fields)
	if length < 0 {
		return fmt.Errorf("the record's Content-Length is %.32q", c.fields.Get("Content-Length"))
	}
	c.block = exactReader{c.in, length}
	c.message.Reset(&c.block)
	return nil
}

// remaining is the number of bytes of the block that are still to be read.
func (c *cursor) remaining() int64 { return c.block.left + int64(c.message.Buffered()) }

// uri returns a field without the angle brackets that IDs have, and wget's URIs too.
func (c *cursor) uri(field string) string {
	value := c.fields.Get(field)
	if strings.HasPrefix(value, "<") && strings.HasSuffix(value, ">") {
		return value[1 : len(value)-1]
	}
	return value
}

// incomplete reports whether the record has only the start of its message.
func (c *cursor) incomplete() bool {
	return c.fields["Warc-Truncated"] != nil || c.fields["Warc-Segment-Number"] != nil
}

// httpHead reads the head of the block's HTTP message, which may run to the end of the block.
func (c *cursor) httpHead() (string, http.Header, error) {
	line, h, err := readHead(c.message)
	if errors.Is(err, io.ErrUnexpectedEOF) && c.remaining() == 0 {
		err = nil
	}
	return line, h, err
}

// responseHead reads the final response's head. The status is 0 if the block is not HTTP.
func (c *cursor) responseHead() (status int, reason string, h http.Header, err error) {
	if c.fields.Get("Warc-Type") == "resource" {
		h = http.Header{"Content-Length": {strconv.FormatInt(c.remaining(), 10)}}
		addHeader(h, "Content-Type", c.fields.Get("Content-Type"))
		return http.StatusOK, "", h, nil
	}
	for {
		if start, _ := c.message.Peek(len("HTTP/")); string(start) != "HTTP/" {
			return 0, "", nil, nil
		}
		var line string
		if line, h, err = c.httpHead(); err != nil {
			return 0, "", nil, err
		}
		_, line, _ = strings.Cut(line, " ")
		code, reason, _ := strings.Cut(strings.TrimSpace(line), " ")
		if status = parseStatus(code); status/100 != 1 || status == http.StatusSwitchingProtocols {
			return status, reason, h, nil
		}
	}
}

// body returns the rest of the block as the body of a message with header h, and the length that
// the message announced, or -1.
func (c *cursor) body(h http.Header) (io.Reader, int64) {
	if httpguts.HeaderValuesContainsToken(h["Transfer-Encoding"], "chunked") {
		// Some writers remove the chunk framing and keep the header.
		start, _ := c.message.Peek(128)
		line, _, found := bytes.Cut(start, []byte("\r\n"))
		size, _, _ := bytes.Cut(line, []byte(";"))
		if _, err := strconv.ParseUint(string(bytes.TrimSpace(size)), 16, 63); found && err == nil {
			return httputil.NewChunkedReader(c.message), -1
		}
		return c.message, -1
	}
	if length := contentLength(h); length >= 0 {
		return &exactReader{c.message, length}, length
	}
	return c.message, -1
}

// An exactReader reads so many bytes, and fails if there are fewer.
type exactReader struct {
	r    io.Reader
	left int64
}

func (e *exactReader) Read(p []byte) (int, error) {
	if e.left == 0 {
		return 0, io.EOF
	}
	n, err := e.r.Read(p[:min(int64(len(p)), e.left)])
	if e.left -= int64(n); e.left == 0 {
		return n, nil
	}
	return n, unexpected(err)
}
