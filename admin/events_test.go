package admin

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spidergate/spidergate/policy"
)

func TestEventFilters(t *testing.T) {
	f := newFixture(t)
	const site, other = "https://a.test/", "https://other.test/unlinked"
	wants := map[string][]string{
		"":                              {site, site + "one", site + "two", site + "gone", other, other},
		"?crawl=news":                   {other},
		"?outcome=filtered,refused":     {site + "gone", other, other},
		"?blocked_by=httperror":         {site + "gone"},
		"?contains=one&outcome=fetched": {site + "one"},
	}
	streams := map[string]*stream{}
	for query := range wants {
		streams[query] = f.listen(query)
	}
	f.crawlSite()
	f.startCrawl("news")
	for query, want := range wants {
		var got []string
		for range want {
			_, data := streams[query].next()
			got = append(got, decode[object](t, data)["url"].(string))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
}

func TestEventContent(t *testing.T) {
	f := newFixture(t)
	s := f.listen("?contains=two")
	f.crawlSite()
	name, data := s.next()
	got := decode[object](t, data)
	delete(got, "time")
	want := object{"crawl": "default", "method": "GET", "url": "https://a.test/two", "parent": "https://a.test/one",
		"referer": "https://a.test/one", "kind": "link", "depth": 2.0, "priority": 0.0, "outcome": "fetched", "status": 200.0,
		"enforced": true, "links": 0.0, "links_dropped": 3.0, "links_dropped_by": object{"depth": 3.0}}
	if diff := cmp.Diff(want, got); diff != "" || name != "decision" || s.Header.Get("Content-Type") != "text/event-stream" {
		t.Errorf("got a %s event as %s (-want +got):\n%s", name, s.Header.Get("Content-Type"), diff)
	}
}

func TestAStreamOutlivesTheReadTimeout(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.listen("")
	for range readTimeout/f.api.heartbeat + 3 {
		s.await(": heartbeat")
	}
	f.startCrawl("news")
	if name, _ := s.next(); name != "decision" {
		t.Errorf("got a %s event, want a decision", name)
	}
}

func TestAFullQueueDropsAndSaysHowMany(t *testing.T) {
	l := &listener{queue: make(chan *event, 2)}
	d := &policy.Decision{URL: "https://a.test/" + strings.Repeat("x", 10*maxEventText), Reason: "a\n\nevent: forged"}
	for range 5 {
		l.offer(d)
	}
	var written strings.Builder
	l.drain(&written)
	l.drain(&written)
	got := strings.Split(written.String(), "\n\n")
	if want := "event: dropped\ndata: {\"dropped\":3}"; len(got) != 4 || got[2] != want || len(got[0]) > 2*maxEventText {
		t.Errorf("got %.200q, want two clipped decisions and %q", got, want)
	}
}

func TestListenersAreBounded(t *testing.T) {
	f := newFixture(t)
	var last *stream
	for range maxListeners {
		if last = f.listen(""); last.StatusCode != http.StatusOK {
			t.Fatalf("got %s within the limit", last.Status)
		}
	}
	checkProblem(t, f.do("GET /v1/events", ""), http.StatusServiceUnavailable, "32 event streams")
	last.Body.Close()
	f.api.listeners <- struct{}{} // waits for the place to be given back
	<-f.api.listeners
	if got := f.listen(""); got.StatusCode != http.StatusOK {
		t.Errorf("got %s after a listener left", got.Status)
	}
}
