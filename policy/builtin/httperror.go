package builtin

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/spidergate/spidergate/policy"
)

var (
	allowedCodes = &policy.Setting[[]int]{Name: "HTTPERROR_ALLOWED_CODES", Default: []int{}, Parse: policy.ParseStatuses,
		Help: "Error statuses whose responses pass."}
	allowAllCodes = policy.Bool("HTTPERROR_ALLOW_ALL", false, "Let responses of every status pass.")
)

// HTTPError filters error responses, so that a crawler neither scrapes them nor follows their links.
// Success, redirects, 304, 101 and authentication challenges pass, since the crawler needs them to
// get to a page at all. For the rest, a request's meta comes before the settings, as in Scrapy.
var HTTPError = policy.Definition{
	Name:     "httperror",
	Aliases:  []string{"scrapy.spidermiddlewares.httperror.HttpErrorMiddleware"},
	Priority: 50,
	Settings: []policy.AnySetting{allowedCodes, allowAllCodes},
	New: func(c *policy.Crawler) (policy.Middleware, error) {
		return &httpError{allowed: allowedCodes.Get(c), allowAll: allowAllCodes.Get(c), stats: c.Stats}, nil
	},
}

// ErrHTTPStatus marks the failure of a response that HTTPError filters, for exception hooks.
var ErrHTTPStatus = errors.New("HTTP status code is not handled or not allowed")

type httpError struct {
	allowed  []int
	allowAll bool
	stats    *policy.Stats
}

func (m *httpError) ProcessSpiderInput(resp *policy.Response) error {
	if m.passes(resp) {
		return nil
	}
	verdict := policy.Drop("status %d is not handled or not allowed", resp.Status())
	verdict.Remedy = fmt.Sprintf("add %d to HTTPERROR_ALLOWED_CODES, or to handle_httpstatus_list in Spidergate-Meta", resp.Status())
	return fmt.Errorf("%w: %w", ErrHTTPStatus, verdict)
}

func (m *httpError) passes(resp *policy.Response) bool {
	status, meta := resp.Status(), &resp.Request.Meta
	switch {
	case status < http.StatusMultipleChoices, status == http.StatusNotModified, resp.IsRedirect(),
		status == http.StatusUnauthorized && resp.Header().Get("WWW-Authenticate") != "",
		meta.HandleHTTPStatusAll:
		return true
	case meta.HandleHTTPStatusList != nil:
		return slices.Contains(meta.HandleHTTPStatusList, status)
	}
	return m.allowAll || slices.Contains(m.allowed, status)
}

func (m *httpError) ProcessSpiderException(resp *policy.Response, failure error) (*policy.Result, error) {
	if !errors.Is(failure, ErrHTTPStatus) {
		return nil, nil
	}
	m.stats.Counter("httperror/response_ignored_count").Inc(resp.Request)
	m.stats.Counter(fmt.Sprintf("httperror/response_ignored_status_count/%d", resp.Status())).Inc(resp.Request)
	return &policy.Result{}, nil
}
