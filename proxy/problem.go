package proxy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"maps"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/spidergate/spidergate/policy"
)

// The headers that spidergate adds to responses.
const (
	depthHeader     = "Spidergate-Depth"
	priorityHeader  = "Spidergate-Priority"
	blockedByHeader = "Spidergate-Blocked-By"
	statusHeader    = "Proxy-Status"
)

// Proxy error types of RFC 9209.
const (
	requestDenied = "http_request_denied"
	internalError = "proxy_internal_error"
	bodyTooLarge  = "http_response_body_size"
)

// A problem is an answer of the proxy's own, in the form of RFC 9457.
type problem struct {
	Type      string `json:"type"`
	Title     string `json:"title"`
	Status    int    `json:"status"`
	Detail    string `json:"detail"`
	Remedy    string `json:"remedy,omitempty"`
	BlockedBy string `json:"blocked_by,omitempty"`
	Crawl     string `json:"crawl,omitempty"`
	URL       string `json:"url,omitempty"`

	errorType  string
	retryAfter time.Duration
}

func badRequest(status int, format string, args ...any) *problem {
	return &problem{Status: status, errorType: "http_request_error", Detail: clip(fmt.Sprintf(format, args...))}
}

// clip keeps a site or a crawler from choosing the length of a message.
func clip(text string) string {
	const longest = 500
	return strings.ToValidUTF8(text[:min(len(text), longest)], "")
}

func refusalFor(block *policy.Block) problem {
	p := problem{Status: block.Status, Detail: block.Reason, Remedy: block.Remedy, BlockedBy: block.By,
		errorType: cmp.Or(block.ErrorType, requestDenied), retryAfter: block.RetryAfter}
	if block.Failed {
		p.errorType = internalError
	}
	return p
}

func (p problem) response() *http.Response {
	p.Type, p.Title = "about:blank", cmp.Or(http.StatusText(p.Status), "Refused")
	body, _ := json.Marshal(p) // strings and numbers cannot fail
	header := http.Header{"Cache-Control": {"no-store"}, statusHeader: {proxyStatus("error="+p.errorType, p.Detail)}}
	if p.BlockedBy != "" {
		header.Set(blockedByHeader, p.BlockedBy)
	}
	if p.retryAfter > 0 {
		header.Set("Retry-After", strconv.Itoa(int(math.Ceil(p.retryAfter.Seconds()))))
	}
	if p.Status == http.StatusProxyAuthRequired {
		header.Set("Proxy-Authenticate", `Basic realm="spidergate", charset="UTF-8"`)
	}
	resp := &http.Response{StatusCode: p.Status, ProtoMajor: 1, ProtoMinor: 1, Header: header}
	setBody(resp, "application/problem+json", append(body, '\n'))
	return resp
}

func (p problem) write(w http.ResponseWriter) {
	resp := p.response()
	maps.Copy(w.Header(), resp.Header)
	w.WriteHeader(resp.StatusCode)
	_, _ = io.Copy(w, resp.Body) // a crawler that has gone needs no answer
}

func setBody(resp *http.Response, contentType string, body []byte) {
	resp.Header.Set("Content-Type", contentType)
	resp.Header.Set("X-Content-Type-Options", "nosniff")
	resp.Header.Set("Content-Length", strconv.Itoa(len(body)))
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
}

// markFailed says who failed a response, and why.
func markFailed(resp *http.Response, block *policy.Block) {
	resp.Header.Set(blockedByHeader, block.By)
	resp.Header.Add(statusHeader, proxyStatus("received-status="+strconv.Itoa(resp.StatusCode), block.Reason))
}

// replaceWithNote filters a response: it keeps its status and the headers that retries need.
func replaceWithNote(resp *http.Response, block *policy.Block) {
	markFailed(resp, block)
	dropDigests(resp.Header)
	for _, name := range [...]string{"Content-Encoding", "Content-Disposition", "Etag", "Last-Modified", "Link", "Refresh"} {
		delete(resp.Header, name)
	}
	if resp.StatusCode != http.StatusRequestedRangeNotSatisfiable {
		delete(resp.Header, "Content-Range")
	}
	setBody(resp, "text/html; charset=utf-8", fmt.Appendf(nil,
		"<!doctype html>\n<title>Filtered by spidergate</title>\n<p>The %s middleware filtered this response: %s.</p>\n<p>%s</p>\n",
		block.By, html.EscapeString(block.Reason), html.EscapeString(block.Remedy)))
}

// proxyStatus returns a member of Proxy-Status. Its strings may hold printable ASCII only (RFC 9651).
func proxyStatus(parameter, details string) string {
	printable := strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, clip(details))
	return "spidergate; " + parameter + "; details=" + strconv.Quote(printable)
}
