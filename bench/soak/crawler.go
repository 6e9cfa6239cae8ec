package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
)

// A crawler is a client of the proxy, with connections of its own.
type crawler struct {
	ctx context.Context
	*http.Transport
}

func (t *trial) newCrawler(http2 bool) crawler {
	return crawler{t.ctx, &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: strings.TrimPrefix(t.proxy.URL, "http://")}),
		TLSClientConfig: &tls.Config{RootCAs: t.proxy.roots}, ForceAttemptHTTP2: http2, DisableCompression: true}}
}

// An outcome is all that is compared of a response.
type outcome struct {
	status    int
	blockedBy string
	checksum  uint32 // of a body with status 200
	cut       bool
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func fetched(body []byte) outcome {
	return outcome{status: http.StatusOK, checksum: crc32.Checksum(body, castagnoli)}
}

type reply struct {
	outcome
	header http.Header
	err    error // of getting any response
}

func (c crawler) do(method, target string, body io.Reader) reply {
	req, err := http.NewRequestWithContext(c.ctx, method, target, body)
	if err != nil {
		return reply{err: err}
	}
	resp, err := c.RoundTrip(req)
	if err != nil {
		return reply{err: err}
	}
	defer resp.Body.Close()
	got, sum := outcome{status: resp.StatusCode, blockedBy: resp.Header.Get("Spidergate-Blocked-By")}, crc32.New(castagnoli)
	buffer := copyBuffers.Get().(*[32 << 10]byte)
	defer copyBuffers.Put(buffer)
	if _, err := io.CopyBuffer(sum, resp.Body, buffer[:]); err != nil {
		got.cut = true
	} else if got.status == http.StatusOK {
		got.checksum = sum.Sum32()
	}
	return reply{outcome: got, header: resp.Header}
}

var copyBuffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

func (c crawler) get(target string) reply { return c.do(http.MethodGet, target, nil) }

func (r reply) check(target string, want outcome) error {
	if r.outcome != want {
		return errors.Join(fmt.Errorf("%s: got %+v (%s), want %+v", target, r.outcome, r.header.Get("Proxy-Status"), want), r.err)
	}
	return nil
}

func (c crawler) expect(target string, want outcome) error { return c.get(target).check(target, want) }

func (c crawler) getSmall(site string, id int) error {
	return c.expect(fmt.Sprint(site, "/small/", id), fetched([]byte(smallPage(fmt.Sprint(id), "data-blocked"))))
}

// A tally counts what went wrong, from any goroutine.
type tally struct {
	count atomic.Int64
	first atomic.Pointer[error]
}

func (t *tally) add(err error) {
	if err != nil {
		t.count.Add(1)
		t.first.CompareAndSwap(nil, &err)
	}
}

func (t *tally) none() bool { return t.count.Load() == 0 }

func (t *tally) String() string {
	if t.none() {
		return "0"
	}
	return fmt.Sprintf("%d (first: %v)", t.count.Load(), *t.first.Load())
}

func inParallel(n int, work func(i int)) {
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { work(i) })
	}
	all.Wait()
}
