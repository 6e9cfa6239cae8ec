// Package traffic records what origins send, as WARC or HAR, and replays such recordings in place
// of the network. Both sides are an http.RoundTripper that sits beneath the policy.
package traffic

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/spidergate/spidergate/internal/urls"
)

// Lineage says what a request is for and how the crawl came to it.
type Lineage struct {
	Crawl  string
	URL    urls.URL
	Depth  int
	Parent string // the URL of the page that led here; empty for a start request
}

const unknownDepth = -1

type lineageKey struct{}

// WithLineage returns a context whose requests are recorded and replayed under l.
func WithLineage(ctx context.Context, l Lineage) context.Context {
	return context.WithValue(ctx, lineageKey{}, l)
}

func lineageOf(req *http.Request) (Lineage, error) {
	if l, ok := req.Context().Value(lineageKey{}).(Lineage); ok {
		return l, nil
	}
	u, err := urls.Parse(req.URL.String())
	return Lineage{URL: u, Depth: unknownDepth}, err
}

// failure is why a request got no response. It is recorded so that a dead link replays as a dead
// link and not as a miss. The error's text is left out, as it can name private hosts.
type failure string

const (
	failedByTimeout failure = "timeout"
	failedOtherwise failure = "error"
)

func (f failure) Error() string {
	return fmt.Sprintf("the origin gave no response when this request was recorded (%q)", string(f))
}

// Timeout and Temporary make a failure a net.Error.
func (f failure) Timeout() bool   { return f == failedByTimeout }
func (f failure) Temporary() bool { return false }

func isHTTP(rawURL string) bool {
	scheme, _, _ := strings.Cut(rawURL, ":")
	return strings.EqualFold(scheme, "http") || strings.EqualFold(scheme, "https")
}

func hasPrefixFold(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}

func closeBody(req *http.Request) {
	if req.Body != nil {
		req.Body.Close()
	}
}
