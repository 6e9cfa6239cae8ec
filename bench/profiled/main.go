// Command profiled is spidergate with a profiler. On SIGTERM it writes cpu.pprof and mutex.pprof to
// the folder that it stands in.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"

	"github.com/spidergate/spidergate/cli"
)

func main() {
	dir := filepath.Dir(os.Args[0])
	cpu, cpuErr := os.Create(filepath.Join(dir, "cpu.pprof"))
	mutex, mutexErr := os.Create(filepath.Join(dir, "mutex.pprof"))
	if err := errors.Join(cpuErr, mutexErr); err != nil {
		log.Fatal(err)
	}
	runtime.SetMutexProfileFraction(1)
	if err := pprof.StartCPUProfile(cpu); err != nil {
		log.Fatal(err)
	}
	cli.Main()
	pprof.StopCPUProfile()
	if err := errors.Join(pprof.Lookup("mutex").WriteTo(mutex, 0), cpu.Close(), mutex.Close()); err != nil {
		log.Fatal(err)
	}
}
