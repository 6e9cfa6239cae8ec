package traffic

import (
	"errors"
	"fmt"
	"io"
)

// A DamageError says where a recording cannot be read.
type DamageError struct {
	Path     string
	Record   int   // the WARC record or HAR entry, from 1; 0 outside a HAR's entries
	Offset   int64 // in bytes, from 0
	Unpacked bool  // Offset counts unpacked bytes, as the file is gzipped as a whole or in UTF-16
	Err      error
}

func (e *DamageError) Error() string {
	place := fmt.Sprintf("offset %d", e.Offset)
	if e.Record > 0 {
		place = fmt.Sprintf("record %d at %s", e.Record, place)
	}
	if e.Unpacked {
		place += " of the unpacked data"
	}
	return fmt.Sprintf("%s: %s: %v", e.Path, place, e.Err)
}

func (e *DamageError) Unwrap() error { return e.Err }

var errCutShort = errors.New("the file ends inside this record, which is left out")

// unexpected turns the end of the input into an error.
func unexpected(err error) error {
	if err == io.EOF { //nolint:errorlint // readers return io.EOF itself
		return io.ErrUnexpectedEOF
	}
	return err
}
