package main

import (
	"bytes"
	"compress/gzip"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

func tunnels(t *trial) error      { return holdTunnels(t, false) }
func tunnelsHTTP2(t *trial) error { return holdTunnels(t, true) }

// holdTunnels uses each tunnel, keeps it open, and uses it again once all are.
func holdTunnels(t *trial, http2 bool) error {
	const atOnce, target = 20, 400
	var wrong tally
	crawlers := make([]crawler, t.scaled(5000))
	for i := range crawlers {
		crawlers[i] = t.newCrawler(http2)
		defer crawlers[i].CloseIdleConnections()
	}
	for range 2 {
		inParallel(atOnce, func(first int) {
			for i := first; i < len(crawlers); i += atOnce {
				wrong.add(crawlers[i].getSmall(fmt.Sprintf("https://host%d.site.test", i%100), i))
			}
		})
	}
	open, openErr := t.proxy.descriptors()
	peak, err := t.proxy.peakMemory()
	t.report(wrong.none() && open > len(crawlers) && peak < target, "%d open tunnels (%d descriptors): peak resident %.0f MB (under %d), wrong %v",
		len(crawlers), open, peak, target, &wrong)
	return errors.Join(openErr, err)
}

// densePage has a link in every 200 bytes. One in ten is dropped, and its attribute has the given name.
func densePage(size int, attribute string) (page []byte) {
	text := strings.Repeat("lorem ipsum ", 13)
	for i := range size / 200 {
		name, host := "href", "plain.site.test"
		if i%10 == 0 {
			name, host = attribute, "outside.example"
		}
		page = fmt.Appendf(page, `<a %s="//%s/%08d">%s</a>`+"\n", name, host, i, text[:len(text)-1])
	}
	return page
}

// crowd makes n requests at once, and small ones all the while.
func crowd(t *trial, what string, n int, request func(crawler, int) error) error {
	const target, longestWait = 1000, 5 * time.Second
	var wrong tally
	var finished atomic.Int64
	var served int
	var slowest time.Duration
	began := time.Now()
	inParallel(n+1, func(i int) {
		c := t.newCrawler(i%4 == 3)
		defer c.CloseIdleConnections()
		if i > 0 {
			wrong.add(request(c, i))
			finished.Add(1)
		}
		for ; i == 0 && finished.Load() < int64(n); time.Sleep(10 * time.Millisecond) {
			asked := time.Now()
			wrong.add(c.getSmall(sites[served%len(sites)], served))
			served, slowest = served+1, max(slowest, time.Since(asked))
		}
	})
	peak, err := t.proxy.peakMemory()
	t.report(wrong.none() && peak < target, "%d %s at once in %.1f s: peak resident %.0f MB (under %d), wrong %v", n, what, time.Since(began).Seconds(), peak, target, &wrong)
	t.report(served > 0 && slowest < longestWait, "%d small requests meanwhile, the slowest in %.2f s (under %.0f)", served, slowest.Seconds(), longestWait.Seconds())
	return err
}

func pages(t *trial) error {
	const size = 30 * megabyte
	page, want := densePage(size, "href"), fetched(densePage(size, "data-blocked"))
	packed, forms := gzipped(page, gzip.BestSpeed), []string{"length", "chunks", "gzip"}
	t.origin.HandleFunc("/large/{form}/", func(w http.ResponseWriter, r *http.Request) {
		if form := r.PathValue("form"); form == "gzip" {
			serve(w, "text/html", form, packed, true)
		} else {
			serve(w, "text/html", "", page, form == "length")
		}
	})
	return crowd(t, "pages of 30 MB and 150,000 links", t.scaled(200), func(c crawler, i int) error {
		return c.expect(fmt.Sprint(sites[i%len(sites)], "/large/", forms[i/len(sites)%len(forms)], "/", i), want)
	})
}

// brotliBomb is 128 MiB of spaces, with the largest window.
const brotliBomb = "cfffff7f002440e2b14072effff9ffff0f8004401c1680eefd3fffffff01900088c302d0bdffe7ffff3f001200715800baf7ff" +
	"fcffff074002200e0b40f7fe9fffffff004800c46101e8defff3ffff1f000980382c00ddfb7ffeffff032001108705a07bff3f"

func bombs(t *trial) error {
	const megabytes = 1024
	bodies := map[string][]byte{"gzip": bytes.Repeat(gzipped(bytes.Repeat([]byte(" "), 1<<20), gzip.BestCompression), megabytes)}
	bodies["gzip,gzip"] = gzipped(bodies["gzip"], gzip.BestCompression)
	bodies["br"], _ = hex.DecodeString(brotliBomb)
	// A frame with a window of 8 MiB, and blocks that each repeat a space 128 Ki times (RFC 8878).
	bodies["zstd"] = []byte("\x28\xb5\x2f\xfd\x00\x68" + strings.Repeat("\x02\x00\x10 ", 8*megabytes-1) + "\x03\x00\x10 ")
	t.origin.HandleFunc("/bomb/{coding}", func(w http.ResponseWriter, r *http.Request) {
		serve(w, "text/html", r.PathValue("coding"), bodies[r.PathValue("coding")], true)
	})
	return crowd(t, "bombs", t.scaled(50), func(c crawler, i int) error {
		target := sites[i%len(sites)] + "/bomb/" + []string{"gzip", "br", "zstd", "gzip,gzip", "br"}[i%5]
		got := c.get(target)
		if said := got.header.Get("Proxy-Status"); !strings.Contains(said, "limits.page_bytes") {
			return errors.Join(fmt.Errorf("%s: got %d and %q, want the limit named", target, got.status, said), got.err)
		}
		return got.check(target, outcome{status: http.StatusBadGateway})
	})
}

func download(t *trial) error {
	const target = 20
	block, blocks := make([]byte, megabyte), t.scaled(5000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(block)
	want := outcome{status: http.StatusOK}
	for range blocks {
		want.checksum = crc32.Update(want.checksum, castagnoli, block)
	}
	t.origin.HandleFunc("/download", func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("Content-Type", "application/octet-stream"); r.URL.RawQuery == "" {
			w.Header().Set("Content-Length", strconv.Itoa(blocks*len(block)))
		}
		for range blocks {
			_, _ = w.Write(block)
		}
	})
	c := t.newCrawler(false)
	defer c.CloseIdleConnections()
	err := c.getSmall(sites[1], 0)
	before, beforeErr := t.proxy.peakMemory()
	if err = errors.Join(err, beforeErr); err != nil {
		return err
	}
	for _, url := range []string{sites[1] + "/download", sites[1] + "/download?chunked", sites[2] + "/download"} {
		began := time.Now()
		err := c.expect(url, want)
		peak, peakErr := t.proxy.peakMemory()
		if err = errors.Join(err, peakErr); err != nil {
			return err
		}
		t.report(peak-before < target, "%d MB from %s in %.1f s: resident memory has grown by %.1f MB (under %d)", blocks, url, time.Since(began).Seconds(), peak-before, target)
	}
	return nil
}
