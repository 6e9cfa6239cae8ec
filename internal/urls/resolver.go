package urls

import (
	"fmt"
	"unsafe"

	"golang.org/x/text/encoding"
)

const (
	chunkSize = 16 << 10
	// Each relative link copies its base, so a page with a huge base and many links would take
	// memory quadratic in its size. A base above longBase may be copied up to copyBudget bytes.
	longBase   = 512
	copyBudget = 64 << 20
)

var errLongBase = fmt.Errorf("the page's relative links exceed %d MB in all", copyBudget>>20)

// Resolver resolves the links of one page at a time, with no allocation per link. The zero value
// accepts absolute URLs. It is not safe for concurrent use, and must not be copied once used.
type Resolver struct {
	base      URL
	directory string // see verbatimDirectory
	enc       encoding.Encoding
	copied    int    // bytes of a long base copied so far
	free      []byte // empty; its capacity is the part of the current chunk that no URL uses
	plain     *byte  // the text of the last URL whose href could have no alias
}

// Reset starts a page. Queries are written in enc, the page's encoding; nil means UTF-8.
// URLs resolved earlier stay valid.
func (r *Resolver) Reset(base URL, enc encoding.Encoding) {
	*r = Resolver{base: base, directory: verbatimDirectory(base), enc: enc, free: r.free}
}

// Resolve returns the URL that href refers to. href is UTF-8 with its entities decoded, and is
// not kept. The strings of many results share 16 KB of memory: clone one to keep it for long.
func (r *Resolver) Resolve(href []byte) (URL, error) {
	u := r.resolveVerbatim(href, &hrefGrammar)
	if u.IsZero() {
		return r.resolveAny(view(href))
	}
	r.plain = unsafe.StringData(u.text)
	return u, nil
}

func (r *Resolver) resolveAny(href string) (u URL, err error) {
	var ref reference
	if err := ref.split(href, &r.base); err != nil {
		return URL{}, err
	}
	if r.base.keyAt > longBase && !ref.hasAuthority {
		if r.copied += int(r.base.keyAt); r.copied > copyBudget {
			return URL{}, errLongBase
		}
	}
	ref.encodeQuery(r.enc)
	// This is only an estimate: a URL that outgrows the chunk moves to memory of its own.
	r.reserve(min(len(r.base.text)+len(href)+1, chunkSize/8))
	buf, err := ref.join(r.free, &r.base, &u)
	if err != nil {
		return URL{}, err
	}
	if cap(buf) == cap(r.free) {
		r.free = buf[len(buf):]
	}
	if u.text = view(buf); !ref.mayHaveAliases(&r.base) {
		r.plain = unsafe.StringData(u.text)
	}
	return u, nil
}

func (r *Resolver) reserve(n int) {
	if cap(r.free) < n {
		r.free = make([]byte, 0, chunkSize)
	}
}

// view returns b as a string without copying. b must not change while the string is in use.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
