package traffic

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/spidergate/spidergate/internal/urls"
)

type harIndexer struct {
	*harSource
	archive *Archive
	scanner *harScanner

	found    bool    // log.entries has begun
	count    int     // entries begun
	current  harItem // the entry being read; zero between entries
	bodiless int     // responses whose body the writer left out
}

func (a *Archive) indexHAR(f *file, start int64) (source, error) {
	s := newHARScanner(f, start)
	x := &harIndexer{harSource: &harSource{file: f}, archive: a, scanner: s}
	err := x.within("log", func() error {
		return x.within("entries", func() error {
			x.found = true
			return s.array(x.entry)
		})
	})
	if err == nil {
		if _, err = s.peek(); err == nil {
			err = errors.New("more data follows the HAR; give each recording as a file of its own")
		} else if errors.Is(err, io.ErrUnexpectedEOF) {
			err = nil
		}
	}
	at := x.current
	if at.number == 0 {
		at.start = s.offset()
	}
	switch cut := errors.Is(err, io.ErrUnexpectedEOF); {
	case cut && x.found && at.number != 0:
		a.warn(x.damage(&at, errCutShort))
	case cut && x.found:
		a.warn(x.damage(&at, fmt.Errorf("the file ends early, after %d entries", x.count)))
	case err != nil:
		return nil, x.damage(&at, err)
	case !x.found:
		return nil, fmt.Errorf("%s: not a HAR file: its JSON has no log.entries", f.path)
	}
	if x.bodiless > 0 {
		a.warn(fmt.Errorf("%s: %d responses were saved without their content, and replay empty", f.path, x.bodiless))
	}
	return x.harSource, nil
}

// within reads an object, of which only one member matters.
func (x *harIndexer) within(wanted string, read func() error) error {
	return x.scanner.object(func(name []byte) error {
		if string(name) == wanted {
			return read()
		}
		return x.scanner.value(0)
	})
}

func (x *harIndexer) entry() error {
	s := x.scanner
	if _, err := s.peek(); err != nil {
		return err
	}
	x.count++
	x.current = harItem{number: x.count, span: span{start: s.offset()}}
	x.file.reached(x.current.start)
	if err := s.entry(&x.current); err != nil {
		return err
	}
	if err := x.add(&x.current, s.kept); err != nil {
		return err
	}
	x.current = harItem{}
	return nil
}

func (x *harIndexer) add(item *harItem, data []byte) error {
	e, err := parseHAREntry(data)
	if err != nil {
		return err
	}
	if e.Response.Status == "" {
		x.archive.warn(x.damage(item, errors.New("left out: the entry has no response.status")))
		return nil
	}
	// Browsers list blocked and cancelled requests with status 0, and Charles lists its tunnels.
	if !isHTTP(e.Request.URL) || e.Request.Method == http.MethodConnect || e.status() == 0 && e.extras().Failure == "" {
		return nil
	}
	u, err := urls.Parse(e.Request.URL)
	if err != nil {
		x.archive.warn(x.damage(item, fmt.Errorf("left out: %w", err)))
		return nil
	}
	body, err := x.hashSent(item, e)
	if err != nil {
		return fmt.Errorf("request.postData.text: %v", err) //nolint:errorlint // bad base64 must not pass for a file cut short
	}
	if item.received.start == 0 && e.Response.Content.hasSize() && hasBody(e.Request.Method, e.status()) {
		x.bodiless++
	}
	status := e.status()
	if e.fromCache(item) {
		status = http.StatusOK
	}
	item.match = matchOf(matchKey(e.Request.Method, u.Key(), body), status)
	// A browser may not list the conditions that its cache added.
	if conditions := hashConditions(httpHeader(e.Request.Headers)); conditions != noConditions || e.Extras != nil {
		item.conditions = conditions
	}
	x.archive.known.add(u.Key())
	x.items = append(x.items, *item)
	return nil
}

func (x *harIndexer) hashSent(item *harItem, e *harEntry) (uint64, error) {
	post := e.Request.PostData
	switch {
	case e.extras().RequestTruncated, item.sent.length == 0 && e.Extras == nil:
		return anyBody, nil // other writers leave out bodies that they did not keep
	case item.sent.length == 0:
		return hashBody(httpHeader(e.Request.Headers).Get("Content-Type"), nil)
	}
	body, _ := x.openText(item.sent, cmp.Or(post.Encoding, post.OwnEncoding))
	defer body.Close()
	return hashBody(post.MimeType, body)
}
