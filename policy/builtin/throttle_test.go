package builtin_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/policy/policytest"
)

// respond shows an exchange the head of its response, and leaves it open.
func respond(t *testing.T, x *policy.Exchange, status int, headers ...string) {
	t.Helper()
	header := http.Header{}
	for pair := range slices.Chunk(headers, 2) {
		header.Set(pair[0], pair[1])
	}
	if _, err := x.Respond(t.Context(), policy.Reply{Status: status, Header: header}); err != nil {
		t.Fatal(err)
	}
}

// priorityFromQuery gives each request the priority that its query names.
var priorityFromQuery = policy.Definition{Name: "query", Priority: 600, New: func(*policy.Crawler) (policy.Middleware, error) {
	return policy.Hooks{Judge: func(req *policy.Request) error {
		req.Priority, _ = strconv.Atoi(req.URL.Query())
		return nil
	}}, nil
}}

func TestThrottleQueue(t *testing.T) {
	crawl := policytest.New(t, object{"CONCURRENT_REQUESTS_PER_DOMAIN": 1, "THROTTLE_QUEUE_SIZE": 5}, builtin.Throttle, priorityFromQuery)
	holder := arrive(t.Context(), t, crawl, http.MethodGet, "http://a.test/")
	var order []string
	var wg sync.WaitGroup
	join := func(ctx context.Context, target string, nth int64) {
		wg.Go(func() {
			if x := arrive(ctx, t, crawl, http.MethodGet, "http://a.test/"+target); x != nil {
				order = append(order, target)
				x.Close(0)
			}
		})
		awaitStat(t, crawl, "throttle/delayed_count", nth)
	}
	impatient, hangUp := context.WithCancel(t.Context())
	join(impatient, "gone?9", 1)
	hangUp()
	wg.Wait()
	for i, target := range []string{"d?-1", "b?0", "a?5", "c?0", "e?-1"} {
		join(t.Context(), target, int64(i+2))
	}

	checkExplained(t, crawl, "http://a.test/more", "throttle")
	more := arrive(t.Context(), t, crawl, http.MethodGet, "http://a.test/more")
	if got := more.Refusal; got == nil || got.Status != http.StatusTooManyRequests || got.RetryAfter <= 0 {
		t.Errorf("past the queue's size: got %+v, want 429 with Retry-After", got)
	}
	more.Close(0)
	checkRefusedBy(t, crawl, "http://b.test/", policytest.Page{}, "")

	holder.Close(0)
	wg.Wait()
	if want := []string{"a?5", "b?0", "c?0", "d?-1", "e?-1"}; !slices.Equal(order, want) {
		t.Errorf("got order %v, want %v", order, want)
	}
	checkScrapyStats(t, crawl, map[string]int64{"throttle/queue_full_count": 1})
}

func TestThrottleBacksOffBeforeTheCrawlerHasTheResponse(t *testing.T) {
	const date, later, most = "Mon, 02 Jan 2006 15:04:05 GMT", "Mon, 02 Jan 2006 15:04:15 GMT", 50 * time.Millisecond
	for name, test := range map[string]struct {
		status   int
		headers  []string
		backOffs int64
	}{
		"seconds":             {429, []string{"Retry-After", "3600"}, 1},
		"too many seconds":    {503, []string{"Retry-After", "99999999999999999999999"}, 1},
		"a date":              {503, []string{"Retry-After", "Fri, 01 Jan 2100 00:00:00 GMT"}, 1},
		"by the origin's day": {429, []string{"Retry-After", later, "Date", date}, 1},
		"a past date":         {429, []string{"Retry-After", date}, 0},
		"nonsense":            {429, []string{"Retry-After", "-5"}, 0},
		"another status":      {200, []string{"Retry-After", "5"}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			crawl := policytest.New(t, object{"CONCURRENT_REQUESTS_PER_DOMAIN": 2, "THROTTLE_MAX_RETRY_AFTER": most.Seconds()}, builtin.All()...)
			x, start := arrive(t.Context(), t, crawl, http.MethodGet, "http://a.test/"), time.Now()
			defer x.Close(0)
			respond(t, x, test.status, test.headers...)
			crawl.Get("http://a.test/", "")
			if got, want := time.Since(start), time.Duration(test.backOffs)*most; got < want {
				t.Errorf("got a retry after %v, want %v or more", got, want)
			}
			checkScrapyStats(t, crawl, map[string]int64{"throttle/backoff_count": test.backOffs})
		})
	}
}

func TestThrottleLetsGoOfStreams(t *testing.T) {
	crawl := policytest.New(t, object{"CONCURRENT_REQUESTS_PER_DOMAIN": 1}, builtin.All()...)
	for status, contentType := range map[int]string{101: "", 200: "Text/Event-Stream; charset=utf-8"} {
		x := arrive(t.Context(), t, crawl, http.MethodGet, "http://a.test/stream")
		defer x.Close(0)
		respond(t, x, status, "Content-Type", contentType)
	}
	crawl.Get("http://a.test/", "")
	checkScrapyStats(t, crawl, map[string]int64{"throttle/delayed_count": 0, "downloader/request_count": 3})
}

func TestThrottleSpacesRequests(t *testing.T) {
	const delay, requests = 20 * time.Millisecond, 6
	crawl, start := policytest.New(t, object{"DOWNLOAD_DELAY": delay.Seconds()}, builtin.All()...), time.Now()
	var wg sync.WaitGroup
	for i := range requests {
		wg.Go(func() { checkRefusedBy(t, crawl, fmt.Sprintf("http://a.test/%d", i), policytest.Page{}, "") })
	}
	wg.Wait()
	if got, want := time.Since(start), (requests-1)*delay; got < want {
		t.Errorf("got %v, want %v or more", got, want)
	}
}

func TestNobodyWaitsAnHour(t *testing.T) {
	for name, test := range map[string]struct {
		setting string
		value   any
		want    string
		stats   map[string]int64
	}{
		"with no budget left": {"CLOSESPIDER_PAGECOUNT", 1, "budget", map[string]int64{"throttle/delayed_count": 0, "spidergate/refused/budget": 1}},
		"with ENFORCE off":    {"ENFORCE", false, "", map[string]int64{"throttle/delayed_count": 1}},
	} {
		t.Run(name, func(t *testing.T) {
			crawl := policytest.New(t, object{"DOWNLOAD_DELAY": 3600, test.setting: test.value}, builtin.All()...)
			crawl.Get("http://a.test/", "")
			checkExplained(t, crawl, "http://a.test/1", test.want)
			checkRefusedBy(t, crawl, "http://a.test/1", policytest.Page{}, test.want)
			checkScrapyStats(t, crawl, test.stats)
		})
	}
}

func TestAWaiterThatHangsUpSpendsNoBudget(t *testing.T) {
	crawl := policytest.New(t, object{"DOWNLOAD_DELAY": 3600, "CLOSESPIDER_PAGECOUNT": 2}, builtin.All()...)
	crawl.Get("http://a.test/", "")
	ctx, hangUp := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { arrive(ctx, t, crawl, http.MethodGet, "http://a.test/1") })
	awaitStat(t, crawl, "throttle/delayed_count", 1)
	hangUp()
	wg.Wait()
	checkRefusedBy(t, crawl, "http://b.test/", policytest.Page{}, "")
}
