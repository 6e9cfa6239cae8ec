package robots

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spidergate/spidergate/internal/codings"
	"github.com/spidergate/spidergate/internal/urls"
)

const (
	maxRedirects = 5
	fetchTimeout = 30 * time.Second
)

// A Result is what came of asking for a robots.txt.
type Result struct {
	// File is empty if there is none, or if it is unreachable.
	File *File
	// Status is that of the last response, or 0 if there was none.
	Status int
	// Err, if not nil, is why the file is unreachable. It wraps the transport's error only if the
	// origin itself gave no response.
	Err error
}

func (r Result) isTransient() bool { return r.Err != nil || r.Status == http.StatusTooManyRequests }

// Fetch gets the robots.txt of the origin of page.
func Fetch(transport http.RoundTripper, page urls.URL, userAgent string) Result {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	result := Result{File: new(File)}
	target, location := page, "/robots.txt"
	for redirects := 0; location != "" && redirects <= maxRedirects; redirects++ {
		var err error
		if target, err = target.Resolve(location); err != nil {
			break // a redirect to nowhere, like one too many, means that there is no file
		}
		if location, result.Err = result.get(ctx, transport, target, userAgent); result.Err != nil && redirects > 0 {
			result.Err = fmt.Errorf("redirected to %.200s: %.500s", target, result.Err.Error())
		}
	}
	return result
}

// get makes one request, and returns where it redirects to, if anywhere.
func (r *Result) get(ctx context.Context, transport http.RoundTripper, target urls.URL, userAgent string) (location string, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return "", err
	}
	if userAgent != "" {
		req.Header.Set("User-Agent", userAgent)
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	switch r.Status = resp.StatusCode; r.Status / 100 {
	case 2:
		text, err := readBody(resp)
		if err != nil {
			return "", fmt.Errorf("reading it: %.500s", err.Error())
		}
		r.File = Parse(string(text))
		return "", nil
	case 3:
		return resp.Header.Get("Location"), nil
	case 4:
		return "", nil
	}
	return "", fmt.Errorf("status %d", r.Status)
}

func readBody(resp *http.Response) ([]byte, error) {
	body, err := codings.NewReader(resp.Header.Get("Content-Encoding"), resp.Body)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(io.LimitReader(body, maxBytes+1))
}
