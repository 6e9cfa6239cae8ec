package policy

import (
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

const progressInterval = 10 * time.Second

// progress sums up what is too common for a log line each, such as dropped links.
type progress struct {
	mu       sync.Mutex
	requests int64
	dropped  map[string]int64
}

func (p *progress) add(sums map[string]int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests += sums[statRequests]
	for name, n := range sums {
		if middleware, ok := strings.CutPrefix(name, StatDropped); ok {
			if p.dropped == nil {
				p.dropped = map[string]int64{}
			}
			p.dropped[middleware] += n
		}
	}
}

// report logs what has happened since the last report, if anything has.
func (p *progress) report(log *slog.Logger) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.requests == 0 && p.dropped == nil {
		return
	}
	var dropped []slog.Attr
	for _, middleware := range slices.Sorted(maps.Keys(p.dropped)) {
		dropped = append(dropped, slog.Int64(middleware, p.dropped[middleware]))
	}
	log.Info("progress", "requests", p.requests, slog.GroupAttrs("links_dropped", dropped...))
	p.requests, p.dropped = 0, nil
}
