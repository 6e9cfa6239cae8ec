package state

import (
	"cmp"
	"errors"
	"log/slog"
)

// maxTopHosts is the greatest limit that TopHosts honours.
const maxTopHosts = 100

var errClosed = errors.New("the crawl state is closed")

// Options tunes a Store. The zero value gives the defaults.
type Options struct {
	CacheURLs int          // most URLs held in memory, over all crawls; default 1,000,000
	MaxCrawls int          // default 1,000
	Log       *slog.Logger // hears of faults and recoveries; default none
}

func (o Options) withDefaults() Options {
	return Options{
		CacheURLs: cmp.Or(max(o.CacheURLs, 0), 1_000_000),
		MaxCrawls: cmp.Or(max(o.MaxCrawls, 0), 1000),
		Log:       cmp.Or(o.Log, slog.New(slog.DiscardHandler)),
	}
}
