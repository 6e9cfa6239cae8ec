package proxy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/spidergate/spidergate/internal/codings"
	"github.com/spidergate/spidergate/internal/links"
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

	held     *buffer
	given    int // how much of held the crawler has
	received int64
	ended    bool

	// lenient lets a body that is too large or undecodable stream on unread, as a download would.
	lenient   bool
	loaded    bool
	unpacked  *buffer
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
	s.account.close(s.held, s.unpacked)
}

func (s *source) heldBytes() []byte {
	if s.held == nil {
		return nil
	}
	return s.held.bytes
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
	s.ended = err == io.EOF
	return n, err
}

var errPastLimit = errors.New("past the limit")

// fill reads into *b until it has enough bytes or read ends, growing it within the memory budget.
// Expected is a guess at the whole size.
func (s *source) fill(b **buffer, read func([]byte) (int, error), expected, enough int64) error {
	limit := s.flow.limits.PageBytes
	for *b == nil || int64(len((*b).bytes)) < enough {
		if *b == nil || len((*b).bytes) == cap((*b).bytes) {
			// One byte more than a body holds is room to see its end, or that it is too large.
			if err := s.account.grow(s.flow, b, expected+1, limit+1); err != nil {
				return err
			}
		}
		held := (*b).bytes
		n, err := read(held[len(held):cap(held)])
		if (*b).bytes = held[:len(held)+n]; int64(len(held)+n) > limit {
			return errPastLimit
		}
		if err == io.EOF {
			break
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *source) coding() string { return strings.Join(s.header["Content-Encoding"], ",") }

// looksLikeHTML judges by the start of the body. It waits for more than a first read only while that
// could be the start of markup, since the body may be a slow stream.
func (s *source) looksLikeHTML() (bool, error) {
	const sample, enough = 4 << 10, 1 << 10
	encoded := !codings.IsIdentity(s.coding())
	err := s.fill(&s.held, s.receive, sample, 1)
	if text := bytes.TrimLeft(s.heldBytes(), " \t\r\n\xef\xbb\xbf\xff\xfe\x00"); err == nil && (encoded || len(text) == 0 || text[0] == '<') {
		err = s.fill(&s.held, s.receive, sample, enough)
	}
	if err != nil && !errors.Is(err, errPastLimit) {
		return false, err
	}
	start := s.heldBytes()
	if encoded {
		decoder, err := codings.NewReader(s.coding(), bytes.NewReader(start))
		if err != nil {
			return false, nil
		}
		defer decoder.Close()
		start, _ = io.ReadAll(io.LimitReader(decoder, sample)) // it is bound to break off
	}
	return links.LooksLikeHTML(start[:min(len(start), sample)]), nil
}

// decodedBody holds the whole body, and returns it with its content coding undone.
func (s *source) decodedBody() ([]byte, error) {
	if !s.loaded {
		s.loaded, s.decodeErr = true, s.load()
	}
	return s.decoded, s.decodeErr
}

func (s *source) load() error {
	const unknownSize = 60 << 10
	limit := s.flow.limits.PageBytes
	err := errPastLimit
	if s.length <= limit {
		err = s.fill(&s.held, s.receive, cmp.Or(max(s.length, 0), unknownSize), limit+1)
	}
	if err == nil {
		s.flow.unwatch()
		err = s.decode()
	} else if !errors.Is(err, errPastLimit) {
		return err
	}
	switch {
	case err == nil || s.lenient && s.flow.ctx.Err() == nil:
		return nil
	case errors.Is(err, errPastLimit):
		return &upstream.Error{Type: bodyTooLarge, Err: fmt.Errorf("the page is larger than limits.page_bytes (%d)", limit)}
	}
	return &upstream.Error{Type: "http_response_content_coding", Err: fmt.Errorf("the page does not decode as %.40q: %w", s.coding(), err)}
}

func (s *source) decode() error {
	const usualRatio = 6
	raw, coding := s.held.bytes, s.coding()
	if len(raw) == 0 || codings.IsIdentity(coding) {
		s.decoded = raw
		return nil
	}
	decoder, err := codings.NewReader(coding, bytes.NewReader(raw))
	if err == nil {
		defer decoder.Close()
		err = s.fill(&s.unpacked, decoder.Read, usualRatio*int64(len(raw)), s.flow.limits.PageBytes+1)
	}
	if err == nil {
		if limit := s.flow.transfer.MaxSize; limit > 0 && int64(len(s.unpacked.bytes)) > limit {
			return pastMaxSize(limit)
		}
		s.decoded = s.unpacked.bytes
	} else if (s.unpacked == nil || len(s.unpacked.bytes) == 0) && s.flow.ctx.Err() == nil && links.LooksLikeHTML(raw[:min(len(raw), 1<<10)]) {
		// Sites say "gzip", or even "UTF-8", of pages that are not encoded at all.
		if s.decoded, err = raw, nil; s.flow.transfer.Enforces {
			delete(s.header, "Content-Encoding")
		}
	}
	return err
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
	if n, err = s.receive(p); err != nil && err != io.EOF {
		f.noteCut(err)
	}
	return n, err
}

// WriteTo passes each piece on as it comes.
func (s *source) WriteTo(w io.Writer) (written int64, err error) {
	held := s.heldBytes()[s.given:]
	for s.given += len(held); len(held) > 0 && err == nil; held = held[min(len(held), pieceBytes):] {
		err = send(w, held[:min(len(held), pieceBytes)], s.ended && len(held) <= pieceBytes)
	}
	written = int64(s.given)
	if s.ended || err != nil {
		return written, err
	}
	s.account.close(s.held, s.unpacked) // a stream may last for hours, and must not tie up the budget
	s.held, s.unpacked, s.given = nil, nil, 0

	size := int64(32 << 10)
	if s.length >= 0 {
		size = min(s.length, pieceBytes)
	} else if written == 0 {
		err = send(w, nil, false) // the head, since the body may be long in coming
	}
	piece := newBuffer(int(size))
	defer piece.free()
	for err == nil {
		n, readErr := s.Read(piece.bytes[:min(cap(piece.bytes), pieceBytes)])
		if written += int64(n); n > 0 {
			err = send(w, piece.bytes[:n], readErr == io.EOF)
		}
		if readErr == io.EOF {
			break
		}
		err = cmp.Or(err, readErr)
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
func send(w io.Writer, piece []byte, last bool) error {
	if v, ok := w.(*visit); ok && (!last || len(piece) > smallPiece) {
		return v.sendNow(piece)
	}
	_, err := w.Write(piece)
	return err
}
