// Package e2e tests the built binary with real clients and local sites.
package e2e

import (
	"testing"

	"github.com/spidergate/spidergate/e2e/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
