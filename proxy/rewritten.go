package proxy

import (
	"io"

	"github.com/spidergate/spidergate/internal/buffers"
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

// WriteTo sends the page in few system calls.
func (r *rewrittenPage) WriteTo(w io.Writer) (int64, error) {
	var err error
	if v := r.flow.crawler; v != nil && v.http1 && v.isTLS() && r.length > recordBytes {
		// TLS copies each record anyway, so here the pieces are kept small enough to stay in the cache.
		err = v.corked(func() error {
			return r.inPieces(recordBytes, func(piece []byte, _ bool) error { _, err := v.Write(piece); return err })
		})
	} else {
		err = r.inPieces(int(min(r.length, pieceBytes)), func(piece []byte, last bool) error { return r.flow.send(w, piece, last) })
	}
	if err != nil {
		return 0, err
	}
	return r.length, nil
}

func (r *rewrittenPage) inPieces(size int, send func(piece []byte, last bool) error) (err error) {
	piece := buffers.New(size)
	defer piece.Free()
	for last := false; !last && err == nil; {
		if len(r.pending) > size { // a long run needs no copy
			err, r.pending = send(r.pending[:size], false), r.pending[size:]
			continue
		}
		n, readErr := r.Read(piece.Room()[:size])
		last = readErr != nil
		err = send(piece.Bytes[:n], last)
	}
	return err
}

// Close does nothing: the flow's end frees the page.
func (r *rewrittenPage) Close() error { return nil }
