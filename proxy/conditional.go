package proxy

import (
	"net/http"
	"strings"
)

// validators are a crawler's If-None-Match and If-Modified-Since.
type validators struct{ noneMatch, modifiedSince string }

// withholdValidators takes them out of a request for a URL whose links the crawl may not know. A 304
// would hide those links, and the crawler would follow them from its cache as start requests.
func (f *flow) withholdValidators(req *http.Request) validators {
	v := validators{strings.Join(req.Header["If-None-Match"], ","), first(req.Header, "If-Modified-Since")}
	if v == (validators{}) || req.Method != http.MethodGet || !f.transfer.Enforces || f.exchange.KnowsLinks() {
		return validators{}
	}
	delete(req.Header, "If-None-Match")
	delete(req.Header, "If-Modified-Since")
	return v
}

// match reports whether the origin would have answered 304 (RFC 9110, 13.2.2).
func (v validators) match(resp *http.Response) bool {
	if v == (validators{}) || resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusPartialContent {
		return false
	}
	if v.noneMatch != "" {
		current := strings.TrimPrefix(first(resp.Header, "Etag"), "W/")
		for tag := range strings.SplitSeq(v.noneMatch, ",") {
			if tag = strings.TrimPrefix(strings.TrimSpace(tag), "W/"); tag == "*" || tag == current && tag != "" {
				return true
			}
		}
		return false
	}
	since, sinceErr := http.ParseTime(v.modifiedSince)
	modified, modifiedErr := http.ParseTime(first(resp.Header, "Last-Modified"))
	return sinceErr == nil && modifiedErr == nil && !modified.After(since)
}

// notModified gives the crawler the 304 that it would have had, once the body has proved to be no page.
func notModified(resp *http.Response) {
	resp.StatusCode, resp.Body, resp.ContentLength = http.StatusNotModified, http.NoBody, 0
	delete(resp.Header, "Content-Length")
	delete(resp.Header, "Content-Range")
}

// keepStoredPageTrue edits a 304, whose fields a cache copies onto the page that it holds (RFC 9111,
// 4.3.4), and that page may be a rewritten one.
func keepStoredPageTrue(request, response http.Header) {
	dropDigests(response)
	delete(response, "Content-Encoding")
	delete(response, "Content-Length")
	if strings.Contains(strings.Join(request["If-None-Match"], ","), "W/"+first(response, "Etag")) {
		weakenETag(response)
	}
}

// roundTripWhole sends the request, and asks again without Range if that gave part of a page. A part
// cannot be scanned, and its offsets are not those of the rewritten page that the crawler holds.
func (f *flow) roundTripWhole(req *http.Request) (*http.Response, error) {
	f.watch()
	part, err := f.transport.RoundTrip(req)
	if err != nil || req.Header["Range"] == nil || !f.needsWhole(req, part) {
		return part, err
	}
	again := req.Clone(req.Context())
	delete(again.Header, "Range")
	delete(again.Header, "If-Range")
	whole, err := f.transport.RoundTrip(again)
	if err != nil {
		part.Body.Close()
		return nil, err
	}
	if label := labelOf(whole.Header); label != isHTML && label != unlabelled {
		part, whole = whole, part
	}
	part.Body.Close()
	return whole, nil
}

func (f *flow) needsWhole(req *http.Request, part *http.Response) bool {
	if req.Method != http.MethodGet || f.upload != nil || !f.transfer.Enforces || !f.transfer.Rewrites && f.exchange.KnowsLinks() {
		return false
	}
	if part.StatusCode == http.StatusPartialContent && mediaType(part.Header) != "multipart/byteranges" {
		label := labelOf(part.Header)
		return (label == isHTML || label == unlabelled && !f.exchange.KnownAsFile()) && !isAttachment(part.Header)
	}
	// Neither of these tells the type of the whole.
	return (part.StatusCode == http.StatusPartialContent || part.StatusCode == http.StatusRequestedRangeNotSatisfiable) &&
		!f.exchange.KnownAsFile()
}
