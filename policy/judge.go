package policy

import (
	"context"
	"errors"
	"fmt"
	"net/http"
)

// judge puts an arrived request to the whole chain, and returns the first refusal. If report is not
// nil, it hears each stage's answer, and a refusal stops nothing.
func (x *Exchange) judge(ctx context.Context, report func(*stage, *Block)) (first *Block, err error) {
	req := &x.Request
	var known history
	if x.chain.editsLinks {
		if err = x.recordMembers(ctx); err == nil {
			known, err = x.recall(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, atGates := range [...]bool{false, true} {
		// A rule's own refusal comes first: a link that its URL condemns is not stored, and so looks unknown.
		if atGates && first == nil && x.isRefusedAsUnknown() {
			first = &Block{By: blockedByLineage, Status: req.section.RefusalStatus,
				Reason: `no page of this crawl led to this URL, and UNKNOWN_URLS is "refuse"`,
				Remedy: `add it to START_URLS, or set UNKNOWN_URLS to "start"`}
		}
		for _, st := range x.chain.stages {
			if report == nil && (first != nil || atGates && x.moved()) {
				return first, nil
			}
			var failure error
			if atGates {
				failure = x.admit(ctx, st)
			} else {
				failure = x.judgeAt(ctx, st, known)
			}
			if failure != nil && (errors.Is(failure, ErrState) || ctx.Err() != nil) {
				return nil, failure
			}
			block := x.refusal(st, failure)
			if first == nil && block != nil {
				first, req.dropped, req.verdict = block, st, asVerdict(failure)
			}
			if report != nil {
				report(st, block)
			}
		}
	}
	return first, nil
}

func (x *Exchange) isRefusedAsUnknown() bool {
	req := &x.Request
	return req.section.refuseUnknown && req.Parent.IsZero() && !req.Exempt && !x.forRobots
}

func (x *Exchange) moved() bool { return x.Request.URL.Key() != x.asked.Key() }

func (x *Exchange) refusal(st *stage, failure error) *Block {
	if failure == nil {
		return nil
	}
	if verdict := asVerdict(failure); verdict != nil {
		return verdict.block(st.name, &x.Request)
	}
	return x.hookFailure(st, failure)
}

// hookFailure counts a failure that nobody took.
func (x *Exchange) hookFailure(st *stage, failure error) *Block {
	x.crawl.stats.Counter("spider_exceptions/count").Inc(&x.Request)
	x.crawl.stats.Counter("spider_exceptions/" + st.name).Inc(&x.Request)
	return &Block{By: st.name, Failed: true, Status: http.StatusInternalServerError,
		Reason: fmt.Sprintf("the %s middleware failed: %v", st.name, failure),
		Remedy: "fix the middleware, or turn it off in SPIDER_MIDDLEWARES"}
}

// judgeAt runs one middleware's rule, and its start or output hook.
func (x *Exchange) judgeAt(ctx context.Context, st *stage, known history) error {
	req := &x.Request
	own, pages := req.section.instances[st.index], req.section.instances[st.index]
	if (x.chain.editsLinks || req.notes != nil) && !req.Parent.IsZero() {
		pages = x.chain.sectionOf(req.Parent).instances[st.index]
	}
	earlier := req.noteBy(st.name)
	dropped := earlier != nil && earlier.Dropped != ""
	if dropped && (earlier.Fingerprint == own.fingerprint || earlier.Fingerprint == pages.fingerprint) {
		return earlier.replay(req)
	}
	if own.Judge != nil {
		req.readPage = false
		err := guard(func() error { return own.Judge(req) })
		if req.readPage && x.seenOnPage {
			if err = nil; dropped {
				err = earlier.replay(req)
			}
		}
		if err != nil {
			return err
		}
	}
	switch {
	case req.Parent.IsZero() && own.Start != nil && !x.forRobots && !x.isRefusedAsUnknown():
		before := req.snapshot()
		if err := guard(func() error { return own.Start(req) }); err != nil {
			return err
		}
		return req.noteEdits(own, &before, 0) // for its redirects
	case req.Parent.IsZero() || dropped && pages.Output == nil:
		return nil
	case req.Kind != Link || x.judged || pages.Output == nil || earlier != nil && earlier.Fingerprint == pages.fingerprint:
		return earlier.replay(req)
	}
	return x.judgeAgain(ctx, pages, earlier, known)
}

func (x *Exchange) admit(ctx context.Context, st *stage) error {
	req := &x.Request
	gate := req.section.instances[st.index].Admit
	if gate == nil {
		return nil
	}
	return guard(func() error {
		done, err := gate(ctx, req)
		if done != nil {
			x.gatesDone = append(x.gatesDone, done)
		}
		return err
	})
}
