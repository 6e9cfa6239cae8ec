package traffic

import (
	"bufio"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"mime"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/spidergate/spidergate/internal/urls"
)

// A harEntry is what replay needs of an entry, other than the text of its bodies.
type harEntry struct {
	Request struct {
		Method, URL string
		Headers     []harHeader
		PostData    struct {
			MimeType, Encoding string
			OwnEncoding        string `json:"_encoding"`
		}
	}
	Response struct {
		Status                  json.Number
		StatusText, RedirectURL string
		Headers                 []harHeader
		Content                 harContent
	}
	Extras *harExtras `json:"_spidergate"`
}

type harContent struct {
	MimeType, Encoding string
	Size               json.Number
	Text               string // empty; it is here to have its type checked
	Undecoded          bool   `json:"_undecoded"` // still in its Content-Encoding
}

func (c *harContent) hasSize() bool {
	size, _ := c.Size.Float64()
	return size > 0
}

type harHeader struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	Bytes []byte `json:"_base64,omitempty"` // the value, if it is not UTF-8
}

// harExtras is what spidergate adds to an entry. Its presence also says that the bodies are the
// origin's bytes, where other writers convert text to UTF-8.
type harExtras struct {
	Crawl            string  `json:"crawl,omitempty"`
	Depth            int     `json:"depth"`
	Parent           string  `json:"parent,omitempty"`
	Failure          failure `json:"failure,omitempty"`
	Truncated        string  `json:"truncated,omitempty"`
	RequestTruncated bool    `json:"requestTruncated,omitempty"`
}

func parseHAREntry(data []byte) (*harEntry, error) {
	e := new(harEntry)
	err := json.Unmarshal(data, e)
	var wrongType *json.UnmarshalTypeError
	switch coding := e.Response.Content.Encoding; {
	case errors.As(err, &wrongType):
		return nil, fmt.Errorf("%s cannot be a JSON %s", strings.ToLower(wrongType.Field), wrongType.Value)
	case err != nil:
		return nil, fmt.Errorf("invalid JSON: %w", err)
	case e.Request.URL == "" || e.Request.Method == "":
		return nil, errors.New("the entry lacks request.url or request.method")
	case coding != "" && !isBase64(coding) && !hasPrefixFold(coding, "utf"):
		return nil, fmt.Errorf("response.content.encoding is %.32q; only base64 is known", coding)
	}
	if code, _ := e.Response.Status.Float64(); code > 0 && e.status() == 0 {
		return nil, fmt.Errorf("response.status is %.32s, which is no HTTP status", e.Response.Status)
	}
	return e, nil
}

func isBase64(encoding string) bool { return strings.EqualFold(encoding, "base64") }

// status is 0 if there was no response.
func (e *harEntry) status() int {
	return parseStatus(strings.TrimSuffix(e.Response.Status.String(), ".0"))
}

// fromCache reports whether a browser saved the page from its cache with a 304. A crawler has no such cache.
func (e *harEntry) fromCache(item *harItem) bool {
	return e.Extras == nil && e.status() == http.StatusNotModified && item.received.length > 0
}

func (e *harEntry) extras() harExtras {
	if e.Extras == nil {
		return harExtras{Depth: unknownDepth}
	}
	return *e.Extras
}

type harItem struct {
	span
	match
	number         int
	sent, received harText
}

type harSource struct {
	file  *file
	items []harItem
}

func (s *harSource) damage(item *harItem, err error) error {
	return s.file.damage(item.number, item.start, err)
}

func (s *harSource) matches() iter.Seq2[int, match] {
	return func(yield func(int, match) bool) {
		for i := range s.items {
			if !yield(i, s.items[i].match) {
				return
			}
		}
	}
}

func (s *harSource) load(i int) (*Entry, error) {
	item := &s.items[i]
	e, err := s.readEntry(item)
	if err != nil {
		return nil, s.damage(item, err)
	}
	u, err := urls.Parse(e.Request.URL)
	if err != nil {
		return nil, s.damage(item, err)
	}
	extras := e.extras()
	return &Entry{
		Method: e.Request.Method, URL: u, Header: httpHeader(e.Request.Headers),
		Crawl: extras.Crawl, Depth: max(extras.Depth, unknownDepth), Parent: extras.Parent, failure: extras.Failure,
		Conditional: item.conditional(),
		open:        func() (*http.Response, error) { return s.response(item, e), nil },
	}, nil
}

// readEntry reads around the entry's bodies.
func (s *harSource) readEntry(item *harItem) (*harEntry, error) {
	gaps := []span{item.sent.span, item.received.span, {item.end, item.end}}
	slices.SortFunc(gaps, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	var data []byte
	from := item.start
	for _, gap := range gaps {
		if gap.start == 0 {
			continue
		}
		data = append(data, make([]byte, gap.start-from)...)
		if _, err := io.ReadFull(s.file.from(from), data[int64(len(data))-(gap.start-from):]); err != nil {
			return nil, unexpected(err)
		}
		from = gap.end
	}
	return parseHAREntry(data)
}

func httpHeader(fields []harHeader) http.Header {
	h := make(http.Header, len(fields))
	for _, field := range fields {
		// Browsers join repeated headers with line ends.
		for value := range strings.SplitSeq(cmp.Or(string(field.Bytes), field.Value), "\n") {
			addHeader(h, field.Name, value)
		}
	}
	return h
}

func (s *harSource) response(item *harItem, e *harEntry) *http.Response {
	content, header := &e.Response.Content, httpHeader(e.Response.Headers)
	status, reason := e.status(), e.Response.StatusText
	if e.fromCache(item) {
		status, reason = http.StatusOK, ""
	}
	if e.Extras == nil {
		restoreHeader(header, e, item.received)
	}
	if !content.Undecoded && hasBody(e.Request.Method, status) {
		delete(header, "Content-Encoding")
	}
	body, length := s.openText(item.received, content.Encoding)
	body.place = func(err error) error { return s.damage(item, err) }
	body.brokeOff = e.extras().Truncated == cutByDisconnect
	if body.cut = e.extras().Truncated != ""; body.cut {
		length = contentLength(header)
	}
	return newResponse(e.Request.Method, status, reason, header, body, length)
}

// restoreHeader makes another writer's response header fit the content saved with it.
func restoreHeader(h http.Header, e *harEntry, text harText) {
	content := &e.Response.Content
	if h["Location"] == nil && e.Response.RedirectURL != "" {
		addHeader(h, "Location", e.Response.RedirectURL)
	}
	if h["Content-Type"] == nil && strings.Contains(content.MimeType, "/") {
		addHeader(h, "Content-Type", content.MimeType)
	}
	mediaType, params, _ := mime.ParseMediaType(h.Get("Content-Type"))
	if isBase64(content.Encoding) || mediaType == "" || strings.EqualFold(params["charset"], "utf-8") {
		return
	}
	// The text is UTF-8 now. A charset in the header overrides the one that the page declares.
	if text.nonASCII || hasPrefixFold(params["charset"], "utf-16") {
		if params == nil {
			params = map[string]string{}
		}
		params["charset"] = "utf-8"
		h.Set("Content-Type", mime.FormatMediaType(mediaType, params))
	}
}

var textBuffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, 32<<10) }}

// openText returns a body and its length.
func (s *harSource) openText(text harText, encoding string) (*replayBody, int64) {
	if text.length == 0 {
		return &replayBody{r: http.NoBody, release: func() {}}, 0
	}
	in := textBuffers.Get().(*bufio.Reader)
	in.Reset(io.NewSectionReader(s.file.data, text.start, text.end+1-text.start))
	body := &replayBody{r: &stringReader{in: in}, release: func() { textBuffers.Put(in) }}
	if !isBase64(encoding) {
		return body, text.length
	}
	body.r = base64.NewDecoder(base64.StdEncoding, body.r)
	return body, text.symbols * 3 / 4
}
