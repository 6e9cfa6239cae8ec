package cli

import (
	"testing"
	"time"
)

func TestHeadroomFollowsTheRateOfGarbage(t *testing.T) {
	for name, c := range map[string]struct {
		last   float64
		lasted time.Duration
		want   float64
	}{
		"idle":        {mostHeadroom, time.Minute, leastHeadroom},
		"steady":      {20 << 20, time.Second, 20 << 20},
		"busier":      {leastHeadroom, time.Second / 2, 2 * leastHeadroom},
		"flat out":    {leastHeadroom, time.Millisecond, mostHeadroom},
		"coarse time": {leastHeadroom, 0, mostHeadroom},
	} {
		if got := nextHeadroom(c.last, c.lasted); got != c.want {
			t.Errorf("%s: got %.0f, want %.0f", name, got, c.want)
		}
	}
}
