package builtin_test

import (
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/policy/builtin"
	"github.com/spidergate/spidergate/policy/policytest"
)

const privateIsClosed = "User-agent: *\nDisallow: /private\n"

// obeying starts a crawl that obeys the robots.txt of a server, and returns the server's URL too.
func obeying(t testing.TB, settings object, handler http.HandlerFunc) (*policytest.Crawl, string) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	config := policy.Config{Middlewares: builtin.All(), Settings: settings, Overrides: object{"ROBOTSTXT_OBEY": true}}
	return policytest.NewWith(t, config, policy.Options{Transport: server.Client().Transport}), server.URL
}

func serving(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

func TestRobotsAccessResults(t *testing.T) {
	status := func(code int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, privateIsClosed, code) }
	}
	redirects := func(n int) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if done, _ := strconv.Atoi(r.URL.RawQuery); done < n {
				http.Redirect(w, r, fmt.Sprint("/moved?", done+1), http.StatusFound)
				return
			}
			serving(privateIsClosed)(w, r)
		}
	}
	for name, test := range map[string]struct {
		handler       http.HandlerFunc
		open, private string
	}{
		"200":            {status(200), "", "robots"},
		"403":            {status(403), "", ""},
		"404":            {status(404), "", ""},
		"503":            {status(503), "robots", "robots"},
		"five redirects": {redirects(5), "", "robots"},
		"six redirects":  {redirects(6), "", ""},
		"no response":    {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "robots", "robots"},
		"cut short": {func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "1000")
			serving("User-agent: *\n")(w, r)
		}, "robots", "robots"},
		"endless": {func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = io.WriteString(w, privateIsClosed)
			}
		}, "", "robots"},
		"compressed": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "x-gzip")
			packer := gzip.NewWriter(w)
			defer packer.Close()
			_, _ = io.WriteString(packer, privateIsClosed)
		}, "", "robots"},
	} {
		t.Run(name, func(t *testing.T) {
			crawl, site := obeying(t, nil, test.handler)
			checkRefusedBy(t, crawl, site+"/private", policytest.Page{}, test.private)
			checkRefusedBy(t, crawl, site+"/open", policytest.Page{}, test.open)
			checkRefusedBy(t, crawl, site+"/robots.txt", policytest.Page{}, "")
		})
	}
}

func TestRobotsDropsLinksByUserAgent(t *testing.T) {
	for name, test := range map[string]struct{ setting, header, want string }{
		"neither":          {"", "", "/all"},
		"the request's":    {"", "Wget/1.21", "/wget"},
		"the setting wins": {"newsbot", "Wget/1.21", "/news"},
	} {
		t.Run(name, func(t *testing.T) {
			crawl, site := obeying(t, object{"ROBOTSTXT_USER_AGENT": test.setting},
				serving("User-agent: *\nDisallow: /all\nUser-agent: wget\nDisallow: /wget\nUser-agent: NewsBot\nDisallow: /news"))
			page := crawl.Get(site, "<a href=/all><a href=/wget><a href=/news><a href=//other.test/all>", "User-Agent", test.header)
			if want := []string{site + test.want}; !slices.Equal(page.Dropped, want) {
				t.Errorf("got %v dropped, want %v", page.Dropped, want)
			}
			if got := crawl.Get(site+test.want, "", "User-Agent", test.header); !strings.HasSuffix(got.Reason, "Disallow: "+test.want) {
				t.Errorf("got reason %q, want the rule", got.Reason)
			}
			checkScrapyStats(t, crawl, map[string]int64{"robotstxt/forbidden": 2, "robotstxt/request_count": 1,
				"robotstxt/response_count": 1, "robotstxt/response_status_count/200": 1})
		})
	}
}

func TestRobotsIsFetchedOnceWhoeverHangsUp(t *testing.T) {
	asked, answer := make(chan bool, 100), make(chan bool)
	crawl, site := obeying(t, object{"CLOSESPIDER_PAGECOUNT": 1}, func(w http.ResponseWriter, r *http.Request) {
		asked <- true
		<-answer
		serving(privateIsClosed)(w, r)
	})
	checkExplained(t, crawl, site+"/private", "")
	ctx, hangUp := context.WithCancel(t.Context())
	var first, others sync.WaitGroup
	first.Go(func() { arrive(ctx, t, crawl, http.MethodGet, site+"/private") })
	<-asked
	for range 20 {
		others.Go(func() { checkRefusedBy(t, crawl, site+"/private", policytest.Page{}, "robots") })
	}
	hangUp()
	first.Wait()
	close(answer)
	others.Wait()
	crawl.Set(object{"ROBOTSTXT_USER_AGENT": "other"})
	checkExplained(t, crawl, site+"/private", "robots")
	checkRefusedBy(t, crawl, site+"/open", policytest.Page{}, "")
	checkScrapyStats(t, crawl, map[string]int64{"robotstxt/request_count": 1, "robotstxt/forbidden": 20})
}

func TestRobotsHoldsUpNoObservedRequest(t *testing.T) {
	answer := make(chan bool)
	crawl, site := obeying(t, object{"ENFORCE": false}, func(w http.ResponseWriter, r *http.Request) {
		<-answer
		serving(privateIsClosed)(w, r)
	})
	checkRefusedBy(t, crawl, site+"/private", policytest.Page{}, "")
	close(answer)
	awaitStat(t, crawl, "robotstxt/forbidden", 1)
}

func TestCrawlDelayFeedsTheThrottle(t *testing.T) {
	const want = 50 * time.Millisecond
	for delay, settings := range map[string]object{"0.05": nil, "86400": {"THROTTLE_MAX_CRAWL_DELAY": want.Seconds()}} {
		crawl, site := obeying(t, settings, serving("User-agent: *\nCrawl-delay: "+delay))
		start := time.Now()
		for range 3 {
			crawl.Get(site, "")
		}
		if got := time.Since(start); got < 2*want {
			t.Errorf("Crawl-delay %s: got %v for three requests, want %v or more", delay, got, 2*want)
		}
	}
}

func TestAHugeRobotsTxtIsEnforcedOnRequestsAlone(t *testing.T) {
	crawl, site := obeying(t, nil, serving(privateIsClosed+strings.Repeat("Disallow: /*a*b\n", 5000)))
	if got := crawl.Get(site, "<a href=/private>"); got.Refused || got.Dropped != nil {
		t.Errorf("got %+v, want the page whole", got)
	}
	checkRefusedBy(t, crawl, site+"/private", policytest.Page{}, "robots")
}
