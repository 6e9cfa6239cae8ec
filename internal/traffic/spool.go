package traffic

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"sync"
)

const spoolMemory = 1 << 20

var spoolBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// A spool holds bytes in memory, or in a temporary file once there are more than spoolMemory.
// After a failed write it takes no more, and err says why. The zero value is empty.
type spool struct {
	memory *bytes.Buffer
	file   *tempFile
	toFile *bufio.Writer
	size   int64
	err    error
}

func (s *spool) Write(p []byte) (int, error) {
	if s.err == nil && s.file == nil && s.size+int64(len(p)) > spoolMemory {
		s.err = s.spill()
	}
	switch {
	case s.err != nil || len(p) == 0:
	case s.file != nil:
		_, s.err = s.toFile.Write(p)
	default:
		if s.memory == nil {
			s.memory = spoolBuffers.Get().(*bytes.Buffer)
		}
		s.memory.Write(p)
	}
	if s.err != nil {
		return 0, s.err
	}
	s.size += int64(len(p))
	return len(p), nil
}

func (s *spool) spill() error {
	file, err := newTempFile()
	if err != nil {
		return err
	}
	toFile := bufio.NewWriterSize(file, 64<<10)
	_, err = io.Copy(toFile, s.reader())
	s.releaseMemory()
	s.file, s.toFile = file, toFile
	return err
}

// reader reads the spool from its start, or yields the error that left it incomplete.
func (s *spool) reader() io.Reader {
	if s.err == nil && s.file != nil {
		s.err = s.toFile.Flush()
	}
	switch {
	case s.err != nil:
		return errorReader{s.err}
	case s.file != nil:
		return io.NewSectionReader(s.file, 0, s.size)
	case s.memory != nil:
		return bytes.NewReader(s.memory.Bytes())
	}
	return bytes.NewReader(nil)
}

func (s *spool) releaseMemory() {
	if s.memory != nil {
		s.memory.Reset()
		spoolBuffers.Put(s.memory)
		s.memory = nil
	}
}

func (s *spool) release() {
	s.releaseMemory()
	if s.file != nil {
		s.file.Close()
	}
	*s = spool{}
}

type errorReader struct{ err error }

func (r errorReader) Read([]byte) (int, error) { return 0, r.err }

// A tempFile is gone once closed and, where the system can delete an open file, after a crash too.
type tempFile struct {
	*os.File
	removed bool
}

func newTempFile() (*tempFile, error) {
	f, err := os.CreateTemp("", "spidergate-traffic-")
	if err != nil {
		return nil, err
	}
	return &tempFile{f, os.Remove(f.Name()) == nil}, nil
}

func (f *tempFile) Close() error {
	if !f.removed {
		defer os.Remove(f.Name())
	}
	return f.File.Close()
}
