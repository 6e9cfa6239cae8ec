package cli

import (
	"fmt"
	"io"
	"sync"

	"github.com/spidergate/spidergate/internal/report"
	"github.com/spidergate/spidergate/policy"
)

// A tally sums up the decisions of a run, over all its crawls.
type tally struct {
	mu      sync.Mutex
	summary report.Summary
}

func (t *tally) add(d *policy.Decision) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.summary.Add(&report.Row{Outcome: report.Outcome(d.Outcome), BlockedBy: d.BlockedBy, Depth: d.Depth,
		Unenforced: d.BlockedBy != "" && !d.Enforced})
	for _, link := range d.Dropped {
		rule, _ := link.DroppedBy()
		t.summary.Add(&report.Row{Outcome: report.Dropped, BlockedBy: rule, Unenforced: !d.Enforced})
	}
}

func (t *tally) status() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return " spidergate: " + t.summary.Line() + " "
}

func (t *tally) report(w io.Writer, command string, quiet bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case len(t.summary.Outcomes) == 0:
		fmt.Fprintf(w, "spidergate: no request came through the proxy. If %s made any, it ignores the proxy variables "+
			"or does not trust the CA; docs/clients.md has a recipe for each client\n", command)
	case !quiet:
		fmt.Fprint(w, "\nspidergate: ")
		_ = t.summary.Write(w) // the command's status matters more than a closed stderr
	}
}
