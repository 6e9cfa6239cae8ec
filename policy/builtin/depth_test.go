package builtin_test

import (
	"fmt"
	"testing"

	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/policy/policytest"
)

func TestDepthLimit(t *testing.T) {
	const pages = 30
	for limit, want := range map[int]int{0: pages, 1: 2, 3: 4} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			crawl := policytest.New(t, map[string]any{"DEPTH_LIMIT": limit}, builtin.Depth)
			got := 0
			for ; got < pages; got++ {
				result := crawl.Get(fmt.Sprint("http://a.test/", got), fmt.Sprintf("<a href=%d>", got+1))
				if result.Refused {
					break
				}
				if dropped := len(result.Dropped) > 0; dropped != (limit > 0 && got == limit) {
					t.Errorf("at depth %d, got dropped links %q", got, result.Dropped)
				}
			}
			if got != want {
				t.Errorf("got %d pages, want %d", got, want)
			}
		})
	}
}

func TestDepthPriority(t *testing.T) {
	for setting, want := range map[int]int{0: 0, 1: -2, -3: 6} {
		crawl := policytest.New(t, map[string]any{"DEPTH_PRIORITY": setting}, builtin.Depth)
		crawl.Get("http://a.test/", "<a href=1>")
		crawl.Get("http://a.test/1", "<a href=2>")
		if got := crawl.Get("http://a.test/2", "").Priority; got != want {
			t.Errorf("DEPTH_PRIORITY %d: got %d at depth 2, want %d", setting, got, want)
		}
	}
}

func TestDepthStats(t *testing.T) {
	for verbose, want := range map[bool]map[string]int64{
		false: {"request_depth_max": 2, "request_depth_count/0": 0, "request_depth_count/1": 0},
		true:  {"request_depth_max": 2, "request_depth_count/0": 1, "request_depth_count/1": 3, "request_depth_count/2": 1, "request_depth_count/3": 0},
	} {
		t.Run(fmt.Sprint("verbose ", verbose), func(t *testing.T) {
			crawl := policytest.New(t, map[string]any{"DEPTH_LIMIT": 2, "DEPTH_STATS_VERBOSE": verbose}, builtin.Depth)
			crawl.Get("http://a.test/robots.txt", "")
			crawl.Fetch("http://a.test/old", redirectPage("/"))
			crawl.Get("http://a.test/", "<a href=1><a href=1><a href=x><img src=i>")
			crawl.Get("http://a.test/i", "")
			crawl.Get("http://a.test/1", "<a href=2>")
			crawl.Get("http://a.test/2", "<a href=3>")
			checkScrapyStats(t, crawl, want)
		})
	}
}
