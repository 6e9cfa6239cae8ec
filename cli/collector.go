package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	leastHeadroom, mostHeadroom = 10 << 20, 32 << 20
	leastPercent, mostPercent   = 25, 400
)

// paceCollector sets the garbage collector's pace after each collection, unless GOGC does. No one
// percentage serves: with a few megabytes live, Go's default collects all the time, and with the page
// budget full, it would double the process.
func paceCollector() {
	if os.Getenv("GOGC") == "" {
		setHeadroom(leastHeadroom)
	}
}

// setHeadroom lets the heap grow by so much, besides leastPercent, before the next collection.
func setHeadroom(headroom float64) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent := 100 * headroom / max(float64(live[0].Value.Uint64()), 1)
	debug.SetGCPercent(int(min(percent+leastPercent, mostPercent)))
	runtime.AddCleanup(new([64]byte), func(set time.Time) { setHeadroom(nextHeadroom(headroom, time.Since(set))) }, time.Now())
}

// nextHeadroom aims at one collection a second, so that only a busy proxy trades memory for speed.
func nextHeadroom(last float64, lasted time.Duration) float64 {
	return min(max(last/lasted.Seconds(), leastHeadroom), mostHeadroom)
}
