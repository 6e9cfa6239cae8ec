package policy

import (
	"encoding/json"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/spidergate/spidergate/internal/urls"
)

// Domains is a set of domains, each of which covers its subdomains. Case, a trailing dot, Unicode
// and a leading "." or "*." make no difference; host:port means that port; an IP address matches
// only itself; a URL is taken for its host; and "*" covers everything.
type Domains struct {
	written []string
	byHost  map[string][]domainEntry
	all     bool
	// lengths are those of the entries, ascending. Most hosts are off site, and so need no look-up.
	lengths []int
}

type domainEntry struct {
	host        string
	port, index int
}

// DomainList declares a setting that is a list of domains, empty by default.
func DomainList(name, help string) *Setting[Domains] {
	return &Setting[Domains]{Name: name, Default: Domains{written: []string{}}, Help: help, Parse: parseDomains}
}

func parseDomains(value any) (Domains, error) {
	written, err := parseList(value, ParseString)
	if err != nil {
		return Domains{}, err
	}
	var domains Domains
	for _, text := range written {
		if text == "*" {
			domains.all = true
		} else if _, err := domains.add(text, 0); err != nil {
			return Domains{}, err
		}
	}
	domains.written = written
	return domains, nil
}

// The URL Standard lets a host hold "*" or ",", but in a setting either is a slip.
var plainHost = regexp.MustCompile(`^[a-z0-9_:-]+(\.[a-z0-9_:-]+)*$`)

func (d *Domains) add(text string, index int) (domainEntry, error) {
	entry, name := domainEntry{index: index}, strings.TrimSpace(text)
	var err error
	if strings.Contains(name, "://") {
		var u URL
		if u, err = urls.Parse(name); err == nil {
			name = u.Host()
		}
	}
	if err == nil {
		entry.host, entry.port, err = urls.ParseHost(strings.TrimPrefix(strings.TrimPrefix(name, "*."), "."))
	}
	if err != nil || !plainHost.MatchString(entry.host) {
		return entry, fmt.Errorf("got %q, want a domain such as example.com", text)
	}
	if at, found := slices.BinarySearch(d.lengths, len(entry.host)); !found {
		d.lengths = slices.Insert(d.lengths, at, len(entry.host))
	}
	if d.byHost == nil {
		d.byHost = map[string][]domainEntry{}
	}
	if others := d.byHost[entry.host]; entry.port == 0 {
		d.byHost[entry.host] = append(others, entry)
	} else {
		d.byHost[entry.host] = append([]domainEntry{entry}, others...)
	}
	return entry, nil
}

// IsEmpty reports whether the set has no entry.
func (d *Domains) IsEmpty() bool { return !d.all && len(d.byHost) == 0 }

// Covers reports whether an entry covers the URL's host and port.
func (d *Domains) Covers(u URL) bool {
	for range d.covering(u.Host(), u.Port()) {
		return true
	}
	return d.all
}

// covering yields the index of each entry that covers host, the most specific first. Addresses need
// no case of their own: no tail of one is a valid entry.
func (d *Domains) covering(host string, port int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for _, length := range slices.Backward(d.lengths) {
			at := len(host) - length
			if at < 0 || at > 0 && host[at-1] != '.' {
				continue
			}
			for _, entry := range d.byHost[host[at:]] {
				if (entry.port == 0 || entry.port == port) && !yield(entry.index) {
					return
				}
			}
		}
	}
}

// String lists the first few entries.
func (d Domains) String() string {
	const shown = 5
	if len(d.written) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(d.written[:shown], ", "), len(d.written)-shown)
	}
	return strings.Join(d.written, ", ")
}

// MarshalJSON gives the entries as they were written.
func (d Domains) MarshalJSON() ([]byte, error) { return json.Marshal(d.written) }
