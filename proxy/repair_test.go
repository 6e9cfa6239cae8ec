package proxy

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

func repairingClient() *client {
	limits := DefaultLimits()
	limits.HeaderBytes = 1 << 10
	return &client{listener: &listener{server: &Server{pipeline: &Pipeline{limits: limits}, escapePrefix: "/disguised-for-a-test/"}}}
}

// The repair and net/http must agree on where each request ends, however the bytes arrive.
func FuzzRepairHTTP1(f *testing.F) {
	for _, seed := range []string{
		"GET http://a/100% HTTP/1.1\r\nHost: u:p@a\r\n\r\nGET /b HTTP/1.0\n\n",
		"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 3\r\n\r\nabcGET /% HTTP/1.1\r\n\r\n",
		"POST / HTTP/1.1\r\nContent-Length:\r\n 1\r\n\r\na",
		"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		"GET / HTTP/1.1\r\nX: " + strings.Repeat("a", 2000),
	} {
		f.Add([]byte(seed), false)
		f.Add([]byte(seed), true)
	}
	f.Fuzz(func(t *testing.T, sent []byte, dribble bool) {
		var source io.Reader = bytes.NewReader(sent)
		if dribble {
			source = iotest.OneByteReader(source)
		}
		conn := newHTTP1Conn(readerConn{reader: source}, repairingClient())
		reader := bufio.NewReader(conn)
		for {
			req, err := http.ReadRequest(reader)
			if err != nil || conn.nextIsLast() {
				return
			}
			if target := conn.beneath.listener.server.restore(req.RequestURI); !bytes.Contains(sent, []byte(" "+target+" ")) {
				t.Fatalf("got the target %q, which was not sent", target)
			}
			if _, err := io.Copy(io.Discard, req.Body); err != nil {
				return
			}
			if left := reader.Buffered() + len(conn.ready); left > 0 || conn.bodyLeft > 0 || conn.heads != conn.served {
				t.Fatalf("after request %d of %d, %d bytes of head and %d of body are left", conn.served, conn.heads, left, conn.bodyLeft)
			}
		}
	})
}

// Whatever comes in, what comes out decodes, and a request ahead of it keeps its target.
func FuzzRepairHTTP2(f *testing.F) {
	request := func(stream uint32, path string) []byte {
		var out bytes.Buffer
		newFrames(&out).sendHeaders(stream, ":method", "GET", ":scheme", "https", ":authority", "u@a", ":path", path)
		return out.Bytes()
	}
	f.Add("/100%", request(3, "/b"))
	f.Add("/", request(3, strings.Repeat("/a", 600)))
	f.Add("//a#", []byte("\x00\x00\x01\x01\x00\x00\x00\x00\x03\x82\x00\x00\x01\x09\x04\x00\x00\x00\x03\x84"))
	f.Fuzz(func(t *testing.T, path string, rest []byte) {
		if len(path) > 500 || strings.ContainsFunc(path, func(r rune) bool { return r < ' ' || r == 0x7f }) {
			t.Skip()
		}
		beneath := repairingClient()
		sent := http2.ClientPreface + string(request(1, path)) + string(rest)
		repaired, _ := io.ReadAll(newHTTP2Conn(readerConn{reader: strings.NewReader(sent)}, beneath))
		framer := http2.NewFramer(nil, bytes.NewReader(repaired[len(http2.ClientPreface):]))
		framer.ReadMetaHeaders = hpack.NewDecoder(headerTableSize, nil)
		framer.SetMaxReadFrameSize(safeFrameSize)
		reader := &frames{Framer: framer}
		headers := reader.nextHeaders()
		if got := beneath.listener.server.restore(headers.PseudoValue("path")); got != path || headers.PseudoValue("authority") != "a" {
			t.Fatalf("got %v, want the path %q", headers.Fields, path)
		}
		var err error
		for err == nil {
			_, err = framer.ReadFrame()
		}
		if err == http2.ConnectionError(http2.ErrCodeCompression) { //nolint:errorlint // the framer returns it bare
			t.Fatal("the header compression is out of step")
		}
	})
}
