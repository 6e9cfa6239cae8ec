package state

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/spidergate/spidergate/internal/testenv"
)

// lossyRelay returns a way to a server that hangs up in place of the next reply once lose is set.
func lossyRelay(t *testing.T, addr string, lose *atomic.Bool) (url string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	relay := func(client net.Conn) {
		defer client.Close()
		server, err := net.Dial("tcp", addr)
		if err != nil {
			return
		}
		defer server.Close()
		go func() { _, _ = io.Copy(server, client) }()
		for reply := make([]byte, 4096); ; {
			n, err := server.Read(reply)
			if err != nil || lose.Swap(false) {
				return
			}
			_, _ = client.Write(reply[:n])
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	return "redis://" + listener.Addr().String()
}

func TestRedisLostReplyCountsOnce(t *testing.T) {
	t.Parallel()
	var lose atomic.Bool
	f := newFixture(t, redisAt(lossyRelay(t, testenv.Redis(t).Addr, &lose)), Options{})
	quota := Quota{Name: "q", Limit: 3}
	f.spend(false, quota)
	lose.Store(true)
	_, err := f.crawl.Spend(f.Context(), []Quota{quota}, false)
	wantRedisError(t, err)
	f.equal("third and fourth unit", []int{f.spend(false, quota), f.spend(false, quota)}, []int{-1, 0})

	f.link("p", Sighting{Key: urlA})
	lose.Store(true)
	f.link("p", Sighting{Key: urlB})
	f.equal("a write is tried again", f.lookup(urlB).Seen, true)
}

func TestRedisNoticesLostCrawls(t *testing.T) {
	t.Parallel()
	server := testenv.Redis(t, "appendonly no")
	fleet, admin := redisFleet(t, server.URL, 2, Options{}), redisAdmin(t, server.URL)
	f, batch := fleet[0], Batch{Links: []Sighting{{Key: urlA}}}
	for name, lose := range map[string]func(){
		"deleted":         func() { f.ok(fleet[1].store.Delete(f.Context(), "main")) },
		"flushed":         func() { f.ok(admin.FlushAll(f.Context()).Err()) },
		"restarted empty": func() { server.Stop(); server.Start() },
	} {
		f.write(batch)
		lose()
		fleet[1].openCrawl("main")
		f.equal(name, f.crawl.Write(f.Context(), &batch), ErrDeleted)
		f.crawl = f.openCrawl("main")
		f.write(batch)
		f.equal(name+", then seen", f.lookup(urlA).Seen, true)
	}
}

func TestRedisResendsAfterRollback(t *testing.T) {
	for name, batch := range map[string]Batch{
		"a link":          {Page: "p", Links: []Sighting{{Key: urlA}}},
		"the fetched URL": {Self: &Sighting{Key: urlA}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testenv.Redis(t, "appendonly no")
			f := newFixture(t, redisAt(server.URL), Options{})
			f.ok(redisAdmin(t, server.URL).Save(f.Context()).Err())
			f.write(batch)
			server.Stop()
			server.Start()
			f.write(batch)
			f.equal("seen", f.lookup(urlA).Seen, true)
		})
	}
}

func TestRedisFaultsAreNamedAndPass(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		begin, end []any // without them, the server is killed
		want       string
	}{
		"down":   {want: "refused"},
		"silent": {[]any{"client", "pause", 60_000, "write"}, []any{"client", "unpause"}, "no answer within 1s"},
		"full":   {[]any{"config", "set", "maxmemory", 1}, []any{"config", "set", "maxmemory", 0}, "maxmemory"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var log bytes.Buffer
			server := testenv.Redis(t)
			f := newFixture(t, redisAt(server.URL), Options{Log: slog.New(slog.NewTextHandler(&log, nil))})
			begin, end := server.Stop, server.Start
			if admin := redisAdmin(t, server.URL); c.begin != nil {
				begin = func() { f.ok(admin.Do(f.Context(), c.begin...).Err()) }
				end = func() { f.ok(admin.Do(f.Context(), c.end...).Err()) }
			}
			f.link("p", Sighting{Key: urlA, Depth: 3})
			begin()
			batch, errs := Batch{Links: []Sighting{{Key: urlB}}}, make([]error, 50)
			var wg sync.WaitGroup
			for i := range errs {
				wg.Go(func() { errs[i] = f.crawl.Write(f.Context(), &batch) })
			}
			wg.Wait()
			for _, err := range errs {
				wantRedisError(t, err, server.Addr, c.want)
			}
			end()
			awaitRedis(t, "recovery", func() bool { return f.crawl.Write(f.Context(), &batch) == nil })
			f.equal("the link that failed is seen", f.lookup(urlB).Seen, true)
			f.equal("old depth", f.lookup(urlA).Depth, int32(3))
			f.equal("log lines", strings.Count(log.String(), "\n"), 2)
		})
	}
}

func TestRedisWhenFullStillReadsAndDeletes(t *testing.T) {
	t.Parallel()
	url := testenv.Redis(t).URL
	f := newFixture(t, redisAt(url), Options{})
	f.link("p", Sighting{Key: urlA})
	f.ok(redisAdmin(t, url).ConfigSet(f.Context(), "maxmemory", "1").Err())
	f.restart()
	f.equal("seen", f.lookup(urlA).Seen, true)
	f.ok(f.store.Delete(f.Context(), "main"))
}

func TestRedisRefusesUnsafeServers(t *testing.T) {
	t.Parallel()
	open := func(url string) (log string, err error) {
		var buffer bytes.Buffer
		store, err := OpenRedis(t.Context(), url, Options{Log: slog.New(slog.NewTextHandler(&buffer, nil))})
		if err == nil {
			err = store.Close()
		}
		return buffer.String(), err
	}
	_, err := open(testenv.Redis(t, "maxmemory-policy allkeys-lru").URL)
	wantRedisError(t, err, "allkeys-lru", "noeviction")

	if log, err := open(testenv.Redis(t, `rename-command INFO ""`).URL); err != nil || !strings.Contains(log, "maxmemory-policy") {
		t.Errorf("without INFO: got %v and log %q, want a warning", err, log)
	}

	url := testenv.Redis(t, "maxmemory-policy volatile-lru").URL
	_, err = open(url)
	if err := errors.Join(err, redisAdmin(t, url).Incr(t.Context(), fleetPrefix+"format").Err()); err != nil {
		t.Fatal(err)
	}
	_, err = open(url)
	wantRedisError(t, err, fmt.Sprint("format ", formatVersion+1), "upgrade")
}
