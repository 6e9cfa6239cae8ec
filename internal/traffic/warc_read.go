package traffic

import (
	"errors"
	"iter"
	"maps"
	"net/http"
	"slices"
	"strconv"

	"github.com/spidergate/spidergate/internal/urls"
)

// A place is where a WARC record is. The zero value is no record.
type place struct {
	offset int64
	number int
}

// A warcItem is an exchange. One that failed has no response, and some files have no requests.
type warcItem struct {
	match
	request, response place
	names             recordNames
	overrun           bool
}

// recordNames are the ways in which a revisit can refer to a record, best first: hashes of its ID,
// its payload's digest, and its URI with its date. Zero is no name.
type recordNames [3]uint64

// A revisit is a response whose body is that of another record, perhaps in another file.
type revisit struct {
	names    recordNames
	original original
}

type original struct {
	source *warcSource // nil if not found
	item   int
}

type warcSource struct {
	file     *file
	gzipped  bool
	items    []warcItem
	revisits map[int]*revisit // by item
}

func (s *warcSource) damage(at place, err error) error {
	return s.file.damage(at.number, at.offset, err)
}

func (s *warcSource) matches() iter.Seq2[int, match] {
	return func(yield func(int, match) bool) {
		for i := range s.items {
			if r := s.revisits[i]; (r == nil || r.original.source != nil) && !yield(i, s.items[i].match) {
				return
			}
		}
	}
}

func (a *Archive) resolveRevisits() {
	var warcs []*warcSource
	wanted := map[uint64]original{}
	for _, source := range a.sources {
		if s, ok := source.(*warcSource); ok {
			warcs = append(warcs, s)
			for _, r := range s.revisits {
				for _, name := range r.names {
					wanted[name] = original{}
				}
			}
		}
	}
	delete(wanted, 0)
	for _, s := range warcs {
		for i := range s.items {
			for _, name := range s.items[i].names {
				if found, ok := wanted[name]; ok && found.source == nil {
					wanted[name] = original{s, i}
				}
			}
		}
	}
	for _, s := range warcs {
		for _, i := range slices.Sorted(maps.Keys(s.revisits)) {
			r := s.revisits[i]
			for _, name := range r.names {
				if r.original.source == nil {
					r.original = wanted[name]
				}
			}
			if r.original.source == nil {
				a.warn(s.damage(s.items[i].response, errors.New("left out: it revisits a record that is in none of the files")))
			}
		}
	}
}

// openRecord returns a cursor at the start of a record's block, for the caller to release.
func (s *warcSource) openRecord(at place) (*cursor, error) {
	c := cursors.Get().(*cursor)
	c.seek(s.file, at.offset)
	if err := c.next(s.gzipped); err != nil {
		c.release()
		return nil, s.damage(at, err)
	}
	return c, nil
}

func (s *warcSource) load(i int) (*Entry, error) {
	at, hasRequest := s.items[i].request, true
	if at == (place{}) {
		at, hasRequest = s.items[i].response, false
	}
	c, err := s.openRecord(at)
	if err != nil {
		return nil, err
	}
	defer c.release()
	e := &Entry{
		Method: http.MethodGet, Header: http.Header{}, Depth: unknownDepth, Conditional: s.items[i].conditional(),
		Crawl: c.fields.Get(crawlField), Parent: c.fields.Get(parentField), failure: failure(c.fields.Get(failureField)),
	}
	if depth, err := strconv.Atoi(c.fields.Get(depthField)); err == nil && depth >= 0 {
		e.Depth = depth
	}
	if e.URL, err = urls.Parse(c.uri("Warc-Target-Uri")); err != nil {
		return nil, s.damage(at, err)
	}
	if hasRequest {
		var line string
		if line, e.Header, err = c.httpHead(); err != nil {
			return nil, s.damage(at, err)
		}
		e.Method = methodOf(line)
	}
	method := e.Method
	e.open = func() (*http.Response, error) { return s.response(i, method) }
	return e, nil
}

func (s *warcSource) response(i int, method string) (*http.Response, error) {
	at := s.items[i].response
	c, err := s.openRecord(at)
	if err != nil {
		return nil, err
	}
	status, reason, header, err := c.responseHead()
	if r := s.revisits[i]; err == nil && r != nil {
		c.release()
		return r.response(method, status, reason, header)
	}
	if err == nil && status == 0 {
		err = errors.New("the file has changed since it was opened")
	}
	if err != nil {
		c.release()
		return nil, s.damage(at, err)
	}
	why, stored := c.fields.Get("Warc-Truncated"), c.remaining()
	content, length := c.body(header)
	body := &replayBody{
		r: content, cut: c.incomplete() || s.items[i].overrun, release: c.release,
		brokeOff: why == cutByDisconnect || why == "" && length > stored,
		place:    func(err error) error { return s.damage(at, err) },
	}
	if length >= 0 {
		body.cut = false // the length tells whether all of it is there
	}
	return newResponse(method, status, reason, header, body, length), nil
}

// response joins the revisit's own head, if it has one, to the original's body.
func (r *revisit) response(method string, status int, reason string, header http.Header) (*http.Response, error) {
	resp, err := r.original.source.response(r.original.item, method)
	if err != nil || status == 0 || status == http.StatusNotModified {
		return resp, err
	}
	delete(header, "Content-Encoding")
	if coding := resp.Header["Content-Encoding"]; coding != nil {
		header["Content-Encoding"] = coding
	}
	return newResponse(method, status, reason, header, resp.Body, resp.ContentLength), nil
}
