// Package builtin holds the middlewares that ship with spidergate, one a file. They use nothing but
// the public API.
package builtin

import "github.com/spidergate/spidergate/policy"

// All returns the built-in middlewares.
func All() []policy.Definition {
	return []policy.Definition{
		Budget,
		Throttle,
		HTTPError,
		Traps,
		Robots,
		Rules,
		Offsite,
		Referer,
		URLLength,
		Depth,
	}
}
