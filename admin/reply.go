package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/spidergate/spidergate/policy"
)

func writeJSON(w http.ResponseWriter, body any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(append(encoded, '\n')) // a caller that has gone cannot be told
	return nil
}

// writeList writes an array, even for a nil slice.
func writeList[T any](w http.ResponseWriter, items []T) error {
	if items == nil {
		items = []T{}
	}
	return writeJSON(w, items)
}

// A problem is an error as RFC 9457 describes it.
type problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

func (p *problem) Error() string { return p.Detail }

func failure(status int, format string, args ...any) *problem {
	const longest = 2000 // details quote what the caller sent
	detail := fmt.Sprintf(format, args...)
	if len(detail) > longest {
		detail = detail[:longest/2] + "..." + detail[len(detail)-longest/2:]
	}
	return &problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Detail: detail}
}

func badRequest(format string, args ...any) error {
	return failure(http.StatusBadRequest, format, args...)
}

func problemOf(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	switch {
	case errors.Is(err, policy.ErrUnknownCrawl):
		return failure(http.StatusNotFound, "%v; GET /v1/crawls lists them", err)
	case errors.Is(err, policy.ErrBadCursor):
		return failure(http.StatusBadRequest, "cursor: %v; take it from the Link header of the page before", err)
	case errors.Is(err, policy.ErrInvalidChange):
		return failure(http.StatusBadRequest, "%v", err)
	case errors.Is(err, policy.ErrStaleChange):
		return failure(http.StatusPreconditionFailed, "If-Match: %v; read them again for their ETag", err)
	case errors.Is(err, policy.ErrState):
		return failure(http.StatusServiceUnavailable, "%v", err)
	}
	return failure(http.StatusInternalServerError, "%v", err)
}

func writeProblem(w http.ResponseWriter, err error) {
	p := problemOf(err)
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(p.Status)
	_ = json.NewEncoder(w).Encode(p)
}
