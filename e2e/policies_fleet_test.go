package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/testenv"
)

// policiesSpider sends many requests at once, through the given proxies by turns.
const policiesSpider = `
import itertools
import scrapy

class Spider(scrapy.Spider):
    name = "policies"
    custom_settings = {"CONCURRENT_REQUESTS": 16, "CONCURRENT_REQUESTS_PER_DOMAIN": 16, "DOWNLOAD_DELAY": 0,
                       "ROBOTSTXT_OBEY": False, "TELNETCONSOLE_ENABLED": False, "LOG_LEVEL": "WARNING"}

    async def start(self):
        self.turns = itertools.cycle(self.proxies.split())
        yield scrapy.Request("http://a.test/", meta={"proxy": next(self.turns)})

    def parse(self, response):
        for href in response.css("a::attr(href)").getall():
            yield response.follow(href, meta={"proxy": next(self.turns)})
`

// policiesFleet runs crawl's test with one proxy, and with two that share a Redis.
func policiesFleet(t *testing.T, settings rig.Object, test func(t *testing.T, crawl func(*rig.Site))) {
	t.Parallel()
	for name, replicas := range map[string]int{"one proxy": 1, "two proxies": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scrapy, state := testenv.Program(t, "scrapy"), rig.Object{}
			if replicas > 1 {
				state["redis_url"] = testenv.Redis(t).URL
			}
			test(t, func(site *rig.Site) {
				var proxies []string
				for range replicas {
					proxies = append(proxies, rig.Start(t, site.Config(), rig.Settings(settings), rig.Object{"state": state}).URL)
				}
				cmd := exec.CommandContext(t.Context(), scrapy, "runspider", "spider.py", "-a", "proxies="+strings.Join(proxies, " "))
				cmd.Dir, cmd.Env = t.TempDir(), []string{"PATH=" + os.Getenv("PATH")}
				if err := os.WriteFile(filepath.Join(cmd.Dir, "spider.py"), []byte(policiesSpider), 0o600); err != nil {
					t.Fatal(err)
				}
				if output, err := cmd.CombinedOutput(); err != nil {
					t.Fatalf("scrapy: %v\n%s", err, output)
				}
			})
		})
	}
}

func policiesFan(w http.ResponseWriter, links int) {
	var hrefs []string
	for i := range links {
		hrefs = append(hrefs, fmt.Sprint("/", i))
	}
	policiesPage(w, hrefs...)
}

func TestPoliciesBudgetIsExactForScrapy(t *testing.T) {
	const budget = 25
	policiesFleet(t, rig.Object{"CLOSESPIDER_PAGECOUNT": budget, "ROBOTSTXT_OBEY": true}, func(t *testing.T, crawl func(*rig.Site)) {
		site := rig.NewSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/" || strings.HasSuffix(r.URL.Path, "/") {
				policiesFan(w, 60)
			} else {
				http.Redirect(w, r, r.URL.Path+"/", http.StatusFound)
			}
		}))
		crawl(site)
		pages := slices.DeleteFunc(site.URLs(), func(url string) bool { return !strings.HasSuffix(url, "/") || strings.Contains(url, "robots") })
		if len(pages) != budget {
			t.Errorf("got %d pages, want %d: %v", len(pages), budget, site.URLs())
		}
	})
}

// policiesClock notes when requests reach a site, and the most that were there at once.
type policiesClock struct {
	sync.Mutex
	arrivals      []time.Time
	running, most int
}

func (c *policiesClock) enter() (nth int, leave func()) {
	c.Lock()
	defer c.Unlock()
	c.running++
	c.arrivals, c.most = append(c.arrivals, time.Now()), max(c.most, c.running)
	return len(c.arrivals), func() {
		c.Lock()
		defer c.Unlock()
		c.running--
	}
}

func TestPoliciesThrottleSpacesScrapy(t *testing.T) {
	const delay, links = 50 * time.Millisecond, 12
	policiesFleet(t, rig.Object{"DOWNLOAD_DELAY": delay.Seconds()}, func(t *testing.T, crawl func(*rig.Site)) {
		var clock policiesClock
		crawl(rig.NewSite(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, leave := clock.enter()
			defer leave()
			policiesFan(w, links)
		})))
		clock.Lock()
		defer clock.Unlock()
		if len(clock.arrivals) != links+1 {
			t.Fatalf("got %d requests, want %d", len(clock.arrivals), links+1)
		}
		// Any request may be slow to arrive, but no link can have had its turn before the first arrived.
		for i, at := range clock.arrivals[1:] {
			if got, want := at.Sub(clock.arrivals[0]), time.Duration(i)*delay; got < want {
				t.Errorf("link %d: got %v after the start, want %v or more", i+1, got, want)
			}
		}
	})
}

func TestPoliciesThrottleLimitsScrapyAndBacksOff(t *testing.T) {
	const concurrent, links = 2, 20
	policiesFleet(t, rig.Object{"CONCURRENT_REQUESTS_PER_DOMAIN": concurrent}, func(t *testing.T, crawl func(*rig.Site)) {
		var clock policiesClock
		crawl(rig.NewSite(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			nth, leave := clock.enter()
			defer leave()
			if nth == 1 {
				w.Header().Set("Retry-After", "1")
				w.WriteHeader(http.StatusTooManyRequests)
				return
			}
			time.Sleep(20 * time.Millisecond) // a slow site, at which requests would pile up
			policiesFan(w, links)
		})))
		clock.Lock()
		defer clock.Unlock()
		if len(clock.arrivals) != links+2 || clock.most > concurrent {
			t.Fatalf("got %d requests and %d at once, want %d and at most %d", len(clock.arrivals), clock.most, links+2, concurrent)
		}
		if got := clock.arrivals[1].Sub(clock.arrivals[0]); got < time.Second {
			t.Errorf("got a retry after %v, want a second or more", got)
		}
	})
}
