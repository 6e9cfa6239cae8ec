package traffic

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

// RecordOptions adjusts a Recorder. The zero value is the safe choice.
type RecordOptions struct {
	Overwrite   bool         // replace an existing file
	KeepSecrets bool         // do not redact credentials and cookie values
	Software    string       // names the writer in the file, as "name version" or "name/version"
	Log         *slog.Logger // hears of a write failure; nil for silence
}

// A format lays out a recording: begin, the encoded exchanges with separator between them, end.
type format interface {
	begin(w io.Writer, software string) error
	encode(w io.Writer, x *exchange) error // called concurrently
	separator() string
	end() string
}

// A Recorder writes exchanges to one file. It is safe for concurrent use.
type Recorder struct {
	format    format
	options   RecordOptions
	drainTime time.Duration

	mu      sync.Mutex
	file    *os.File
	open    map[*exchange]*responseTap // answered and not yet encoded
	order   order
	written bool // the file has an exchange
	closing bool
	err     error
}

// NewRecorder creates the recording at path, whose extension picks the format: .warc, .warc.gz or
// .har. An existing file is an error that wraps fs.ErrExist, unless o.Overwrite is set.
func NewRecorder(path string, o RecordOptions) (*Recorder, error) {
	r := &Recorder{options: o, drainTime: drainTime, open: map[*exchange]*responseTap{}}
	r.order = order{causes: map[string][]*turn{}, write: r.append, mu: &r.mu, patience: holdTime}
	switch name := strings.ToLower(path); {
	case strings.HasSuffix(name, ".warc"):
		r.format = warcFormat{}
	case strings.HasSuffix(name, ".warc.gz"):
		r.format = warcFormat{gzipped: true}
	case strings.HasSuffix(name, ".har"):
		r.format = harFormat{}
	default:
		return nil, fmt.Errorf("cannot record to %s: the name must end in .warc, .warc.gz or .har", path)
	}
	flags, mode := os.O_EXCL, fs.FileMode(0o644)
	if o.Overwrite {
		flags = os.O_TRUNC
	}
	if o.KeepSecrets {
		mode = 0o600
	}
	var err error
	if r.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flags, mode); err != nil {
		return nil, fmt.Errorf("cannot record: %w", err)
	}
	if err := r.begin(mode); err != nil {
		r.file.Close()
		return nil, fmt.Errorf("cannot record: %w", err)
	}
	return r, nil
}

func (r *Recorder) begin(mode fs.FileMode) error {
	// A file that is replaced keeps its old mode, which may let others read the secrets.
	if info, err := r.file.Stat(); err == nil && info.Mode().IsRegular() && r.options.Overwrite && r.options.KeepSecrets {
		if err := r.file.Chmod(mode); err != nil {
			return err
		}
	}
	return r.format.begin(r.file, cmp.Or(r.options.Software, "spidergate"))
}

// Wrap returns a RoundTripper that records what passes to and from next. An exchange is written
// when its response body ends or is closed. Closing a body early first reads the rest of it, up to
// 16 MB and 3 seconds, so close it before cancelling the request's context.
func (r *Recorder) Wrap(next http.RoundTripper) http.RoundTripper {
	return recordingTransport{r, next}
}

type recordingTransport struct {
	*Recorder
	next http.RoundTripper
}

func (t recordingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	lineage, err := lineageOf(req)
	if err != nil {
		closeBody(req)
		return nil, err
	}
	x := newExchange(req, lineage)
	resp, err := t.next.RoundTrip(x.tapRequest(req))
	if err != nil {
		if x.failure = failureOf(req, err); x.failure == "" {
			x.release()
		} else {
			t.recordBodiless(x)
		}
		return nil, err
	}
	x.setResponse(resp)
	resp.Request = req
	if resp.Body == nil || resp.Body == http.NoBody || !hasBody(x.method, x.status) {
		t.recordBodiless(x)
	} else if tap := t.admit(x, resp.Body); tap != nil {
		resp.Body = tap
	}
	return resp, nil
}

func (r *Recorder) recordBodiless(x *exchange) {
	if tap := r.admit(x, http.NoBody); tap != nil {
		tap.abort()
	}
}

// admit gives x its place in the order. It returns nil if nothing more is being recorded.
func (r *Recorder) admit(x *exchange, body io.ReadCloser) *responseTap {
	names, causes := x.names(), x.causes()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closing || r.err != nil {
		x.release()
		return nil
	}
	x.turn = r.order.join(names, causes)
	tap := &responseTap{recorder: r, exchange: x, body: body}
	r.open[x] = tap
	return tap
}

// finish encodes outside the lock, so that compression runs in parallel and the file only ever
// gets whole exchanges.
func (r *Recorder) finish(x *exchange) {
	x.seal()
	if !r.options.KeepSecrets {
		x.redact()
	}
	err := r.format.encode(&x.turn.encoded, x)
	x.release()

	r.mu.Lock()
	defer r.mu.Unlock()
	r.fail(err)
	delete(r.open, x)
	r.order.ready(x.turn)
}

func (r *Recorder) append(encoded *spool) {
	if r.written {
		r.write(strings.NewReader(r.format.separator()))
	}
	r.write(encoded.reader())
	r.written = true
}

func (r *Recorder) write(data io.Reader) {
	if r.err == nil {
		_, err := io.Copy(r.file, data)
		r.fail(err)
	}
}

func (r *Recorder) fail(err error) {
	if err == nil || r.err != nil {
		return
	}
	r.err = fmt.Errorf("the recording %s is incomplete: %w", r.file.Name(), err)
	if r.options.Log != nil {
		r.options.Log.Error("recording stopped", "file", r.file.Name(), "error", err)
	}
}

// Close ends the bodies that are still streaming, records them as truncated and completes the
// file. It returns the first write failure. Later requests pass through unrecorded.
func (r *Recorder) Close() error {
	r.mu.Lock()
	if r.closing {
		defer r.mu.Unlock()
		return r.err
	}
	r.closing = true
	taps := slices.Collect(maps.Values(r.open))
	r.mu.Unlock()

	for _, tap := range taps {
		tap.abort()
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.write(strings.NewReader(r.format.end()))
	r.fail(errors.Join(r.file.Sync(), r.file.Close()))
	return r.err
}
