package proxy

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spidergate/spidergate/policy"
)

func TestRequestLimitsAreNamed(t *testing.T) {
	onRoutes(t, allRoutes, func(t *testing.T, via route) {
		r := start(t, setup{route: via, handler: echo, settings: settings{"URLLENGTH_LIMIT": 0},
			limits: func(l *Limits) { l.HeaderBytes, l.URLBytes = 32<<10, 8<<10 }})
		long := "/" + strings.Repeat("a", 8000)
		r.get(long, "X-A", strings.Repeat("a", 20<<10)).is(200, "GET "+long+" ")
		r.get(long+long).fails(414, "http_request_error", "limits.url_bytes")
		r.get("/", "X-A", strings.Repeat("a", 33<<10)).fails(431, "http_request_error", "limits.header_bytes")
		r.get("/").is(200, "GET / ")
	})
}

func TestPageLimitsAreNamed(t *testing.T) {
	t.Parallel()
	const limit = 100_000
	atLimit, tooLarge := samplePage+strings.Repeat(" ", limit-len(samplePage)), samplePage+strings.Repeat(" ", 50*limit)
	html := []string{"Content-Type", "text/html"}
	pageBytes := func(l *Limits) { l.PageBytes = limit }
	start(t, setup{settings: onSite, limits: pageBytes, handler: serveHTML(atLimit)}).get("/").is(200, rewritten(atLimit))
	start(t, setup{limits: pageBytes, handler: serving(tooLarge, "Content-Type", "text/plain")}).get("/").is(200, tooLarge)
	start(t, setup{limits: pageBytes, script: answering(pageHead+"Content-Length: 100001\r\n\r\n", stall)}).get("/").fails(502, bodyTooLarge, "limits.page_bytes")
	start(t, setup{limits: func(l *Limits) { l.PageBytes = 100 }, handler: serving(tooLarge)}).get("/").fails(502, bodyTooLarge, "limits.page_bytes")

	for name, c := range map[string]struct{ body, coding, mention string }{
		"one byte over": {atLimit + " ", "", "limits.page_bytes"},
		"a gzip bomb":   {encode(tooLarge, "gzip"), "gzip", "limits.page_bytes"},
		"a br bomb":     {encode(tooLarge, "br"), "br", "limits.page_bytes"},
		"a zstd bomb":   {encode(tooLarge, "zstd"), "zstd", "limits.page_bytes"},
		"nested bombs":  {encode(tooLarge, "gzip", "gzip"), "gzip,gzip", "limits.page_bytes"},
		"many links":    {manyLinks(999), "", "limits.page_links"},
	} {
		t.Run(name, func(t *testing.T) {
			s := setup{limits: pageBytes, maxLinks: 1000, handler: serving(c.body, append(html, "Content-Encoding", c.coding)...)}
			start(t, s).get("/").fails(502, bodyTooLarge, c.mention)
			s.settings = settings{"ENFORCE": false}
			start(t, s).get("/").is(200, c.body)
		})
	}
}

func TestDownloadMaxSize(t *testing.T) {
	onRoutes(t, allRoutes, func(t *testing.T, via route) {
		get := func(body string, headers ...string) result {
			return start(t, setup{route: via, settings: settings{"DOWNLOAD_MAXSIZE": 50_000}, handler: serving(body, headers...)}).get("/")
		}
		fits, over := strings.Repeat("a", 50_000), strings.Repeat("a", 50_001)
		get(fits, "Content-Type", "image/png").is(200, fits)
		get(over, "Content-Type", "image/png").isCut()
		get(over, "Content-Type", "image/png", "Content-Length", "50001").fails(502, bodyTooLarge, "DOWNLOAD_MAXSIZE")
		get(over, "Content-Type", "text/html").fails(502, bodyTooLarge, "DOWNLOAD_MAXSIZE")
		get(encode(over, "gzip"), "Content-Type", "text/html", "Content-Encoding", "gzip").fails(502, bodyTooLarge, "DOWNLOAD_MAXSIZE")
		observing := settings{"DOWNLOAD_MAXSIZE": 50_000, "ENFORCE": false}
		start(t, setup{route: via, settings: observing, handler: serving(over, "Content-Type", "text/html")}).get("/").is(200, over)
	})
}

func TestConnectionLimit(t *testing.T) {
	t.Parallel()
	r := start(t, setup{handler: echo, limits: func(l *Limits) { l.Connections = 2 }})
	first := r.tunnel("site.test:443")
	r.tunnel("site.test:443")
	r.get("/").fails(503, "connection_limit_reached", "limits.connections").has("Retry-After", "1")
	first.Close()
	r.eventually("a connection is free", func() bool { return r.server.Connections() == 1 })
	r.get("/").is(200, "GET / ")
}

func TestBadRequestsCannotFloodTheLog(t *testing.T) {
	t.Parallel()
	r := start(t, setup{handler: echo})
	w := r.dial()
	for range 3 * complaintsPerMinute {
		r.answer(w.say("GET ftp://" + strings.Repeat("a", 5000) + "/ HTTP/1.1\r\nHost: x\r\n\r\n"))
		r.answer(w.say("GET http://site.test/ HTTP/1.1\r\nHost: x\r\nSpidergate-Meta: {\"" + strings.Repeat("a", 5000) + "\": 1}\r\n\r\n"))
	}
	if log := r.logged(); strings.Count(log, "\n") > complaintsPerMinute+5 || len(log) > 1000*complaintsPerMinute {
		t.Errorf("got %d lines of %d bytes in all", strings.Count(log, "\n"), len(log))
	}
}

func tinyBudget(l *Limits) { l.BufferBytes = 3 << 20 }

func TestPagesLargerThanTheBudgetAllFinish(t *testing.T) {
	t.Parallel()
	var crawlers sync.WaitGroup
	pages := map[string]string{"/medium": manyLinks(3000), "/large": manyLinks(3000) + strings.Repeat(" ", 5<<20)}
	bodies := map[string]string{}
	for path, page := range pages {
		bodies[path+"?"], bodies[path+"?length"] = page, page
		bodies[path+"?gzip"], bodies[path+"?br"] = encode(page, "gzip"), encode(page, "br")
	}
	r := start(t, setup{settings: onSite, limits: tinyBudget, handler: func(w http.ResponseWriter, req *http.Request) {
		body := bodies[req.RequestURI]
		if req.URL.RawQuery == "length" {
			w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		} else {
			w.Header().Set("Content-Encoding", req.URL.RawQuery)
		}
		serveHTML(body)(w, req)
	}})
	for target := range bodies {
		path, _, _ := strings.Cut(target, "?")
		for range 3 {
			crawlers.Go(func() { r.get(target).is(200, rewritten(pages[path])) })
		}
	}
	crawlers.Wait()
}

func TestStalledOriginsDoNotStarveOtherPages(t *testing.T) {
	t.Parallel()
	const stalled = 40
	page, arrived := manyLinks(50_000), make(chan struct{}, stalled)
	r := start(t, setup{settings: onSite, limits: tinyBudget, script: func(w *wire) {
		size, err := strconv.Atoi(strings.Fields(w.head())[1][1:])
		if err != nil {
			w.say(fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", pageHead, len(page), page))
			return
		}
		w.say(fmt.Sprintf("%sContent-Length: %d\r\n\r\n<p>", pageHead, size))
		arrived <- struct{}{}
		stall(w)
	}})
	for i := range stalled {
		r.raw(fmt.Sprintf("GET @@/%d HTTP/1.1\r\nHost: site.test\r\n\r\n", 100_000<<(i%8)))
		await(t, arrived, "the origin")
	}
	r.get("/page").is(200, rewritten(page))
}

func (r *rig) awaitOverdraft() {
	b := &r.server.pipeline.memory.large
	r.eventually("a page has the overdraft", func() (taken bool) {
		b.locked(func() { taken = b.debtor != nil })
		return taken
	})
}

func TestAStalledHolderOfTheOverdraftIsEvicted(t *testing.T) {
	t.Parallel()
	page := strings.Repeat(" ", 2<<20)
	r := start(t, setup{limits: func(l *Limits) { tinyBudget(l); l.ClientTimeout = 3 * brief }, script: func(w *wire) {
		missing := strings.Count(w.head(), "/stall")
		stall(w.say(fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", pageHead, len(page)+missing, page)))
	}})
	holder := r.raw("GET @@/stall HTTP/1.1\r\nHost: site.test\r\n\r\n")
	r.awaitOverdraft()
	r.get("/").is(200, page)
	r.answer(holder).fails(504, "http_response_timeout", "limits.buffer_bytes")
}

func TestADribblingReaderOfTheOverdraftIsEvicted(t *testing.T) {
	onRoutes(t, []route{{plain, plain}, {http2TLS, http1TLS}}, func(t *testing.T, via route) {
		page := strings.Repeat(" ", 40<<20)
		r := start(t, setup{route: via, limits: func(l *Limits) { tinyBudget(l); l.ClientTimeout = 3 * brief },
			handler: func(w http.ResponseWriter, req *http.Request) { serveHTML(page[:len(page)/len(req.URL.Path)])(w, req) }})
		slow := r.open(r.request("GET", "/", nil))
		ctx, hurry := context.WithCancel(t.Context())
		var reader sync.WaitGroup
		reader.Go(func() {
			for ctx.Err() == nil {
				_, _ = io.CopyN(io.Discard, slow.Body, 64<<10)
				<-time.After(brief / 10)
			}
		})
		r.get("/123456789").is(200, page[:len(page)/10])
		hurry()
		reader.Wait()
		r.read(slow).isCut()
	})
}

func TestLinksAreChargedOnlyWhileTheyAreJudged(t *testing.T) {
	t.Parallel()
	const links = 20_000
	page := manyLinks(links) + strings.Repeat(" ", 20<<20)
	r := start(t, setup{settings: onSite, handler: serveHTML(page)})
	work, charged := &r.server.pipeline.memory.work, make(chan int64, 1)
	defer r.server.pipeline.engine.Observe(func(*policy.Decision) { charged <- work.size - work.free.Load() })()
	unread := r.open(r.request("GET", "/", nil))
	if got := <-charged; got < links*bytesPerLink {
		t.Errorf("got %d bytes charged, want at least %d", got, links*bytesPerLink)
	}
	if got := work.size - work.free.Load(); got != 0 {
		t.Errorf("got %d bytes still charged while the crawler reads, want 0", got)
	}
	r.read(unread).is(200, rewritten(page))
}
