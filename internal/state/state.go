// Package state remembers crawls: where each URL was found, what has been fetched, and counters.
// It keeps them in an embedded store behind an LRU, or in Redis when several proxies serve one crawl.
// Forgetting a URL would reset its depth, so eviction and restarts lose nothing.
package state

import (
	"context"
	"errors"
	"time"
)

var (
	// ErrDeleted comes from a Crawl that was deleted, perhaps by another proxy. Open it again.
	ErrDeleted = errors.New("the crawl was deleted")
	// ErrTooManyCrawls comes from opening a new crawl when the limit is reached.
	ErrTooManyCrawls = errors.New("too many crawls")
	// ErrConflict comes from SaveSettings when someone else saved first.
	ErrConflict = errors.New("the live settings were changed by someone else")
	// ErrBadCursor comes from a listing whose cursor no listing gave.
	ErrBadCursor = errors.New("not a cursor of this listing")
)

// A Store holds every crawl. It and its Crawls are safe for concurrent use, and keep no string or
// slice that they are given.
type Store interface {
	// Open returns the named crawl, which it creates if need be.
	Open(ctx context.Context, name string) (Crawl, error)
	// Crawls lists the crawls by name.
	Crawls(ctx context.Context) ([]CrawlInfo, error)
	// Delete forgets a crawl at once, and frees its space soon after. The crawl need not exist.
	Delete(ctx context.Context, name string) error
	// LoadSettings returns the live settings as they were saved; version 0 means never.
	LoadSettings(ctx context.Context) (doc []byte, version uint64, err error)
	// SaveSettings stores doc as version+1, if version is still the current one.
	SaveSettings(ctx context.Context, doc []byte, version uint64) error
	Close() error
}

// CrawlInfo describes a crawl.
type CrawlInfo struct {
	Name       string
	Created    time.Time
	LastActive time.Time // the latest Tally.Active, or Created
}

// A Crawl is one crawl's state. URLs are named by their look-up keys.
type Crawl interface {
	// Lookup fills records[i] with what is known of keys[i], in one round trip at most.
	Lookup(ctx context.Context, keys []string, records []Record) error
	// Write merges a batch, in one round trip at most and with no read for each link.
	Write(ctx context.Context, batch *Batch) error
	// Frontier pages through Queued sightings with no Visit, highest priority first. An empty
	// cursor is the start, and an empty next the end.
	Frontier(ctx context.Context, cursor string, limit int) (records []Record, next string, err error)

	// AddTally adds what one proxy has counted since its last call.
	AddTally(ctx context.Context, tally *Tally) error
	// Stats returns the sums and maxima of all tallies, and the size of each Distinct set.
	Stats(ctx context.Context) (map[string]int64, error)
	// Hosts pages through the figures of each host, by name.
	Hosts(ctx context.Context, cursor string, limit int) (hosts []HostFigures, next string, err error)
	// TopHosts returns the hosts with the most requests; limit is 100 at most.
	TopHosts(ctx context.Context, limit int) ([]HostFigures, error)

	// Spend takes one unit from each quota, or from none. It returns the index of the first
	// quota that is used up, or -1. With dryRun it only answers.
	Spend(ctx context.Context, quotas []Quota, dryRun bool) (exhausted int, err error)
	// Acquire takes a turn if the pace allows one now. If not, release is nil and wait says when to
	// ask again. Release, called once, ends the turn and holds further turns back for pause.
	Acquire(ctx context.Context, pace Pace) (release func(pause time.Duration), wait time.Duration, err error)
}

// A Kind says how a URL was reached.
type Kind uint8

// The kinds. Their numbers are stored.
const (
	Start Kind = iota
	Link
	Embed
	Redirect
	Refresh
)

// A Sighting is one way to reach a URL. Of several, a crawl keeps the best: the first that is
// least by Barred, Depth, not Exempt, Hops, Embeds, Redirects and not Queued, in that order.
type Sighting struct {
	Key            string
	Referrer       string // for a Redirect, the Referer that the redirected request had
	Notes          string // the policy's own; nearly always empty
	Depth          int32
	Priority       int32
	Kind           Kind
	Redirects      uint8 // since the last link
	Embeds         uint8 // since the last link
	Hops           uint8 // links followed off site
	ReferrerPolicy uint8
	Barred         bool // dropped for a reason that another sighting may not share
	Exempt         bool // a start URL, or one's redirect
	NoFollow       bool
	Queued         bool // allowed, so it belongs in the frontier until it is visited
}

// A Visit is what fetching a URL showed. The latest replaces the others.
type Visit struct {
	Stamp          uint64 // stands for the settings and depth under which its links were recorded
	Content        uint8  // the policy's code for what it was; 0 means no visit
	ReferrerPolicy uint8
}

// A Record is all that is known of a URL.
type Record struct {
	Sighting
	Parent string // the Batch.Page of the sighting
	Chain  uint32 // the Batch.Chain of the sighting
	Visit  Visit
	Seen   bool // false if there is no sighting
}

// A Batch is what one response, or one refusal, taught.
type Batch struct {
	// Self, if not nil, is a sighting of the fetched URL that no page announced, and SelfParent
	// is where it came from.
	Self       *Sighting
	SelfParent string
	// Visit, unless it is zero, belongs to Key.
	Key   string
	Visit Visit
	// Links were found on Page, which is a URL and not a key. If there are any, Write returns only
	// when killing the process cannot lose the batch. A key may repeat.
	Page  string
	Links []Sighting
	// Chain stands for the settings under which the sightings were judged.
	Chain uint32
}

// A Tally is a change to a crawl's counters.
type Tally struct {
	Active   time.Time           // when the crawl last had a request; may be zero
	Sums     map[string]int64    // added
	Maxima   map[string]int64    // kept if greater
	Distinct map[string][]string // members of sets whose size is a stat
	Hosts    []HostFigures       // added, but for MaxDepth
}

// HostFigures counts the traffic of one host.
type HostFigures struct {
	Host     string `json:"host"`
	Requests int64  `json:"requests"`
	Blocked  int64  `json:"blocked"`
	Errors   int64  `json:"errors"`
	Bytes    int64  `json:"bytes"`
	MaxDepth int64  `json:"max_depth"`
}

// A Quota is a named allowance that all proxies of a crawl share exactly.
type Quota struct {
	Name  string
	Limit int64
	// Member, if not empty, pays once: asking again for a member that has paid is free.
	Member string
}

// A Pace limits how often, and how many at once, turns of one name are taken by all proxies.
type Pace struct {
	Name       string
	Interval   time.Duration // least time between the starts of two turns
	Concurrent int           // 0 means any number
}
