package state

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
)

const (
	// redisTimeout bounds a call. A pipeline gets redisScriptTime more for each further script.
	redisTimeout    = time.Second
	redisScriptTime = 50 * time.Millisecond
	// redisChunk is the most items that one script handles. It keeps Redis from being blocked for
	// more than a few milliseconds, and stays under the 8,000 values that Lua can unpack.
	redisChunk = 500
	// redisLogEvery spaces out reports of faults.
	redisLogEvery = 10 * time.Second
)

// A redisClient runs commands with a deadline, and words their failures.
type redisClient struct {
	redis.UniversalClient
	name string // free of credentials
	log  *slog.Logger
	// connections counts those ever made. Redis can lose recent writes only by a restart or a
	// failover, and after either one a new connection is needed.
	connections atomic.Uint64
	failing     atomic.Bool
	reported    atomic.Int64 // when a fault was last logged, in Unix nanoseconds
}

func newRedisClient(o *redis.UniversalOptions, log *slog.Logger) *redisClient {
	logging.Disable() // go-redis would print every failed dial, which its errors tell of anyway
	c := &redisClient{name: "Redis at " + strings.Join(o.Addrs, ","), log: log}
	o.OnConnect = func(context.Context, *redis.Conn) error {
		c.connections.Add(1)
		return nil
	}
	o.Protocol, o.DisableIdentity, o.ConnMaxIdleTime = 2, true, -1
	o.DialTimeout, o.DialerRetries = redisTimeout, 1
	// A call's own deadline nearly always comes first; these leave room for the largest page.
	o.ContextTimeoutEnabled, o.ReadTimeout, o.WriteTimeout = true, 20*time.Second, 20*time.Second
	if o.IsClusterMode {
		cluster := o.Cluster()
		cluster.ClusterStateReloadInterval = time.Second // finds a promoted replica soon
		c.UniversalClient = redis.NewClusterClient(cluster)
	} else {
		c.UniversalClient = redis.NewUniversalClient(o)
	}
	return c
}

// eachRedisMaster calls visit for all masters at once.
func eachRedisMaster(ctx context.Context, client redis.UniversalClient, visit func(context.Context, *redis.Client) error) error {
	if cluster, ok := client.(*redis.ClusterClient); ok {
		return cluster.ForEachMaster(ctx, visit)
	}
	return visit(ctx, client.(*redis.Client))
}

// within runs commands, which get timeout to finish.
func (c *redisClient) within(ctx context.Context, timeout time.Duration, commands func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := commands(limited)
	switch {
	case err == nil:
		if c.failing.Load() && c.failing.Swap(false) {
			c.log.Info("Redis works again")
		}
		return nil
	case redis.HasErrorPrefix(err, "DELETED"):
		return ErrDeleted
	case errors.Is(err, redis.ErrClosed):
		return errClosed
	case ctx.Err() != nil:
		return fmt.Errorf("%s: %w", c.name, ctx.Err())
	case errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded):
		err = fmt.Errorf("no answer within %v", timeout)
	}
	// Redis echoes the arguments of a command that it does not know, and they may hold the password.
	cause, _, _ := strings.Cut(err.Error(), ", with args")
	err = fmt.Errorf("%s: %s", c.name, cause)
	now, last := time.Now().UnixNano(), c.reported.Load()
	if now-last > int64(redisLogEvery) && c.reported.CompareAndSwap(last, now) {
		c.failing.Store(true)
		c.log.Error("Redis is failing", "error", err)
	}
	return err
}

//go:embed lua/*.lua
var luaFiles embed.FS

// A redisScript is Lua, and the names of its keys within their hash tag.
type redisScript struct {
	source, digest string
	keys           []string
	once           bool // running it twice would do harm
}

func storeScript(name string, keys ...string) redisScript {
	return newRedisScript(luaSource(name), keys)
}

// crawlScript makes a script that fails in a crawl that was deleted.
func crawlScript(name string, keys ...string) redisScript {
	return newRedisScript(luaSource("guard")+luaSource(name), append([]string{"head"}, keys...))
}

func newRedisScript(source string, keys []string) redisScript {
	return redisScript{source: source, digest: redis.NewScript(source).Hash(), keys: keys}
}

func luaSource(name string) string {
	source, err := luaFiles.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err)
	}
	return string(source)
}

// atMostOnce keeps a script whose reply was lost from being sent again.
func (s redisScript) atMostOnce() redisScript {
	s.once = true
	return s
}

type unrepeatable struct{ *redis.Cmd }

// NoRetry tells go-redis not to send the command again.
func (unrepeatable) NoRetry() bool { return true }

// eval runs a script once for each list of arguments, all in one round trip. Only a server that has
// not seen the script costs another.
func (c *redisClient) eval(ctx context.Context, s redisScript, prefix string, calls ...[]any) ([]*redis.Cmd, error) {
	replies := make([]*redis.Cmd, len(calls))
	send := func(ctx context.Context, verb, script string) error {
		pipe := c.Pipeline()
		for i, args := range calls {
			if replies[i] != nil && !redis.HasErrorPrefix(replies[i].Err(), "NOSCRIPT") {
				continue
			}
			words := append(make([]any, 0, 3+len(s.keys)+len(args)), verb, script, len(s.keys))
			for _, key := range s.keys {
				words = append(words, prefix+key)
			}
			replies[i] = redis.NewCmd(ctx, append(words, args...)...)
			var cmd redis.Cmder = replies[i]
			if s.once {
				cmd = unrepeatable{replies[i]}
			}
			_ = pipe.Process(ctx, cmd) // only queues it
		}
		_, err := pipe.Exec(ctx)
		return err
	}
	return replies, c.within(ctx, redisTimeout+time.Duration(len(calls)-1)*redisScriptTime, func(ctx context.Context) error {
		err := send(ctx, "evalsha", s.digest)
		if !redis.HasErrorPrefix(err, "NOSCRIPT") {
			return err
		}
		if err := send(ctx, "eval", s.source); err != nil {
			return err
		}
		for _, reply := range replies {
			if reply.Err() != nil {
				return reply.Err()
			}
		}
		return nil
	})
}

// evalOne runs a script once. The result carries any error.
func (c *redisClient) evalOne(ctx context.Context, s redisScript, prefix string, args ...any) *redis.Cmd {
	replies, err := c.eval(ctx, s, prefix, args)
	replies[0].SetErr(err)
	return replies[0]
}
