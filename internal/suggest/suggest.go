// Package suggest names what a user probably meant.
package suggest

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Unknown returns an error such as "unknown setting; did you mean DEPTH_LIMIT?".
func Unknown(kind, name string, valid iter.Seq[string]) error {
	const longestName = 100 // the comparison is quadratic, and name may come from the network
	name = strings.ToLower(name[:min(len(name), longestName)])
	nearest, least := "", 0
	for _, candidate := range slices.Sorted(valid) {
		if distance := levenshtein.ComputeDistance(name, strings.ToLower(candidate)); nearest == "" || distance < least {
			nearest, least = candidate, distance
		}
	}
	return fmt.Errorf("unknown %s; did you mean %s?", kind, nearest)
}
