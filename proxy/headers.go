package proxy

import (
	"net/http"
	"net/textproto"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/spidergate/spidergate/internal/codings"
)

// dropListedHopByHop removes the headers that Connection names. Hooks come after it, so that a crawler
// cannot have it remove what they set.
func dropListedHopByHop(header http.Header) {
	for _, value := range header["Connection"] {
		for name := range strings.SplitSeq(value, ",") {
			if name = textproto.CanonicalMIMEHeaderKey(textproto.TrimString(name)); name != "Spidergate-Meta" {
				delete(header, name)
			}
		}
	}
	delete(header, "Connection")
}

// dropOwnAndHopByHop removes what is for one hop only (RFC 9110, 7.6.1), and spidergate's own headers.
func dropOwnAndHopByHop(header http.Header) {
	for name := range header {
		switch name {
		case "Connection", "Proxy-Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization",
			"Proxy-Authentication-Info", "Te", "Trailer", "Transfer-Encoding", "Upgrade", "Http2-Settings":
			delete(header, name)
		default:
			if strings.HasPrefix(name, "Spidergate-") {
				delete(header, name)
			}
		}
	}
}

func isWebSocket(header http.Header) bool {
	return httpguts.HeaderValuesContainsToken(header["Connection"], "upgrade") &&
		httpguts.HeaderValuesContainsToken(header["Upgrade"], "websocket")
}

func setWebSocket(header http.Header) {
	header["Connection"], header["Upgrade"] = []string{"Upgrade"}, []string{"websocket"}
}

func cleanRequest(header http.Header) {
	dropOwnAndHopByHop(header)
	delete(header, "Expect") // net/http tells the crawler to go on once the origin is there to take the body
	if offers := header["Accept-Encoding"]; len(offers) > 1 {
		header.Set("Accept-Encoding", codings.Narrow(strings.Join(offers, ", ")))
	} else if len(offers) == 1 {
		offers[0] = codings.Narrow(offers[0])
	}
}

func cleanResponse(header http.Header) {
	dropListedHopByHop(header)
	dropOwnAndHopByHop(header)
	if types := header["Content-Type"]; len(types) > 1 {
		header["Content-Type"] = types[len(types)-1:] // as browsers take it; no client may read it otherwise than we do
	}
	delete(header, "Alt-Svc") // it would lead a browser around the proxy
}

// dropDigests removes what vouches for the origin's very bytes.
func dropDigests(header http.Header) {
	for _, name := range [...]string{"Content-Md5", "Digest", "Content-Digest", "Repr-Digest", "Accept-Ranges"} {
		delete(header, name)
	}
}

// markRewritten makes the headers true of a page that is decoded and may have links renamed.
func markRewritten(header http.Header) {
	dropDigests(header)
	delete(header, "Content-Encoding")
	delete(header, "Content-Length")
	weakenETag(header)
}

// weakenETag says that the page is the same in meaning, though not byte for byte. The origin still
// matches it in If-None-Match.
func weakenETag(header http.Header) {
	if tag := first(header, "Etag"); tag != "" && !strings.HasPrefix(tag, "W/") {
		header["Etag"] = []string{"W/" + tag}
	}
}

// first is Header.Get for a name that is canonical already.
func first(header http.Header, name string) string {
	if values := header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

func mediaType(header http.Header) string {
	essence := first(header, "Content-Type")
	if end := strings.IndexAny(essence, ";, "); end >= 0 {
		essence = essence[:end]
	}
	return strings.ToLower(essence)
}

// A label is what a Content-Type says of whether the body is a page.
type label int

const (
	notHTML label = iota
	isHTML
	// unlabelled is for a type that clients ignore, to look at the body instead.
	unlabelled
	// generic is for a type that misconfigured servers give to pages. Some crawlers follow the links
	// in these and others save them as files, so the links are recorded and the bytes left alone.
	generic
)

func labelOf(header http.Header) label {
	switch essence := mediaType(header); essence {
	case "text/html", "application/xhtml+xml":
		return isHTML
	case "unknown/unknown", "application/unknown", "*/*":
		return unlabelled
	case "text/plain", "application/octet-stream", "text/xml", "application/xml":
		return generic
	default:
		if !strings.Contains(essence, "/") {
			return unlabelled
		}
		return notHTML
	}
}

// mustStayWhole reports whether the origin has asked that the body be left as it is.
func mustStayWhole(header http.Header) bool {
	return isAttachment(header) || httpguts.HeaderValuesContainsToken(header["Cache-Control"], "no-transform")
}

func isAttachment(header http.Header) bool {
	disposition, _, _ := strings.Cut(first(header, "Content-Disposition"), ";")
	return strings.EqualFold(textproto.TrimString(disposition), "attachment")
}
