package script_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/spidergate/spidergate/internal/testenv"
	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/policy/policytest"
	"github.com/spidergate/spidergate/policy/script"
)

// BenchmarkPage puts real pages through the engine, one an operation, with each example script.
func BenchmarkPage(b *testing.B) {
	paths, _ := filepath.Glob(filepath.Join(testenv.Shared(b, "pages"), "*.html"))
	bodies := make([][]byte, len(paths))
	for i, path := range paths {
		var err error
		if bodies[i], err = os.ReadFile(path); err != nil {
			b.Fatal(err)
		}
	}
	for _, name := range []string{"none", "nopdf", "titles"} {
		b.Run(name, func(b *testing.B) {
			all := builtin.All()
			if name != "none" {
				loaded, err := script.Load(name, filepath.Join(testenv.Root(), "examples", "scripts", name+".star"))
				if err != nil {
					b.Fatal(err)
				}
				all = append(all, loaded)
			}
			engine, links := policytest.New(b, nil, all...).Engine, 0
			engine.Observe(func(d *policy.Decision) { links += d.Links + d.LinksDropped })
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				page := i % len(paths)
				respond(b, engine, site+"/"+filepath.Base(paths[page]), bodies[page])
			}
			b.ReportMetric(float64(links)/float64(b.N), "links/op")
		})
	}
}

func respond(b *testing.B, engine *policy.Engine, url string, body []byte) {
	target, _ := policy.ParseURL(url)
	x, err := engine.Begin(b.Context(), policy.Incoming{Crawl: policy.DefaultCrawl, Method: http.MethodGet, URL: target, Header: http.Header{}})
	if err != nil {
		b.Fatal(err)
	}
	defer x.Close(0)
	answer, err := x.Respond(b.Context(), policy.Reply{Status: http.StatusOK, HTML: true,
		Header: http.Header{"Content-Type": {"text/html; charset=utf-8"}}, Body: func() ([]byte, error) { return body, nil }})
	if err != nil || answer.Block != nil {
		b.Fatalf("%s: %v %+v", url, err, answer.Block)
	}
}
