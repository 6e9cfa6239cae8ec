package traffic

import (
	"math"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/zeebo/xxh3"
)

const (
	knownURLBytes  = 32 << 20
	stringOverhead = 24
	neighbours     = 32  // URLs compared on each side of where a miss would sort
	comparedLength = 200 // of the part of two URLs that differs
)

// knownURLs finds the recorded URL that a miss most resembles. It keeps all of them up to
// knownURLBytes, and an even sample of a larger archive.
type knownURLs struct {
	keys  []string
	bytes int
	mask  uint64 // a URL is kept if its hash has none of these bits
}

func (k *knownURLs) add(key string) {
	if k.skips(key) {
		return
	}
	k.keys = append(k.keys, strings.Clone(key))
	if k.bytes += len(key) + stringOverhead; k.bytes <= knownURLBytes {
		return
	}
	for k.sort(); k.bytes > knownURLBytes*3/4; k.count() {
		k.mask = k.mask<<1 | 1
		k.keys = slices.DeleteFunc(k.keys, k.skips)
	}
}

func (k *knownURLs) skips(key string) bool { return xxh3.HashString(key)&k.mask != 0 }

func (k *knownURLs) sort() {
	slices.SortFunc(k.keys, compareURLs)
	k.keys = slices.Compact(k.keys)
	k.count()
}

func (k *knownURLs) count() {
	k.bytes = 0
	for _, key := range k.keys {
		k.bytes += len(key) + stringOverhead
	}
}

// compareURLs sorts a site's spellings together, with and without TLS and "www.".
func compareURLs(a, b string) int {
	if order := strings.Compare(bareURL(a), bareURL(b)); order != 0 {
		return order
	}
	return strings.Compare(a, b)
}

func bareURL(key string) string {
	key = strings.TrimPrefix(strings.TrimPrefix(key, "https://"), "http://")
	return strings.TrimPrefix(key, "www.")
}

func (k *knownURLs) nearest(key string) string {
	at, _ := slices.BinarySearchFunc(k.keys, key, compareURLs)
	best, least := "", math.MaxInt
	for _, candidate := range k.keys[max(0, at-neighbours):min(len(k.keys), at+neighbours)] {
		d := 2 * distance(bareURL(key), bareURL(candidate))
		if candidate != key {
			d++
		}
		if d < least {
			best, least = candidate, d
		}
	}
	return best
}

func distance(a, b string) int {
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	return levenshtein.ComputeDistance(a[:min(len(a), comparedLength)], b[:min(len(b), comparedLength)])
}
