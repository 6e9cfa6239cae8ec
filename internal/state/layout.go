package state

import (
	"encoding/binary"
	"io"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2"
)

// A table is the prefix of a range of Pebble's keys: a crawl's number, and one of the letters below.
type table [5]byte

// The tables of a crawl. A claim is an encoded sighting and then the stamp of the write that made it.
const (
	bundleTable   = 'b' // folder: a packed list of the claims to names in it
	distinctTable = 'd' // set, member: 1
	frontierTable = 'f' // priority, stamp: a packed list of URLs
	hostTable     = 'h' // host: its figures
	paidTable     = 'p' // quota, member: 1
	quotaTable    = 'q' // quota: units spent
	statTable     = 's' // stat: its value
	topTable      = 't' // nothing: the busiest hosts and their figures
	urlTable      = 'u' // URL: a visit, which may be zero, and then perhaps a claim
)

const stampSize = 8

// Crawl number 0 is the store's own.
var (
	crawlTable   = tableOf(0, 'c') // name: number, created, last active
	lastCrawlKey = tableOf(0, 'n').key("")
	runsKey      = tableOf(0, 'r').key("")
	settingsKey  = tableOf(0, 's').key("") // version, document
)

func tableOf(crawl uint32, letter byte) (t table) {
	binary.BigEndian.PutUint32(t[:], crawl)
	t[4] = letter
	return t
}

func (t table) key(name string) []byte { return t.appendKey(make([]byte, 0, len(t)+len(name)), name) }

func (t table) appendKey(dst []byte, name string) []byte {
	return append(append(dst, t[:]...), name...)
}

func (t table) memberKey(set, member string) []byte {
	return append(appendText(t.key(""), set), member...)
}

func (t table) end() []byte {
	t[4]++
	return t[:]
}

func encodeNumbers(numbers ...int64) (encoded []byte) {
	for _, n := range numbers {
		encoded = binary.AppendVarint(encoded, n)
	}
	return encoded
}

// number reads a value that starts with a number; a missing one is 0.
func (e *engine) number(key []byte) (int64, error) {
	value, err := e.get(key)
	if value == "" {
		return 0, err
	}
	d := decoder{rest: value}
	return d.varint(), d.err
}

// splitFolder cuts a URL before the last segment of its path.
func splitFolder(url string) (folder, name string) {
	path := url
	if query := strings.IndexByte(url, '?'); query >= 0 {
		path = url[:query]
	}
	cut := strings.LastIndexByte(strings.TrimSuffix(path, "/"), '/') + 1
	return url[:cut], url[cut:]
}

func appendClaim(dst []byte, s *Sighting, parent string, chain uint32, stamp uint64) []byte {
	return binary.BigEndian.AppendUint64(appendSighting(dst, s, parent, chain), stamp)
}

// beats reports whether claim a has the lesser rank, or the same and came first. Any claim beats none.
func beats[T string | []byte](a, b T) bool {
	if len(a) < rankSize+stampSize || len(b) < rankSize+stampSize {
		return len(a) > len(b)
	}
	if string(a[:rankSize]) != string(b[:rankSize]) {
		return string(a[:rankSize]) < string(b[:rankSize])
	}
	return string(a[len(a)-stampSize:]) < string(b[len(b)-stampSize:])
}

// mergeValues lets URLs and bundles be written with no read. Bundles are simply joined.
func mergeValues(key, value []byte) (pebble.ValueMerger, error) {
	if key[len(table{})-1] == bundleTable {
		return pebble.DefaultMerger.Merge(key, value)
	}
	m := urlMergers.Get().(*urlMerger)
	m.value = append(m.value[:0], noVisit...)
	return m, m.MergeNewer(value)
}

const noVisit = "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"

// A urlMerger keeps the latest visit and the best claim. Every compaction needs one for each URL.
type urlMerger struct{ value []byte }

var urlMergers = sync.Pool{New: func() any { return new(urlMerger) }}

func (m *urlMerger) MergeNewer(value []byte) error { return m.merge(value, true) }

func (m *urlMerger) MergeOlder(value []byte) error { return m.merge(value, false) }

func (m *urlMerger) merge(value []byte, newer bool) error {
	if len(value) < visitSize {
		return errCorrupt
	}
	if string(value[:visitSize]) != noVisit && (newer || string(m.value[:visitSize]) == noVisit) {
		copy(m.value, value[:visitSize])
	}
	if beats(value[visitSize:], m.value[visitSize:]) {
		m.value = append(m.value[:visitSize], value[visitSize:]...)
	}
	return nil
}

func (m *urlMerger) Finish(bool) ([]byte, io.Closer, error) { return m.value, m, nil }

func (m *urlMerger) Close() error {
	urlMergers.Put(m)
	return nil
}
