package proxy

import (
	"io"

	"github.com/spidergate/spidergate/policy"
)

// A rewrittenPage is a page with edits applied as it is read, so that it is never held twice.
type rewrittenPage struct {
	flow   *flow
	page   []byte
	edits  []policy.Edit
	length int64

	at      int    // in page
	pending []byte // the rest of the run of page, or of the edit's text, that is being read
}

func newRewrittenPage(f *flow, page []byte, edits []policy.Edit) *rewrittenPage {
	r := &rewrittenPage{flow: f, page: page, edits: edits, length: int64(len(page))}
	for _, edit := range edits {
		r.length += int64(len(edit.Text) - (edit.End - edit.Start))
	}
	return r
}

func (r *rewrittenPage) Read(p []byte) (n int, err error) {
	for {
		copied := copy(p[n:], r.pending)
		n, r.pending = n+copied, r.pending[copied:]
		switch {
		case len(r.pending) > 0:
			return n, nil
		case len(r.edits) > 0 && r.at == r.edits[0].Start:
			r.pending, r.at, r.edits = r.edits[0].Text, r.edits[0].End, r.edits[1:]
		case len(r.edits) > 0:
			r.pending, r.at = r.page[r.at:r.edits[0].Start], r.edits[0].Start
		case r.at < len(r.page):
			r.pending, r.at = r.page[r.at:], len(r.page)
		default:
			return n, io.EOF
		}
	}
}

// WriteTo sends the page in large pieces.
func (r *rewrittenPage) WriteTo(w io.Writer) (written int64, err error) {
	size := int(min(r.length, pieceBytes))
	piece := newBuffer(size)
	defer piece.free()
	for last := false; !last && err == nil; {
		n, readErr := r.Read(piece.bytes[:size])
		written, last = written+int64(n), readErr != nil
		err = r.flow.send(w, piece.bytes[:n], last)
	}
	return written, err
}

// Close does nothing: the flow's end frees the page.
func (r *rewrittenPage) Close() error { return nil }
