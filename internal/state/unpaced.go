package state

import (
	"context"
	"time"
)

// Unpaced returns store with every turn given at once. It is for recorded traffic, where there is no
// origin to be polite to.
func Unpaced(store Store) Store { return unpacedStore{store} }

type unpacedStore struct{ Store }

func (s unpacedStore) Open(ctx context.Context, name string) (Crawl, error) {
	crawl, err := s.Store.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	return unpacedCrawl{crawl}, nil
}

type unpacedCrawl struct{ Crawl }

func (unpacedCrawl) Acquire(context.Context, Pace) (release func(time.Duration), wait time.Duration, err error) {
	return func(time.Duration) {}, 0, nil
}
