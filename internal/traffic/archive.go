package traffic

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/spidergate/spidergate/internal/urls"
)

const maxWarnings = 100

// An Archive is a set of recordings, indexed. Headers and bodies stay on disk until they are asked
// for. It is safe for concurrent use.
type Archive struct {
	files    []*file
	sources  []source
	slots    []slot // by key, and within one key in recorded order
	known    knownURLs
	warnings []string
	unlisted int // warnings past maxWarnings
	misses   atomic.Int64

	mu     sync.Mutex
	served map[uint64]int // how far each repeated request has got
	taken  map[Ref]bool   // what has had its turn, under either of its keys
}

// A source is the index of one recording.
type source interface {
	// matches yields the number and match of each exchange that can be replayed.
	matches() iter.Seq2[int, match]
	load(item int) (*Entry, error)
}

type slot struct {
	key          uint64
	source, item uint32
}

func (s slot) ref() Ref { return Ref{int(s.source), int(s.item)} }

// A Ref names an entry of an Archive.
type Ref struct {
	File int // among the paths given to Open
	item int
}

// An Entry is one recorded exchange.
type Entry struct {
	Ref    Ref
	Crawl  string // empty if not recorded
	Method string
	URL    urls.URL
	Header http.Header // the request's; empty if only the response was recorded
	Depth  int         // -1 if not recorded
	Parent string
	// Conditional marks a response, such as a 206 or 304, that holds only for its request's Range or validators.
	Conditional bool

	failure failure
	open    func() (*http.Response, error)
}

// Response opens the recorded response, which the caller must close, or fails as the request did.
// A body that was recorded incomplete ends with io.ErrUnexpectedEOF.
func (e *Entry) Response() (*http.Response, error) {
	if e.failure != "" {
		return nil, e.failure
	}
	return e.open()
}

// Open indexes WARC and HAR files, gzipped or not. A file that is damaged is an error, a
// *DamageError where the place is known; one that only ends early gives a warning. If progress is
// not nil, it is told from time to time how many of a file's bytes are done.
func Open(paths []string, progress func(path string, done, total int64)) (*Archive, error) {
	a := &Archive{served: map[uint64]int{}, taken: map[Ref]bool{}}
	for _, path := range paths {
		if err := a.add(path, progress); err != nil {
			a.Close()
			return nil, err
		}
	}
	a.resolveRevisits()
	for i, source := range a.sources {
		for item, m := range source.matches() {
			for _, key := range m.keys() {
				a.slots = append(a.slots, slot{key, uint32(i), uint32(item)})
			}
		}
	}
	slices.SortFunc(a.slots, func(x, y slot) int {
		return cmp.Or(cmp.Compare(x.key, y.key), cmp.Compare(x.source, y.source), cmp.Compare(x.item, y.item))
	})
	a.known.sort()
	return a, nil
}

// Entries yields every exchange, in the order of the files and of their records. It does not affect
// what RoundTrip replays.
func (a *Archive) Entries() iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		for file, source := range a.sources {
			for item := range source.matches() {
				if !yield(a.Load(Ref{file, item})) {
					return
				}
			}
		}
	}
}

// Load reads an entry again.
func (a *Archive) Load(ref Ref) (*Entry, error) {
	entry, err := a.sources[ref.File].load(ref.item)
	if err == nil {
		entry.Ref = ref
	}
	return entry, err
}

// Warnings lists what Open had to leave out or repair, such as a record cut by a crash.
func (a *Archive) Warnings() []string {
	warnings := slices.Clone(a.warnings)
	if a.unlisted > 0 {
		warnings = append(warnings, fmt.Sprintf("and %d more warnings", a.unlisted))
	}
	return warnings
}

func (a *Archive) warn(problem error) {
	if len(a.warnings) < maxWarnings {
		a.warnings = append(a.warnings, problem.Error())
	} else {
		a.unlisted++
	}
}

// Close closes the files. Bodies that are still open fail.
func (a *Archive) Close() error {
	var errs []error
	for _, f := range a.files {
		errs = append(errs, f.data.Close())
	}
	return errors.Join(errs...)
}
