package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// paceCollector sets the garbage collector's pace after each collection, unless GOGC does. No one
// percentage serves: with a few megabytes live, Go's default collects all the time, and with the page
// budget full, it would double the process.
func paceCollector() {
	const leastHeadroom, leastPercent, mostPercent = 10 << 20, 25, 400
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent := 100 * leastHeadroom / max(live[0].Value.Uint64(), 1)
	debug.SetGCPercent(int(min(percent+leastPercent, mostPercent)))
	runtime.AddCleanup(new([64]byte), func(struct{}) { paceCollector() }, struct{}{})
}
