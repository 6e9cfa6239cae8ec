package traffic

import (
	"bufio"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

type memoryFile struct{ *strings.Reader }

func (memoryFile) Close() error { return nil }

// Whatever is indexed must load, and whatever is refused must be named.
func FuzzIndex(f *testing.F) {
	exchange := warc("request", site, "POST / HTTP/1.1\r\nContent-Length: 1\r\n\r\nx") +
		warc("response", site, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n", "WARC-Payload-Digest: d")
	f.Add(exchange + warc("revisit", site, "", "WARC-Payload-Digest: d"))
	f.Add(gzipped(page(site, "x"), page(site, "y")))
	f.Add(har(entry(site, `"status": 200, "content": {"text": "YQ==", "encoding": "base64"}`),
		`{"request": {"method": "POST", "url": "http://b/", "postData": {"text": "\u00e9\n"}}, "response": {"status": 304}}`))
	f.Fuzz(func(t *testing.T, data string) {
		a := &Archive{}
		recording := &file{path: "name", data: memoryFile{strings.NewReader(data)}, size: int64(len(data)), progress: func(int64, int64) {}}
		a.files = []*file{recording}
		defer a.Close()
		index, err := a.index(recording)
		if err != nil {
			contains(t, err.Error(), "name: ")
			return
		}
		a.sources = []source{index}
		a.resolveRevisits()
		for entry, err := range a.Entries() {
			succeed(t, err)
			if entry.failure != "" {
				continue
			}
			resp, err := entry.Response()
			succeed(t, err)
			if got := describe(resp, nil); strings.HasSuffix(got, "<wrong length>") && !strings.Contains(data, "<wrong length>") {
				t.Errorf("got %q with Content-Length %d", got, resp.ContentLength)
			}
		}
	})
}

func FuzzJSONStrings(f *testing.F) {
	for _, seed := range []string{`a\"b\\\/\n`, `\ud83d\ude00\ud83d\u0041\u00e9`, `\q`, "é\x01", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		equal(t, "isUTF8", isUTF8(strings.NewReader(strings.Repeat("a", 4090)+text)), utf8.ValidString(text))
		read := func(quoted string, wrap func(io.Reader) io.Reader) (string, error) {
			got, err := io.ReadAll(wrap(&stringReader{in: bufio.NewReaderSize(strings.NewReader(quoted), 16)}))
			return string(got), err
		}
		var escaped strings.Builder
		w := bufio.NewWriter(&escaped)
		must(jsonEscaper{w}.Write([]byte(text)))
		w.Flush()
		equal(t, "escaped text is JSON", json.Valid([]byte(`"`+escaped.String()+`"`)), true)
		equal(t, "round trip", must(read(escaped.String()+`"`, iotest.HalfReader)), text)

		got, err := read(text+`"`, iotest.OneByteReader)
		var want string
		if utf8.ValidString(text) && json.Unmarshal([]byte(`"`+text+`"`), &want) == nil {
			succeed(t, err)
			equal(t, "value", got, want)
		}
	})
}
