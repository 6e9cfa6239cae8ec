package proxy

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

const samplePage = `<!doctype html><a href="/in">in</a><a href="http://other.test/">out</a>`

var onSite = settings{"ALLOWED_DOMAINS": "site.test"}

func rewritten(page string) string {
	return strings.ReplaceAll(page, `href="http://other`, `data-blocked="http://other`)
}

func encode(text string, codings ...string) string {
	for _, coding := range codings {
		var out bytes.Buffer
		var w io.WriteCloser
		switch coding {
		case "gzip":
			w = gzip.NewWriter(&out)
		case "deflate":
			w = zlib.NewWriter(&out)
		case "bare deflate":
			w = must(flate.NewWriter(&out, 1))
		case "br":
			w = brotli.NewWriterLevel(&out, 1)
		case "zstd":
			w = must(zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1)))
		}
		_, _ = io.WriteString(w, text)
		w.Close()
		text = out.String()
	}
	return text
}

// serving takes headers as name, value, name, value.
func serving(body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = nil
		for i := 0; i < len(headers); i += 2 {
			w.Header().Add(headers[i], headers[i+1])
		}
		_, _ = io.WriteString(w, body)
	}
}

func TestCodedPagesAreRewritten(t *testing.T) {
	page := samplePage + hex.EncodeToString(noise(200_000)) + samplePage
	for name, c := range map[string]struct{ label, body string }{
		"identity":          {"identity", page},
		"gzip":              {"GZip", encode(page, "gzip")},
		"gzip with junk":    {"gzip", encode(page, "gzip") + "\r\n"},
		"deflate":           {"deflate", encode(page, "deflate")},
		"bare deflate":      {"deflate", encode(page, "bare deflate")},
		"br":                {"br", encode(page, "br")},
		"zstd":              {"zstd", encode(page, "zstd")},
		"stacked":           {"gzip, br", encode(page, "gzip", "br")},
		"plain called gzip": {"gzip", page},
		"plain called utf8": {"UTF-8", page},
	} {
		t.Run(name, func(t *testing.T) {
			onRoutes(t, []route{{plain, plain}, {http1TLS, http1TLS}, {http2TLS, http2TLS}}, func(t *testing.T, via route) {
				for _, contentType := range []string{"text/html", ""} {
					r := start(t, setup{route: via, settings: onSite, handler: serving(c.body, "Content-Type", contentType,
						"Content-Encoding", c.label, "Etag", `"v"`, "Accept-Ranges", "bytes", "Content-Digest", "sha-256=:x:", "Last-Modified", "then")})
					r.get("/").is(200, rewritten(page)).has("Content-Length", strconv.Itoa(len(rewritten(page))), "Content-Encoding", "",
						"Etag", `W/"v"`, "Accept-Ranges", "", "Content-Digest", "", "Last-Modified", "then")
				}
			})
		})
	}
}

func TestAPageWithNothingToDropIsUntouched(t *testing.T) {
	onRoutes(t, allRoutes, func(t *testing.T, via route) {
		body := encode(samplePage, "gzip")
		r := start(t, setup{route: via, handler: serving(body, "Content-Type", "text/html", "Content-Encoding", "gzip", "Etag", `"v"`)})
		r.get("/").is(200, body).has("Content-Encoding", "gzip", "Etag", `"v"`)
		r.get("/in").has(depthHeader, "1")
	})
}

func TestUndecodablePages(t *testing.T) {
	t.Parallel()
	page := samplePage + hex.EncodeToString(noise(5000))
	cases := map[string]string{"compress": "\x1f\x9d\x90", "gzip, gzip, gzip, gzip": encode(page, "gzip", "gzip", "gzip", "gzip"), "x-gzip": encode(page, "br")}
	for _, coding := range []string{"gzip", "deflate", "br", "zstd"} {
		whole := encode(page, coding)
		cases[coding] = whole[:len(whole)-2]
	}
	for label, body := range cases {
		origin := serving(body, "Content-Type", "text/html", "Content-Encoding", label)
		start(t, setup{handler: origin}).get("/").fails(502, "http_response_content_coding", label)
		start(t, setup{handler: origin, settings: settings{"ENFORCE": false}}).get("/").is(200, body).has("Content-Encoding", label)
	}
}

func TestWhatCountsAsAPage(t *testing.T) {
	t.Parallel()
	const asIs, edited, noPage = "recorded", "recorded and rewritten", "no page"
	html := []string{"Content-Type", "text/html"}
	for name, c := range map[string]struct {
		body    string
		headers []string
		want    string
	}{
		"no type":             {samplePage, nil, edited},
		"a nonsense type":     {samplePage, []string{"Content-Type", "html"}, edited},
		"a type in capitals":  {samplePage, []string{"Content-Type", "TEXT/HTML;charset=x"}, edited},
		"two types":           {samplePage, []string{"Content-Type", "text/plain", "Content-Type", "text/html"}, edited},
		"a BOM":               {"\xef\xbb\xbf" + samplePage, nil, edited},
		"a title first":       {"<title>t</title>" + samplePage, nil, edited},
		"junk first":          {"Warning: x in y.php\n" + samplePage, nil, edited},
		"an unclosed comment": {samplePage + "<!-- <a href=x>", html, edited},
		"an unclosed quote":   {samplePage + `<a href="x>`, html, edited},
		"a 10 MB attribute":   {`<img alt="` + strings.Repeat("x", 10<<20) + `">` + samplePage, html, edited},
		"a bad href":          {`<a href="http://[">` + samplePage, html, edited},
		"text/plain":          {samplePage, []string{"Content-Type", "text/plain"}, asIs},
		"an attachment":       {samplePage, append(html, "Content-Disposition", "attachment; filename=a"), asIs},
		"no-transform":        {samplePage, append(html, "Cache-Control", "public, no-transform"), asIs},
		"JSON":                {samplePage, []string{"Content-Type", "application/json"}, noPage},
		"JSON with no type":   {`{"a": "` + samplePage + `"}`, nil, noPage},
		"an empty page":       {"", append(html, "Content-Encoding", "gzip"), noPage},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, setup{settings: onSite, handler: serving(c.body, c.headers...)})
			r.get("/").is(200, map[string]string{asIs: c.body, noPage: c.body, edited: rewritten(c.body)}[c.want])
			r.do("HEAD", "/in", nil).has(depthHeader, map[string]string{asIs: "1", edited: "1", noPage: "0"}[c.want])
		})
	}
}

func manyLinks(n int) string {
	var page strings.Builder
	for i := range n {
		fmt.Fprintf(&page, `<a href="http://other.test/%d">`, i)
	}
	return page.String() + samplePage
}

func TestAHundredThousandLinks(t *testing.T) {
	t.Parallel()
	page := manyLinks(100_000)
	r := start(t, setup{settings: onSite, handler: serveHTML(page)})
	r.get("/").is(200, rewritten(page))
	if log := r.logged(); len(log) > 2000 {
		t.Errorf("got %d bytes of log, want dropped links counted", len(log))
	}
}

func TestFilteredResponses(t *testing.T) {
	onRoutes(t, allRoutes, func(t *testing.T, via route) {
		body := encode(samplePage, "gzip")
		r := start(t, setup{route: via, handler: func(w http.ResponseWriter, req *http.Request) {
			serving("", "Content-Type", "text/html", "Content-Encoding", "gzip", "Retry-After", "7", statusHeader, "cdn")(headersOnly{w}, req)
			w.WriteHeader(http.StatusTooManyRequests)
			_, _ = io.WriteString(w, body)
		}})
		got := r.get("/").has("Retry-After", "7", "Content-Encoding", "", blockedByHeader, "httperror")
		said := got.Header.Values(statusHeader)
		if got.StatusCode != http.StatusTooManyRequests || !strings.Contains(got.body, "filtered") || strings.Contains(got.body, "href") ||
			len(said) != 2 || !strings.HasPrefix(said[1], "spidergate; received-status=429; details=") {
			t.Errorf("got %d, %q and %q", got.StatusCode, said, got.body)
		}
		r.get("/", "Spidergate-Meta", `{"errback": true}`).is(429, body).has(blockedByHeader, "httperror")
		r.get("/", "Spidergate-Meta", `{"errback": []}`).fails(400, "http_request_error", "errback")
	})
}

type headersOnly struct{ http.ResponseWriter }

func (headersOnly) Write(p []byte) (int, error) { return len(p), nil }

var lastChange = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// files honours validators and ranges, and says which it was sent.
func files(w http.ResponseWriter, req *http.Request) {
	w.Header().Set("Etag", `"v"`)
	w.Header().Set("X-Asked", req.Header.Get("If-None-Match")+req.Header.Get("If-Modified-Since")+req.Header.Get("Range"))
	http.ServeContent(w, req, req.URL.Path, lastChange, strings.NewReader(samplePage))
}

func TestConditionalRequests(t *testing.T) {
	since := lastChange.Format(http.TimeFormat)
	for name, c := range map[string]struct{ field, value, tag string }{
		"a weak tag": {"If-None-Match", `W/"v"`, `W/"v"`},
		"a tag":      {"If-None-Match", `"v"`, `"v"`},
		"a date":     {"If-Modified-Since", since, `"v"`},
	} {
		t.Run(name, func(t *testing.T) {
			onRoutes(t, allRoutes, func(t *testing.T, via route) {
				r := start(t, setup{route: via, settings: onSite, handler: files})
				r.get("/a.html", c.field, c.value).is(200, rewritten(samplePage)).has("X-Asked", "")
				r.get("/a.html", c.field, c.value).is(304, "").has("X-Asked", c.value, "Etag", c.tag)
				r.do("HEAD", "/in", nil).has(depthHeader, "1")
				r.get("/a.png", c.field, c.value).is(304, "").has("X-Asked", "", "Etag", `"v"`)
				r.get("/a.png", c.field, c.value).is(304, "").has("X-Asked", c.value, "Etag", `"v"`)
			})
		})
	}
}

func TestRangeRequests(t *testing.T) {
	onRoutes(t, allRoutes, func(t *testing.T, via route) {
		r := start(t, setup{route: via, settings: onSite, handler: files})
		for _, ranges := range []string{"bytes=20-", "bytes=0-1,30-40", "bytes=999-"} {
			r.get("/a.html", "Range", ranges).is(200, rewritten(samplePage)).has("Content-Range", "")
		}
		r.do("HEAD", "/a.html", nil).has("Content-Length", "", "Etag", `W/"v"`, "Accept-Ranges", "")
		r.get("/a.png", "Range", "bytes=20-").is(206, samplePage[20:])
		if got := r.get("/a.png", "Range", "bytes=999-").has("Content-Range", fmt.Sprintf("bytes */%d", len(samplePage))); got.StatusCode != http.StatusRequestedRangeNotSatisfiable {
			t.Errorf("got %d past the end of a file, want 416", got.StatusCode)
		}
		// A part that cannot be asked for again is not rewritten, since its offsets would be false.
		r.do("POST", "/a.html", strings.NewReader("x"), "Range", "bytes=20-").is(206, samplePage[20:])
	})
}
