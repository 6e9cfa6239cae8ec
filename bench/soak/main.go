// Soak puts a spidergate binary under sustained and extreme load, all on loopback, and exits with 1
// if it misses a target. It reads /proc, so it needs Linux.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

type scenario struct {
	name string
	run  func(*trial) error
}

var scenarios = []scenario{{"mixed", mixed}, {"tunnels", tunnels}, {"tunnels-h2", tunnelsHTTP2}, {"pages", pages}, {"bombs", bombs},
	{"download", download}, {"linear", linear}, {"sigterm", sigterm}}

// A trial is one scenario's run, with a proxy and origins of its own.
type trial struct {
	ctx    context.Context
	name   string
	scale  float64
	origin *origin
	proxy  *proxy
	missed bool
}

func (t *trial) scaled(n int) int { return max(1, int(float64(n)*t.scale)) }

// report prints a figure, and whether it meets its target.
func (t *trial) report(met bool, format string, args ...any) {
	verdict := "ok"
	if !met {
		verdict, t.missed = "MISS", true
	}
	fmt.Printf("%-4s  %-10s  %s\n", verdict, t.name, fmt.Sprintf(format, args...))
}

func main() {
	var names []string
	for _, s := range scenarios {
		names = append(names, s.name)
	}
	binary := flag.String("spidergate", "", "path of the binary to test")
	only := flag.String("only", strings.Join(names, ","), "scenarios to run")
	scale := flag.Float64("scale", 1, "multiplies the number of requests, tunnels, pages, bombs and downloaded bytes")
	limit := flag.Duration("limit", 30*time.Minute, "time after which a scenario is a miss")
	flag.Parse()
	chosen := strings.Split(*only, ",")
	if *binary == "" || *scale <= 0 || slices.ContainsFunc(chosen, func(name string) bool { return !slices.Contains(names, name) }) {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	missed := false
	for _, s := range scenarios {
		if slices.Contains(chosen, s.name) {
			t := &trial{name: s.name, scale: *scale}
			if err := t.run(ctx, *binary, *limit, s.run); err != nil {
				t.report(false, "%v", err)
			}
			missed = missed || t.missed
		}
	}
	if stop(); missed {
		os.Exit(1)
	}
}

func (t *trial) run(ctx context.Context, binary string, limit time.Duration, scenario func(*trial) error) (err error) {
	dir, err := os.MkdirTemp("", "spidergate-soak")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	t.ctx = ctx
	if t.origin, err = startOrigin(); err != nil {
		return err
	}
	defer t.origin.close()
	if t.proxy, err = startProxy(ctx, binary, dir, t.origin); err != nil {
		return err
	}
	return errors.Join(scenario(t), ctx.Err(), t.proxy.stop())
}
