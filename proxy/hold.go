package proxy

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spidergate/spidergate/internal/buffers"
	"github.com/spidergate/spidergate/internal/codings"
	"github.com/spidergate/spidergate/internal/links"
	"github.com/spidergate/spidergate/proxy/upstream"
)

var errPastLimit = errors.New("past the limit")

// fill reads into *b until it has enough bytes or read ends, growing it within the memory budget.
// Expected is a guess at the whole size.
func (s *source) fill(b **buffers.Buffer, read func([]byte) (int, error), expected, enough int64, mayWait bool) error {
	for *b == nil || int64(len((*b).Bytes)) < enough {
		if *b == nil || len((*b).Bytes) == cap((*b).Bytes) {
			// One byte more than a body holds is room to see its end, or that it is too large.
			if err := s.account.grow(b, expected+1, mayWait); err != nil {
				return err
			}
		}
		held := (*b).Bytes
		n, err := read(held[len(held):cap(held)])
		if (*b).Bytes = held[:len(held)+n]; isEnd(err) {
			break
		} else if err != nil {
			return err
		}
	}
	if int64(len((*b).Bytes)) > s.flow.limits.PageBytes {
		return errPastLimit
	}
	return nil
}

func (s *source) coding() string { return strings.Join(s.header["Content-Encoding"], ",") }

// looksLikeHTML judges by the start of the body. It waits for more than a first read only while that
// could be the start of markup, since the body may be a slow stream.
func (s *source) looksLikeHTML() (bool, error) {
	const sample, telling = 4 << 10, 1 << 10
	const longestBlock = 256 << 10 // zstd decodes nothing until it has a whole block
	for enough := int64(1); ; enough = 2 * s.received {
		err := s.fill(&s.held, s.receive, sample, min(enough, s.flow.limits.PageBytes+1), true)
		if err != nil && !errors.Is(err, errPastLimit) {
			return false, err
		}
		last := err != nil || s.ended || s.received >= longestBlock
		start, err := s.decodedStart(sample)
		if err != nil {
			return false, err
		}
		if links.LooksLikeHTML(start) {
			return true, nil
		}
		text := bytes.TrimLeft(start, " \t\r\n\xef\xbb\xbf\xff\xfe\x00")
		if last || len(start) >= telling || len(text) > 0 && text[0] != '<' {
			return false, nil
		}
	}
}

// decodedStart returns as much of the start of the body as can be decoded from what is held.
func (s *source) decodedStart(most int) ([]byte, error) {
	held, coding := s.held.Bytes, s.coding()
	if codings.IsIdentity(coding) {
		return held[:min(len(held), most)], nil
	}
	defer s.account.endWork()
	if err := s.account.beginWork(codings.Window(coding)); err != nil {
		return nil, err
	}
	decoder, err := codings.NewReader(coding, bytes.NewReader(held))
	if err == nil {
		defer decoder.Close()
		var start []byte
		if start, err = io.ReadAll(io.LimitReader(decoder, int64(most))); len(start) > 0 {
			return start, nil
		}
	}
	if err == nil || errors.Is(err, io.ErrUnexpectedEOF) && !s.ended {
		return nil, nil
	}
	return held[:min(len(held), most)], nil // it may not be encoded at all
}

// decodedBody holds the whole body, and returns it with its content coding undone.
func (s *source) decodedBody() ([]byte, error) {
	if !s.loaded {
		if s.loaded, s.decodeErr = true, s.load(); s.holdsLinks() {
			s.decodeErr = s.account.beginLinks(s.decoded)
		}
	}
	return s.decoded, s.decodeErr
}

// holdsLinks reports whether the body is a page large enough for its links to be paid for.
func (s *source) holdsLinks() bool {
	return s.isPage && s.decodeErr == nil && len(s.decoded) > smallPage
}

func (s *source) load() error {
	const unknownSize = 60 << 10
	limit := s.flow.limits.PageBytes
	err := errPastLimit
	if s.length <= limit {
		err = s.fill(&s.held, s.receive, cmp.Or(max(s.length, 0), unknownSize), limit+1, true)
	}
	if err == nil {
		s.flow.unwatch()
		err = s.decode()
	} else if !errors.Is(err, errPastLimit) {
		return err
	}
	if err == nil {
		if limit := s.flow.transfer.MaxSize; limit > 0 && int64(len(s.decoded)) > limit {
			return pastMaxSize(limit)
		}
		return nil
	}
	switch s.account.free(&s.unpacked); {
	case s.lenient && s.flow.ctx.Err() == nil:
		return nil
	case errors.Is(err, errPastLimit):
		return &upstream.Error{Type: bodyTooLarge, Err: fmt.Errorf("the page is larger than limits.page_bytes (%d)", limit)}
	}
	return &upstream.Error{Type: "http_response_content_coding", Err: fmt.Errorf("the page does not decode as %.40q: %w", s.coding(), err)}
}

func (s *source) decode() error {
	const usualRatio, growth = 6, 8
	raw, coding := s.held.Bytes, s.coding()
	if len(raw) == 0 || codings.IsIdentity(coding) {
		s.decoded = raw
		return nil
	}
	expected := usualRatio * int64(len(raw))
	err := s.unpack(coding, expected)
	// A decoder's window can be larger than the page so far. So a page that must wait for memory lets go
	// of both, and starts again with far more room.
	for errors.Is(err, errMustWait) {
		expected = max(expected, growth*int64(cap(s.unpacked.Bytes)))
		size := buffers.Size(int(min(expected, s.flow.limits.PageBytes+1)))
		s.account.free(&s.unpacked)
		if err = s.account.borrow(size, true); err == nil {
			s.unpacked = buffers.New(size)
			err = s.unpack(coding, expected)
		}
	}
	if err == nil {
		s.decoded = s.unpacked.Bytes
	} else if (s.unpacked == nil || len(s.unpacked.Bytes) == 0) && s.flow.ctx.Err() == nil && links.LooksLikeHTML(raw[:min(len(raw), 1<<10)]) {
		// Sites say "gzip", or even "UTF-8", of pages that are not encoded at all.
		if s.decoded, err = raw, nil; s.flow.transfer.Enforces {
			delete(s.header, "Content-Encoding")
		}
	}
	return err
}

func (s *source) unpack(coding string, expected int64) error {
	defer s.account.endWork()
	if err := s.account.beginWork(codings.Window(coding)); err != nil {
		return err
	}
	decoder, err := codings.NewReader(coding, bytes.NewReader(s.held.Bytes))
	if err != nil {
		return err
	}
	defer decoder.Close()
	return s.fill(&s.unpacked, decoder.Read, expected, s.flow.limits.PageBytes+1, false)
}
