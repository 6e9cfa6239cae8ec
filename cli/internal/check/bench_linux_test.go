package check

import (
	"io"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/spidergate/spidergate/internal/testenv"
	"github.com/spidergate/spidergate/policy"
)

func cpuTime() time.Duration {
	var usage syscall.Rusage
	must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkCheck indexes, judges and reports on real pages. Each is on a host of its own, so that its
// relative links are new.
func BenchmarkCheck(b *testing.B) {
	var exchanges []exchange
	var size int64
	pages := must(filepath.Glob(filepath.Join(testenv.Shared(b, "pages"), "*.html")))
	for i := range 10 * len(pages) {
		body := string(must(os.ReadFile(pages[i%len(pages)])))
		exchanges = append(exchanges, exchange{url: "https://" + strconv.Itoa(i) + ".a.test/", body: body})
		size += int64(len(body))
	}
	for _, name := range []string{"r.warc", "r.warc.gz", "r.har"} {
		b.Run(name[2:], func(b *testing.B) {
			path := record(b, name, exchanges)
			b.SetBytes(size)
			b.ReportAllocs()
			before := cpuTime()
			for b.Loop() {
				must(0, judge(b, policy.Config{Settings: settings{"ALLOWED_DOMAINS": "a.test"}}, path).WriteJSON(io.Discard))
			}
			b.ReportMetric(float64(size)*float64(b.N)/1e6/(cpuTime()-before).Seconds(), "MB/cpu-s")
		})
	}
}
