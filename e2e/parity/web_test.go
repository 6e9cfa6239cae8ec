package parity

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"

	"github.com/spidergate/spidergate/e2e/rig"
)

// A web is a set of sites, by absolute URL. Any other URL is a 404.
type web map[string]*page

type page struct {
	status            int
	location, refresh string
	// The referrer policies of its header and of its meta tag.
	policy, tagPolicy string
	header            map[string]string
	links             []link
	markup            string
}

type link struct{ url, policy string }

func linksTo(urls ...string) *page {
	p := new(page)
	for _, url := range urls {
		p.links = append(p.links, link{url: url})
	}
	return p
}

func redirectTo(url string) *page { return &page{status: http.StatusFound, location: url} }

func (w web) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	p := w[rig.URLOf(r)]
	if p == nil {
		http.NotFound(out, r)
		return
	}
	for _, fields := range []map[string]string{{"Content-Type": "text/html", "Location": p.location, "Referrer-Policy": p.policy}, p.header} {
		for name, value := range fields {
			if value != "" {
				out.Header().Set(name, value)
			}
		}
	}
	out.WriteHeader(cmp.Or(p.status, http.StatusOK))
	if p.tagPolicy != "" {
		fmt.Fprintf(out, "<meta name=referrer content=%q>\n", p.tagPolicy)
	}
	if p.refresh != "" {
		fmt.Fprintf(out, "<meta http-equiv=\"refresh\" content=\"0; url=%s\">\n", p.refresh)
	}
	for _, l := range p.links {
		fmt.Fprintf(out, "<a href=%q referrerpolicy=%q>link</a>\n", l.url, l.policy)
	}
	fmt.Fprint(out, cmp.Or(p.markup, "<p>Text"))
}

const home = "https://a.test/"

var (
	onSite   = []string{"a.test", "b.test"}
	policies = []string{"no-referrer", "no-referrer-when-downgrade", "same-origin", "origin", "strict-origin",
		"origin-when-cross-origin", "strict-origin-when-cross-origin", "unsafe-url"}
)

// A shape says whom a random web is for.
type shape int

const (
	// forScrapy has links between any two levels and meta refreshes, and states referrer policies only
	// in headers. No redirect leads to a long URL.
	forScrapy shape = iota
	// forAnyOrder has links only to the next level and to home, so that a page has the same depth in
	// whatever order a crawler goes.
	forAnyOrder
)

type generator struct {
	*rand.Rand
	web
	shape
}

// randomWeb returns five hosts, three of them onSite, with both schemes, redirects, error pages that
// have links, long URLs and every referrer policy.
func randomWeb(seed uint64, s shape) web {
	const depth, width, linksPerPage = 5, 14, 5
	g := generator{rand.New(rand.NewPCG(seed, 0)), web{home: {}}, s}
	levels := [][]string{{home}}
	for range depth {
		levels = append(levels, g.level(width))
	}
	for n, level := range levels[:depth] {
		for _, url := range level {
			p := g.web[url]
			for p.location != "" || p.refresh != "" {
				p = g.web[p.location+p.refresh]
			}
			for len(p.links) < max(linksPerPage, width/len(level)) {
				l := link{url: pick(g, levels[n+1])}
				if g.IntN(8) == 0 {
					l.url = home
				} else if s == forScrapy && g.IntN(5) == 0 {
					l.url = pick(g, pick(g, levels))
				}
				if s == forAnyOrder && g.IntN(4) == 0 {
					l.policy = pick(g, policies)
				}
				p.links = append(p.links, l)
			}
		}
	}
	return g.web
}

func pick[T any](g generator, from []T) T { return from[g.IntN(len(from))] }

// level returns the URLs that the level above may link to.
func (g generator) level(width int) (urls []string) {
	for len(urls) < width {
		url := g.add(g.content(), g.IntN(6) == 0)
		switch kind := g.IntN(12); {
		case kind < 2 && len(url) < 50:
			urls = append(urls, url, g.redirect(url))
		case kind == 2 && (len(url) < 50 || g.shape == forAnyOrder):
			urls = append(urls, g.redirect(g.redirect(g.redirect(url))))
		case kind == 3 && len(url) < 50 && g.shape == forScrapy:
			urls = append(urls, g.add(&page{refresh: url}, false))
		default:
			urls = append(urls, url)
		}
	}
	return urls
}

func (g generator) content() *page {
	p := new(page)
	if g.IntN(6) == 0 {
		p.status = pick(g, []int{404, 404, 410, 500})
	}
	if g.IntN(3) > 0 {
		p.policy = pick(g, policies)
	}
	if g.shape == forAnyOrder && g.IntN(4) == 0 {
		p.tagPolicy = pick(g, policies)
	}
	return p
}

func (g generator) redirect(to string) string {
	return g.add(&page{status: pick(g, []int{301, 302, 303, 307, 308}), location: to}, false)
}

func (g generator) add(p *page, long bool) (url string) {
	host := pick(g, []string{"a.test", "a.test", "a.test", "a.test", "www.a.test", "www.a.test", "b.test", "b.test", "b.test", "nota.test", "off.test"})
	url = fmt.Sprintf("%s://%s/p%d?q=%d", pick(g, []string{"http", "https"}), host, len(g.web), g.IntN(10))
	if long {
		url += strings.Repeat("x", pick(g, []int{80, 81, 2083, 2084})-len(url))
	}
	g.web[url] = p
	return url
}
