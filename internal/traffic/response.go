package traffic

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
)

// newResponse makes the response to method. It takes over body, whose length is -1 if not known.
func newResponse(method string, status int, reason string, h http.Header, body io.ReadCloser, length int64) *http.Response {
	delete(h, "Transfer-Encoding")
	switch {
	case !hasBody(method, status):
		body.Close()
		body, length = http.NoBody, 0
		if method == http.MethodHead {
			length = contentLength(h)
		}
		if status == http.StatusSwitchingProtocols {
			body = endedStream{body, io.Discard}
		}
	case length >= 0:
		h["Content-Length"] = []string{strconv.FormatInt(length, 10)}
	default:
		delete(h, "Content-Length")
	}
	return &http.Response{
		StatusCode: status, Status: strconv.Itoa(status) + " " + cmp.Or(reason, http.StatusText(status)),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: h, Body: body, ContentLength: length,
	}
}

// An endedStream is the connection of a replayed 101, whose traffic is never recorded.
type endedStream struct {
	io.ReadCloser
	io.Writer
}

// A replayBody reads a body from a recording.
type replayBody struct {
	cut      bool              // the body was recorded incomplete
	brokeOff bool              // and that was the origin's doing
	place    func(error) error // adds the file and record to a read error
	release  func()

	mu sync.Mutex // so that Close cannot recycle buffers under a Read
	r  io.Reader  // nil once closed
}

// BrokeOff reports whether the recording says that the origin cut short the body of a response from
// Entry.Response. It reads nothing.
func BrokeOff(resp *http.Response) bool {
	body, ok := resp.Body.(*replayBody)
	return ok && body.brokeOff
}

func (b *replayBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.r == nil {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := b.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) && b.place != nil {
		return n, b.place(err)
	}
	if b.cut {
		err = unexpected(err)
	}
	return n, err
}

func (b *replayBody) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.r != nil {
		b.r = nil
		b.release()
	}
	return nil
}
