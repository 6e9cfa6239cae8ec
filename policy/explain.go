package policy

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/spidergate/spidergate/internal/state"
	"github.com/spidergate/spidergate/internal/urls"
)

// An Explanation says what would become of a GET with no headers, and why.
type Explanation struct {
	URL       string `json:"url"`
	Allowed   bool   `json:"allowed"`
	BlockedBy string `json:"blocked_by"`
	Reason    string `json:"reason"`
	Remedy    string `json:"remedy"`
	// Enforced is false if a refusal would only be counted.
	Enforced bool   `json:"enforced"`
	MovedTo  string `json:"moved_to,omitempty"`
	Kind     Kind   `json:"kind"`
	Depth    int    `json:"depth"`
	Priority int    `json:"priority"`
	Referer  string `json:"referer"`
	Fetched  bool   `json:"fetched"`
	// Path lists the URLs from the start to this one, or the last maxPath of them.
	Path []string `json:"path"`
	// Verdicts has each middleware's answer, in the order in which they are asked.
	Verdicts []StageVerdict `json:"verdicts"`
}

// A StageVerdict is one middleware's answer.
type StageVerdict struct {
	Middleware string `json:"middleware"`
	Priority   int    `json:"priority"`
	Allowed    bool   `json:"allowed"`
	Reason     string `json:"reason"`
}

const maxPath = 200

// Explain judges a URL in a dry run.
func (e *Engine) Explain(ctx context.Context, name string, target URL) (*Explanation, error) {
	started, err := e.started(ctx, name)
	if err != nil {
		return nil, err
	}
	in := Incoming{Crawl: name, Method: http.MethodGet, URL: target, Header: http.Header{}}
	var x *Exchange
	if started {
		x, err = e.start(ctx, in, true)
	} else {
		blank := newCrawl(e, name, unstarted{})
		defer blank.close(ClosedDeleted)
		x, err = blank.start(ctx, in, true)
	}
	if err != nil {
		return nil, err
	}
	defer x.Close(0)
	return x.explain(ctx)
}

// unstarted is the state of a crawl that has had no request, for as much as a dry run asks of it.
type unstarted struct{ state.Crawl }

func (unstarted) Lookup(context.Context, []string, []state.Record) error  { return nil }
func (unstarted) Spend(context.Context, []state.Quota, bool) (int, error) { return -1, nil }

func (x *Exchange) explain(ctx context.Context) (*Explanation, error) {
	req := &x.Request
	verdicts := make([]StageVerdict, len(x.chain.stages))
	var remark string
	req.remark = &remark
	block, err := x.judge(ctx, func(st *stage, block *Block) {
		if verdict := &verdicts[st.index]; verdict.Middleware == "" || verdict.Allowed {
			if *verdict = (StageVerdict{st.name, st.priority, block == nil, cmp.Or(remark, verdict.Reason)}); block != nil {
				verdict.Reason = block.Reason
			}
		}
		remark = ""
	})
	if err != nil {
		return nil, err
	}
	ex := &Explanation{URL: x.asked.String(), Allowed: block == nil, Enforced: req.section.Enforces, Kind: req.Kind,
		Depth: req.Depth, Priority: req.Priority, Referer: req.header.Get("Referer"), Fetched: x.visit.Content != 0,
		Path: []string{x.asked.String()}, Verdicts: verdicts}
	if block != nil {
		ex.BlockedBy, ex.Reason, ex.Remedy = block.By, block.Reason, block.Remedy
	} else if x.moved() {
		ex.MovedTo = req.URL.String()
	}
	for page := req.Parent; !page.IsZero() && len(ex.Path) < maxPath && !slices.Contains(ex.Path, page.String()); {
		ex.Path = append(ex.Path, page.String())
		if x.chain.starts[page.Key()] {
			break
		}
		record, err := x.lookUp(ctx, page.Key())
		if err != nil {
			return nil, err
		}
		page, _ = urls.Parse(record.Parent) // zero at the start
	}
	slices.Reverse(ex.Path)
	return ex, nil
}
