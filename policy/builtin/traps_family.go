package builtin

import (
	"hash/maphash"
	"iter"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/spidergate/spidergate/policy"
)

const (
	// The families used last are kept, up to this many members in all: about 8 MB.
	maxFamilyMembers = 1 << 19
	familyOverhead   = 16 // what a family costs, in members
	// A value this long was made by a machine.
	tokenLength = 16
)

// families remembers the first URLs of each family: a set of URLs that may be one page in many guises.
type families struct {
	seed    maphash.Seed
	mu      sync.Mutex
	members *simplelru.LRU[uint64, *[]uint64] // sorted
	size    int
}

func newFamilies() *families {
	f := &families{seed: maphash.MakeSeed()}
	f.members, _ = simplelru.NewLRU(math.MaxInt, func(_ uint64, members *[]uint64) { // only a size below 1 fails
		f.size -= familyOverhead + len(*members)
	})
	return f
}

// admit reports whether the request's URL is among the first limit of its family.
func (f *families) admit(name string, req *policy.Request, limit int) bool {
	family, member := maphash.String(f.seed, name), maphash.String(f.seed, req.URL.Key())
	f.mu.Lock()
	defer f.mu.Unlock()
	members, known := f.members.Get(family)
	if !known {
		members = new([]uint64)
	}
	at, found := slices.BinarySearch(*members, member)
	if found || req.DryRun || len(*members) >= limit {
		return found || len(*members) < limit
	}
	if !known {
		f.members.Add(family, members)
		f.size += familyOverhead
	}
	*members = slices.Insert(*members, at, member)
	for f.size++; f.size > maxFamilyMembers; {
		f.members.RemoveOldest()
	}
	return true
}

// sessionFamily returns the URL less its session id, or "" if it has none beyond doubt.
func sessionFamily(req *policy.Request, path, query string) string {
	_, matrix, _ := strings.Cut(path, ";")
	for _, list := range [...]string{matrix, query} {
		for name, value := range parameters(list) {
			if len(value) >= tokenLength && namesSession(name) {
				return "session " + strings.Replace(req.URL.Key(), value, "", 1)
			}
		}
	}
	return ""
}

// variantFamily names the family of a link that varies what its page already varies: a date in the
// path, or the query. It returns "" for any other link.
func variantFamily(req *policy.Request, path, query string) string {
	if before, after, dated := cutDate(path); dated {
		if _, _, pageDated := cutDate(req.Parent.Path()); pageDated {
			return req.URL.Origin() + before + " " + after + identity(query)
		}
	}
	if query == "" || req.Parent.Query() == "" {
		return ""
	}
	pagePath, pageQuery := keyParts(&req.Parent)
	for name, value := range parameters(query) {
		// Across paths, only what looks like a session id is suspect.
		if path != pagePath && !namesSession(name) && (len(value) < tokenLength || namesItem(name)) {
			continue
		}
		if pageValue, shared := parameter(pageQuery, name); shared && (path == pagePath || pageValue != value) {
			return req.URL.Origin() + path + identity(query)
		}
	}
	return ""
}

// identity returns the parameters that make a URL another page, rather than another view of one.
func identity(query string) string {
	var ids strings.Builder
	for name, value := range parameters(query) {
		if namesItem(name) {
			ids.WriteString(" " + value)
		}
	}
	return ids.String()
}

func namesSession(name string) bool {
	name = strings.ToLower(name)
	return strings.Contains(name, "sess") || name == "sid" || name == "oscsid" || name == "zenid" || name == "cftoken"
}

func namesItem(name string) bool {
	return len(name) >= 2 && strings.EqualFold(name[len(name)-2:], "id") && !namesSession(name)
}

// parameters yields the first names and values of a query. The bound keeps the comparing of two
// queries from taking quadratic time.
func parameters(query string) iter.Seq2[string, string] {
	const most = 32
	return func(yield func(name, value string) bool) {
		for n := 0; query != "" && n < most; n++ {
			var pair string
			pair, query, _ = strings.Cut(query, "&")
			name, value, named := strings.Cut(pair, "=")
			if !named {
				name, value = "", pair
			}
			if !yield(name, value) {
				return
			}
		}
	}
}

func parameter(query, wanted string) (value string, found bool) {
	for name, value := range parameters(query) {
		if name == wanted {
			return value, true
		}
	}
	return "", false
}

// cutDate cuts a path around its first date: a year and a month, and perhaps a day, as in 2027/1 or
// 2027-01-31.
func cutDate(path string) (before, after string, found bool) {
	for i := 3; i < len(path); i += 4 { // a year has four digits, so no stride passes over one
		if !isDigit(path[i]) {
			continue
		}
		start := i
		for start > 0 && isDigit(path[start-1]) {
			start--
		}
		i += leadingDigits(path[i:])
		if year := path[start:i]; len(year) == 4 && year >= "1900" && year < "2200" {
			if rest, ok := cutDatePart(path[i:]); ok {
				rest, _ = cutDatePart(rest)
				return path[:start], rest, true
			}
		}
	}
	return "", "", false
}

func cutDatePart(text string) (rest string, ok bool) {
	if text != "" && (text[0] == '/' || text[0] == '-') {
		if n := leadingDigits(text[1:]); n == 1 || n == 2 {
			return text[1+n:], true
		}
	}
	return text, false
}

func leadingDigits(text string) (n int) {
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return n
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
