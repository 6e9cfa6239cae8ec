package builtin

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spidergate/spidergate/policy"
)

var (
	trapsEnabled  = policy.Bool("TRAPS_ENABLED", false, "Drop links into endless URL spaces: loops, calendars, facets and session ids.")
	trapsRepeats  = policy.Int("TRAPS_MAX_REPEATS", 3, 0, 1000, "The most segments of a path that may repeat an earlier one.")
	trapsSegments = policy.Int("TRAPS_MAX_SEGMENTS", 20, 1, 1000, "The most segments in a path.")
	trapsVariants = policy.Int("TRAPS_MAX_VARIANTS", 500, 1, 100_000, "The most variants of a path, by query or by date, that its other variants may lead to.")
	trapsSessions = policy.Int("TRAPS_MAX_SESSIONS", 5, 1, 100_000, "The most session ids under which one URL is followed.")
	trapsDepth    = policy.Count("TRAPS_MAX_DEPTH", 500, "The depth at which a chain of links is taken to be endless; 0 is none.")
)

// Traps drops the links by which a site makes up new URLs for ever. It goes by what a link is to the
// page that has it, so a listing may lead to any number of items.
var Traps = policy.Definition{
	Name:     "traps",
	Priority: 350,
	Settings: []policy.AnySetting{trapsEnabled, trapsRepeats, trapsSegments, trapsVariants, trapsSessions, trapsDepth},
	New:      newTraps,
}

type traps struct {
	maxRepeats, maxSegments, maxVariants, maxSessions, maxDepth int
	repeats, segments, variants, sessions, depth                *tallied
	families                                                    *families
}

func newTraps(c *policy.Crawler) (policy.Middleware, error) {
	if !trapsEnabled.Get(c) {
		return nil, policy.ErrNotConfigured
	}
	m := &traps{families: policy.Keep(c, "traps/families", newFamilies)}
	limit := func(setting *policy.Setting[int], name, finding string) (int, *tallied) {
		value := setting.Get(c)
		reason := fmt.Sprintf("%s, and %s is %d", finding, setting.Name, value)
		return value, tally(c, "traps/filtered", name, "raise "+setting.Name+", for this host or for all",
			func(*policy.Request) string { return reason })
	}
	m.maxRepeats, m.repeats = limit(trapsRepeats, "repeats", "the path repeats too many segments")
	m.maxSegments, m.segments = limit(trapsSegments, "segments", "the path has too many segments")
	m.maxVariants, m.variants = limit(trapsVariants, "variants", "this path keeps leading to new variants of itself")
	m.maxSessions, m.sessions = limit(trapsSessions, "sessions", "this URL keeps coming with new session ids")
	m.maxDepth, m.depth = limit(trapsDepth, "depth", "the chain of links that led here shows no end")
	m.depth.verdict.Cause = policy.CauseDepth
	return m, nil
}

func (m *traps) Judge(req *policy.Request) error {
	if req.Kind != policy.Link {
		return nil
	}
	path, query := keyParts(&req.URL)
	segments := strings.TrimSuffix(path[1:], "/")
	switch n := strings.Count(segments, "/") + 1; {
	case n > m.maxSegments:
		return m.segments.drop(req)
	case n-1 > m.maxRepeats && countRepeats(segments) > m.maxRepeats:
		return m.repeats.drop(req)
	case m.maxDepth > 0 && req.Depth > m.maxDepth:
		return m.depth.drop(req)
	}
	if family := sessionFamily(req, path, query); family != "" && !m.families.admit(family, req, m.maxSessions) {
		req.Settle()
		return m.sessions.drop(req)
	}
	if family := variantFamily(req, path, query); family != "" && !m.families.admit(family, req, m.maxVariants) {
		req.Settle()
		return m.variants.drop(req)
	}
	return nil
}

// countRepeats counts the segments that an earlier one equals. Counting each name by itself would let
// a loop with several links run through all their permutations.
func countRepeats(path string) (repeats int) {
	earlier := make([]string, 0, 24)
	for segment := range strings.SplitSeq(path, "/") {
		if slices.Contains(earlier, segment) {
			repeats++
		} else {
			earlier = append(earlier, segment)
		}
	}
	return repeats
}
