package builtin_test

import (
	"context"
	"net/http"
	"runtime"
	"testing"
	"time"

	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/policytest"
)

type object = map[string]any

// arrive begins an exchange, which the caller closes. It returns nil if ctx ends first.
func arrive(ctx context.Context, t testing.TB, crawl *policytest.Crawl, method, url string) *policy.Exchange {
	target, _ := policy.ParseURL(url)
	x, err := crawl.Engine.Begin(ctx, policy.Incoming{Crawl: policy.DefaultCrawl, Method: method, URL: target, Header: http.Header{}})
	if err != nil && ctx.Err() == nil {
		t.Error(err)
	}
	return x
}

// awaitStat waits for what other goroutines count.
func awaitStat(t *testing.T, crawl *policytest.Crawl, name string, want int64) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; runtime.Gosched() {
		stats, _ := crawl.Engine.Stats(t.Context(), policy.DefaultCrawl) // the crawl may have yet to start
		if stats[name] == want {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s: got %d, want %d", name, stats[name], want)
		}
	}
}

func checkExplained(t *testing.T, crawl *policytest.Crawl, url, want string) {
	t.Helper()
	if got := crawl.Explain(url); got.BlockedBy != want {
		t.Errorf("explaining %s: got blocked by %q (%s), want %q", url, got.BlockedBy, got.Reason, want)
	}
}
