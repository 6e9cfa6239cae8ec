package state

import (
	"cmp"
	"context"

	"github.com/zeebo/xxh3"
)

func (c *diskCrawl) hash(url string) uint64 { return xxh3.HashStringSeed(url, c.seed) }

// folderHash is the cache's key for a folder's bundle.
func (c *diskCrawl) folderHash(folder string) uint64 { return xxh3.HashStringSeed(folder, ^c.seed) }

func (c *diskCrawl) Lookup(_ context.Context, keys []string, records []Record) (err error) {
	if err := c.enter(); err != nil {
		return err
	}
	defer c.leave(&err)
	for i, key := range keys {
		value, err := c.cachedValue(key)
		if err := cmp.Or(err, decodeRecord(key, value, &records[i])); err != nil {
			return err
		}
	}
	return nil
}

func (c *diskCrawl) cachedValue(url string) (string, error) {
	cache, hash := c.engine.cache, c.hash(url)
	if c.engine.scribe.isPending(hash) {
		if err := c.engine.scribe.catchUp(); err != nil {
			return "", err
		}
	}
	cached, version, ok := cache.record(hash)
	if ok {
		return cached.value, nil
	}
	value, err := c.get(urlTable, url, hash)
	if err != nil {
		return "", err
	}
	folder, name := splitFolder(url)
	bundle, err := c.cachedBundle(folder)
	if err != nil {
		return "", err
	}
	if value, err = withBundle(value, bundle, name); value != "" && err == nil {
		cache.remember(hash, version, cachedRecord{value, c.engine.scribe.begun.Load()})
	}
	return value, err
}

// cachedBundle also remembers that a folder has no bundle, where the filter cannot tell.
func (c *diskCrawl) cachedBundle(folder string) (string, error) {
	hash := c.folderHash(folder)
	if c.lacks(hash) {
		return "", nil
	}
	cached, version, ok := c.engine.cache.record(hash)
	if ok {
		return cached.value, nil
	}
	bundle, err := c.get(bundleTable, folder, hash)
	if err == nil {
		c.engine.cache.remember(hash, version, cachedRecord{value: bundle})
	}
	return bundle, err
}

func (c *diskCrawl) bundle(folder string) (string, error) {
	return c.get(bundleTable, folder, c.folderHash(folder))
}

// get returns the value of a URL or folder with the given hash, or "".
func (c *diskCrawl) get(letter byte, name string, hash uint64) (string, error) {
	if c.lacks(hash) {
		return "", nil
	}
	return c.engine.get(c.table(letter).key(name))
}

func (c *diskCrawl) lacks(hash uint64) bool { return c.filtered && !c.engine.keys.mayHave(hash) }

// withBundle returns a URL's value with the best claim of its own and those in its folder's bundle.
func withBundle(value, bundle, name string) (string, error) {
	err := unpack(bundle, func(bundled []byte, claim string) {
		if string(bundled) != name {
			return
		}
		if visit, best := splitValue(value); beats(claim, best) {
			value = visit + claim
		}
	})
	return value, err
}

func splitValue(value string) (visit, claim string) {
	if len(value) < visitSize {
		return noVisit, ""
	}
	return value[:visitSize], value[visitSize:]
}

func decodeRecord(key, value string, r *Record) (err error) {
	*r = Record{}
	visit, claim := splitValue(value)
	if r.Visit, err = decodeVisit(visit); claim == "" || err != nil {
		return err
	}
	r.Key = key
	return decodeSighting(claim, r)
}
