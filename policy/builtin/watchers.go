package builtin

import (
	"sync"

	"github.com/spidergate/spidergate/policy"
)

// watchers is the input hook of a gate that must act on a response before the crawler has it, and so
// before the crawler can retry. A gate's done function runs too late for that.
type watchers struct {
	byRequest sync.Map // of func(*policy.Response)
}

// watch has see called once: with the response's head, or else by done.
func (w *watchers) watch(req *policy.Request, see func(*policy.Response)) (done func(*policy.Response)) {
	w.byRequest.Store(req, see)
	return func(resp *policy.Response) { w.show(req, resp) }
}

func (w *watchers) ProcessSpiderInput(resp *policy.Response) error {
	w.show(resp.Request, resp)
	return nil
}

func (w *watchers) show(req *policy.Request, resp *policy.Response) {
	if see, ok := w.byRequest.LoadAndDelete(req); ok {
		see.(func(*policy.Response))(resp)
	}
}
