package traffic

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"sort"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/spidergate/spidergate/internal/codings"
)

// A MissError is a request that the recordings do not have.
type MissError struct {
	Method, URL string
	// Nearest is the most similar recorded URL. It is URL itself if only the method or body
	// differs, and empty if nothing is recorded.
	Nearest string
	// Conditional is set if the request is recorded, but only with responses to another Range or other validators.
	Conditional bool
}

func (e *MissError) Error() string {
	miss := fmt.Sprintf("%s %s is not in the recording", e.Method, e.URL)
	if e.Conditional {
		return miss + ", which has only a 206, 304, 412 or 416 for it, in answer to a Range or validators that this request does not have"
	}
	switch e.Nearest {
	case "":
		return miss + ", which has no responses"
	case e.URL:
		return miss + ", which has that URL with another method or request body"
	}
	return miss + "; the nearest recorded URL is " + e.Nearest
}

// Misses returns how many requests have got a MissError.
func (a *Archive) Misses() int64 { return a.misses.Load() }

// RoundTrip answers req from the recordings, by its method, URL and body. Repeats get the recorded
// responses in order, and then the last one again. A request that was never recorded gets a
// *MissError, or a plain 404 if it is for /robots.txt. One that failed when recorded fails again.
// A response that depends on a Range or validators answers only a request with the same.
func (a *Archive) RoundTrip(req *http.Request) (*http.Response, error) {
	defer closeBody(req)
	lineage, err := lineageOf(req)
	if err != nil {
		return nil, err
	}
	body, err := hashBody(req.Header.Get("Content-Type"), req.Body)
	if err != nil {
		return nil, fmt.Errorf("reading the request's body: %w", err)
	}
	method, key := cmp.Or(req.Method, http.MethodGet), lineage.URL.Key()
	conditions := hashConditions(req.Header)
	found, ok := a.choose(method, key, body, conditions)
	if !ok && conditions != noConditions {
		found, ok = a.choose(method, key, body, noConditions)
	}
	conditional := false
	if !ok {
		_, conditional = a.choose(method, key, body, unknownConditions)
	}
	var resp *http.Response
	switch {
	case ok:
		if resp, err = a.replay(found, req); err != nil {
			return nil, err
		}
	case lineage.URL.Path() == "/robots.txt" && !conditional:
		resp = newResponse(method, http.StatusNotFound, "", http.Header{"Content-Type": {"text/plain"}}, http.NoBody, 0)
	default:
		a.misses.Add(1)
		return nil, &MissError{Method: method, URL: key, Nearest: a.known.nearest(key), Conditional: conditional}
	}
	resp.Request = req
	return resp, nil
}

// choose is find, but that a HEAD can borrow a GET's response. Only a real answer takes a turn.
func (a *Archive) choose(method, urlKey string, body, conditions uint64) (slot, bool) {
	found, ok := a.find(method, urlKey, body, conditions, conditions != unknownConditions)
	if !ok && method == http.MethodHead {
		return a.find(http.MethodGet, urlKey, body, conditions, false)
	}
	return found, ok
}

// find returns the first exchange that has not had its turn, or else the last.
func (a *Archive) find(method, urlKey string, body, conditions uint64, take bool) (slot, bool) {
	for _, key := range [...]uint64{matchKey(method, urlKey, body), matchKey(method, urlKey, anyBody)} {
		key = withConditions(key, conditions)
		first := sort.Search(len(a.slots), func(i int) bool { return a.slots[i].key >= key })
		if first == len(a.slots) || a.slots[first].key != key {
			continue
		}
		a.mu.Lock()
		i := first + a.served[key]
		for ; i+1 < len(a.slots) && a.slots[i+1].key == key && a.taken[a.slots[i].ref()]; i++ {
			a.served[key]++
		}
		if take {
			a.taken[a.slots[i].ref()] = true
		}
		a.mu.Unlock()
		return a.slots[i], true
	}
	return slot{}, false
}

func (a *Archive) replay(s slot, req *http.Request) (*http.Response, error) {
	entry, err := a.Load(s.ref())
	if err != nil {
		return nil, err
	}
	resp, err := entry.Response()
	if err != nil {
		return nil, err
	}
	// The origin compressed because the recorded client offered to decode. This client may not.
	coding := contentEncoding(resp.Header)
	if req.Method == http.MethodHead {
		resp.Body.Close()
		resp.Body = http.NoBody
	} else if resp.StatusCode != http.StatusPartialContent && resp.ContentLength != 0 && resp.Body != http.NoBody &&
		accepts(entry.Header, coding) && !accepts(req.Header, coding) {
		return decoded(resp, coding)
	}
	return resp, nil
}

// accepts reports whether a request's Accept-Encoding offers coding.
func accepts(h http.Header, coding string) bool {
	for offer := range strings.SplitSeq(strings.Join(h["Accept-Encoding"], ","), ",") {
		name, weight, _ := strings.Cut(offer, ";")
		if coding != "" && strings.EqualFold(strings.TrimSpace(name), coding) {
			q, err := strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(weight), "q="), 64)
			return err != nil || q > 0
		}
	}
	return false
}

func decoded(resp *http.Response, coding string) (*http.Response, error) {
	raw := resp.Body
	decoder, err := codings.NewReader(coding, raw)
	if err != nil {
		raw.Close()
		return nil, fmt.Errorf("decoding the recorded response: %w", err)
	}
	delete(resp.Header, "Content-Encoding")
	delete(resp.Header, "Content-Length")
	resp.ContentLength = -1
	resp.Body = &replayBody{r: decoder, release: func() {
		decoder.Close()
		raw.Close()
	}}
	return resp, nil
}

// anyBody stands for a request body that is not known, and so matches every body.
const anyBody = 0

// hashBody identifies a request's body. A multipart body has a new random boundary each time, so
// it is not compared.
func hashBody(contentType string, body io.Reader) (uint64, error) {
	if hasPrefixFold(contentType, "multipart/") {
		return anyBody, nil
	}
	if body == nil || body == http.NoBody {
		return xxh3.Hash(nil), nil
	}
	hasher := xxh3.New()
	_, err := io.Copy(hasher, body)
	return hasher.Sum64(), err
}

func matchKey(method, urlKey string, body uint64) uint64 {
	// Plain GETs are repeats of each other, whether or not their requests were recorded.
	if (method == http.MethodGet || method == http.MethodHead) && body == xxh3.Hash(nil) {
		body = anyBody
	}
	return xxh3.HashStringSeed(urlKey, xxh3.HashStringSeed(method, body))
}
