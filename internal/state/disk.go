package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/gofrs/flock"
)

const (
	formatFile = "FORMAT"
	formatLine = "spidergate crawl state, format %d\n"
	// upkeepInterval bounds how long a write stays off the disk, and a cured fault is reported.
	upkeepInterval = time.Second
)

// OpenDisk opens the embedded store in dir, which it creates if need be and has to itself.
func OpenDisk(dir string, o Options) (Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("crawl state: %w", err)
	}
	lock := flock.New(filepath.Join(dir, "LOCK"))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("crawl state: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("another spidergate is using %s; stop it, or give this one its own data_dir", dir)
	}
	store, err := openStore(vfs.Default, dir, o, lock.Unlock)
	if err != nil {
		_ = lock.Unlock()
	}
	return store, err
}

// OpenMemory opens the embedded store on files in memory, which last until it is closed.
func OpenMemory(o Options) (Store, error) {
	return openStore(vfs.NewMem(), "", o, func() error { return nil })
}

type diskStore struct {
	engine
	maxCrawls int
	close     func() error

	mu      sync.Mutex // guards what follows, crawlTable's set of names and the settings
	crawls  map[string]*diskCrawl
	deleted []uint32 // crawls whose space is still to be freed
}

func openStore(disk vfs.FS, dir string, o Options, unlock func() error) (Store, error) {
	o = o.withDefaults()
	s := &diskStore{
		engine:    engine{disk: disk, dir: dir, log: o.Log, cache: newURLCache(o.CacheURLs), keys: newKeyFilter(o.CacheURLs)},
		maxCrawls: o.MaxCrawls,
		crawls:    map[string]*diskCrawl{},
	}
	err := claimFormat(disk, dir)
	if err == nil {
		err = s.start()
	}
	if err != nil {
		return nil, fmt.Errorf("crawl state in %s: %w", dir, err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var background sync.WaitGroup
	background.Go(func() { repeat(ctx, s.maintain) })
	background.Go(func() { repeat(ctx, func() { s.tidy(ctx) }) })
	s.close = sync.OnceValue(func() error {
		cancel()
		background.Wait()
		return errors.Join(s.shutDown(), unlock())
	})
	return s, nil
}

// claimFormat checks the format of a store, or marks a new one, before Pebble touches its files.
func claimFormat(disk vfs.FS, dir string) error {
	name := disk.PathJoin(dir, formatFile)
	file, err := disk.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		if err := writeSynced(disk, name+".new", fmt.Appendf(nil, formatLine, formatVersion)); err != nil {
			return err
		}
		return disk.Rename(name+".new", name)
	}
	if err != nil {
		return err
	}
	defer file.Close()
	var version int
	if _, err := fmt.Fscanf(io.LimitReader(file, 100), formatLine, &version); err != nil {
		return fmt.Errorf("its %s file names no format: %w", formatFile, err)
	}
	if version != formatVersion {
		return fmt.Errorf("it has format %d, and this spidergate reads format %d; upgrade spidergate, or use another data_dir",
			version, formatVersion)
	}
	return nil
}

func repeat(ctx context.Context, chore func()) {
	for tick := time.Tick(upkeepInterval); ; chore() {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
	}
}

// tidy frees the space of deleted crawls, and prunes frontiers. If it fails, Pebble's own
// compactions and the next reader of the frontier do the same work.
func (s *diskStore) tidy(ctx context.Context) {
	s.mu.Lock()
	crawls, deleted := slices.Collect(maps.Values(s.crawls)), s.deleted
	s.deleted = nil
	s.mu.Unlock()
	for _, number := range deleted {
		if ctx.Err() == nil && s.enter() == nil {
			start, end := crawlSpan(number)
			err := s.db.Compact(s.fs.Load().frozen, start, end, false)
			s.leave(&err)
		}
	}
	for _, c := range crawls {
		c.pruneFrontier(ctx)
	}
}

func crawlSpan(number uint32) (start, end []byte) {
	return tableOf(number, 0).key(""), tableOf(number, 0xff).key("")
}

func (s *diskStore) Close() error { return s.close() }

// exclusively runs a call that changes the list of crawls or the settings.
func (s *diskStore) exclusively(call func() error) (err error) {
	if err := s.enter(); err != nil {
		return err
	}
	defer s.leave(&err)
	s.mu.Lock()
	defer s.mu.Unlock()
	return call()
}

func (s *diskStore) Open(_ context.Context, name string) (crawl Crawl, err error) {
	err = s.exclusively(func() error {
		if s.crawls[name] == nil {
			number, created, err := s.findOrCreate(name)
			if err != nil {
				return err
			}
			c := &diskCrawl{engine: &s.engine, name: strings.Clone(name), number: uint32(number), seed: rand.Uint64(), filtered: created}
			s.crawls[c.name] = c
		}
		crawl = s.crawls[name]
		return nil
	})
	return crawl, err
}

func (s *diskStore) findOrCreate(name string) (number int64, created bool, err error) {
	if number, err = s.number(crawlTable.key(name)); number != 0 || err != nil {
		return number, false, err
	}
	count := 0
	if err := s.scan(crawlTable, "", func(_, _ string) bool { count++; return true }); err != nil {
		return 0, false, err
	}
	if count >= s.maxCrawls {
		return 0, false, fmt.Errorf("%w: the limit is %d", ErrTooManyCrawls, s.maxCrawls)
	}
	if number, err = s.number(lastCrawlKey); err != nil {
		return 0, false, err
	}
	number++
	return number, true, s.update(true, func(b *pebble.Batch) error {
		now := time.Now().UnixNano()
		_ = b.Set(lastCrawlKey, encodeNumbers(number), nil)
		return b.Set(crawlTable.key(name), encodeNumbers(number, now, now), nil)
	})
}

func (s *diskStore) Crawls(context.Context) (crawls []CrawlInfo, err error) {
	if err := s.enter(); err != nil {
		return nil, err
	}
	defer s.leave(&err)
	var d decoder
	err = s.scan(crawlTable, "", func(name, value string) bool {
		d.rest = value
		_, created, active := d.varint(), d.varint(), d.varint()
		crawls = append(crawls, CrawlInfo{Name: name, Created: time.Unix(0, created), LastActive: time.Unix(0, active)})
		return true
	})
	return crawls, cmp.Or(err, d.err)
}

func (s *diskStore) Delete(_ context.Context, name string) error {
	return s.exclusively(func() error {
		number, err := s.number(crawlTable.key(name))
		if number == 0 {
			return err
		}
		if c := s.crawls[name]; c != nil {
			c.life.Lock()
			c.deleted = true
			c.life.Unlock()
			delete(s.crawls, name)
		}
		s.deleted = append(s.deleted, uint32(number))
		return s.update(true, func(b *pebble.Batch) error {
			_ = b.Delete(crawlTable.key(name), nil)
			start, end := crawlSpan(uint32(number))
			return b.DeleteRange(start, end, nil)
		})
	})
}

func (s *diskStore) LoadSettings(context.Context) (doc []byte, version uint64, err error) {
	err = s.exclusively(func() error {
		value, err := s.get(settingsKey)
		if value == "" {
			return err
		}
		d := decoder{rest: value}
		version = uint64(d.varint())
		doc = []byte(d.rest)
		return d.err
	})
	return doc, version, err
}

func (s *diskStore) SaveSettings(_ context.Context, doc []byte, version uint64) error {
	return s.exclusively(func() error {
		return s.update(true, func(b *pebble.Batch) error {
			current, err := s.number(settingsKey)
			if err != nil || uint64(current) != version {
				return cmp.Or(err, ErrConflict)
			}
			return b.Set(settingsKey, append(encodeNumbers(current+1), doc...), nil)
		})
	})
}
