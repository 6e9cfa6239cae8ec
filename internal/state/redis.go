package state

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// fleetPrefix starts the keys that belong to no one crawl: format, crawls and settings.
const fleetPrefix = "spidergate:{fleet}:"

// redisCrawlKeys is every key of a crawl. None expires, so the volatile-* policies evict none.
var redisCrawlKeys = []string{
	"head", "sightings", "visits", "frontier", "stats", "members", "hosts", "host-names", "top-hosts",
	"quotas", "payers", "paces",
}

var (
	formatScript       = storeScript("format", "format")
	registerScript     = storeScript("register", "crawls")
	unregisterScript   = storeScript("unregister", "crawls")
	createScript       = storeScript("create", "head")
	saveSettingsScript = storeScript("save_settings", "settings").atMostOnce()

	evictionPolicy = regexp.MustCompile(`maxmemory_policy:(\S+)`)
)

// redisCrawlPrefix puts a crawl's keys under one hash tag, which its name cannot break out of.
func redisCrawlPrefix(name string) string {
	return "spidergate:{crawl:" + url.QueryEscape(name) + "}:"
}

type redisStore struct {
	client    *redisClient
	maxCrawls int
	lease     time.Duration
	// sent holds ranks that Redis is known to match or beat.
	sent rankTable
}

// OpenRedis returns a Store in Redis or Valkey, which any number of proxies may share. The URL is
// one of these, with rediss for TLS:
//
//	redis://[USER:PASSWORD@]HOST[:PORT][/DB]
//	redis+sentinel://[USER:PASSWORD@]HOST[:PORT],.../MASTER[/DB]
//	redis+cluster://[USER:PASSWORD@]HOST[:PORT],...
//
// Its parameters are ca_file, sentinel_username and sentinel_password.
func OpenRedis(ctx context.Context, url string, o Options) (Store, error) {
	o = o.withDefaults()
	options, err := parseRedisURL(url)
	if err != nil {
		return nil, fmt.Errorf("bad Redis URL: %w", err)
	}
	s := &redisStore{client: newRedisClient(options, o.Log), maxCrawls: o.MaxCrawls, lease: redisLease, sent: newRankTable(o.CacheURLs)}
	if err = s.checkFormat(ctx); err == nil {
		err = s.checkEviction(ctx)
	}
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

func (s *redisStore) checkFormat(ctx context.Context) error {
	format, err := s.client.evalOne(ctx, formatScript, fleetPrefix, formatVersion).Text()
	if err == nil && format != strconv.Itoa(formatVersion) {
		return fmt.Errorf("%s holds crawl state of format %.20s, and this spidergate reads format %d; upgrade it, or use another database",
			s.client.name, format, formatVersion)
	}
	return err
}

// checkEviction refuses a server that would drop crawls when it is full. It asks INFO because
// hosted services disable CONFIG.
func (s *redisStore) checkEviction(ctx context.Context) error {
	var refusal error
	var refuse sync.Once
	check := func(ctx context.Context, node *redis.Client) error {
		info, err := node.Info(ctx, "memory").Result()
		switch policy := evictionPolicy.FindStringSubmatch(info); {
		case policy == nil:
			s.client.log.Warn("cannot read Redis's maxmemory-policy; make sure that it is noeviction, or crawls will forget URLs",
				"server", node.Options().Addr, "error", err)
		case strings.HasPrefix(policy[1], "allkeys"):
			refuse.Do(func() {
				refusal = fmt.Errorf("%s has maxmemory-policy %s, under which crawls would forget URLs; set it to noeviction",
					s.client.name, policy[1])
			})
		}
		return nil
	}
	err := s.client.within(ctx, redisTimeout, func(ctx context.Context) error {
		return eachRedisMaster(ctx, s.client.UniversalClient, check)
	})
	return cmp.Or(err, refusal)
}

// Open cannot list and make a crawl in one step, since in a cluster the two are on different
// nodes. It lists first, to keep the limit. After making the crawl it renews the listing's ticket,
// so that a Delete under way cannot leave the new crawl unlisted.
func (s *redisStore) Open(ctx context.Context, name string) (Crawl, error) {
	if err := s.checkFormat(ctx); err != nil {
		return nil, err
	}
	now, fresh, prefix := time.Now().UnixNano(), rand.Text(), redisCrawlPrefix(name)
	if err := s.register(ctx, name, false); err != nil {
		return nil, err
	}
	generation, err := s.client.evalOne(ctx, createScript, prefix, fresh, now).Text()
	if generation == fresh {
		if err = s.register(ctx, name, true); errors.Is(err, ErrTooManyCrawls) {
			err = cmp.Or(s.unlink(ctx, name), err)
		}
	}
	if err != nil {
		return nil, err
	}
	return &redisCrawl{store: s, prefix: prefix, generation: generation}, nil
}

// register lists a crawl, with the time as its ticket.
func (s *redisStore) register(ctx context.Context, name string, renew bool) error {
	listed, err := s.client.evalOne(ctx, registerScript, fleetPrefix, name, time.Now().UnixNano(), s.maxCrawls, renew).Bool()
	if err == nil && !listed {
		return fmt.Errorf("%w: the limit is %d; delete one", ErrTooManyCrawls, s.maxCrawls)
	}
	return err
}

func (s *redisStore) Delete(ctx context.Context, name string) error {
	ticket, err := s.fields(ctx, fleetPrefix+"crawls", name)
	if err != nil {
		return err
	}
	if err := s.unlink(ctx, name); err != nil {
		return err
	}
	return s.client.evalOne(ctx, unregisterScript, fleetPrefix, name, ticket[0]).Err()
}

// unlink drops a crawl's keys at once. Redis frees their memory on another thread.
func (s *redisStore) unlink(ctx context.Context, name string) error {
	var keys []string
	for _, key := range redisCrawlKeys {
		keys = append(keys, redisCrawlPrefix(name)+key)
	}
	return s.client.within(ctx, redisTimeout, func(ctx context.Context) error {
		return s.client.Unlink(ctx, keys...).Err()
	})
}

func (s *redisStore) Crawls(ctx context.Context) ([]CrawlInfo, error) {
	var tickets map[string]string
	heads := map[string]*redis.SliceCmd{}
	err := s.client.within(ctx, redisTimeout, func(ctx context.Context) (err error) {
		if tickets, err = s.client.HGetAll(ctx, fleetPrefix+"crawls").Result(); err != nil {
			return err
		}
		pipe := s.client.Pipeline()
		for name := range tickets {
			heads[name] = pipe.HMGet(ctx, redisCrawlPrefix(name)+"head", "created", "active")
		}
		_, err = pipe.Exec(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	var crawls []CrawlInfo
	for _, name := range slices.Sorted(maps.Keys(tickets)) {
		// A proxy that died in Open or Delete leaves a listing with no head, which must expire too.
		head := replyTexts(heads[name].Val())
		createdText := cmp.Or(head[0], tickets[name])
		created, createdErr := strconv.ParseInt(createdText, 10, 64)
		active, activeErr := strconv.ParseInt(cmp.Or(head[1], createdText), 10, 64)
		if createdErr != nil || activeErr != nil {
			return nil, errCorrupt
		}
		crawls = append(crawls, CrawlInfo{Name: name, Created: time.Unix(0, created), LastActive: time.Unix(0, active)})
	}
	return crawls, nil
}

func (s *redisStore) LoadSettings(ctx context.Context) ([]byte, uint64, error) {
	saved, err := s.fields(ctx, fleetPrefix+"settings", "version", "doc")
	if err != nil || saved[0] == "" {
		return nil, 0, err
	}
	version, err := strconv.ParseUint(saved[0], 10, 64)
	if err != nil {
		return nil, 0, errCorrupt
	}
	return []byte(saved[1]), version, nil
}

func (s *redisStore) SaveSettings(ctx context.Context, doc []byte, version uint64) error {
	saved, err := s.client.evalOne(ctx, saveSettingsScript, fleetPrefix, version, version+1, doc).Bool()
	if err == nil && !saved {
		return ErrConflict
	}
	return err
}

func (s *redisStore) Close() error {
	if err := s.client.Close(); !errors.Is(err, redis.ErrClosed) {
		return err
	}
	return nil
}

// fields reads from a hash, with "" for what is missing.
func (s *redisStore) fields(ctx context.Context, key string, names ...string) (texts []string, err error) {
	err = s.client.within(ctx, redisTimeout, func(ctx context.Context) error {
		values, err := s.client.HMGet(ctx, key, names...).Result()
		texts = replyTexts(values)
		return err
	})
	return texts, err
}

// replyTexts converts an array reply, with "" for nil.
func replyTexts(reply any) []string {
	values, _ := reply.([]any)
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i], _ = value.(string)
	}
	return texts
}
