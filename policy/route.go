package policy

import (
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// guard runs a hook, and turns its panic into an error that says where it happened.
func guard(hook func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic at %s: %v", panicSite(), cause)
		}
	}()
	return hook()
}

func panicSite() string {
	callers := make([]uintptr, 16)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "internal/runtime/") {
			return fmt.Sprintf("%s:%d", filepath.Base(frame.File), frame.Line)
		}
	}
}

// A failure is a hook's error on its way through the exception hooks.
type failure struct {
	at  *stage
	err error
}

// runInput runs the input hooks, ascending, until one fails.
func (h *harvest) runInput() *failure {
	h.resp.harvest = h
	for _, st := range slices.Backward(h.resp.chain.stages) {
		if hook := h.instanceAt(st).Input; hook != nil {
			if err := guard(func() error { return hook(h.resp) }); err != nil {
				return &failure{st, err}
			}
		}
	}
	return nil
}

func (h *harvest) instanceAt(st *stage) *instance { return h.resp.Request.section.instances[st.index] }

// recover offers a failure to the exception hooks from stage index from on. If one takes it, its
// result goes on through the output hooks. What comes back is the failure that nobody took.
func (h *harvest) recover(f *failure, from int) *failure {
	for _, st := range h.resp.chain.stages[from:] {
		in := h.instanceAt(st)
		if in.Exception == nil {
			continue
		}
		var recovered *Result
		err := guard(func() (err error) {
			if recovered, err = in.Exception(h.resp, f.err); err != nil || recovered == nil {
				return err
			}
			h.result.Requests, h.result.Items = append(h.result.Requests[:0], recovered.Requests...), recovered.Items
			return h.settle(st, in, nil)
		})
		if err != nil {
			f = &failure{st, err}
		} else if recovered != nil {
			return h.runOutput(st.index + 1)
		}
	}
	return f
}

// runOutput puts the result through the rules and output hooks from stage index from on.
func (h *harvest) runOutput(from int) *failure {
	for _, st := range h.resp.chain.stages[from:] {
		in := h.instanceAt(st)
		err := guard(func() error { return h.applyRule(st) })
		if err == nil && in.Output != nil {
			err = guard(func() error { return h.applyOutput(st, in) })
		}
		if err != nil {
			h.dropAll(st, in, err)
			return h.recover(&failure{st, err}, st.index+1)
		}
	}
	if h.resp.chain.editsLinks {
		h.pardonTwins()
	}
	return nil
}

// pardonTwins takes the notes off each dropped link whose URL also passed. The crawler is shown that
// URL, so no note may refuse it.
func (h *harvest) pardonTwins() {
	var noted map[string][]*Request
	for link := range h.all {
		if link.dropped != nil && link.notes != nil {
			if noted == nil {
				noted = map[string][]*Request{}
			}
			noted[h.writtenKey(link)] = append(noted[h.writtenKey(link)], link)
		}
	}
	for _, link := range h.result.Requests {
		for _, twin := range noted[h.writtenKey(link)] {
			twin.notes = nil
		}
		delete(noted, h.writtenKey(link))
	}
}

// writtenKey is the key that the crawler will ask for, whatever a hook made of the link.
func (h *harvest) writtenKey(link *Request) string {
	if link.link >= 0 {
		return h.page.Links[link.link].URL.Key()
	}
	return link.URL.Key()
}

func (h *harvest) applyRule(st *stage) error {
	if !st.hasRule {
		return nil
	}
	all := h.result.Requests
	kept := all[:0]
	for _, link := range all {
		if in := link.section.instances[st.index]; in.Judge != nil {
			link.readPage = false
			if err := in.Judge(link); err != nil {
				if link.verdict = asVerdict(err); link.verdict == nil {
					return err
				}
				if link.dropped = st; link.readPage {
					link.noteDrop(in, 0)
				}
				continue
			}
		}
		kept = append(kept, link)
	}
	h.result.Requests = kept
	if n := len(all) - len(kept); n > 0 {
		st.dropped.Add(h.resp.Request, int64(n))
	}
	return nil
}

func (h *harvest) applyOutput(st *stage, in *instance) error {
	h.before = h.before[:0]
	for _, link := range h.result.Requests {
		h.before = append(h.before, link.snapshot())
	}
	if err := in.Output(h.resp, &h.result); err != nil {
		return err
	}
	return h.settle(st, in, h.before)
}

// settle works out which links a hook dropped, edited and added.
func (h *harvest) settle(st *stage, in *instance, before []linkBefore) error {
	had, has := h.passes+1, h.passes+2
	h.passes = has
	for _, was := range before {
		was.link.pass = had
	}
	kept := h.result.Requests[:0]
	for _, link := range h.result.Requests {
		if link == nil || link.section == nil || link.URL.IsZero() {
			return errors.New("the result holds a request that is neither the page's nor from Response.Follow")
		}
		if link.pass == has {
			continue
		}
		if link.pass != had {
			link.link, link.notes, link.dropped = -1, nil, nil // it may be a copy of another
			h.added = append(h.added, link)
			if err := link.noteEdits(in, &linkBefore{key: link.URL.Key()}, 0); err != nil {
				return err
			}
		}
		link.pass, link.verdict, link.section = has, nil, h.resp.chain.sectionOf(link.URL)
		kept = append(kept, link)
	}
	h.result.Requests = kept
	for i := range before {
		if was := &before[i]; was.link.pass != has {
			h.drop(was.link, st, in, len(before))
		} else if err := was.link.noteEdits(in, was, len(before)); err != nil {
			return err
		}
	}
	return nil
}

func (h *harvest) drop(link *Request, st *stage, in *instance, among int) {
	link.dropped = st
	link.noteDrop(in, among)
	st.dropped.Inc(h.resp.Request)
}

// dropAll closes the gate on each link that was still passing when a hook failed.
func (h *harvest) dropAll(st *stage, in *instance, cause error) {
	verdict := asVerdict(cause)
	if verdict == nil {
		verdict = Drop("the %s middleware failed on the page that has this link: %v", st.name, cause)
	}
	for link := range h.all {
		if link.dropped == nil && link.Kind == Link {
			link.verdict = verdict
			h.drop(link, st, in, len(h.result.Requests))
		}
	}
	h.result.Requests, h.result.Items = h.result.Requests[:0], nil
}
