package traffic

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nlnwa/gowarc/v3"
)

func TestRecordedTrafficReplays(t *testing.T) {
	noise := make([]byte, 2*spoolMemory)
	must(rand.NewChaCha8([32]byte{}).Read(noise))
	text := strings.Repeat("<a href=\"\\é\">\n\x01😀", spoolMemory/16)
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/echo":
			must(w.Write(must(io.ReadAll(r.Body))))
		case "/cut", "/cut-chunks":
			if r.URL.Path == "/cut" {
				w.Header().Set("Content-Length", "100")
			}
			fmt.Fprint(w, "half")
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		case "/bad-gzip":
			w.Header().Set("Content-Encoding", "gzip")
			fmt.Fprint(w, "not gzip")
		case "/none":
			w.WriteHeader(http.StatusNoContent)
		default:
			fmt.Fprint(w, "hello")
		}
	}))
	defer origin.Close()
	network := &http.Transport{DisableCompression: true}
	tests := []struct{ name, method, path, body, want string }{
		{"page", "GET", "/", "", "200 hello"},
		{"head", "HEAD", "/", "", "200 "},
		{"no content", "GET", "/none", "", "204 "},
		{"form", "POST", "/echo", "a=1", "200 a=1"},
		{"other form", "POST", "/echo", "a=2", "200 a=2"},
		{"empty form", "POST", "/echo", "", "200 "},
		{"large binary", "POST", "/echo", string(noise), "200 " + string(noise)},
		{"large text", "POST", "/echo", text, "200 " + text},
		{"cut", "GET", "/cut", "", "200 half<cut>"},
		{"cut chunks", "GET", "/cut-chunks", "", "200 half<cut>"},
		{"undecodable", "GET", "/bad-gzip", "", "200 not gzip"},
	}
	eachFormat(t, func(t *testing.T, path string) {
		r := recorder(t, path)
		for _, tt := range tests {
			equal(t, "live "+tt.name, fetch(r.Wrap(network), request(tt.method, origin.URL+tt.path, tt.body)), tt.want)
		}
		a := replayOf(t, r)
		for i := range tests {
			tt := tests[len(tests)-1-i]
			equal(t, "replayed "+tt.name, fetch(a, request(tt.method, origin.URL+tt.path, tt.body)), tt.want)
		}
		contains(t, fetch(a, request("POST", origin.URL+"/echo", "a=3")), "another method or request body")
		checkWithOutsideReader(t, path, len(tests))
	})
}

func checkWithOutsideReader(t *testing.T, path string, exchanges int) {
	if strings.HasSuffix(path, ".har") {
		var har struct{ Log struct{ Entries []any } }
		succeed(t, json.Unmarshal(must(os.ReadFile(path)), &har))
		equal(t, "entries", len(har.Log.Entries), exchanges)
		return
	}
	reader := must(gowarc.NewWarcFileReader(path, 0, gowarc.WithStrictValidation()))
	defer reader.Close()
	count := 0
	for record, err := range reader.Records() {
		succeed(t, err)
		equal(t, "version", record.WarcRecord.Version().String(), "WARC/1.1")
		record.Close()
		count++
	}
	equal(t, "records", count, 1+2*exchanges)
}

func TestHeadersAndLineageAreKeptAsTheyWere(t *testing.T) {
	eachFormat(t, func(t *testing.T, path string) {
		r := recorder(t, path)
		req := child("http://a.test/b", "http://a.test/\r\nWARC-Truncated: x", 2)
		req.Header.Set("Accept-Encoding", "gzip")
		origin := always(answer(200, strings.NewReader(gzipped("é")), "Content-Encoding", "gzip",
			"Content-Type", "text/html; charset=latin1", "X-Name", "caf\xe9"))
		resp := must(r.Wrap(origin).RoundTrip(req))
		clear(resp.Header)
		clear(req.Header)
		resp.Body.Close()

		a := replayOf(t, r)
		equal(t, "entries", paths(t, a), "/b")
		for entry := range a.Entries() {
			equal(t, "depth", entry.Depth, 2)
			contains(t, entry.Parent, "WARC-Truncated: x")
			equal(t, "request header", entry.Header.Get("Accept-Encoding"), "gzip")
		}
		resp = must(a.RoundTrip(get("http://a.test/b")))
		equal(t, "type", resp.Header.Get("Content-Type"), "text/html; charset=latin1")
		equal(t, "Latin-1 header", resp.Header.Get("X-Name"), "caf\xe9")
		equal(t, "coding", resp.Header.Get("Content-Encoding"), "")
		equal(t, "for a client without gzip", describe(resp, nil), "200 é")
		if !strings.HasSuffix(path, ".har") {
			equal(t, "with gzip", fetch(a, get("http://a.test/b", "Accept-Encoding", "br, gzip")), "200 "+gzipped("é"))
		}
	})
}

func TestSecrets(t *testing.T) {
	for _, name := range []string{"r.warc", "r.har"} {
		for _, keep := range []bool{false, true} {
			path := filepath.Join(t.TempDir(), name)
			r := must(NewRecorder(path, RecordOptions{KeepSecrets: keep}))
			req := child("http://u:secret@a.test/", "http://u:secret@a.test/p", 1)
			req.Header = http.Header{"Authorization": {"Basic secret"}, "Proxy-Authorization": {"secret"},
				"Cookie": {"a=secret; secret"}, "Referer": {"http://secret@a.test/"}}
			resp := must(r.Wrap(always(answer(302, http.NoBody, "Location", "//u:secret@b.test/x@y",
				"Set-Cookie", "id=secret; Path=/; HttpOnly", "Set-Cookie", "old=; Max-Age=0"))).RoundTrip(req))
			equal(t, "live cookie", resp.Cookies()[0].Value, "secret")
			equal(t, "live request", req.Header.Get("Authorization"), "Basic secret")
			a := replayOf(t, r)
			equal(t, name+" has secrets", bytes.Contains(must(os.ReadFile(path)), []byte("secret")), keep)
			if h := must(a.RoundTrip(get("http://a.test/"))).Header; !keep {
				equal(t, "cookies", strings.Join(h["Set-Cookie"], "|"), "id=REDACTED; Path=/; HttpOnly|old=; Max-Age=0")
				equal(t, "location", h.Get("Location"), "//b.test/x@y")
			}
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { clear(p); return len(p), nil }

func stalled(start string) (io.ReadCloser, *io.PipeWriter) {
	pr, pw := io.Pipe()
	return struct {
		io.Reader
		io.Closer
	}{io.MultiReader(strings.NewReader(start), pr), pr}, pw
}

func TestClosingEarly(t *testing.T) {
	eachFormat(t, func(t *testing.T, path string) {
		r := recorder(t, path)
		must(r.Wrap(echoPath).RoundTrip(get("http://a.test/whole"))).Body.Close()
		r.drainTime = 20 * time.Millisecond
		slow, _ := stalled("start")
		must(r.Wrap(always(answer(500, slow))).RoundTrip(get("http://a.test/slow"))).Body.Close()
		left, _ := stalled("start")
		resp := must(r.Wrap(always(answer(200, left))).RoundTrip(get("http://a.test/open")))
		must(resp.Body.Read(make([]byte, 2)))

		a := replayOf(t, r)
		equal(t, "drained", fetch(a, get("http://a.test/whole")), "200 /whole")
		equal(t, "too slow", fetch(a, get("http://a.test/slow")), "500 start<cut>")
		equal(t, "open at Close", fetch(a, get("http://a.test/open")), "200 st<cut>")
		equal(t, "after Close", fetch(r.Wrap(echoPath), get("http://a.test/late")), "200 /late")
	})
}

func TestDrainStopsAtItsSizeLimit(t *testing.T) {
	r := recorder(t, filepath.Join(t.TempDir(), "r.warc"))
	r.drainTime = time.Hour
	must(r.Wrap(always(answer(404, endless{}))).RoundTrip(get("http://a.test/"))).Body.Close()
	resp := must(replayOf(t, r).RoundTrip(get("http://a.test/")))
	n, err := io.Copy(io.Discard, resp.Body)
	equal(t, "MB kept", n>>20, drainBytes>>20)
	equal(t, "end", err, io.ErrUnexpectedEOF)
}

func TestUpgradeKeepsItsConnection(t *testing.T) {
	eachFormat(t, func(t *testing.T, path string) {
		r := recorder(t, path)
		conn, _ := net.Pipe()
		resp := must(r.Wrap(always(answer(101, conn))).RoundTrip(get("http://a.test/ws")))
		equal(t, "body", resp.Body, io.ReadCloser(conn))
		resp = must(replayOf(t, r).RoundTrip(get("http://a.test/ws")))
		_, writable := resp.Body.(io.ReadWriteCloser)
		equal(t, "replayed body is writable", writable, true)
	})
}

func TestFailuresReplayAsFailures(t *testing.T) {
	eachFormat(t, func(t *testing.T, path string) {
		r := recorder(t, path)
		failing := func(err error) http.RoundTripper {
			return r.Wrap(originFunc(func(*http.Request) (*http.Response, error) { return nil, err }))
		}
		cancelled, cancel := context.WithCancel(t.Context())
		cancel()
		fetch(failing(os.ErrDeadlineExceeded), get("http://a.test/flaky"))
		fetch(r.Wrap(echoPath), get("http://a.test/flaky"))
		fetch(failing(context.Canceled), get("http://a.test/abandoned").WithContext(cancelled))

		a := replayOf(t, r)
		_, err := a.RoundTrip(get("http://a.test/flaky"))
		equal(t, "timeout", os.IsTimeout(err), true)
		equal(t, "retry", fetch(a, get("http://a.test/flaky")), "200 /flaky")
		equal(t, "misses", a.Misses(), 0)
		equal(t, "entries", paths(t, a), "/flaky")
		contains(t, fetch(a, get("http://a.test/abandoned")), "not in the recording")
	})
}

func TestAPageComesBeforeWhatItLedTo(t *testing.T) {
	eachFormat(t, func(t *testing.T, path string) {
		r := recorder(t, path)
		pageBody, pageEnd := stalled("<a>")
		page := must(r.Wrap(always(answer(200, pageBody))).RoundTrip(get("http://a.test/page")))
		redirect := must(r.Wrap(always(answer(302, strings.NewReader("x"), "Location", "target"))).RoundTrip(get("http://a.test/redirect")))
		fetch(r.Wrap(echoPath), child("http://a.test/link", "http://a.test/page", 1))
		fetch(r.Wrap(echoPath), get("http://a.test/embed", "Referer", "http://a.test/link"))
		fetch(r.Wrap(echoPath), get("http://a.test/target"))
		fetch(r.Wrap(echoPath), get("http://a.test/unrelated"))
		equal(t, "on disk meanwhile", paths(t, open(t, path)), "/unrelated")
		pageEnd.Close()
		page.Body.Close()
		redirect.Body.Close()
		equal(t, "order", paths(t, replayOf(t, r)), "/unrelated /page /link /embed /redirect /target")
	})
}

func TestAnEndlessPageHoldsItsLinksOnlySoLong(t *testing.T) {
	written := make(chan *spool, 1)
	o := order{mu: new(sync.Mutex), causes: map[string][]*turn{}, write: func(s *spool) { written <- s }}
	o.mu.Lock()
	o.join([]string{"page"}, nil)
	link := o.join(nil, []string{"page"})
	o.ready(link)
	o.mu.Unlock()
	equal(t, "written", <-written, &link.encoded)
}

func TestConcurrentUse(t *testing.T) {
	crawl := func(t *testing.T, rt http.RoundTripper) {
		var workers sync.WaitGroup
		for worker := range 8 {
			workers.Go(func() {
				for i := range 25 {
					path := fmt.Sprintf("/%d/%d", worker, i)
					equal(t, path, fetch(rt, child("http://a.test"+path, "http://a.test/0/"+fmt.Sprint(i), 1)), "200 "+path)
				}
			})
		}
		workers.Wait()
	}
	eachFormat(t, func(t *testing.T, path string) {
		r := recorder(t, path)
		crawl(t, r.Wrap(echoPath))
		crawl(t, replayOf(t, r))
	})
}

func TestNewRecorderRefuses(t *testing.T) {
	path := filepath.Join(t.TempDir(), "r.warc")
	succeed(t, os.WriteFile(path, bytes.Repeat([]byte("old"), 1000), 0o600))
	_, err := NewRecorder(path, RecordOptions{})
	equal(t, "exists", errors.Is(err, fs.ErrExist), true)
	equal(t, "size", len(must(os.ReadFile(path))), 3000)
	equal(t, "overwritten", paths(t, replayOf(t, must(NewRecorder(path, RecordOptions{Overwrite: true})))), "")
	_, err = NewRecorder(path+".txt", RecordOptions{})
	contains(t, fmt.Sprint(err), "must end in .warc, .warc.gz or .har")
}

func TestAWriteFailureIsLoggedOnceAndSparesTheCrawl(t *testing.T) {
	eachFormat(t, func(t *testing.T, path string) {
		var log strings.Builder
		r := must(NewRecorder(path, RecordOptions{Log: slog.New(slog.NewTextHandler(&log, nil))}))
		r.file.Close()
		for range 3 {
			equal(t, "response", fetch(r.Wrap(echoPath), get("http://a.test/")), "200 /")
		}
		equal(t, "Close", errors.Is(r.Close(), fs.ErrClosed), true)
		equal(t, "log lines", strings.Count(log.String(), "\n"), 1)
	})
}

func TestEveryFinishedExchangeSurvivesACrash(t *testing.T) {
	eachFormat(t, func(t *testing.T, path string) {
		r := recorder(t, path)
		fetch(r.Wrap(echoPath), get("http://a.test/first"))
		finished := len(must(os.ReadFile(path)))
		fetch(r.Wrap(echoPath), get("http://a.test/second"))
		data := must(os.ReadFile(path))
		crashed := writeFile(t, string(data))
		for size := len(data) - len("\r\n\r\n") - 1; size >= finished; size-- {
			succeed(t, os.Truncate(crashed, int64(size)))
			a, err := Open([]string{crashed}, nil)
			succeed(t, err)
			equal(t, fmt.Sprint("entries at size ", size), paths(t, a), "/first")
			equal(t, "replay", fetch(a, get("http://a.test/first")), "200 /first")
			if size == len(data)-30 {
				contains(t, strings.Join(a.Warnings(), ""), errCutShort.Error())
			}
			a.Close()
		}
	})
}

func TestKeptSecretsArePrivateInAReplacedFileToo(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no such modes")
	}
	path := filepath.Join(t.TempDir(), "r.warc")
	succeed(t, errors.Join(os.WriteFile(path, nil, 0o600), os.Chmod(path, 0o644)))
	succeed(t, must(NewRecorder(path, RecordOptions{Overwrite: true, KeepSecrets: true})).Close())
	equal(t, "mode", must(os.Stat(path)).Mode().Perm(), 0o600)
}
