package traffic

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spidergate/spidergate/internal/urls"
)

// Why a body is incomplete, in the words of WARC-Truncated.
const (
	cutByLength     = "length"
	cutByTime       = "time"
	cutByDisconnect = "disconnect"
	cutByShutdown   = "unspecified"
)

// An exchange is a request and its response on their way into a recording.
type exchange struct {
	crawl    string
	url      urls.URL
	parent   string
	depth    int
	started  time.Time
	answered time.Time
	turn     *turn

	method, target string
	requestHeader  http.Header
	requestBody    requestTap

	failure   failure // set instead of the fields below
	status    int
	reason    string
	protocol  string
	header    http.Header
	length    int64 // as announced; -1 if it was not
	body      spool
	truncated string
}

func newExchange(req *http.Request, l Lineage) *exchange {
	x := &exchange{
		crawl: l.Crawl, url: l.URL, parent: l.Parent, depth: l.Depth, started: time.Now(),
		method: cmp.Or(req.Method, http.MethodGet), target: req.URL.RequestURI(),
		requestHeader: cloneHeader(req.Header),
	}
	x.requestHeader.Set("Host", cmp.Or(req.Host, req.URL.Host))
	if x.requestHeader.Get("User-Agent") == "" { // net/http's way to say "send none"
		delete(x.requestHeader, "User-Agent")
	}
	return x
}

func cloneHeader(h http.Header) http.Header {
	if h == nil {
		return http.Header{}
	}
	return h.Clone()
}

// tapRequest returns req with a body that is copied as it is sent.
func (x *exchange) tapRequest(req *http.Request) *http.Request {
	if req.Body == nil || req.Body == http.NoBody {
		return req
	}
	x.requestBody.ReadCloser, x.requestBody.length, x.requestBody.partial = req.Body, req.ContentLength, true
	tapped := *req
	tapped.Body, tapped.GetBody = &x.requestBody, nil // a retry would go around the tap
	return &tapped
}

func (x *exchange) setResponse(resp *http.Response) {
	x.answered = time.Now()
	x.status, x.protocol, x.length = resp.StatusCode, resp.Proto, resp.ContentLength
	_, x.reason, _ = strings.Cut(resp.Status, " ")
	x.header = cloneHeader(resp.Header)
	delete(x.header, "Transfer-Encoding") // the body is recorded without its chunk framing
}

// failureOf returns "" for a request that the caller gave up or a replay lacked, which says nothing
// about the origin.
func failureOf(req *http.Request, err error) failure {
	var netErr net.Error
	var miss *MissError
	switch {
	case errors.As(err, &netErr) && netErr.Timeout():
		return failedByTimeout
	case errors.Is(req.Context().Err(), context.Canceled), errors.As(err, &miss):
		return ""
	}
	return failedOtherwise
}

// names returns the URL keys by which later requests can refer to this one. A redirect is also
// known by its target, whose parent is the linking page and not the redirect.
func (x *exchange) names() []string {
	names := []string{x.url.Key()}
	if location := x.header.Get("Location"); location != "" {
		if target, err := x.url.Resolve(location); err == nil {
			names = append(names, redirectMark+target.Key())
		}
	}
	return names
}

const redirectMark = "redirect to "

// causes returns the names of the exchanges that may have led to this one.
func (x *exchange) causes() []string {
	causes := appendKey([]string{redirectMark + x.url.Key()}, x.parent)
	if referer := x.requestHeader.Get("Referer"); referer != x.parent {
		causes = appendKey(causes, referer)
	}
	return causes
}

func appendKey(keys []string, rawURL string) []string {
	if rawURL == "" {
		return keys
	}
	u, err := urls.Parse(rawURL)
	if err != nil {
		return keys
	}
	return append(keys, u.Key())
}

// seal fixes the request's body, which the transport may still be sending.
func (x *exchange) seal() {
	x.requestBody.seal()
	if x.requestBody.ReadCloser != nil {
		x.requestHeader.Set("Content-Length", strconv.FormatInt(x.requestBody.sent.size, 10))
		delete(x.requestHeader, "Transfer-Encoding")
	}
}

func (x *exchange) redact() {
	x.parent = redactURL(x.parent)
	if isHTTP(x.target) {
		x.target = redactURL(x.target)
	}
	redactHeader(x.requestHeader)
	redactHeader(x.header)
}

func (x *exchange) release() {
	x.requestBody.seal()
	x.requestBody.sent.release()
	x.body.release()
}

// A requestTap copies a request's body, until it is sealed.
type requestTap struct {
	io.ReadCloser
	length int64

	mu      sync.Mutex
	sent    spool
	partial bool
	sealed  bool
}

func (t *requestTap) Read(p []byte) (int, error) {
	n, err := t.ReadCloser.Read(p)
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.sealed {
		_, _ = t.sent.Write(p[:n]) // the spool keeps its error for the encoder
		if err == io.EOF || t.length > 0 && t.sent.size == t.length {
			t.partial = false
		}
	}
	return n, err
}

func (t *requestTap) seal() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sealed = true
}
