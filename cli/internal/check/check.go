// Package check works out what a policy would do to a recorded crawl.
//
// It crawls the recording breadth-first from its start requests, through the proxy's own pipeline. A
// recorded request is sent only once a page that the policy delivered leads to it. Sent regardless,
// the children of a refused page would pass as start requests.
package check

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"

	"github.com/spidergate/spidergate/internal/report"
	"github.com/spidergate/spidergate/internal/traffic"
	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/proxy"
)

// The store behind the cache is in memory too, so a larger one would only hold URLs twice.
const cacheURLs = 100_000

// Options say how to judge.
type Options struct {
	Policy   policy.Config
	Limits   proxy.Limits
	MaxLinks int
	// Crawl, if not empty, takes the place of the crawls that the recording names.
	Crawl string
	// Items and Log may be nil.
	Items io.Writer
	Log   *slog.Logger
}

// Run reports on every request and link of the archive.
func Run(ctx context.Context, archive *traffic.Archive, o Options) (*report.Report, error) {
	crawls, err := readCrawls(archive, o.Crawl)
	if err != nil {
		return nil, err
	}
	var rows []*report.Row
	for _, name := range slices.Sorted(maps.Keys(crawls)) {
		if err := policy.CheckCrawlName(name); err != nil {
			return nil, fmt.Errorf("the recording has a %w", err)
		}
		err := withPlayer(ctx, archive, policy.Config{}, Options{Limits: o.Limits, MaxLinks: o.MaxLinks}, func(neutral *player) error {
			return crawls[name].trace(ctx, neutral)
		})
		if err != nil {
			return nil, err
		}
		err = withPlayer(ctx, archive, o.Policy, o, func(p *player) error {
			w := newWalk(crawls[name], p)
			err := w.run(ctx)
			rows = append(rows, w.rows...)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return report.New(rows), nil
}

func withPlayer(ctx context.Context, archive *traffic.Archive, config policy.Config, o Options, use func(*player) error) error {
	p, err := newPlayer(ctx, archive, config, o)
	if err != nil {
		return err
	}
	if err := use(p); err != nil {
		_ = p.close() // the first error is the one that matters
		return err
	}
	return p.close()
}
