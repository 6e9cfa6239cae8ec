package main

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A markup is a page that is start, unit as often as fits, and end. In each, @ is the name of the
// attribute of a link that is dropped.
type markup struct{ name, start, unit, end string }

const droppedLink = `<a @="http://other.test/">`

var markups = []markup{
	{"links", "", droppedLink + `some text</a> and <a href="/in">a link that stays, with a longer text</a>` + "\n\n", ""},
	{"text", "", "lorem ipsum ", droppedLink},
	{"open brackets", "", "<", " " + droppedLink},
	{"tags", "", "<b>", droppedLink},
	{"unclosed comment", droppedLink + "<!--", "-- -!<!-", ""},
	{"unclosed quote", droppedLink + `<a title="`, "<a x='>", ""},
	{"attributes", "<a", " x=y", droppedLink[2:]},
	{"duplicate hrefs", droppedLink[:len(droppedLink)-1], " @=y", ">"},
	{"entities", `<a @="http://other.test/`, "&amp&#x", `">`},
	{"dot segments", `<a @="http://other.test/`, "a/../", `">`},
	{"script escapes", droppedLink + "<script>", "<!--<script></scrip", ""},
	{"nested svg", droppedLink, "<svg><g></x>", ""},
	{"late base", "", "<p>text", `<base href="http://other.test/"><a @="x">`},
	{"Shift_JIS", `<meta charset="shift_jis">`, strings.Repeat("\x83\x5c", 40) + droppedLink, ""},
}

func (m markup) page(size int, attribute string) []byte {
	return []byte(strings.ReplaceAll(m.start+strings.Repeat(m.unit, size/len(strings.ReplaceAll(m.unit, "@", "href")))+m.end, "@", attribute))
}

// linear compares CPU time by the megabyte. Anything quadratic would show as fifty times.
func linear(t *trial) error {
	// Small pages stay in the processor's cache and in pooled buffers, and are the cheaper for it.
	const target, megabytesEach = 5, 100
	var page atomic.Pointer[[]byte]
	t.origin.HandleFunc("/markup", func(w http.ResponseWriter, _ *http.Request) { serve(w, "text/html", "", *page.Load(), true) })
	c := t.newCrawler(false)
	defer c.CloseIdleConnections()
	for _, m := range markups {
		var costs []float64
		for _, megabytes := range []int{1, 10, 50} {
			page.Store(new(m.page(megabytes*megabyte, "href")))
			want := fetched(m.page(megabytes*megabyte, "data-blocked"))
			before, err := t.proxy.cpu()
			for range megabytesEach / megabytes {
				err = errors.Join(err, c.expect(sites[0]+"/markup", want))
			}
			after, afterErr := t.proxy.cpu()
			if err = errors.Join(err, afterErr); err != nil {
				return fmt.Errorf("%s, %d MB: %w", m.name, megabytes, err)
			}
			costs = append(costs, float64((after-before).Milliseconds())/megabytesEach)
		}
		t.report(max(costs[1], costs[2]) < target*costs[0], "%-16s  CPU ms per MB at 1, 10 and 50 MB: %5.1f %5.1f %5.1f (within %d times)", m.name, costs[0], costs[1], costs[2], target)
	}
	return nil
}

// sigterm stops the proxy under load. A request may be turned away, but none that reached the origin
// may be lost.
func sigterm(t *trial) error {
	const crawlers, beforeSignal = 200, 2000
	page, want := densePage(100_000, "href"), fetched(densePage(100_000, "data-blocked"))
	var reached sync.Map
	var ids, inFlight atomic.Int64
	busy := make(chan int64, 1)
	t.origin.HandleFunc("/slow/{id}", func(w http.ResponseWriter, r *http.Request) {
		id, _ := strconv.Atoi(r.PathValue("id"))
		reached.Store(id, true)
		defer inFlight.Add(-1)
		if now := inFlight.Add(1); id == beforeSignal {
			busy <- now
		}
		serve(w, []string{"text/html", "image/png"}[id%2], "", page[:len(page)/2], false)
		_ = http.NewResponseController(w).Flush()
		time.Sleep(time.Duration(id%7) * 250 * time.Millisecond)
		_, _ = w.Write(page[len(page)/2:])
	})
	var failures sync.Map
	done := make(chan struct{})
	go func() {
		defer close(done)
		inParallel(crawlers, func(i int) {
			c := t.newCrawler(i%4 == 0)
			defer c.CloseIdleConnections()
			for {
				id := int(ids.Add(1))
				if err := c.expect(fmt.Sprint(sites[i%len(sites)], "/slow/", id), []outcome{want, fetched(page)}[id%2]); err != nil {
					failures.Store(id, err)
					return
				}
			}
		})
	}()
	var atSignal int64
	select {
	case atSignal = <-busy:
	case <-done:
		return errors.New("every crawler failed before the signal")
	}
	began := time.Now()
	err := t.proxy.stop()
	took := time.Since(began)
	<-done
	var cut tally
	for id, failure := range failures.Range {
		if _, ok := reached.Load(id); ok || id.(int) < beforeSignal-crawlers {
			cut.add(failure.(error))
		}
	}
	t.report(cut.none() && err == nil, "SIGTERM with %d requests in flight: stopped in %.1f s, cut %v", atSignal, took.Seconds(), &cut)
	return nil
}
