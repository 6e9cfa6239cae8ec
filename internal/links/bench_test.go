package links

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/internal/testenv"
)

func BenchmarkRealPages(b *testing.B) { benchmarkPages(b, testenv.Shared(b, "pages")) }

func BenchmarkDocumentation(b *testing.B) {
	const dir = "/usr/share/doc/python3.11/html/library"
	if _, err := os.Stat(dir); err != nil {
		testenv.Missing(b, "Debian's python3.11-doc")
	}
	benchmarkPages(b, dir)
}

func benchmarkPages(b *testing.B, dir string) {
	pages := readPages(b, dir)
	var p Page
	var size, links int
	for b.Loop() {
		size, links = 0, 0
		for _, body := range pages {
			if err := p.Scan(pageURL, utf8HTML, body, 0); err != nil {
				b.Fatal(err)
			}
			size, links = size+len(body), links+len(p.Links)
			p.Release()
		}
	}
	b.SetBytes(int64(size))
	b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*len(pages)), "µs/page")
	b.ReportMetric(float64(links)/float64(len(pages)), "links/page")
}

// BenchmarkWorstCases shows linear time: a case's MB/s should hold from one size to the next.
func BenchmarkWorstCases(b *testing.B) {
	for _, c := range []struct{ name, head, unit, tail string }{
		{"open comment", "<!--", "->", ""},
		{"open quote", `<p x="`, "<a href=x>", ""},
		{"angles", "", "<", "<a>"},
		{"false candidates", "", `<p x="><a ">`, ""},
		{"attributes", "<a href=x ", "href ", ">"},
		{"long href", `<a href="`, "x/../&amp;", `">`},
		{"entities", `<a href="`, "&reg_&x1", `">`},
		{"script", "<script><!--", "<script>-", ""},
		{"deep svg", "", "<svg>", ""},
		{"stray end tags", strings.Repeat("<svg>", 600), "</svh>", ""},
		{"links", "", "<a href=x>", "<base href=/>"},
		{"bad hosts", "", "<a href=//é%>", ""},
		{"texts", "", "<a href=x><svg><style><!---->", ""},
		{"metas", "", `<meta http-equiv=content-type content="charset=x">`, ""},
		{"robots", `<meta name=robots content="`, ": ", `">`},
		{"iso-2022-jp", "<meta charset=iso-2022-jp>", "<a href=x>\x1b$B<7\x1b(B", ""},
	} {
		for _, megabytes := range []int{1, 50} {
			b.Run(fmt.Sprintf("%s/%dMB", c.name, megabytes), func(b *testing.B) {
				body := []byte(c.head + strings.Repeat(c.unit, megabytes<<20/len(c.unit)) + c.tail)
				b.SetBytes(int64(len(body)))
				var p Page
				var edits []Edit
				for b.Loop() {
					if err := p.Scan(pageURL, "text/html", body, 0); err != nil {
						b.Fatal(err)
					}
					for i := range p.Links {
						p.Text(i)
						edits = p.Block(edits[:0], i)
					}
				}
			})
		}
	}
}
