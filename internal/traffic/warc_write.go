package traffic

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/nlnwa/gowarc/v3"

	"github.com/spidergate/spidergate/internal/codings"
)

// The WARC fields that spidergate adds to a request record.
const (
	crawlField   = "Spidergate-Crawl"
	depthField   = "Spidergate-Depth"
	parentField  = "Spidergate-Parent"
	failureField = "Spidergate-Failure"
)

// Below this size a record gains too little from deflate to pay for it.
const minDeflateSize = 1 << 10

var (
	deflaters = gzipWriters(gzip.BestSpeed)
	storers   = gzipWriters(gzip.NoCompression)

	// gowarc sets a global of its UUID library, without a lock, for every new builder.
	gowarcMu sync.Mutex

	oneLine = strings.NewReplacer("\r", "%0D", "\n", "%0A")
)

func gzipWriters(level int) *sync.Pool {
	return &sync.Pool{New: func() any {
		w, _ := gzip.NewWriterLevel(nil, level) // fails only for an unknown level
		return w
	}}
}

type warcFormat struct{ gzipped bool }

func (warcFormat) separator() string { return "" }
func (warcFormat) end() string       { return "" }

func (f warcFormat) begin(w io.Writer, software string) error {
	info := fmt.Appendf(nil, "software: %s\r\nformat: WARC File Format 1.1\r\n", oneLine.Replace(software))
	record, err := newWARCRecord(gowarc.Warcinfo, time.Now(), gowarc.ApplicationWarcFields, info, &spool{})
	if err != nil {
		return err
	}
	return f.write(w, record, false)
}

func (f warcFormat) encode(w io.Writer, x *exchange) error {
	head := httpHead(x.method+" "+x.target+" HTTP/1.1", x.requestHeader)
	request, err := newWARCRecord(gowarc.Request, x.started, "application/http;msgtype=request", head, &x.requestBody.sent)
	if err != nil {
		return err
	}
	request.set(gowarc.WarcTargetURI, x.url.String())
	if x.depth != unknownDepth {
		request.WarcHeader().AddInt(depthField, x.depth)
	}
	request.set(crawlField, x.crawl)
	request.set(parentField, x.parent)
	request.set(failureField, string(x.failure))
	if x.requestBody.partial {
		request.set(gowarc.WarcTruncated, cutByDisconnect)
	}
	if err := f.write(w, request, false); err != nil || x.failure != "" {
		return err
	}

	// WARC readers know only HTTP/1.x, so every protocol is written down as that.
	head = httpHead(fmt.Sprintf("HTTP/1.1 %03d %s", x.status, x.reason), x.header)
	response, err := newWARCRecord(gowarc.Response, x.started, "application/http;msgtype=response", head, &x.body)
	if err != nil {
		return err
	}
	response.set(gowarc.WarcTargetURI, x.url.String())
	response.WarcHeader().AddId(gowarc.WarcConcurrentTo, request.RecordId())
	response.set(gowarc.WarcTruncated, x.truncated)
	return f.write(w, response, isCompressed(x.header))
}

func httpHead(firstLine string, h http.Header) []byte {
	head := bytes.NewBuffer(make([]byte, 0, 512))
	head.WriteString(oneLine.Replace(firstLine))
	head.WriteString("\r\n")
	_ = h.Write(head) // a bytes.Buffer takes everything
	head.WriteString("\r\n")
	return head.Bytes()
}

func isCompressed(h http.Header) bool {
	if !codings.IsIdentity(contentEncoding(h)) {
		return true
	}
	for _, prefix := range []string{"image/jpeg", "image/png", "image/gif", "image/webp", "image/avif",
		"video/", "font/woff", "application/zip", "application/gzip"} {
		if hasPrefixFold(h.Get("Content-Type"), prefix) {
			return true
		}
	}
	return false
}

func (f warcFormat) write(w io.Writer, record *warcRecord, compressed bool) error {
	defer record.Close()
	if !f.gzipped {
		_, _, err := gowarc.NewMarshaler().Marshal(w, record, 0)
		return err
	}
	pool := deflaters
	if compressed || record.size < minDeflateSize {
		pool = storers
	}
	member := pool.Get().(*gzip.Writer)
	defer pool.Put(member)
	member.Reset(w)
	if _, _, err := gowarc.NewMarshaler().Marshal(member, record, 0); err != nil {
		return err
	}
	return member.Close()
}

// A warcRecord is a gowarc record whose block comes straight from a spool. Through the builder it
// would be copied once more, and hashed for digests that WARC leaves optional.
type warcRecord struct {
	gowarc.WarcRecord
	content io.Reader
	size    int64
}

type warcBlock struct {
	gowarc.Block
	content io.Reader
}

func (r *warcRecord) Block() gowarc.Block        { return warcBlock{r.WarcRecord.Block(), r.content} }
func (b warcBlock) RawBytes() (io.Reader, error) { return b.content, nil }

// A message is an io.MultiReader without the 32 KB that one allocates each time it is copied.
type message struct {
	io.Reader
	head *bytes.Reader
	body io.Reader
}

func newMessage(head []byte, body io.Reader) message {
	r := bytes.NewReader(head)
	return message{io.MultiReader(r, body), r, body}
}

func (m message) WriteTo(w io.Writer) (int64, error) {
	head, err := m.head.WriteTo(w)
	if err != nil {
		return head, err
	}
	body, err := io.Copy(w, m.body)
	return head + body, err
}

func newWARCRecord(kind gowarc.RecordType, date time.Time, contentType string, head []byte, body *spool) (*warcRecord, error) {
	gowarcMu.Lock()
	defer gowarcMu.Unlock()
	size := int64(len(head)) + body.size
	builder := gowarc.NewRecordBuilder(kind, gowarc.WithVersion(gowarc.V1_1), gowarc.WithNoValidation())
	builder.AddWarcHeaderTime(gowarc.WarcDate, date)
	builder.AddWarcHeader(gowarc.ContentType, contentType)
	builder.AddWarcHeaderInt64(gowarc.ContentLength, size)
	record, _, err := builder.Build()
	if err != nil {
		return nil, err
	}
	return &warcRecord{record, newMessage(head, body.reader()), size}, nil
}

// set adds a field unless its value is empty.
func (r *warcRecord) set(name, value string) {
	if value != "" {
		r.WarcHeader().Add(name, oneLine.Replace(value))
	}
}
