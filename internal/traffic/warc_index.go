package traffic

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/spidergate/spidergate/internal/urls"
)

const (
	pairingWindow = 1024 // how many unpaired records can lie between a request and its response
	maxOverrun    = 64   // bytes past a record's Content-Length that are taken for a writer's slip
)

var (
	errNotByRecord = errors.New("not one gzip member a record")
	errWrongLength = errors.New("the record does not end where its Content-Length says")
)

// A half is a request or response record that has not yet met the other.
type half struct {
	isRequest      bool
	id, concurrent string
	urlKey         string

	place      place // of a request, like the next three
	method     string
	body       uint64
	conditions uint64
	item       int // of a response
}

// completes reports whether the two are one exchange. Writers differ on which record comes first
// and which names the other.
func (h *half) completes(other *half) bool {
	return h.isRequest != other.isRequest && h.urlKey == other.urlKey &&
		(h.concurrent == other.concurrent || h.names(other) || other.names(h))
}

func (h *half) names(other *half) bool { return h.concurrent != "" && h.concurrent == other.id }

type warcIndexer struct {
	*warcSource
	archive  *Archive
	cursor   *cursor
	unpaired []half
}

func (a *Archive) indexWARC(f *file, gzipped bool) (source, error) {
	c := cursors.Get().(*cursor)
	defer c.release()
	c.seek(f, 0)
	x := &warcIndexer{warcSource: &warcSource{file: f, gzipped: gzipped}, archive: a, cursor: c}
	for number := 1; ; number++ {
		at := place{c.offset(), number}
		if at.offset >= f.size {
			return x.warcSource, nil
		}
		f.reached(at.offset)
		err := x.record(at)
		cut := errors.Is(err, io.ErrUnexpectedEOF)
		switch {
		case err == nil:
		case gzipped && (cut && c.offset() < f.size || number == 1 && errors.Is(err, errNotWARC)):
			return nil, errNotByRecord
		case cut:
			a.warn(x.damage(at, errCutShort))
			return x.warcSource, nil
		default:
			return nil, x.damage(at, err)
		}
	}
}

// record indexes the record at the cursor, once all of it has proved to be there.
func (x *warcIndexer) record(at place) error {
	c := x.cursor
	if err := c.next(x.gzipped); err != nil {
		return err
	}
	commit, err := x.inspect(at)
	if err != nil {
		return err
	}
	overrun, err := x.skipRest()
	if err != nil {
		return err
	}
	if overrun {
		x.archive.warn(x.damage(at, errors.New("the record is longer than its Content-Length; the excess is left out")))
	}
	commit(overrun)
	return nil
}

// inspect reads what the index needs of the current record, and returns the step that adds it.
func (x *warcIndexer) inspect(at place) (commit func(overrun bool), err error) {
	c := x.cursor
	kind, target := c.fields.Get("Warc-Type"), c.uri("Warc-Target-Uri")
	leaveOut := func(why error) func(bool) {
		return func(bool) { x.archive.warn(x.damage(at, fmt.Errorf("left out: %w", why))) }
	}
	switch {
	case kind == "":
		return nil, errors.New("the record has no WARC-Type")
	case !slices.Contains([]string{"request", "response", "revisit", "resource"}, kind):
		return func(bool) {}, nil
	case target == "":
		return nil, errors.New("the record has no WARC-Target-URI")
	case !isHTTP(target):
		return func(bool) {}, nil
	}
	u, err := urls.Parse(target)
	if err != nil {
		return leaveOut(err), nil
	}
	h := half{id: c.uri("Warc-Record-Id"), concurrent: c.uri("Warc-Concurrent-To"), urlKey: u.Key()}
	if kind == "request" {
		err := x.inspectRequest(&h, at)
		return func(bool) { x.addRequest(h) }, err
	}
	status, _, _, err := c.responseHead()
	if status == 0 && kind != "revisit" {
		return leaveOut(errors.New("the record is not an HTTP response")), err
	}
	return func(overrun bool) { x.addResponse(h, at, status, overrun) }, err
}

func (x *warcIndexer) inspectRequest(h *half, at place) error {
	c := x.cursor
	line, header, err := c.httpHead()
	if err != nil {
		return err
	}
	h.isRequest, h.place, h.method = true, at, methodOf(line)
	h.conditions = hashConditions(header)
	body, length := c.body(header)
	if c.remaining() == 0 && length <= 0 {
		body = nil
	}
	// A fault in the file, as opposed to the message, comes up again when the rest is skipped.
	if h.body, err = hashBody(header.Get("Content-Type"), body); err != nil || c.incomplete() {
		h.body = anyBody
	}
	return nil
}

func methodOf(requestLine string) string {
	if method, _, found := strings.Cut(requestLine, " "); found {
		return method
	}
	return http.MethodGet
}

// skipRest moves to the next record, and reports whether this one ran past its Content-Length.
func (x *warcIndexer) skipRest() (overrun bool, err error) {
	c := x.cursor
	switch {
	case x.gzipped || c.block.left <= int64(c.raw.Buffered()):
		if _, err := io.Copy(io.Discard, &c.block); err != nil {
			return false, err
		}
	case c.block.left > x.file.size-c.offset():
		return false, io.ErrUnexpectedEOF
	default:
		c.seek(x.file, c.offset()+c.block.left)
	}
	after, _ := c.in.Peek(maxOverrun) // an error comes up again below
	if len(after) > 0 && after[0] != '\r' && after[0] != '\n' {
		end := bytes.Index(after, []byte("\r\n\r\n"))
		if overrun = true; end < 0 || !atRecord(after[end:]) {
			return false, errWrongLength
		}
		_, _ = c.in.Discard(end) // it is buffered
	}
	for {
		b, err := c.in.ReadByte()
		switch {
		case errors.Is(err, io.EOF):
			return overrun, nil
		case err != nil:
			return false, err
		case b == '\r' || b == '\n':
		case !x.gzipped:
			return overrun, c.in.UnreadByte()
		case b == warcMagic[0]:
			return false, errNotByRecord
		default:
			return false, errWrongLength
		}
	}
}

// atRecord reports whether data, after line ends, is all that can be seen of a record's start.
func atRecord(data []byte) bool {
	data = bytes.TrimLeft(data, "\r\n")
	return strings.HasPrefix(warcMagic, string(data[:min(len(data), len(warcMagic))]))
}

func (x *warcIndexer) addRequest(h half) {
	if x.cursor.fields[failureField] == nil {
		x.pair(h)
		return
	}
	x.archive.known.add(h.urlKey)
	x.items = append(x.items, warcItem{request: h.place, match: match{key: matchKey(h.method, h.urlKey, h.body), conditions: h.conditions}})
}

func (x *warcIndexer) addResponse(h half, at place, status int, overrun bool) {
	c := x.cursor
	h.item = len(x.items)
	item := warcItem{response: at, match: matchOf(matchKey(http.MethodGet, h.urlKey, anyBody), status), overrun: overrun}
	digest := hashName(c.fields.Get("Warc-Payload-Digest"))
	if c.fields.Get("Warc-Type") == "revisit" {
		if status == http.StatusNotModified { // it replays as the original
			item.match = match{key: item.key}
		}
		if x.revisits == nil {
			x.revisits = map[int]*revisit{}
		}
		x.revisits[h.item] = &revisit{names: [...]uint64{
			hashName(c.uri("Warc-Refers-To")), digest,
			hashCapture(c.uri("Warc-Refers-To-Target-Uri"), c.fields.Get("Warc-Refers-To-Date")),
		}}
	} else {
		item.names = [...]uint64{hashName(h.id), digest, hashCapture(c.uri("Warc-Target-Uri"), c.fields.Get("Warc-Date"))}
	}
	x.archive.known.add(h.urlKey)
	x.items = append(x.items, item)
	x.pair(h)
}

func hashName(name string) uint64 {
	if name == "" {
		return 0
	}
	return xxh3.HashString(name)
}

func hashCapture(uri, date string) uint64 { return hashName(uri + date) }

func (x *warcIndexer) pair(h half) {
	for i := len(x.unpaired) - 1; i >= 0; i-- {
		if !h.completes(&x.unpaired[i]) {
			continue
		}
		request, response := h, x.unpaired[i]
		if !h.isRequest {
			request, response = response, request
		}
		item := &x.items[response.item]
		item.request, item.key = request.place, matchKey(request.method, request.urlKey, request.body)
		item.conditions = request.conditions
		x.unpaired = slices.Delete(x.unpaired, i, i+1)
		return
	}
	if len(x.unpaired) == pairingWindow {
		x.unpaired = x.unpaired[1:]
	}
	x.unpaired = append(x.unpaired, h)
}
