package policy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/spidergate/spidergate/internal/urls"
)

// A note is what a middleware decided for a link with the page before it. The page is gone by the
// time that the link is requested, so the note is stored with the link and stands in for it.
type note struct {
	By          string `json:"by"`
	Fingerprint uint32 `json:"fingerprint"`
	// Among is how many links the hook was given.
	Among int `json:"among,omitempty"`
	// Dropped is the reason, if the link was dropped.
	Dropped string `json:"dropped,omitempty"`
	edits
}

// edits are what one hook changed in a request. A null in Meta or Header removes that entry.
type edits struct {
	URL      string                     `json:"url,omitempty"`
	Priority int                        `json:"priority,omitempty"` // the change
	Meta     map[string]json.RawMessage `json:"meta,omitempty"`
	Header   http.Header                `json:"header,omitempty"`
}

func (e *edits) isZero() bool {
	return e.URL == "" && e.Priority == 0 && e.Meta == nil && e.Header == nil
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

// note stores n as the middleware's one note on the request.
func (r *Request) note(in *instance, n note) {
	n.By, n.Fingerprint = in.name, in.fingerprint
	if earlier := r.noteBy(in.name); earlier != nil {
		*earlier = n
	} else {
		r.notes = append(r.notes, n)
	}
}

func (r *Request) noteDrop(in *instance, among int) {
	r.note(in, note{Among: among, Dropped: clip(r.verdict.explain(r))})
}

// noteEdits records how the request differs from before, if it does.
func (r *Request) noteEdits(in *instance, before *linkBefore, among int) error {
	changes, err := r.editsSince(before)
	if err == nil && !changes.isZero() {
		r.note(in, note{Among: among, edits: changes})
	}
	return err
}

// A linkBefore is what is needed to tell what a hook did to a request.
type linkBefore struct {
	link     *Request
	key      string
	priority int
	header   http.Header
	meta     map[string]json.RawMessage
}

func (r *Request) snapshot() linkBefore {
	meta, _ := r.Meta.encode() // editsSince reports what cannot be encoded
	return linkBefore{r, r.URL.Key(), r.Priority, r.header.Clone(), meta}
}

func (r *Request) editsSince(before *linkBefore) (changes edits, err error) {
	if changes.Priority = r.Priority - before.priority; r.URL.Key() != before.key {
		changes.URL = r.URL.String()
	}
	meta, err := r.Meta.encode()
	if err != nil {
		return changes, fmt.Errorf("the meta of %s: %w", r.URL, err)
	}
	changes.Meta = difference(before.meta, meta, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) })
	changes.Header = difference(before.header, r.header, slices.Equal)
	return changes, nil
}

// difference returns the entries that are new or changed, and a nil for each that is gone.
func difference[V ~[]E, E any](before, after map[string]V, equal func(a, b V) bool) map[string]V {
	if len(before)+len(after) == 0 {
		return nil
	}
	changed := map[string]V{}
	for key, value := range after {
		if old, had := before[key]; !had || !equal(old, value) {
			changed[key] = slices.Clone(value)
		}
	}
	for key := range before {
		if _, has := after[key]; !has {
			changed[key] = nil
		}
	}
	if len(changed) == 0 {
		return nil
	}
	return changed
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
	for name, values := range n.Header {
		if req.Header()[name] = slices.Clone(values); len(values) == 0 {
			delete(req.header, name)
		}
	}
	for key, encoded := range n.Meta {
		var value any
		if encoded != nil {
			err = json.Unmarshal(encoded, &value)
		}
		if err == nil {
			err = req.Meta.Set(key, value)
		}
		if err != nil {
			return err
		}
	}
	if n.URL != "" {
		req.URL, err = urls.Parse(n.URL)
	}
	return err
}

// notesForRedirect returns the edits that follow r to target. Headers may be credentials, so they
// stay on their origin, unless the hook that set them also chose the target.
func (r *Request) notesForRedirect(from, target URL) (kept []note) {
	for _, n := range r.notes {
		if from.Origin() != target.Origin() && n.URL != target.String() {
			n.Header = nil
		}
		if n.URL = ""; n.Dropped == "" && !n.isZero() {
			kept = append(kept, n)
		}
	}
	return kept
}
