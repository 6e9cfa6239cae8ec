package proxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/spidergate/spidergate/internal/buffers"
	"github.com/spidergate/spidergate/proxy/upstream"
)

// A source is the origin's body: none, some or all of it held in memory, and the rest still to come.
// As the crawler's body it gives those same bytes.
type source struct {
	flow    *flow
	account account
	body    io.ReadCloser
	header  http.Header
	length  int64 // -1 if unknown

	held     *buffers.Buffer
	given    int // how much of held the crawler has
	received int64
	ended    bool

	// lenient lets a body that is too large or undecodable stream on unread, as a download would.
	lenient   bool
	isPage    bool
	loaded    bool
	unpacked  *buffers.Buffer
	decoded   []byte
	decodeErr error
}

func (s *source) open(resp *http.Response) {
	s.body, s.header, s.length = resp.Body, resp.Header, resp.ContentLength
}

func (s *source) close() {
	if s.body != nil {
		s.body.Close()
	}
	s.letGo()
}

func (s *source) letGo() {
	s.account.free(&s.held)
	s.account.free(&s.unpacked)
	s.account.settle()
	s.given, s.decoded = 0, nil
}

func (s *source) heldBytes() []byte {
	if s.held == nil {
		return nil
	}
	return s.held.Bytes
}

// receive reads from the origin.
func (s *source) receive(p []byte) (int, error) {
	if s.ended {
		return 0, io.EOF
	}
	n, err := s.body.Read(p)
	s.received += int64(n)
	if limit := s.flow.transfer.MaxSize; limit > 0 && s.received > limit {
		return 0, pastMaxSize(limit)
	}
	s.ended = isEnd(err)
	return n, err
}

// prepare makes the source resp's body.
func (s *source) prepare(resp *http.Response) {
	if resp.Body = s; s.ended && s.length < 0 {
		resp.ContentLength, s.length = s.received, s.received
		resp.Header["Content-Length"] = []string{strconv.FormatInt(s.length, 10)}
	}
}

func (s *source) Read(p []byte) (n int, err error) {
	if held := s.heldBytes(); s.given < len(held) {
		n = copy(p, held[s.given:])
		s.given += n
		return n, nil
	}
	f := s.flow
	if !f.endless && !s.ended {
		f.watch()
		defer f.unwatch()
	}
	if n, err = s.receive(p); err != nil && !isEnd(err) {
		f.noteCut(err)
	}
	return n, err
}

// WriteTo passes each piece on as it comes.
func (s *source) WriteTo(w io.Writer) (written int64, err error) {
	f, held := s.flow, s.heldBytes()[s.given:]
	for s.given += len(held); len(held) > 0 && err == nil; held = held[min(len(held), pieceBytes):] {
		err = f.send(w, held[:min(len(held), pieceBytes)], s.ended && len(held) <= pieceBytes)
	}
	written = int64(s.given)
	if s.ended || err != nil {
		return written, err
	}
	s.letGo() // a stream may last for hours, and must not tie up the budget

	size := int64(32 << 10)
	if s.length >= 0 {
		size = min(s.length, pieceBytes)
	} else if written == 0 {
		err = f.send(w, nil, false) // the head, since the body may be long in coming
	}
	piece := buffers.New(int(size))
	defer func() { piece.Free() }()
	for err == nil {
		n, readErr := s.Read(piece.Bytes[:min(cap(piece.Bytes), pieceBytes)])
		if written += int64(n); n > 0 {
			err = f.send(w, piece.Bytes[:n], isEnd(readErr))
		}
		if isEnd(readErr) {
			break
		}
		if err = cmp.Or(err, readErr); n == cap(piece.Bytes) { // a fast body of unknown length
			piece.Free()
			piece = buffers.New(pieceBytes)
		}
	}
	return written, err
}

// Close does nothing, however often goproxy calls it: the flow's end frees the source.
func (s *source) Close() error { return nil }

func (f *flow) noteCut(err error) {
	failure := upstream.Classify(f.ctx, err)
	if f.cut = failure; !errors.Is(failure, errShuttingDown) && !errors.Is(failure, context.Canceled) {
		f.exchange.Cut(failure)
	}
}

// send writes a piece of a body. Only a small last piece is left for net/http to flush.
func (f *flow) send(w io.Writer, piece []byte, last bool) error {
	if f.crawler != nil && (!last || len(piece) > smallPiece) {
		return f.crawler.sendNow(piece) // w leads there too, but goproxy may have wrapped it
	}
	_, err := w.Write(piece)
	return err
}

func isEnd(err error) bool { return err == io.EOF } //nolint:errorlint // a wrapped EOF is a body cut short
