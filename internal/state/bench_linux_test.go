package state

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// usage returns the CPU time of the whole process, background work included, and its peak memory.
func usage() (cpu time.Duration, peakBytes float64) {
	var u syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &u)
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()), float64(u.Maxrss) * 1024
}

// A shape names the URLs of a crawl: it appends link i of a page.
type shape struct {
	name  string
	links int
	url   func(dst []byte, page, i int) []byte
}

func scatter(page, i int) uint64 { return rand.NewPCG(uint64(page), uint64(i)).Uint64() }

func appendInt(dst []byte, before string, n int) []byte {
	return strconv.AppendInt(append(dst, before...), int64(n), 10)
}

var shapes = []shape{
	{"folders", 200, func(dst []byte, page, i int) []byte {
		dst = appendInt(appendInt(dst, "https://localhost:44300/index/", page), "/catalogue/item-", i)
		return append(dst, ".html?ref=index"...)
	}},
	{"flat", 200, func(dst []byte, page, i int) []byte {
		return appendInt(dst, "https://shop.example.com/item?id=", page*200+i)
	}},
	{"hosts", 10, func(dst []byte, page, i int) []byte {
		dst = strconv.AppendUint(append(dst, "https://www."...), scatter(page, 0)>>16, 36)
		return appendInt(dst, ".example/page-", i)
	}},
	{"random", 100, func(dst []byte, page, i int) []byte {
		n := scatter(page, i)
		dst = appendInt(appendInt(dst, "https://www.site", int(n%50_000)), ".example/section-", int(n>>20%30))
		return strconv.AppendUint(append(dst, "/article-"...), n, 36)
	}},
}

// A crawler makes the calls that the proxy makes for one request.
type crawler struct {
	*testing.B
	dir    string
	store  Store
	crawl  Crawl
	record [1]Record
	text   []byte
	ends   []int
	links  []Sighting
}

func newCrawler(b *testing.B) *crawler {
	c := &crawler{B: b, dir: b.TempDir()}
	var err error
	c.store, err = OpenDisk(c.dir, Options{})
	c.ok(err)
	b.Cleanup(func() { c.ok(c.store.Close()) })
	c.crawl, err = c.store.Open(b.Context(), "bench")
	c.ok(err)
	return c
}

func (c *crawler) ok(err error) {
	if err != nil {
		c.Fatal(err)
	}
}

func (c *crawler) lookup(url string) *Record {
	c.ok(c.crawl.Lookup(c.Context(), []string{url}, c.record[:]))
	return &c.record[0]
}

func (c *crawler) fetch(url string, links []Sighting) {
	b := Batch{Key: url, Visit: Visit{Stamp: 1, Content: 1}, Page: url, Links: links, Chain: 0xfeedbeef}
	if !c.lookup(url).Seen {
		b.Self = &Sighting{Key: url}
	}
	c.ok(c.crawl.Write(c.Context(), &b))
}

func pageURL(page int) string { return "https://localhost:44300/index/" + strconv.Itoa(page) + "/" }

func depthOf(page int) int32 { return int32(1 + page%7) }

func (c *crawler) linksOf(s shape, page int) []Sighting {
	c.text, c.ends, c.links = c.text[:0], c.ends[:0], c.links[:0]
	for i := range s.links {
		c.text = s.url(c.text, page, i)
		c.ends = append(c.ends, len(c.text))
	}
	text, referrer, start := string(c.text), pageURL(page), 0
	for _, end := range c.ends {
		c.links = append(c.links, Sighting{Key: text[start:end], Referrer: referrer, Depth: depthOf(page), Kind: Link, Queued: true})
		start = end
	}
	return c.links
}

// each runs a request again and again, and reports its CPU time.
func (c *crawler) each(request func(n int)) {
	c.ReportAllocs()
	before, _ := usage()
	for n := 0; c.Loop(); n++ {
		request(n)
	}
	after, _ := usage()
	c.ReportMetric(float64(after-before)/float64(c.N), "cpu-ns/op")
}

func BenchmarkRequest(b *testing.B) {
	b.Run("small", func(b *testing.B) {
		c := newCrawler(b)
		c.each(func(n int) { c.fetch("https://localhost:44300/small/"+strconv.Itoa(n), nil) })
	})
	for name, pages := range map[string]int{"same-page": 1, "new-page": 1 << 30} {
		b.Run(name, func(b *testing.B) {
			c := newCrawler(b)
			links := c.linksOf(shapes[0], 0)[:100]
			copy(links[70:], links)
			c.each(func(n int) { c.fetch(pageURL(n%pages), links) })
		})
	}
}

// BenchmarkScale records millions of new URLs, and then samples them all. Peak memory is the
// process's, so run one case at a time.
func BenchmarkScale(b *testing.B) {
	for _, s := range shapes {
		for _, millions := range []int{1, 10} {
			b.Run(fmt.Sprintf("%s-%dM", s.name, millions), func(b *testing.B) {
				for b.Loop() {
					newCrawler(b).scale(s, millions*1_000_000)
				}
			})
		}
	}
}

func (c *crawler) scale(s shape, urls int) {
	const samples = 200_000 // enough to fill the cache of records
	pages := urls / s.links
	start, _ := usage()
	for page := range pages {
		c.fetch(pageURL(page), c.linksOf(s, page))
	}
	for db := c.store.(*diskStore).db; db.Metrics().Compact.NumInProgress > 0; {
		time.Sleep(50 * time.Millisecond) // compactions still owed are part of the cost
	}
	written, _ := usage()
	rng := rand.New(rand.NewPCG(1, 1))
	for range samples {
		page := rng.IntN(pages)
		url := string(s.url(nil, page, rng.IntN(s.links)))
		if got := c.lookup(url); !got.Seen || got.Depth != depthOf(page) {
			c.Fatalf("%s: got %+v, want depth %d", url, *got, depthOf(page))
		}
	}
	sampled, peak := usage()
	c.ok(c.store.Close())
	c.ReportMetric(float64(written-start)/float64(urls), "cpu-ns/URL")
	c.ReportMetric(float64(sampled-written)/samples, "cpu-ns/lookup")
	c.ReportMetric(peak/1e6, "peak-RSS-MB")
	c.ReportMetric(float64(dirSize(c, c.dir))/float64(urls), "disk-B/URL")
}

// BenchmarkListings reads pages of 100 from a crawl of a million hosts and a million URLs, nine
// tenths of them fetched breadth-first.
func BenchmarkListings(b *testing.B) {
	c, s := newCrawler(b), shapes[0]
	const pages = 5000
	for page := range pages {
		c.fetch(pageURL(page), c.linksOf(s, page))
		var tally Tally
		for i := range s.links {
			tally.Hosts = append(tally.Hosts, HostFigures{Host: fmt.Sprintf("%x.example", scatter(page, i)), Requests: int64(i)})
		}
		c.ok(c.crawl.AddTally(b.Context(), &tally))
	}
	for page := range pages * 9 / 10 {
		for _, link := range c.linksOf(s, page) {
			c.fetch(link.Key, nil)
		}
	}
	c.store.(*diskStore).tidy(b.Context()) // as happens within a second
	ctx := b.Context()
	for name, call := range map[string]func() error{
		"frontier": func() error {
			records, _, err := c.crawl.Frontier(ctx, "", 100)
			if err == nil && len(records) != 100 {
				return fmt.Errorf("got %d records, want 100", len(records))
			}
			return err
		},
		"stats":     func() error { _, err := c.crawl.Stats(ctx); return err },
		"hosts":     func() error { _, _, err := c.crawl.Hosts(ctx, "", 100); return err },
		"top-hosts": func() error { _, err := c.crawl.TopHosts(ctx, 100); return err },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := call(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
