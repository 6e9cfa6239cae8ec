package builtin

import (
	"github.com/spidergate/spidergate/policy"
)

// A tallied verdict is counted under its middleware's name, and under its own.
type tallied struct {
	verdict  *policy.Verdict
	all, own *policy.Counter
}

func tally(c *policy.Crawler, stat, name, remedy string, reason func(*policy.Request) string) *tallied {
	return &tallied{&policy.Verdict{Reason: reason, Remedy: remedy}, c.Stats.Counter(stat), c.Stats.Counter(stat + "/" + name)}
}

func (t *tallied) drop(req *policy.Request) error {
	t.all.Inc(req)
	t.own.Inc(req)
	return t.verdict
}
