// Package script runs middlewares written in Starlark.
package script

import (
	"errors"

	"github.com/spidergate/spidergate/policy"
)

// Load reads the script at path, as the middleware of that name.
func Load(_, _ string) (policy.Definition, error) {
	return policy.Definition{}, errors.New("this build runs no scripts")
}
