package rig

import (
	"crypto/tls"
	"fmt"
	"html"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/spidergate/spidergate/certs"
)

// A Site serves every *.test host, over HTTP, and over HTTPS with HTTP/1.1 and 2.
type Site struct {
	Plain, Secure net.Addr
	CAFile        string

	mu   sync.Mutex
	hits []Hit
}

// A Hit is a request that reached the site.
type Hit struct {
	Method string
	// URL is the scheme and Host, with the request target as it came.
	URL    string
	Header http.Header
}

// NewSite serves handler until the test ends.
func NewSite(t testing.TB, handler http.Handler) *Site {
	t.Helper()
	authority, err := certs.New()
	if err != nil {
		t.Fatal(err)
	}
	s := &Site{CAFile: filepath.Join(t.TempDir(), "site-ca.pem")}
	if err := os.WriteFile(s.CAFile, authority.PEM(), 0o600); err != nil {
		t.Fatal(err)
	}
	noting := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.hits = append(s.hits, Hit{r.Method, URLOf(r), r.Header.Clone()})
		s.mu.Unlock()
		handler.ServeHTTP(w, r)
	})
	plain, secure := httptest.NewServer(noting), httptest.NewUnstartedServer(noting)
	secure.EnableHTTP2, secure.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	secure.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"},
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) { return authority.Leaf(hello.ServerName) }}
	secure.StartTLS()
	t.Cleanup(plain.Close)
	t.Cleanup(secure.Close)
	s.Plain, s.Secure = plain.Listener.Addr(), secure.Listener.Addr()
	return s
}

// URLOf returns the URL that a request to a Site is for.
func URLOf(r *http.Request) string {
	if r.TLS != nil {
		return "https://" + r.Host + r.RequestURI
	}
	return "http://" + r.Host + r.RequestURI
}

// Config is the config part that leads every *.test host to the site.
func (s *Site) Config() Object {
	return Object{"upstream": Object{"ca_file": s.CAFile,
		"connect_to": Object{"*.test:80": s.Plain.String(), "*.test:443": s.Secure.String()}}}
}

// Hits returns the requests so far, in order.
func (s *Site) Hits() []Hit {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.hits)
}

// URLs returns the URLs requested so far, sorted, without repeats and without robots.txt.
func (s *Site) URLs() (urls []string) {
	for _, hit := range s.Hits() {
		if !strings.HasSuffix(hit.URL, "/robots.txt") {
			urls = append(urls, hit.URL)
		}
	}
	slices.Sort(urls)
	return slices.Compact(urls)
}

// Reset forgets the requests so far.
func (s *Site) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hits = nil
}

// Pages is a handler of HTML pages by absolute URL. Any other URL is a 404.
type Pages map[string]string

func (p Pages) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	page, ok := p[URLOf(r)]
	if !ok {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = io.WriteString(w, page)
}

// Links returns a page with a link to each href.
func Links(hrefs ...string) string {
	var page strings.Builder
	page.WriteString("<!doctype html><title>Page</title>\n")
	for _, href := range hrefs {
		fmt.Fprintf(&page, "<a href=\"%s\">link</a>\n", html.EscapeString(href))
	}
	return page.String()
}
