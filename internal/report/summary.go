package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

// deepest is the depth with which all greater ones are counted.
const deepest = 20

// A Summary counts the outcomes of a crawl. The zero value is ready for use.
type Summary struct {
	Outcomes map[Outcome]int `json:"outcomes"`
	// Rules has the outcomes that each rule caused.
	Rules map[string]map[Outcome]int `json:"rules"`
	// Depths has the number fetched at each depth.
	Depths []int `json:"fetched_by_depth"`
	// Unenforced counts the blocks that ENFORCE turned off.
	Unenforced int `json:"unenforced,omitzero"`
}

// Add counts one row.
func (s *Summary) Add(row *Row) {
	if s.Outcomes == nil {
		s.Outcomes, s.Rules = map[Outcome]int{}, map[string]map[Outcome]int{}
	}
	s.Outcomes[row.Outcome]++
	if row.BlockedBy != "" {
		if s.Rules[row.BlockedBy] == nil {
			s.Rules[row.BlockedBy] = map[Outcome]int{}
		}
		s.Rules[row.BlockedBy][row.Outcome]++
	}
	if row.Unenforced {
		s.Unenforced++
	}
	if row.Outcome == Fetched {
		depth := min(max(row.Depth, 0), deepest)
		for len(s.Depths) <= depth {
			s.Depths = append(s.Depths, 0)
		}
		s.Depths[depth]++
	}
}

// Line returns the totals, such as "12 fetched, 1 refused, 30 links dropped".
func (s *Summary) Line() string {
	if s.Outcomes[Fetched] == 0 {
		return strings.TrimSuffix("0 fetched, "+list(s.Outcomes), ", ")
	}
	return list(s.Outcomes)
}

func list(counts map[Outcome]int) string {
	var parts []string
	for _, outcome := range outcomes {
		switch n := counts[outcome]; {
		case n == 0:
		case outcome != Dropped && outcome != Missing:
			parts = append(parts, fmt.Sprintf("%d %s", n, outcome))
		case n == 1:
			parts = append(parts, fmt.Sprintf("1 link %s", outcome))
		default:
			parts = append(parts, fmt.Sprintf("%d links %s", n, outcome))
		}
	}
	return strings.Join(parts, ", ")
}

// Write prints the totals, the blocks by rule and a histogram of depths.
func (s *Summary) Write(out io.Writer) error {
	const widestBar = 30
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, s.Line())
	if len(s.Rules) > 0 {
		fmt.Fprintln(w, "\nBlocked by rule")
	}
	for _, rule := range slices.Sorted(maps.Keys(s.Rules)) {
		fmt.Fprintf(w, "  %s\t%s\n", rule, list(s.Rules[rule]))
	}
	if s.Unenforced > 0 {
		fmt.Fprintf(w, "  ENFORCE is false, so %d of these were only counted\n", s.Unenforced)
	}
	if len(s.Depths) > 0 {
		fmt.Fprintln(w, "\nFetched by depth")
	}
	for depth, n := range s.Depths {
		label, most := fmt.Sprint(depth), cmp.Or(slices.Max(s.Depths), 1)
		if depth == deepest {
			label += "+"
		}
		fmt.Fprintf(w, "  %s\t%d\t%s\n", label, n, strings.Repeat("#", (n*widestBar+most-1)/most))
	}
	return w.Flush()
}
