package builtin_test

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/policy/policytest"
)

func TestBudgetCountsPages(t *testing.T) {
	type step struct {
		url  string
		page policytest.Page
		want string
	}
	pass := func(url, html string) step { return step{url: url, page: policytest.Page{Body: html}} }
	answer := func(url string, status int) step { return step{url: url, page: policytest.Page{Status: status}} }
	move := func(url, location string) step { return step{url: url, page: redirectPage(location)} }
	refuse := func(url string) step { return step{url: url, want: "budget"} }
	one, onePerHost := object{"CLOSESPIDER_PAGECOUNT": 1}, object{"HOST_PAGECOUNT": 1}
	for name, test := range map[string]struct {
		settings object
		steps    []step
		pages    int64
	}{
		"robots.txt is free":        {one, []step{pass("a.test/robots.txt", ""), pass("a.test/", ""), pass("b.test/robots.txt", ""), refuse("b.test/")}, 1},
		"embeds are free":           {one, []step{pass("a.test/", "<img src=/i><a href=/1>"), move("a.test/i", "/j"), pass("a.test/j", ""), refuse("a.test/1")}, 1},
		"redirects are free":        {one, []step{move("a.test/", "/1"), move("a.test/1", "//b.test/"), pass("b.test/", "<a href=/2>"), refuse("b.test/2")}, 1},
		"a refresh is another page": {one, []step{pass("a.test/", `<meta http-equiv=refresh content="0;url=/1">`), refuse("a.test/1")}, 1},
		"retries are free":          {one, []step{answer("a.test/", 503), refuse("a.test/1"), answer("a.test/", 429), pass("a.test/", ""), refuse("a.test/")}, 1},
		"a 404 is a page":           {one, []step{answer("a.test/", 404), refuse("a.test/")}, 1},
		"each host has its own":     {onePerHost, []step{pass("a.test/", ""), refuse("a.test:81/"), pass("www.a.test/", "")}, 2},
		"a redirect pays a new host": {onePerHost, []step{move("a.test/", "/1"), move("a.test/1", "//b.test/1"), pass("b.test/1", ""),
			move("c.test/", "//b.test/2"), refuse("b.test/2")}, 2},
		"a host's refusal costs the crawl nothing": {object{"CLOSESPIDER_PAGECOUNT": 2, "HOST_PAGECOUNT": 1},
			[]step{pass("a.test/", ""), refuse("a.test/1"), pass("b.test/", ""), refuse("c.test/")}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			crawl := policytest.New(t, test.settings, builtin.Budget)
			for _, step := range test.steps {
				checkExplained(t, crawl, "http://"+step.url, step.want)
				checkRefusedBy(t, crawl, "http://"+step.url, step.page, step.want)
			}
			checkScrapyStats(t, crawl, map[string]int64{"budget/page_count": test.pages})
		})
	}
}

func TestBudgetTakesAHeadAndItsGetForOnePage(t *testing.T) {
	crawl := policytest.New(t, object{"CLOSESPIDER_PAGECOUNT": 1}, builtin.Budget)
	x := arrive(t.Context(), t, crawl, http.MethodHead, "http://a.test/")
	respond(t, x, http.StatusOK)
	x.Close(0)
	checkRefusedBy(t, crawl, "http://a.test/", policytest.Page{}, "")
	checkRefusedBy(t, crawl, "http://a.test/", policytest.Page{}, "budget")
}

func TestBudgetIsExactUnderConcurrencyAndCanBeRaised(t *testing.T) {
	crawl := policytest.New(t, nil, builtin.All()...)
	var passed atomic.Int64
	for _, limit := range []int64{17, 30} {
		crawl.Set(object{"CLOSESPIDER_PAGECOUNT": limit})
		var wg sync.WaitGroup
		for i := range 64 {
			wg.Go(func() {
				if !crawl.Get(fmt.Sprintf("http://a.test/%d", i%8), "").Refused {
					passed.Add(1)
				}
			})
		}
		if wg.Wait(); passed.Load() != limit {
			t.Errorf("got %d pages, want %d", passed.Load(), limit)
		}
	}
}
