package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

const (
	depthLimit   = 2
	stallingHost = "stall.site.test"
	// flippingSite is allowed and forbidden by turns.
	flippingSite = "http://flip.test"
)

// A mix is the state of the mixed scenario.
type mix struct {
	*trial
	noise, page, packedPage []byte
	rewrittenPage           outcome

	// changes goes up before and after each change, so that it is odd during one.
	changes              atomic.Int64
	sent, faults, leaked atomic.Int64
	wrong                tally
}

func newMix(t *trial) *mix {
	m := &mix{trial: t, noise: make([]byte, 1<<20), page: densePage(60_000, "href")}
	_, _ = rand.NewChaCha8([32]byte{}).Read(m.noise)
	m.packedPage, m.rewrittenPage = gzipped(m.page, gzip.BestSpeed), fetched(densePage(60_000, "data-blocked"))
	for pattern, handler := range map[string]http.HandlerFunc{
		"/page":   func(w http.ResponseWriter, _ *http.Request) { serve(w, "text/html", "", m.page, false) },
		"/packed": func(w http.ResponseWriter, _ *http.Request) { serve(w, "text/html", "gzip", m.packedPage, true) },
		"/file/{size}": func(w http.ResponseWriter, r *http.Request) {
			size, _ := strconv.Atoi(r.PathValue("size"))
			serve(w, "image/png", "", m.noise[size:2*size], size%2 == 0)
		},
		"/echo": func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // the checksum finds out
			serve(w, "image/png", "", body, true)
		},
		"/chain/{id}/{depth}": func(w http.ResponseWriter, r *http.Request) {
			depth, _ := strconv.Atoi(r.PathValue("depth"))
			if depth > depthLimit {
				m.leaked.Add(1)
			}
			serve(w, "text/html", "", chainPage(r.PathValue("id"), depth, "href"), true)
		},
		"other.test/":   func(http.ResponseWriter, *http.Request) { m.leaked.Add(1) },
		"/fault/{kind}": m.serveFault,
	} {
		t.origin.Handle(pattern, handler)
	}
	return m
}

func chainPage(id string, depth int, attribute string) []byte {
	return fmt.Appendf(nil, `<title>%s</title><a %s="%d">next</a>`, id, attribute, depth+1)
}

var faultOutcomes = []struct {
	kind string
	want outcome
}{
	{"drop", outcome{status: 502}}, {"cut-page", outcome{status: 502}}, {"bad-gzip", outcome{status: 502}},
	{"cut-file", outcome{status: 200, cut: true}}, {"cut-chunks", outcome{status: 200, cut: true}},
	{"error", outcome{status: 503, blockedBy: "httperror"}}, {"stall", outcome{status: 504}}, {"hang-up", outcome{}},
}

func (m *mix) serveFault(w http.ResponseWriter, r *http.Request) {
	switch kind := r.PathValue("kind"); kind {
	case "error":
		w.WriteHeader(http.StatusServiceUnavailable)
	case "bad-gzip":
		serve(w, "text/html", "gzip", m.packedPage[:len(m.packedPage)/2], true)
	case "stall", "hang-up":
		<-r.Context().Done()
	case "cut-page", "cut-file", "cut-chunks":
		if kind == "cut-file" {
			w.Header().Set("Content-Length", "9999")
		}
		serve(w, map[bool]string{true: "text/html", false: "image/png"}[kind == "cut-page"], "", m.page[:5000], false)
		_ = http.NewResponseController(w).Flush()
		fallthrough
	default:
		panic(http.ErrAbortHandler)
	}
}

func (m *mix) fault(c crawler, site string, random *rand.Rand) error {
	fault := faultOutcomes[random.IntN(len(faultOutcomes))]
	switch fault.kind {
	case "stall":
		site = "http://" + stallingHost
	case "hang-up":
		var cancel context.CancelFunc
		c.ctx, cancel = context.WithTimeout(c.ctx, 10*time.Millisecond)
		defer cancel()
	}
	return c.expect(site+"/fault/"+fault.kind, fault.want)
}

// step sends a request of a random kind, or a few that belong together.
func (m *mix) step(c crawler, random *rand.Rand) error {
	id, site := int(m.sent.Add(1)), sites[random.IntN(len(sites))]
	// The chains make 115 requests of each 100 steps.
	switch roll := random.Float64() * 100; {
	case roll < 5.75:
		m.faults.Add(1)
		return m.fault(c, site, random)
	case roll < 10.75:
		m.sent.Add(depthLimit + 1)
		return walkChain(c, site, strconv.Itoa(id))
	case roll < 14:
		return c.expect(site+"/page", m.rewrittenPage)
	case roll < 17:
		return c.expect(site+"/packed", m.rewrittenPage)
	case roll < 22:
		return c.expect("http://other.test/", outcome{status: 403, blockedBy: "offsite"})
	case roll < 27:
		return m.getFlipping(c)
	case roll < 32:
		body := m.noise[id%1000:][:random.IntN(20_000)]
		return c.do(http.MethodPost, site+"/echo", bytes.NewReader(body)).check(site+"/echo", fetched(body))
	case roll < 60:
		size := random.IntN(1 << random.IntN(19))
		return c.expect(fmt.Sprint(site, "/file/", size), fetched(m.noise[size:2*size]))
	}
	return c.getSmall(site, id)
}

func walkChain(c crawler, site, id string) (err error) {
	for depth := range depthLimit + 2 {
		want := fetched(chainPage(id, depth, "href"))
		if depth == depthLimit {
			want = fetched(chainPage(id, depth, "data-blocked"))
		} else if depth > depthLimit {
			want = outcome{status: 403, blockedBy: "depth"}
		}
		err = errors.Join(err, c.expect(fmt.Sprint(site, "/chain/", id, "/", depth), want))
	}
	return err
}

// getFlipping wants the verdict of the settings in force, or of either if they changed meanwhile.
func (m *mix) getFlipping(c crawler) error {
	const target = flippingSite + "/file/100"
	verdicts := [2]outcome{{status: 403, blockedBy: "offsite"}, fetched(m.noise[100:200])}
	before := m.changes.Load()
	got := c.get(target)
	if (before%2 == 1 || m.changes.Load() != before) && got.outcome == verdicts[1-before/2%2] {
		return nil
	}
	return got.check(target, verdicts[before/2%2])
}

func (m *mix) flip() error {
	domains := `"site.test"`
	if m.changes.Add(1)/2%2 == 0 {
		domains += `, "` + strings.TrimPrefix(flippingSite, "http://") + `"`
	}
	defer m.changes.Add(1)
	_, err := m.proxy.call(http.MethodPatch, "/v1/settings", `{"ALLOWED_DOMAINS": [`+domains+`]}`)
	return err
}

// sendUpTo goes on until that many requests have been sent in all.
func (m *mix) sendUpTo(total int) {
	const crawlers, changeEvery = 32, 250 * time.Millisecond
	more := func() bool { return m.sent.Load() < int64(total) && m.ctx.Err() == nil }
	inParallel(crawlers+1, func(i int) {
		for i == crawlers && more() {
			m.wrong.add(m.flip())
			time.Sleep(changeEvery)
		}
		c, random := m.newCrawler(i%4 == 0), rand.New(rand.NewPCG(uint64(total), uint64(i)))
		defer c.CloseIdleConnections()
		for more() {
			m.wrong.add(m.step(c, random))
		}
	})
}

// A footprint is what the process holds.
type footprint struct{ goroutines, descriptors int }

func (p *proxy) footprint() (footprint, error) {
	descriptors, descriptorsErr := p.descriptors()
	goroutines, err := p.metric("go_goroutines")
	return footprint{int(goroutines), descriptors}, errors.Join(descriptorsErr, err)
}

func mixed(t *trial) error {
	// The connection that asks may or may not have finished closing.
	const slack, heapSlack, poolExpiry = 2, 1.25, 90 * time.Second
	m, total := newMix(t), t.scaled(1_000_000)
	before, err := t.proxy.footprint()
	if err != nil {
		return err
	}
	began := time.Now()
	m.sendUpTo(total / 5)
	heapBefore, err := t.proxy.liveHeap()
	if err != nil {
		return err
	}
	m.sendUpTo(total)
	t.report(m.wrong.none() && m.leaked.Load() == 0, "%d requests in %.0f s, %.1f%% faults, %d live changes: wrong bodies or verdicts %v, forbidden requests at the origin %d",
		m.sent.Load(), time.Since(began).Seconds(), 100*float64(m.faults.Load())/float64(m.sent.Load()), m.changes.Load()/2, &m.wrong, m.leaked.Load())

	var after footprint
	back := func() bool {
		return after.goroutines <= before.goroutines+slack && after.descriptors <= before.descriptors+slack
	}
	for began = time.Now(); ; time.Sleep(time.Second) {
		if after, err = t.proxy.footprint(); err != nil || back() || time.Since(began) > poolExpiry {
			break
		}
	}
	heap, heapErr := t.proxy.liveHeap()
	peak, peakErr := t.proxy.peakMemory()
	t.report(back(), "goroutines %d -> %d, descriptors %d -> %d", before.goroutines, after.goroutines, before.descriptors, after.descriptors)
	t.report(heap <= heapBefore*heapSlack, "live heap %.1f MB after a fifth of the requests -> %.1f MB; peak resident %.0f MB", heapBefore, heap, peak)
	return errors.Join(err, heapErr, peakErr)
}
