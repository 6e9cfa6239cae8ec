package traffic

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/spidergate/spidergate/internal/testenv"
)

func warc(kind, uri, block string, fields ...string) string {
	return fmt.Sprintf("WARC/1.0\r\nWARC-Type: %s\r\nWARC-Target-URI: %s\r\n%s\r\n\r\n%s\r\n\r\n",
		kind, uri, strings.Join(append(fields, fmt.Sprint("Content-Length: ", len(block))), "\r\n"), block)
}

func page(uri, body string, fields ...string) string {
	return warc("response", uri, "HTTP/1.1 200 OK\r\n\r\n"+body, fields...)
}

func har(entries ...string) string {
	return `{"log": {"pages": [{"id": "\\"}], "entries": [` + strings.Join(entries, ", ") + `]}}`
}

func entry(url, response string) string {
	return `{"request": {"method": "GET", "url": "` + url + `"}, "response": {` + response + `}}`
}

const site = "http://a.test/"

func TestMatching(t *testing.T) {
	a := open(t,
		writeFile(t, page(site+"n", "1")+page(site+"docs/install.html", "i")+page(site+"%7Ea", "tilde")+
			warc("request", site+"n", "GET /n HTTP/1.1\r\n\r\n")+page(site+"n", "2")),
		writeFile(t, har(entry(site+"n", `"status": 200, "content": {"text": "3"}`))))
	for _, tt := range []struct{ name, method, url, want string }{
		{"HEAD takes no turn", "HEAD", site + "n", "200 "},
		{"first", "GET", site + "n", "200 1"},
		{"second", "GET", site + "n", "200 2"},
		{"next file", "GET", site + "n", "200 3"},
		{"last again", "GET", site + "n", "200 3"},
		{"other spelling", "GET", "http://A.test:80/~a", "200 tilde"},
		{"robots.txt", "GET", site + "robots.txt", "404 "},
		{"typo", "GET", site + "docs/instal.html",
			"GET http://a.test/docs/instal.html is not in the recording; the nearest recorded URL is http://a.test/docs/install.html"},
		{"other scheme", "GET", "https://www.a.test/n",
			"GET https://www.a.test/n is not in the recording; the nearest recorded URL is http://a.test/n"},
		{"other method", "PUT", site + "n",
			"PUT http://a.test/n is not in the recording, which has that URL with another method or request body"},
	} {
		equal(t, tt.name, fetch(a, request(tt.method, tt.url, "")), tt.want)
	}
	equal(t, "misses", a.Misses(), 3)
}

func TestKnownURLsStayWithinTheirBudget(t *testing.T) {
	var known knownURLs
	padding := strings.Repeat("x", 2000)
	for i := range 40000 {
		known.add(fmt.Sprintf("http://h%d.test/%d/%s", i%10, i, padding))
	}
	known.sort()
	equal(t, "within budget", known.bytes <= knownURLBytes, true)
	contains(t, known.nearest("http://h7.test/5"), "http://h7.test/")
}

func TestOtherWritersForms(t *testing.T) {
	ok := `"status": 200, `
	plain := har(entry(site, ok+`"content": {"text": "é"}`))
	other := page(site+"other", "x")
	tests := []struct{ name, file, want, header, warning string }{
		{name: "bracketed URI", file: page("<"+site+">", "x"), want: "200 x"},
		{name: "gzip by record", file: gzipped(other, page(site, "x")), want: "200 x"},
		{name: "gzip as a whole", file: gzipped(other + page(site, "x")), want: "200 x"},
		{name: "gzip by blocks", file: gzipped(other[:30], other[30:]+page(site, "x")), want: "200 x"},
		{name: "DNS record", file: warc("response", "dns:a.test", "x") + page(site, "x"), want: "200 x"},
		{name: "resource", file: warc("resource", site, "x", "Content-Type: a/b"), want: "200 x", header: "Content-Type: a/b"},
		{name: "chunks", file: warc("response", site, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n1;x\r\nb\r\n0\r\n\r\n"), want: "200 ab"},
		{name: "chunks removed", file: warc("response", site, "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n<p>\r\n"), want: "200 <p>\r\n"},
		{name: "sloppy head", file: warc("response", site, "HTTP/1.1 100 Continue\n\nHTTP/2 404\nnonsense\nA: b\n c\n\nx"), want: "404 x", header: "A: b c"},
		{name: "truncated", file: page(site, "x", "WARC-Truncated: length"), want: "200 x<cut>"},
		{name: "response before request", want: "200 get",
			file: page(site, "post", "WARC-Record-ID: <1>") + page(site, "get", "WARC-Record-ID: <2>") +
				warc("request", site, "POST / HTTP/1.1\r\n\r\n", "WARC-Concurrent-To: <1>")},
		{name: "revisit", want: "201 x", header: "New: yes",
			file: warc("revisit", site, "HTTP/1.1 201 OK\r\nNew: yes\r\n\r\n", "WARC-Payload-Digest: d") + page(site+"o", "x", "WARC-Payload-Digest: d")},
		{name: "revisit without a head", want: "200 x",
			file: page(site+"o", "x", "WARC-Record-ID: <1>") + warc("revisit", site, "", "WARC-Refers-To: <1>")},
		{name: "revisit of nothing", file: warc("revisit", site, "") + page(site, "x"), want: "200 x", warning: "record 1 at offset 0: left out: it revisits"},
		{name: "not HTTP", file: warc("response", site, "junk") + page(site, "x"), want: "200 x", warning: "not an HTTP response"},

		{name: "BOM", file: utf8BOM + plain, want: "200 é"},
		{name: "UTF-16", file: must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)), want: "200 é"},
		{name: "gzipped HAR", file: gzipped(plain), want: "200 é"},
		{name: "base64", file: har(entry(site, ok+`"content": {"text": "YWJj\nZA==", "encoding": "base64"}`)), want: "200 abcd", header: "Content-Length: 4"},
		{name: "already decoded", want: "200 é😀", header: "Content-Length: 6\r\nContent-Type: text/html; charset=utf-8\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\n",
			file: har(entry(site, ok+`"content": {"text": "\u00e9\ud83d\ude00"}, "headers": [{"name": ":status", "value": "200"},
				{"name": "content-encoding", "value": "br"}, {"name": "content-length", "value": "1"},
				{"name": "content-type", "value": "text/html; charset=gbk"}, {"name": "set-cookie", "value": "a=1\nb=2"}]`))},
		{name: "no response and no HTTP", want: "204 ",
			file: har(entry(site, `"status": 0`), entry("data:,x", `"status": 200`), entry(site, `"status": "204"`))},
		{name: "redirect", file: har(entry(site, `"status": 301, "redirectURL": "/x"`)), want: "301 ", header: "Location: /x"},
		{name: "no status", file: har(entry(site, `"status": null`), entry(site, `"status": 200`)), want: "200 ", warning: "no response.status"},
		{name: "content left out", file: har(entry(site, ok+`"content": {"size": 9}`)), want: "200 ", warning: "without their content"},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			a := open(t, writeFile(t, tt.file))
			resp, err := a.RoundTrip(get(site))
			succeed(t, err)
			equal(t, "response", describe(resp, nil), tt.want)
			var header strings.Builder
			succeed(t, resp.Header.Write(&header))
			contains(t, header.String(), tt.header)
			equal(t, "Content-Encoding", resp.Header.Get("Content-Encoding"), "")
			equal(t, "has warnings", len(a.Warnings()) > 0, tt.warning != "")
			contains(t, strings.Join(a.Warnings(), "\n"), tt.warning)
		})
	}
}

func TestDamageIsLocated(t *testing.T) {
	good := page(site, "x")
	second := fmt.Sprintf("record 2 at offset %d: ", len(good))
	corrupt := []byte(gzipped(good))
	corrupt[len(corrupt)-6] ^= 1
	first := entry(site, `"status": 200`)
	secondEntry := fmt.Sprintf("record 2 at offset %d: ", len(har(first, ""))-len("]}}"))
	for _, tt := range []struct{ name, file, want string }{
		{"empty", "", "the file is empty"},
		{"other format", "<html>", "not a WARC or HAR file"},
		{"other JSON", `{"log": {}}`, "no log.entries"},
		{"junk between records", good + "junk" + good, second + "expected a WARC record"},
		{"bad length", good + strings.Replace(good, "Length: 20", "Length: x", 1), second + `the record's Content-Length is "x"`},
		{"wrong length", good + strings.Replace(good, "Length: 20", "Length: 30", 1) + good, second + errWrongLength.Error()},
		{"no target", good + page("", "x"), second + "the record has no WARC-Target-URI"},
		{"checksum", gzipped(good) + string(corrupt) + gzipped(good), fmt.Sprintf("record 2 at offset %d: gzip: invalid checksum", len(corrupt))},
		{"inside whole-file gzip", gzipped(good + good + "junk"), fmt.Sprintf("record 3 at offset %d of the unpacked data", 2*len(good))},
		{"bad JSON", har(first, `{"request" 1}`), secondEntry + "invalid JSON"},
		{"bad escape", har(first, entry(site, `"content": {"text": "\q"}`)), secondEntry + "invalid escape"},
		{"wrong type", har(first, entry(site, `"headers": 1`)), secondEntry + "response.headers cannot be a JSON number"},
		{"bad status", har(first, entry(site, `"status": 7`)), secondEntry + "response.status is 7"},
		{"no request", har(first, `{}`), secondEntry + "the entry lacks request.url"},
		{"two HARs", har(first) + har(first), "more data follows"},
		{"deep nesting", `{"a":` + strings.Repeat("[", 5000), "nested more than"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			path := writeFile(t, tt.file)
			_, err := Open([]string{path}, nil)
			contains(t, fmt.Sprint(err), path+": ")
			contains(t, fmt.Sprint(err), tt.want)
			equal(t, "is a DamageError", errors.As(err, new(*DamageError)) || !strings.Contains(tt.want, "offset"), true)
		})
	}
}

func TestProgress(t *testing.T) {
	content := strings.Repeat(page(site, strings.Repeat("x", progressStep)), 2)
	var got []string
	a := must(Open([]string{writeFile(t, content)}, func(_ string, done, total int64) {
		got = append(got, fmt.Sprint(done*100/total))
	}))
	defer a.Close()
	equal(t, "percentages", strings.Join(got, " "), "0 50 100")
}

func TestRecordingsOfRealTools(t *testing.T) {
	for _, tt := range []struct {
		file, method, url, body, want string
		entries, warnings             int
	}{
		{"har/charles.har", "GET", "https://mitmproxy.org/?=", "", "</html>", 1, 0},
		{"har/chrome.har", "GET", "https://mitmproxy.org/", "", "200 <!DOCTYPE html>", 2, 0},
		{"har/postdata.har", "POST", "https://signal-metrics-collector-beta.s-onetag.com/metrics", "x", "another method or request body", 1, 0},
		{"har/with-bom.har", "POST", "https://signal-metrics-collector-beta.s-onetag.com/metrics", "x", "another method or request body", 1, 0},
		{"warc/example-iana.org-chunked.warc", "GET", "http://www.iana.org/", "", "200 <!doctype html>", 1, 0},
		{"warc/example-trunc.warc", "GET", "http://example.com/", "", "<cut>", 1, 1},
		{"warc/example.warc.gz", "GET", "http://example.com/", "", "Example Domain", 2, 0},
		{"warc/post-test.warc.gz", "POST", "http://httpbin.org/post", "A=1&B=[]&C=3", `"C": "3"`, 3, 0},
	} {
		t.Run(tt.file, func(t *testing.T) {
			a := open(t, testenv.Shared(t, "vectors/"+tt.file))
			equal(t, "warnings", len(a.Warnings()), tt.warnings)
			for range 2 {
				contains(t, fetch(a, request(tt.method, tt.url, tt.body)), tt.want)
			}
			equal(t, "entries", len(strings.Fields(paths(t, a))), tt.entries)
			for entry := range a.Entries() {
				got := describe(entry.Response())
				equal(t, "depth", entry.Depth, -1)
				equal(t, "status", got[:4], "200 ")
				equal(t, "flawed", strings.HasSuffix(got, "<cut>") || strings.HasSuffix(got, "<wrong length>"), tt.warnings > 0)
			}
		})
	}
}

func TestWgetRecording(t *testing.T) {
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		w.(http.Flusher).Flush()
		fmt.Fprintf(w, `<a href="/next">%s</a>`, r.URL.Path)
	}))
	defer origin.Close()
	wget := exec.Command(testenv.Program(t, "wget"), "--no-config", "--no-proxy", "-r", "--warc-file=site", origin.URL)
	wget.Dir = t.TempDir()
	if out, err := wget.CombinedOutput(); err != nil {
		t.Fatalf("wget: %v\n%s", err, out)
	}
	a := open(t, filepath.Join(wget.Dir, "site.warc.gz"))
	equal(t, "warnings", len(a.Warnings()), 0)
	equal(t, "entries", paths(t, a), "/ /robots.txt /next")
	equal(t, "page", fetch(a, get(origin.URL+"/next")), `200 <a href="/next">/next</a>`)
}
