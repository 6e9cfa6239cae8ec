package traffic

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	gzipMagic    = "\x1f\x8b"
	utf8BOM      = "\xef\xbb\xbf"
	progressStep = 4 << 20
	scanBuffer   = 64 << 10
)

// A file is a recording that can be read at any offset.
type file struct {
	path string
	data interface {
		io.ReaderAt
		io.Closer
	}
	size     int64
	unpacked bool
	progress func(done, total int64)
	reported int64
}

func (f *file) from(offset int64) *io.SectionReader {
	return io.NewSectionReader(f.data, offset, f.size-offset)
}

func (f *file) damage(record int, offset int64, err error) error {
	return &DamageError{Path: f.path, Record: record, Offset: offset, Unpacked: f.unpacked, Err: err}
}

func (f *file) reached(offset int64) {
	if offset-f.reported >= progressStep && offset < f.size {
		f.reported = offset
		f.progress(offset, f.size)
	}
}

func (a *Archive) add(path string, progress func(path string, done, total int64)) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s: not a regular file; give a WARC or HAR file", path)
	}
	data, err := os.Open(path)
	if err != nil {
		return err
	}
	f := &file{path: path, data: data, size: info.Size(), progress: func(int64, int64) {}}
	if progress != nil {
		// Progress is in the bytes of the file as the user sees it, also once it is unpacked.
		f.progress = func(done, total int64) {
			progress(path, int64(float64(done)/float64(total)*float64(info.Size())), info.Size())
		}
	}
	a.files = append(a.files, f)
	f.progress(0, 1)
	source, err := a.index(f)
	if err != nil {
		return err
	}
	f.progress(1, 1)
	a.sources = append(a.sources, source)
	return nil
}

// index tells f's format by its first bytes.
func (a *Archive) index(f *file) (source, error) {
	start, err := io.ReadAll(io.LimitReader(f.from(0), 4096))
	if err != nil {
		return nil, err
	}
	text := bytes.TrimLeft(bytes.TrimPrefix(start, []byte(utf8BOM)), " \t\r\n")
	switch {
	case bytes.HasPrefix(start, []byte(warcMagic)):
		return a.indexWARC(f, false)
	case bytes.HasPrefix(text, []byte("{")):
		return a.indexHAR(f, int64(len(start)-len(text)))
	case len(text) == 0:
		return nil, fmt.Errorf("%s: the file is empty", f.path)
	case f.unpacked:
	case bytes.HasPrefix(start, []byte(gzipMagic)):
		return a.indexGzip(f)
	case bytes.HasPrefix(start, []byte("\xff\xfe")), bytes.HasPrefix(start, []byte("\xfe\xff")):
		return a.unpack(f, transform.NewReader(f.from(0), unicode.BOMOverride(transform.Nop)))
	}
	return nil, fmt.Errorf("%s: not a WARC or HAR file: it starts with %.16q", f.path, start)
}

func (a *Archive) indexGzip(f *file) (source, error) {
	warnings, unlisted := len(a.warnings), a.unlisted
	source, err := a.indexWARC(f, true)
	if !errors.Is(err, errNotByRecord) {
		return source, err
	}
	a.warnings, a.unlisted = a.warnings[:warnings], unlisted
	inflated, err := gzip.NewReader(bufio.NewReaderSize(f.from(0), scanBuffer))
	if err != nil {
		return nil, f.damage(0, 0, err)
	}
	return a.unpack(f, inflated)
}

// unpack swaps f's data for a temporary copy of content, and indexes that. In a stream that is
// compressed as a whole, reaching a record would mean inflating all that comes before it.
func (a *Archive) unpack(f *file, content io.Reader) (source, error) {
	temp, err := newTempFile()
	if err != nil {
		return nil, fmt.Errorf("%s: cannot unpack: %w", f.path, err)
	}
	size, err := io.Copy(temp, content)
	f.data.Close()
	f.data, f.size, f.unpacked, f.reported = temp, size, true, 0
	if errors.Is(err, io.ErrUnexpectedEOF) {
		a.warn(f.damage(0, size, errors.New("the compressed data ends early")))
	} else if err != nil {
		return nil, f.damage(0, size, fmt.Errorf("cannot unpack: %w", err))
	}
	return a.index(f)
}
