package proxy

import (
	"bufio"
	"bytes"
	"io"
	"net"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// An http2Conn repairs each request's :path and :authority before net/http reads them. Header
// compression keeps state, so every header block is decoded and encoded again. Other frames pass.
type http2Conn struct {
	net.Conn
	beneath *client
	reader  *bufio.Reader
	framer  *http2.Framer // reads header blocks from reader, and writes them to ready

	encoder     *hpack.Encoder
	block       bytes.Buffer
	ready       bytes.Buffer
	passThrough int // bytes to pass before the next frame
}

const (
	frameHeaderLength = 9
	// Every peer must take frames and a header table of these sizes.
	safeFrameSize   = 16 << 10
	headerTableSize = 4 << 10
)

func newHTTP2Conn(conn net.Conn, beneath *client) *http2Conn {
	c := &http2Conn{Conn: conn, beneath: beneath, reader: bufio.NewReaderSize(conn, 1<<10), passThrough: len(http2.ClientPreface)}
	limit := uint32(beneath.listener.server.pipeline.limits.HeaderBytes)
	c.framer = http2.NewFramer(&c.ready, c.reader)
	c.framer.ReadMetaHeaders = hpack.NewDecoder(headerTableSize, nil)
	c.framer.MaxHeaderListSize = 3 * limit // as net/http advertises
	c.framer.SetMaxReadFrameSize(max(3*limit, safeFrameSize))
	c.encoder = hpack.NewEncoder(&c.block)
	return c
}

func (c *http2Conn) client() *client { return c.beneath }

func (c *http2Conn) Read(p []byte) (int, error) {
	if c.ready.Len() == 0 && c.passThrough == 0 {
		if err := c.nextFrame(); err != nil {
			return 0, err
		}
	}
	if c.ready.Len() > 0 {
		return c.ready.Read(p)
	}
	n, err := c.reader.Read(p[:min(len(p), c.passThrough)])
	c.passThrough -= n
	return n, err
}

func (c *http2Conn) nextFrame() error {
	header, err := c.reader.Peek(frameHeaderLength)
	if err != nil {
		return err
	}
	if http2.FrameType(header[3]) != http2.FrameHeaders {
		c.passThrough = frameHeaderLength + int(header[0])<<16 + int(header[1])<<8 + int(header[2])
		return nil
	}
	frame, err := c.framer.ReadFrame()
	if bad, ok := err.(http2.StreamError); ok { //nolint:errorlint // the framer returns it bare
		// A request with no fields is malformed too, so net/http resets this stream and keeps the rest.
		return c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: bad.StreamID, EndHeaders: true})
	}
	if err != nil {
		return err
	}
	if headers, ok := frame.(*http2.MetaHeadersFrame); ok {
		return c.rewrite(headers)
	}
	return io.ErrUnexpectedEOF
}

func (c *http2Conn) rewrite(headers *http2.MetaHeadersFrame) error {
	server, size := c.beneath.listener.server, 0
	for _, field := range headers.Fields {
		size += len(field.Name) + len(field.Value) + len(": \r\n")
	}
	fields, tooLarge := headers.Fields, headers.Truncated || size > server.pipeline.limits.HeaderBytes
	if tooLarge {
		fields = []hpack.HeaderField{{Name: ":method", Value: "GET"}, {Name: ":scheme", Value: "https"},
			{Name: ":path", Value: string(server.disguise([]byte(headTooLarge)))}}
	}
	c.block.Reset()
	for _, field := range fields {
		if field.Name == ":path" && needsDisguise([]byte(field.Value)) {
			field.Value = string(server.disguise([]byte(field.Value)))
		} else if field.Name == ":authority" {
			field.Value = string(withoutUserInfo([]byte(field.Value)))
		}
		if err := c.encoder.WriteField(field); err != nil {
			return err
		}
	}
	fragment := c.block.Next(safeFrameSize)
	err := c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: headers.StreamID, BlockFragment: fragment,
		EndStream: headers.StreamEnded(), EndHeaders: c.block.Len() == 0})
	for err == nil && c.block.Len() > 0 {
		fragment = c.block.Next(safeFrameSize)
		err = c.framer.WriteContinuation(headers.StreamID, c.block.Len() == 0, fragment)
	}
	return err
}
