package check

import (
	"context"
	"net/http"
	"strings"

	"github.com/spidergate/spidergate/internal/report"
	"github.com/spidergate/spidergate/internal/state"
	"github.com/spidergate/spidergate/policy"
)

// A missingLink is a URL that the rules let through when it was found, and that was never requested.
type missingLink struct {
	row      *report.Row
	sighting *state.Sighting // with no key, so that links that are alike can share it
}

func (w *walk) addUnrecorded(key string) *report.Row {
	row := w.add(report.Row{Method: http.MethodGet, URL: strings.Clone(key)}) // it shares its memory with other links
	w.unrecorded[row.URL] = row
	return row
}

func (w *walk) noteDropped(link *policy.Request, enforced bool) {
	if key := link.URL.Key(); w.unrecorded[key] == nil {
		row := w.addUnrecorded(key)
		row.Outcome, row.Unenforced, row.Depth, row.Parent = report.Dropped, !enforced, link.Depth, w.current.url.String()
		row.BlockedBy, row.Reason = link.DroppedBy()
	}
}

// noteMissing keeps the first link that passes, even if others to the same URL were dropped.
func (w *walk) noteMissing(s state.Sighting, parent policy.URL) {
	row := w.unrecorded[s.Key]
	if row == nil {
		row = w.addUnrecorded(s.Key)
	}
	if row.Outcome == report.Missing {
		return
	}
	*row = report.Row{Crawl: row.Crawl, Method: row.Method, URL: row.URL, Outcome: report.Missing,
		Depth: int(s.Depth), Priority: int(s.Priority), Parent: parent.String()}
	if s.Queued && !w.hasGates {
		return // the rules have had their say
	}
	if s.Key = ""; w.lastSighting == nil || s != *w.lastSighting {
		w.lastSighting = new(s)
	}
	w.missing = append(w.missing, missingLink{row, w.lastSighting})
}

// judgeMissing asks what would become of each missing link, since gates judge only on arrival.
func (w *walk) judgeMissing(ctx context.Context) error {
	for _, link := range w.missing {
		row := link.row
		url, err := policy.ParseURL(row.URL)
		if err != nil {
			return err
		}
		w.player.unstored = state.Record{Sighting: *link.sighting, Parent: row.Parent, Chain: w.chain, Seen: true}
		w.player.unstored.Key = row.URL
		ex, err := w.player.engine.Explain(ctx, w.name, url)
		if err != nil {
			return err
		}
		if row.Priority = ex.Priority; !ex.Allowed {
			row.Outcome, row.BlockedBy, row.Reason, row.Unenforced = report.Refused, ex.BlockedBy, ex.Reason, !ex.Enforced
		}
	}
	return nil
}
