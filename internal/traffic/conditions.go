package traffic

import (
	"net/http"
	"strings"

	"github.com/zeebo/xxh3"
)

// A match says which requests an exchange can answer.
type match struct {
	key        uint64 // of the method, URL and body
	conditions uint64 // of the request's Range and validators
	dependent  bool   // the status is one that conditions bring about
}

const (
	noConditions = 0
	// unknownConditions are those of no request, so a response that depends on them answers none.
	unknownConditions = 1
)

var conditionHeaders = [...]string{"Range", "If-Range", "If-None-Match", "If-Modified-Since", "If-Match", "If-Unmodified-Since"}

// hashConditions takes a weak ETag for the strong one, since the proxy weakens those of pages that it edits.
func hashConditions(request http.Header) uint64 {
	hash := uint64(noConditions)
	for _, name := range conditionHeaders {
		if values := request[name]; values != nil {
			hash = xxh3.HashStringSeed(name+strings.NewReplacer(" ", "", `W/"`, `"`).Replace(strings.Join(values, ",")), hash)
		}
	}
	return hash
}

// matchOf is for a response whose request's header is not known. Sites also send 412 unasked.
func matchOf(key uint64, status int) match {
	switch status {
	case http.StatusPartialContent, http.StatusNotModified, http.StatusRequestedRangeNotSatisfiable:
		return match{key, unknownConditions, true}
	}
	return match{key, noConditions, status == http.StatusPreconditionFailed}
}

// conditional reports whether the response holds only for a request with the same conditions.
func (m match) conditional() bool { return m.dependent && m.conditions != noConditions }

// keys are those under which the exchange is looked up. A conditional one is listed under
// unknownConditions too, for a miss to tell why it is one.
func (m match) keys() []uint64 {
	switch {
	case m.conditions == noConditions:
		return []uint64{m.key}
	case m.dependent:
		return []uint64{withConditions(m.key, m.conditions), withConditions(m.key, unknownConditions)}
	}
	return []uint64{withConditions(m.key, m.conditions), m.key}
}

func withConditions(key, conditions uint64) uint64 {
	if conditions == noConditions {
		return key
	}
	return xxh3.HashStringSeed("conditions", key^conditions)
}
