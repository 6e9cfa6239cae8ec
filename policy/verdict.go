package policy

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

// A Cause tells the engine how far a Verdict reaches.
type Cause uint8

const (
	// CauseLink is for a verdict that another link to the same URL may escape.
	CauseLink Cause = iota
	// CauseDepth is for one that only a shorter path escapes.
	CauseDepth
	// CauseURL is for one that the URL alone earns, even as a start request. Such links are not stored.
	CauseURL
)

// A Verdict is the error with which a hook drops a request, or filters a response, on purpose. Any
// other error is a failure. A rule that drops many links should make its Verdict once, since Reason
// is only called when someone wants to read it.
type Verdict struct {
	// Reason names the rule and the values.
	Reason func(*Request) string
	// Remedy says how to allow the request.
	Remedy string
	Cause  Cause
	// Status, if not 0, replaces REFUSAL_STATUS.
	Status     int
	RetryAfter time.Duration
	// Origin, if not nil, is what the request would have met, and is reported in place of a refusal.
	Origin OriginError

	by string // the middleware that it comes from, if not the one that returns it
}

// An OriginError is an error of Crawler.Transport: the origin is dead, or its address is forbidden.
type OriginError interface {
	error
	// Status is 502 or 504.
	Status() int
	// Describe returns the proxy error type of RFC 9209, and whether the address guard is the cause.
	Describe() (errorType, remedy string, forbidden bool)
}

// Drop returns a Verdict with the given reason.
func Drop(format string, args ...any) *Verdict {
	reason := fmt.Sprintf(format, args...)
	return &Verdict{Reason: func(*Request) string { return reason }}
}

func (v *Verdict) Error() string { return "dropped by policy" }

func (v *Verdict) explain(req *Request) string {
	var reason string
	if v != nil && v.Reason != nil {
		if err := guard(func() error { reason = v.Reason(req); return nil }); err != nil {
			return err.Error()
		}
	}
	return cmp.Or(reason, "the middleware dropped it")
}

func asVerdict(err error) *Verdict {
	verdict, ok := err.(*Verdict) //nolint:errorlint // the common case, once for each dropped link
	if !ok {
		verdict, _ = errors.AsType[*Verdict](err)
	}
	return verdict
}

// A Block is policy's no to a request or a response.
type Block struct {
	// By names the middleware, or is "lineage" for an unknown URL.
	By     string
	Reason string
	Remedy string
	// Status is the status to answer with. It is 0 for a filtered response, which keeps its own.
	Status     int
	RetryAfter time.Duration
	// Failed tells a hook's failure from its verdict.
	Failed bool
	// ErrorType is the proxy error type of RFC 9209, if the cause is an OriginError.
	ErrorType string
}

func (v *Verdict) block(by string, req *Request) *Block {
	block := &Block{By: cmp.Or(v.by, by), Reason: v.explain(req), Remedy: v.Remedy, RetryAfter: v.RetryAfter,
		Status: cmp.Or(v.Status, req.section.RefusalStatus)}
	if v.Origin == nil {
		return block
	}
	errorType, remedy, forbidden := v.Origin.Describe()
	if forbidden {
		return &Block{By: BlockedByNetwork, Reason: v.Origin.Error(), Remedy: remedy, Status: req.section.RefusalStatus, ErrorType: errorType}
	}
	block.Status, block.Remedy, block.ErrorType = v.Origin.Status(), cmp.Or(remedy, v.Remedy), errorType
	return block
}

// ErrState marks the errors of the store. Without it nothing can be judged, so nothing passes.
var ErrState = errors.New("crawl state is unavailable")

func stateError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrState, err)
}
