package upstream

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/net/http/httpguts"

	"github.com/spidergate/spidergate/internal/sockets"
)

// What net/http takes for a response is the same response here, and what is taken here is fit to send on.
func FuzzResponseHead(f *testing.F) {
	f.Add("HTTP/1.1 200 OK\r\nContent-Length: 2, 2\r\nA: b\r\n c\r\n\r\nab")
	f.Add("\r\nHTTP/1.1 100 Go\n\nHTTP/1.0 404\nbad line\nA : \x00\n\n")
	f.Add("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n")
	f.Add("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n")
	f.Fuzz(func(t *testing.T, sent string) {
		resp, err := readFinalHead(bufio.NewReaderSize(strings.NewReader(sent), 16), 1<<10)
		if err != nil {
			return
		}
		if resp.StatusCode < 101 || resp.StatusCode > 999 {
			t.Fatalf("got the status %d", resp.StatusCode)
		}
		for name, values := range resp.Header {
			if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(strings.Join(values, ",")) {
				t.Fatalf("got the field %q: %q", name, values)
			}
		}
		chunked, codingErr := takeTransferCodings(resp.Header)
		length, lengthErr := contentLength(resp.Header)
		want, err := http.ReadResponse(bufio.NewReader(strings.NewReader(sent)), nil)
		if err != nil || want.StatusCode != http.StatusOK || want.Proto != "HTTP/1.1" || errors.Join(codingErr, lengthErr) != nil {
			return
		}
		for name := range want.Header {
			if strings.HasSuffix(name, " ") { // a field here, and none there
				return
			}
		}
		if resp.StatusCode != want.StatusCode || chunked != (want.TransferEncoding != nil) || !chunked && length != want.ContentLength {
			t.Fatalf("got %d, chunked %v, length %d; want %+v", resp.StatusCode, chunked, length, want)
		}
	})
}

// hesitant would wait before each byte.
type hesitant struct {
	io.Reader
	ready bool
}

func (h *hesitant) Read(p []byte) (int, error) {
	if h.ready = !h.ready; !h.ready {
		return 0, sockets.ErrWouldWait
	}
	return iotest.OneByteReader(h.Reader).Read(p)
}

func unchunk(source io.Reader) (data []byte, whole bool) {
	chunks, reader, piece := chunkReader{spare: 100}, bufio.NewReader(source), make([]byte, 7)
	for {
		n, err := chunks.read(reader, piece)
		if data = append(data, piece[:n]...); err != nil && !errors.Is(err, sockets.ErrWouldWait) {
			return data, chunks.sawLast
		}
	}
}

func FuzzChunks(f *testing.F) {
	f.Add([]byte("5\r\nhello\r\nA;x=y\r\n0123456789\r\n0\r\nT: 1\r\n\r\n"))
	f.Add([]byte("2 \nab\n0\n\n"))
	f.Add([]byte("ffffffffffffffff\r\na"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		got, whole := unchunk(bytes.NewReader(sent))
		if again, againWhole := unchunk(&hesitant{Reader: bytes.NewReader(sent)}); !bytes.Equal(got, again) || whole != againWhole {
			t.Fatalf("got %q, %v at once, but %q, %v bit by bit", got, whole, again, againWhole)
		}
		if want, err := io.ReadAll(httputil.NewChunkedReader(bytes.NewReader(sent))); err == nil && (!whole || !bytes.Equal(got, want)) {
			t.Fatalf("got %q, %v; want %q", got, whole, want)
		}
		var written bytes.Buffer
		w := httputil.NewChunkedWriter(&written)
		_, _ = w.Write(sent)
		if got, whole := unchunk(bytes.NewReader(written.Bytes())); whole || !bytes.Equal(got, sent) {
			t.Fatalf("with no last chunk, got %q, %v", got, whole)
		}
	})
}
