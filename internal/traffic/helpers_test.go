package traffic

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"

	"github.com/spidergate/spidergate/internal/urls"
)

func eachFormat(t *testing.T, test func(t *testing.T, path string)) {
	for _, name := range []string{"r.warc", "r.warc.gz", "r.har"} {
		t.Run(name, func(t *testing.T) { test(t, filepath.Join(t.TempDir(), name)) })
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func succeed(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.300s, want %.300s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

func contains(t testing.TB, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("got %.600q, want it to contain %q", got, want)
	}
}

type originFunc func(*http.Request) (*http.Response, error)

func (f originFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func answer(status int, body io.Reader, header ...string) *http.Response {
	resp := &http.Response{StatusCode: status, Proto: "HTTP/1.1", Header: http.Header{}, ContentLength: -1}
	for i := 0; i < len(header); i += 2 {
		resp.Header.Add(header[i], header[i+1])
	}
	var ok bool
	if resp.Body, ok = body.(io.ReadCloser); !ok {
		resp.Body = io.NopCloser(body)
	}
	return resp
}

func always(resp *http.Response) originFunc {
	return func(*http.Request) (*http.Response, error) { return resp, nil }
}

var echoPath = originFunc(func(req *http.Request) (*http.Response, error) {
	return answer(200, strings.NewReader(req.URL.Path)), nil
})

func request(method, url, body string, header ...string) *http.Request {
	req := must(http.NewRequest(method, url, strings.NewReader(body)))
	for i := 0; i < len(header); i += 2 {
		req.Header.Add(header[i], header[i+1])
	}
	return req
}

func get(url string, header ...string) *http.Request { return request("GET", url, "", header...) }

func child(url, parent string, depth int) *http.Request {
	return get(url).WithContext(WithLineage(context.Background(), Lineage{URL: must(urls.Parse(url)), Depth: depth, Parent: parent}))
}

// fetch returns the status and body, followed by "<cut>" if the body ends early.
func fetch(rt http.RoundTripper, req *http.Request) string {
	return describe(rt.RoundTrip(req))
}

func describe(resp *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		body = append(body, "<cut>"...)
	case err != nil:
		body = append(body, err.Error()...)
	case resp.ContentLength > 0 && resp.Body != http.NoBody && resp.ContentLength != int64(len(body)):
		body = append(body, "<wrong length>"...)
	}
	return fmt.Sprintf("%d %s", resp.StatusCode, body)
}

func recorder(t testing.TB, path string) *Recorder {
	r := must(NewRecorder(path, RecordOptions{Software: "spidergate 1.0"}))
	t.Cleanup(func() { r.Close() })
	return r
}

func open(t testing.TB, paths ...string) *Archive {
	t.Helper()
	a, err := Open(paths, nil)
	succeed(t, err)
	t.Cleanup(func() { a.Close() })
	return a
}

func replayOf(t *testing.T, r *Recorder) *Archive {
	t.Helper()
	succeed(t, r.Close())
	a := open(t, r.file.Name())
	equal(t, "warnings", strings.Join(a.Warnings(), "\n"), "")
	return a
}

func paths(t testing.TB, a *Archive) string {
	var list []string
	for entry, err := range a.Entries() {
		succeed(t, err)
		if entry.failure == "" {
			list = append(list, entry.URL.Path())
		}
	}
	return strings.Join(list, " ")
}

func writeFile(t testing.TB, content string) string {
	path := filepath.Join(t.TempDir(), "recording")
	succeed(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func gzipped(members ...string) string {
	var out bytes.Buffer
	for _, member := range members {
		w := gzip.NewWriter(&out)
		must(w.Write([]byte(member)))
		w.Close()
	}
	return out.String()
}
