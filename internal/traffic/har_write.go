package traffic

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spidergate/spidergate/internal/codings"
)

// A body that decodes to more than this is kept as it came, so that a small response cannot fill
// the disk.
const maxDecodedSize = 256 << 20

type harFormat struct{}

func (harFormat) separator() string { return ",\n" }
func (harFormat) end() string       { return "\n]}}\n" }

func (harFormat) begin(w io.Writer, software string) error {
	name, version := software, ""
	if i := strings.IndexAny(software, " /"); i >= 0 {
		name, version = software[:i], software[i+1:]
	}
	out := harWriter{bufio.NewWriter(w)}
	out.raw(`{"log":{"version":"1.2",`)
	out.members(members{"creator": members{"name": name, "version": version}})
	out.raw(",\"entries\":[\n")
	return out.Flush()
}

func (harFormat) encode(w io.Writer, x *exchange) error {
	ended := time.Now()
	answered := cmp.Or(x.answered, ended)
	wait, receive := milliseconds(answered.Sub(x.started)), milliseconds(ended.Sub(answered))
	entry := members{
		"startedDateTime": x.started.UTC().Format("2006-01-02T15:04:05.000Z"),
		"time":            wait + receive,
		"timings":         members{"send": 0, "wait": wait, "receive": receive},
		"cache":           members{},
		"_spidergate": harExtras{
			Crawl: x.crawl, Depth: x.depth, Parent: x.parent, Failure: x.failure,
			Truncated: x.truncated, RequestTruncated: x.requestBody.partial,
		},
	}
	out := harWriter{bufio.NewWriter(w)}
	out.raw("{")
	out.members(entry)
	if err := out.request(x); err != nil {
		return err
	}
	if err := out.response(x); err != nil {
		return err
	}
	out.raw("}")
	return out.Flush()
}

func milliseconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

type members map[string]any

// A harWriter writes JSON in pieces, so that bodies can stream. Flush reports a failed write.
type harWriter struct{ *bufio.Writer }

func (w harWriter) raw(s string) { _, _ = w.WriteString(s) }

// members writes m without the braces around it.
func (w harWriter) members(m members) {
	var object bytes.Buffer
	encoder := json.NewEncoder(&object)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(m) // plain data always encodes
	_, _ = w.Write(object.Bytes()[1 : object.Len()-len("}\n")])
}

func (w harWriter) request(x *exchange) error {
	body := &x.requestBody.sent
	w.raw(`,"request":{`)
	w.members(members{
		"method": x.method, "url": x.url.String(), "httpVersion": cmp.Or(x.protocol, "HTTP/1.1"),
		"headers": harHeaders(x.requestHeader), "queryString": harQuery(x.url.Query()),
		"cookies":     harCookies((&http.Request{Header: x.requestHeader}).Cookies()),
		"headersSize": -1, "bodySize": body.size,
	})
	if body.size > 0 {
		w.raw(`,"postData":{`)
		w.members(members{"mimeType": x.requestHeader.Get("Content-Type")})
		if err := w.text(body, "_encoding"); err != nil {
			return err
		}
		w.raw("}")
	}
	w.raw("}")
	return nil
}

func (w harWriter) response(x *exchange) error {
	body := &x.body
	content := members{"mimeType": x.header.Get("Content-Type")}
	if coding := contentEncoding(x.header); !codings.IsIdentity(coding) {
		var decoded spool
		defer decoded.release()
		if x.truncated == "" && decode(&decoded, coding, body.reader()) {
			body = &decoded
			content["compression"] = decoded.size - x.body.size
		} else {
			content["_undecoded"] = true
		}
	}
	content["size"] = body.size
	w.raw(`,"response":{`)
	w.members(members{
		"status": x.status, "statusText": x.reason, "httpVersion": x.protocol,
		"headers": harHeaders(x.header), "redirectURL": x.header.Get("Location"),
		"cookies":     harCookies((&http.Response{Header: x.header}).Cookies()),
		"headersSize": -1, "bodySize": x.body.size,
	})
	w.raw(`,"content":{`)
	w.members(content)
	err := w.text(body, "encoding")
	w.raw("}}")
	return err
}

// decode reports whether all of body could be decoded into dst.
func decode(dst *spool, coding string, body io.Reader) bool {
	decoder, err := codings.NewReader(coding, body)
	if err != nil {
		return false
	}
	defer decoder.Close()
	n, err := io.Copy(dst, io.LimitReader(decoder, maxDecodedSize+1))
	return err == nil && n <= maxDecodedSize
}

// text writes body as it is if it is UTF-8, and in base64 if not, so that no byte changes.
func (w harWriter) text(body *spool, encodingMember string) error {
	defer w.raw(`"`)
	if isUTF8(body.reader()) {
		w.raw(`,"text":"`)
		_, err := io.Copy(jsonEscaper{w.Writer}, body.reader())
		return err
	}
	w.raw(`,"` + encodingMember + `":"base64","text":"`)
	encoder := base64.NewEncoder(base64.StdEncoding, w)
	if _, err := io.Copy(encoder, body.reader()); err != nil {
		return err
	}
	return encoder.Close()
}

// isUTF8 is several times faster than x/text's UTF8Validator, which would show in each recording.
func isUTF8(r io.Reader) bool {
	in := bufio.NewReader(r)
	for {
		chunk, err := in.Peek(in.Size())
		if err != nil {
			return utf8.Valid(chunk)
		}
		end := len(chunk) - 1 // the last character may go on in the next chunk
		for end > len(chunk)-utf8.UTFMax && !utf8.RuneStart(chunk[end]) {
			end--
		}
		if !utf8.Valid(chunk[:end]) {
			return false
		}
		_, _ = in.Discard(end) // it is buffered
	}
}

// A jsonEscaper writes the inside of a JSON string.
type jsonEscaper struct{ w *bufio.Writer }

func (e jsonEscaper) Write(p []byte) (int, error) {
	start := 0
	for i, c := range p {
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		_, _ = e.w.Write(p[start:i]) // the last write reports any failure
		start = i + 1
		if short := strings.IndexByte(escapedBytes, c); short >= 0 {
			_, _ = e.w.Write(append(e.w.AvailableBuffer(), '\\', escapeLetters[short]))
		} else {
			fmt.Fprintf(e.w, `\u%04x`, c)
		}
	}
	_, err := e.w.Write(p[start:])
	return len(p), err
}

func harHeaders(h http.Header) []harHeader {
	list := []harHeader{}
	for _, name := range slices.Sorted(maps.Keys(h)) {
		for _, value := range h[name] {
			field := harHeader{Name: name, Value: value}
			if !utf8.ValidString(value) {
				field.Bytes = []byte(value)
			}
			list = append(list, field)
		}
	}
	return list
}

func harCookies(cookies []*http.Cookie) []harHeader {
	list := []harHeader{}
	for _, c := range cookies {
		list = append(list, harHeader{Name: c.Name, Value: c.Value})
	}
	return list
}

func harQuery(query string) []harHeader {
	list := []harHeader{}
	for pair := range strings.SplitSeq(query, "&") {
		if pair != "" {
			name, value, _ := strings.Cut(pair, "=")
			list = append(list, harHeader{Name: name, Value: value})
		}
	}
	return list
}
