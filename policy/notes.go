package policy

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/spidergate/spidergate/internal/urls"
)

// A note is what a middleware decided for a link with the page before it. The page is gone by the
// time that the link is requested, so the note is stored with the link and stands in for it.
type note struct {
	By          string `json:"by"`
	Fingerprint uint32 `json:"fingerprint"`
	// Dropped is the reason, if the link was dropped. The other fields are edits.
	Dropped  string          `json:"dropped,omitempty"`
	URL      string          `json:"url,omitempty"`
	Priority int             `json:"priority,omitempty"` // the change
	Meta     json.RawMessage `json:"meta,omitempty"`
	Header   http.Header     `json:"header,omitempty"`
}

func encodeNotes(notes []note) string {
	if len(notes) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(notes) // Meta, the only part that could fail, is already JSON
	return string(encoded)
}

func decodeNotes(encoded string) (notes []note, err error) {
	if encoded != "" {
		err = json.Unmarshal([]byte(encoded), &notes)
	}
	return notes, err
}

func (r *Request) noteBy(name string) *note {
	if i := slices.IndexFunc(r.notes, func(n note) bool { return n.By == name }); i >= 0 {
		return &r.notes[i]
	}
	return nil
}

func (r *Request) noteDrop(in *instance) {
	r.notes = append(r.notes, note{By: in.name, Fingerprint: in.fingerprint, Dropped: clip(r.verdict.explain(r))})
}

// noteEdits records how the link differs from before, if it does.
func (r *Request) noteEdits(in *instance, before linkBefore) error {
	edits := note{By: in.name, Fingerprint: in.fingerprint, Priority: r.Priority - before.priority}
	if r.URL.Key() != before.key {
		edits.URL = r.URL.String()
	}
	if len(r.header) > 0 {
		edits.Header = r.header.Clone()
	}
	if !r.Meta.isZero() {
		var err error
		if edits.Meta, err = json.Marshal(r.Meta); err != nil {
			return fmt.Errorf("the meta of %s: %w", r.URL, err)
		}
	}
	if edits.URL != "" || edits.Priority != 0 || edits.Header != nil || edits.Meta != nil {
		r.notes = append(r.notes, edits)
	}
	return nil
}

// replay does to req what the note says. A nil note passes it.
func (n *note) replay(req *Request) (err error) {
	if n == nil {
		return nil
	}
	if n.Dropped != "" {
		return Drop("%s", n.Dropped)
	}
	req.Priority += n.Priority
	maps.Copy(req.Header(), n.Header.Clone())
	if n.URL != "" {
		req.URL, err = urls.Parse(n.URL)
	}
	if n.Meta != nil && err == nil {
		err = json.Unmarshal(n.Meta, &req.Meta)
	}
	return err
}

// notesForRedirect returns the edits that follow r to target. Headers may be credentials, so they
// stay on their origin.
func (r *Request) notesForRedirect(from, target URL) (kept []note) {
	for _, n := range r.notes {
		if n.URL = ""; from.Origin() != target.Origin() {
			n.Header = nil
		}
		if n.Dropped == "" {
			kept = append(kept, n)
		}
	}
	return kept
}
