package admin

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/spidergate/spidergate/policy"
)

func TestMetrics(t *testing.T) {
	f := newFixture(t)
	f.crawlSite()
	f.listen("")
	got := f.ok("GET /metrics", "").Text
	for _, want := range []string{
		`spidergate_requests_total{crawl="default",outcome="fetched"} 3`,
		`spidergate_requests_total{crawl="default",outcome="filtered"} 1`,
		`spidergate_requests_total{crawl="default",outcome="refused"} 1`,
		`spidergate_requests_total{crawl="default",outcome="failed"} 0`,
		`spidergate_responses_total{class="2xx",crawl="default"} 3`,
		`spidergate_responses_total{class="4xx",crawl="default"} 2`,
		`spidergate_blocked_total{crawl="default",rule="httperror"} 1`,
		`spidergate_blocked_total{crawl="default",rule="offsite"} 1`,
		`spidergate_links_allowed_total{crawl="default"} 5`,
		`spidergate_links_dropped_total{crawl="default",rule="depth"} 3`,
		`spidergate_links_dropped_total{crawl="default",rule="offsite"} 1`,
		`spidergate_build_info{version="1.2.3"} 1`,
		`spidergate_connections 7`,
		`spidergate_event_listeners 1`,
		`# TYPE go_goroutines gauge`,
	} {
		if !strings.Contains(got, "\n"+want+"\n") {
			t.Errorf("the metrics lack %s", want)
		}
	}
	if strings.Contains(got, ".test") {
		t.Errorf("the metrics name a host:\n%s", got)
	}
}

func TestLabelsAreBoundedAndLoseNoCount(t *testing.T) {
	registry := prometheus.NewRegistry()
	count := newDecisionCounter(registry)
	const workers, names = 4, 3 * maxLabelValues
	var counting sync.WaitGroup
	for range workers {
		counting.Go(func() {
			for i := range names {
				count(&policy.Decision{Crawl: fmt.Sprintf(`"crawl\ %d`, i), Outcome: policy.Fetched, Status: 999, Links: 1})
			}
		})
	}
	counting.Wait()
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	series, total := 0, 0.0
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if family.GetName() == "spidergate_links_allowed_total" {
				series, total = series+1, total+metric.GetCounter().GetValue()
			}
		}
	}
	if series != maxLabelValues+1 || total != workers*names {
		t.Errorf("got %d series that add up to %v, want %d and %d", series, total, maxLabelValues+1, workers*names)
	}
}

func TestCountingAllocatesNothing(t *testing.T) {
	count := newDecisionCounter(nil)
	d := &policy.Decision{Crawl: "news", Outcome: policy.Filtered, Status: 404, BlockedBy: "httperror", Links: 5}
	if got := testing.AllocsPerRun(100, func() { count(d) }); got != 0 {
		t.Errorf("got %v allocations, want 0", got)
	}
}
