// Package codings undoes HTTP content codings: gzip, deflate, br and zstd, alone or stacked.
package codings

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
)

const (
	// Each layer costs a decoder and its window, and no real site stacks more than two.
	maxStacked = 3
	// RFC 9659 caps the window of the zstd content coding, and browsers hold sites to it.
	maxZstdWindow   = 8 << 20
	maxBrotliWindow = 16 << 20
	readAhead       = 32 << 10
)

// ErrUnknown means that a coding is not one of ours.
var ErrUnknown = errors.New("unknown content coding")

// A decoder reads the decoded form of src. Its release function is called once, when done.
type decoder func(src *bufio.Reader) (decoded io.Reader, release func(), err error)

func decoderFor(name string) decoder {
	switch name {
	case "gzip", "x-gzip":
		return openGzip
	case "deflate":
		return openDeflate
	case "br":
		return openBrotli
	case "zstd":
		return openZstd
	}
	return nil
}

// IsIdentity reports whether a Content-Encoding value leaves the body as it is.
func IsIdentity(contentEncoding string) bool { return len(layers(contentEncoding)) == 0 }

func layers(contentEncoding string) (names []string) {
	for name := range strings.SplitSeq(strings.ToLower(contentEncoding), ",") {
		if name = strings.TrimSpace(name); name != "" && name != "identity" {
			names = append(names, name)
		}
	}
	return names
}

// Window returns the most memory that decoding needs besides its output, leaving out small change.
func Window(contentEncoding string) (bytes int64) {
	lower := strings.ToLower(contentEncoding)
	return int64(min(strings.Count(lower, "br"), maxStacked))*maxBrotliWindow + int64(min(strings.Count(lower, "zstd"), maxStacked))*maxZstdWindow
}

// Narrow cuts an Accept-Encoding value down to the codings that NewReader can undo.
func Narrow(acceptEncoding string) string {
	unknown := func(offer string) bool {
		name, _, _ := strings.Cut(offer, ";")
		name = strings.ToLower(strings.TrimSpace(name))
		return name != "identity" && decoderFor(name) == nil
	}
	for offer := range strings.SplitSeq(acceptEncoding, ",") {
		if unknown(offer) {
			kept := slices.DeleteFunc(strings.Split(acceptEncoding, ","), unknown)
			if len(kept) == 0 {
				return "identity"
			}
			return strings.TrimSpace(strings.Join(kept, ","))
		}
	}
	return acceptEncoding
}

// NewReader returns the decoded form of r. Closing it recycles the decoders, and leaves r open.
func NewReader(contentEncoding string, r io.Reader) (io.ReadCloser, error) {
	names := layers(contentEncoding)
	if len(names) > maxStacked {
		return nil, fmt.Errorf("%d stacked content codings; the limit is %d", len(names), maxStacked)
	}
	stack := &reader{Reader: r}
	for _, name := range slices.Backward(names) {
		if err := stack.push(name); err != nil {
			stack.Close()
			return nil, err
		}
	}
	return stack, nil
}

type reader struct {
	io.Reader
	releases []func()
}

var buffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, readAhead) }}

func (r *reader) push(name string) error {
	open := decoderFor(name)
	if open == nil {
		return fmt.Errorf("%w %.40q", ErrUnknown, name)
	}
	src := buffers.Get().(*bufio.Reader)
	src.Reset(r.Reader)
	r.releases = append(r.releases, func() { src.Reset(nil); buffers.Put(src) })
	decoded, release, err := open(src)
	r.Reader, r.releases = decoded, append(r.releases, release)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (r *reader) Close() error {
	for _, release := range slices.Backward(r.releases) {
		release()
	}
	r.releases = nil
	return nil
}

var gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}

func openGzip(src *bufio.Reader) (io.Reader, func(), error) {
	z := gzipReaders.Get().(*gzip.Reader)
	err := z.Reset(src)
	z.Multistream(false)
	return gzipMembers{z, src}, func() { gzipReaders.Put(z) }, err
}

// gzipMembers ends at junk after the last whole member, as browsers and crawlers do.
type gzipMembers struct {
	z   *gzip.Reader
	src *bufio.Reader
}

func (g gzipMembers) Read(p []byte) (int, error) {
	n, err := g.z.Read(p)
	if err != io.EOF { //nolint:errorlint // a wrapped EOF is a body cut short
		return n, err
	}
	next, err := g.src.Peek(2)
	if string(next) != "\x1f\x8b" {
		return n, cmp.Or(err, io.EOF)
	}
	err = g.z.Reset(g.src)
	g.z.Multistream(false)
	return n, err
}

// openDeflate takes the bare stream too, which many servers send under this name (RFC 9110, 8.4.1.2).
func openDeflate(src *bufio.Reader) (io.Reader, func(), error) {
	if head, _ := src.Peek(2); len(head) == 2 && head[0]&0x0f == 8 && (int(head[0])<<8|int(head[1]))%31 == 0 {
		z, err := zlib.NewReader(src)
		return z, func() {}, err
	}
	return flate.NewReader(src), func() {}, nil
}

var brotliReaders = sync.Pool{New: func() any { return brotli.NewReader(nil) }}

func openBrotli(src *bufio.Reader) (io.Reader, func(), error) {
	z := brotliReaders.Get().(*brotli.Reader)
	return z, func() { brotliReaders.Put(z) }, z.Reset(src)
}

var zstdReaders sync.Pool

func openZstd(src *bufio.Reader) (io.Reader, func(), error) {
	z, ok := zstdReaders.Get().(*zstd.Decoder)
	if !ok {
		var err error
		z, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, func() {}, err
		}
	}
	return z, func() { zstdReaders.Put(z) }, z.Reset(src)
}
