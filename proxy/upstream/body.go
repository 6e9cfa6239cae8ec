package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/spidergate/spidergate/internal/buffers"
	"github.com/spidergate/spidergate/internal/sockets"
)

// A body is the rest of an HTTP/1.1 response. Once it is read to its end, its connection is pooled.
// It is not for concurrent use: to interrupt it, end the request's context.
type body struct {
	conn         *conn // nil once released
	ctx          context.Context
	stopWatching func() bool
	uploaded     <-chan error // nil if there was no upload

	chunked  bool
	chunks   chunkReader
	left     int64 // -1 if the length is unknown
	reusable bool
	err      error
}

// Above this a body is worth a read-ahead buffer.
const largeBody = 32 << 10

// frame gives resp its body, by the rules of RFC 9112, 6.3.
func (b *body) frame(resp *http.Response) (err error) {
	c, header := b.conn, resp.Header
	if resp.StatusCode == http.StatusSwitchingProtocols {
		if resp.Request.Header["Upgrade"] == nil {
			return protocolError(errors.New("the origin switched protocols unasked"))
		}
		resp.Body, resp.ContentLength = &upgraded{c, b.stopWatching}, -1
		return nil
	}
	b.reusable = !httpguts.HeaderValuesContainsToken(header["Connection"], "close") &&
		(resp.ProtoMinor == 1 || httpguts.HeaderValuesContainsToken(header["Connection"], "keep-alive"))
	chunked, err := takeTransferCodings(header)
	if err != nil {
		return err
	}
	if chunked && header["Content-Length"] != nil {
		delete(header, "Content-Length")
		b.reusable = false // the origin is of two minds about where this ends
	}
	if resp.ContentLength, err = contentLength(header); err != nil {
		return err
	}
	b.left = resp.ContentLength
	switch {
	case resp.Request.Method == http.MethodHead, resp.StatusCode == http.StatusNoContent, resp.StatusCode == http.StatusNotModified, b.left == 0:
		resp.Body = http.NoBody
		// Some servers send the body that they announce here, and it might come too late to be noticed.
		// After HEAD that is too usual to close for, so the next request is repeated if it meets junk.
		b.release(b.reusable && (resp.Request.Method == http.MethodHead || b.left <= 0 && !chunked))
		return nil
	case chunked:
		b.chunked, b.chunks.spare, resp.TransferEncoding = true, c.transport.MaxHeaderBytes, []string{"chunked"}
	case b.left < 0:
		b.reusable = false
	}
	if c.origin.secure && b.left > largeBody {
		c.socket.readAhead = buffers.New(readAheadBytes)
	}
	resp.Body = b
	return nil
}

func takeTransferCodings(header http.Header) (chunked bool, err error) {
	for _, value := range header["Transfer-Encoding"] {
		for coding := range strings.SplitSeq(strings.ToLower(value), ",") {
			switch coding = strings.TrimSpace(coding); coding {
			case "chunked":
				chunked = true
			case "identity", "":
			default:
				return false, &Error{Type: "http_response_transfer_coding", Err: fmt.Errorf("the origin used the transfer coding %.40q unasked", coding)}
			}
		}
	}
	delete(header, "Transfer-Encoding")
	return chunked, nil
}

// contentLength takes a repeated length, but not two that differ.
func contentLength(header http.Header) (int64, error) {
	length, values := int64(-1), header["Content-Length"]
	for _, value := range values {
		for part := range strings.SplitSeq(value, ",") {
			n, err := strconv.ParseUint(strings.TrimSpace(part), 10, 63)
			if err != nil || length >= 0 && int64(n) != length {
				return 0, protocolError(fmt.Errorf("the origin sent the bad Content-Length %.80q", strings.Join(values, ", ")))
			}
			length = int64(n)
		}
	}
	if len(values) > 1 || len(values) == 1 && strings.Contains(values[0], ",") {
		header["Content-Length"] = []string{strconv.FormatInt(length, 10)}
	}
	return length, nil
}

func (b *body) Read(p []byte) (int, error) {
	if b.err != nil {
		return 0, b.err
	}
	n, err := b.read(p)
	for n == 0 && err == nil && len(p) > 0 {
		n, err = b.read(p)
	}
	// Reads give one TLS record or chunk at a time. Taking all that has come lets the caller write less often.
	if socket := b.conn.socket; socket.readAhead != nil || b.chunked {
		socket.noWait = true
		for more := 0; err == nil && n < len(p); n += more {
			more, err = b.read(p[n:])
		}
		if socket.noWait = false; errors.Is(err, sockets.ErrWouldWait) {
			err = nil
		}
		if socket.readAhead == nil && n >= largeBody {
			socket.readAhead = buffers.New(readAheadBytes)
		}
	}
	if err != nil {
		if b.err = err; !isEnd(err) {
			b.err = Classify(b.ctx, err)
		}
		b.release(isEnd(err) && b.reusable)
	}
	return n, b.err
}

func (b *body) read(p []byte) (n int, err error) {
	r := b.conn.reader
	switch {
	case b.chunked:
		switch n, err = b.chunks.read(r, p); {
		case err == nil, isEnd(err), errors.Is(err, sockets.ErrWouldWait):
		case b.chunks.sawLast:
			b.reusable, err = false, io.EOF
		default:
			err = &Error{Type: "http_response_incomplete", Err: fmt.Errorf("the chunked body broke off: %w", err)}
		}
		return n, err
	case b.left < 0:
		return r.Read(p)
	}
	n, err = r.Read(p[:min(int64(len(p)), b.left)])
	if b.left -= int64(n); b.left == 0 {
		return n, io.EOF
	}
	if isEnd(err) {
		err = fmt.Errorf("the body ended %d bytes short of its Content-Length: %w", b.left, io.ErrUnexpectedEOF)
	}
	return n, err
}

// Close keeps the connection if the rest of the body has already come, as an error page's often has.
func (b *body) Close() error {
	if b.conn == nil {
		return nil
	}
	b.conn.socket.noWait = true
	var err error
	if scrap := make([]byte, 4<<10); b.reusable {
		for reads := 0; err == nil && reads < 64; reads++ {
			_, err = b.read(scrap)
		}
	}
	b.conn.socket.noWait, b.err = false, http.ErrBodyReadAfterClose
	b.release(isEnd(err) && b.reusable)
	return nil
}

func (b *body) release(reuse bool) {
	c := b.conn
	b.conn = nil
	watched, drained := b.stopWatching(), c.socket.returnReadAhead()
	if reuse && watched && drained && b.uploadIsWhole() {
		c.transport.idle.put(c)
	} else {
		c.Close()
	}
}

func (b *body) uploadIsWhole() bool {
	select {
	case err := <-b.uploaded:
		return err == nil
	default:
		return b.uploaded == nil
	}
}

// upgraded is the connection after a 101.
type upgraded struct {
	*conn
	stopWatching func() bool
}

func (u *upgraded) Read(p []byte) (int, error) { return u.reader.Read(p) }

func (u *upgraded) Close() error {
	u.stopWatching()
	return u.conn.Close()
}

func isEnd(err error) bool { return err == io.EOF } //nolint:errorlint // a wrapped EOF is a body cut short
