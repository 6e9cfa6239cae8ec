package traffic

import (
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/internal/codings"
	"github.com/spidergate/spidergate/internal/testenv"
)

var benchFormats = []string{"warc", "warc.gz", "har"}

func realPages(b *testing.B) (pages []string) {
	succeed(b, filepath.WalkDir(testenv.Shared(b, "pages"), func(path string, _ os.DirEntry, err error) error {
		if strings.HasSuffix(path, ".html") {
			pages = append(pages, string(must(os.ReadFile(path))))
		}
		return err
	}))
	return pages
}

func recordPage(r *Recorder, n int, body, coding string) {
	origin := always(answer(200, strings.NewReader(body), "Content-Type", "text/html", "Content-Encoding", coding, "Set-Cookie", "a=b"))
	resp := must(r.Wrap(origin).RoundTrip(child(site+strconv.Itoa(n), site, 1)))
	must(io.Copy(io.Discard, resp.Body))
	resp.Body.Close()
}

// BenchmarkRecord records a response that is 50 KB when gzipped.
func BenchmarkRecord(b *testing.B) {
	html, body := strings.Join(realPages(b), ""), ""
	for size := 100_000; len(body) < 50_000; size += 5000 {
		body = gzipped(html[:size])
	}
	for _, format := range benchFormats {
		b.Run(format, func(b *testing.B) {
			r := recorder(b, filepath.Join(b.TempDir(), "r."+format))
			b.ReportAllocs()
			for b.Loop() {
				recordPage(r, 0, body, "gzip")
			}
		})
	}
}

// BenchmarkEntries indexes a recording and reads all of its HTML.
func BenchmarkEntries(b *testing.B) {
	pages := realPages(b)
	for _, format := range benchFormats {
		for _, coding := range []string{"identity", "gzip"} {
			b.Run(format+"/"+coding, func(b *testing.B) {
				path := filepath.Join(b.TempDir(), "r."+format)
				r := recorder(b, path)
				for i, body := range pages {
					if coding == "gzip" {
						body = gzipped(body)
					}
					recordPage(r, i, body, coding)
				}
				succeed(b, r.Close())
				b.SetBytes(int64(len(strings.Join(pages, ""))))
				for b.Loop() {
					readAll(path)
				}
			})
		}
	}
}

func readAll(path string) {
	a := must(Open([]string{path}, nil))
	defer a.Close()
	for entry, err := range a.Entries() {
		resp := must(must(entry, err).Response())
		html := must(codings.NewReader(contentEncoding(resp.Header), resp.Body))
		must(io.Copy(io.Discard, html))
		html.Close()
		resp.Body.Close()
	}
}
