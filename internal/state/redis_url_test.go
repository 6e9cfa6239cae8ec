package state

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/spidergate/spidergate/internal/testenv"
)

func TestRedisURLs(t *testing.T) {
	for url, want := range map[string]string{
		"redis://r.test":                 "[r.test:6379] : master= db=0 cluster=false tls=false",
		"REDISS://u:p%2F@w@[::1]:7/3":    "[[::1]:7] u:p/@w master= db=3 cluster=false tls=true",
		"redis+sentinel://:p@a,b:1/m/2":  "[a:26379 b:1] :p master=m db=2 cluster=false tls=false",
		"rediss+cluster://[::1]:1,[::2]": "[[::1]:1 [::2]:6379] : master= db=0 cluster=true tls=true",
	} {
		o, err := parseRedisURL(url)
		if err != nil {
			t.Fatalf("%s: %v", url, err)
		}
		got := fmt.Sprintf("%v %s:%s master=%s db=%d cluster=%v tls=%v",
			o.Addrs, o.Username, o.Password, o.MasterName, o.DB, o.IsClusterMode, o.TLSConfig != nil)
		if got != want {
			t.Errorf("%s: got %s, want %s", url, got, want)
		}
	}
}

var badRedisURLs = map[string]string{
	"":                                    "want redis://",
	"http://:secret@a":                    "want redis://",
	"redis://:secret#1@a":                 "no #",
	"redis://:secret@":                    "want HOST",
	"redis://:secret":                     "want HOST",
	"redis://:secret%@a":                  "percent-encode",
	"redis://u:secret/1@a":                "percent-encode",
	"redis+sentinel://u:1/secret@a/0":     "percent-encode",
	"redis://u:1?secret@a":                "unknown parameter",
	"redis://:secret@a,b":                 "several hosts",
	"redis://:secret@a/-1":                "database number",
	"redis+cluster://:secret@a/1":         "only database 0",
	"redis+sentinel://:secret@a":          "master's name",
	"redis://:secret@a?ca_file=ca.pem":    "rediss takes ca_file",
	"rediss://:secret@a?ca_file=no.pem":   "no.pem",
	"rediss://:secret@a?ca_file=redis.go": "no PEM certificate",
}

func TestRedisBadURLs(t *testing.T) {
	for url, want := range badRedisURLs {
		if _, err := parseRedisURL(url); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q and no password", url, err, want)
		}
	}
}

func FuzzRedisURL(f *testing.F) {
	for _, seed := range []string{"pw", "a/b", "a?b", "a@b", "%zz", "a,b"} {
		f.Add("+sentinel", seed, "a:1,b/m")
	}
	f.Fuzz(func(t *testing.T, topology, password, rest string) {
		url := "redis" + topology + "://user:secret" + password + "@" + rest
		if strings.Contains(url, "ca_file") || strings.Count(url, "secret") > 1 || strings.ContainsAny(topology, "/@") {
			t.Skip()
		}
		o, err := parseRedisURL(url)
		shown := fmt.Sprint(err)
		if err == nil {
			shown = fmt.Sprint(o.Addrs, o.MasterName)
		}
		if strings.Contains(shown, "secret") {
			t.Errorf("%q: %s shows the password", url, shown)
		}
	})
}

// redisTLS returns the lines that make a server speak only TLS, and the file of their certificate.
func redisTLS(t *testing.T) (config []string, file string) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "redis"}, IPAddresses: []net.IP{{127, 0, 0, 1}},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	der, keyErr := x509.MarshalPKCS8PrivateKey(key)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})...)
	file = filepath.Join(t.TempDir(), "server.pem")
	if err := cmp.Or(certErr, keyErr, os.WriteFile(file, both, 0o600)); err != nil {
		t.Fatal(err)
	}
	return []string{
		"port 0", "tls-port $PORT", "tls-auth-clients no", "tls-replication yes", "tls-cluster yes",
		fmt.Sprintf("tls-cert-file %[1]q\ntls-key-file %[1]q\ntls-ca-cert-file %[1]q", file),
	}, file
}

// A redisSetup starts servers that ask for a password, with or without TLS.
type redisSetup struct {
	*testing.T
	config        []string
	scheme, query string
}

func eachRedisSetup(t *testing.T, test func(redisSetup)) {
	t.Parallel()
	for _, scheme := range []string{"redis", "rediss"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			s := redisSetup{T: t, scheme: scheme}
			if scheme == "rediss" {
				s.config, s.query = redisTLS(t)
				s.query = "ca_file=" + s.query
			}
			test(s)
		})
	}
}

func (s redisSetup) start(config ...string) (*testenv.RedisServer, redis.UniversalClient) {
	server := testenv.Redis(s.T, strings.Join(s.config, "\n"), "requirepass secret", strings.Join(config, "\n"))
	return server, redisAdmin(s.T, s.url("", server.Addr))
}

func (s redisSetup) url(topology, rest string) string {
	return s.scheme + topology + "://:secret@" + rest + "?" + s.query
}

func (s redisSetup) await(client redis.UniversalClient, want string, command ...any) {
	s.Helper()
	awaitRedis(s.T, want, func() bool {
		return strings.Contains(fmt.Sprint(client.Do(s.Context(), command...).Val()), want)
	})
}

func TestRedisSingleNode(t *testing.T) {
	eachRedisSetup(t, func(s redisSetup) {
		server, _ := s.start("user crawler on >secret/2 ~spidergate:* +@all -@dangerous +info")
		url := s.url("", server.Addr+"/3")
		contractFields(newFixture(s.T, redisAt(strings.Replace(url, ":secret", "crawler:secret%2F2", 1)), Options{}))

		refusals := map[string]string{strings.Replace(url, "secret", "secret-too", 1): "WRONGPASS"}
		if s.scheme == "rediss" {
			refusals[strings.TrimSuffix(url, s.query)] = "certificate"
		} else {
			noAuth := testenv.Redis(s.T, `rename-command AUTH ""`, `rename-command HELLO ""`)
			refusals[s.url("", noAuth.Addr)] = "unknown command"
		}
		for url, want := range refusals {
			var log bytes.Buffer
			_, err := OpenRedis(s.Context(), url, Options{Log: slog.New(slog.NewTextHandler(&log, nil))})
			wantRedisError(s.T, err, want)
			if shown := err.Error() + log.String(); strings.Contains(shown, "secret") {
				s.Errorf("%s shows the password", shown)
			}
		}
	})
}

// survivesFailover kills the master of the fixture's crawl once its replica has caught up.
func (s redisSetup) survivesFailover(f *fixture, master *testenv.RedisServer, replica redis.UniversalClient) {
	f.link("p", Sighting{Key: urlA, Depth: 3})
	f.ok(f.store.(*redisStore).client.Set(f.Context(), redisCrawlPrefix("main")+"caught-up", "", 0).Err())
	s.await(replica, "caught-up", "keys", "*")
	master.Stop()
	awaitRedis(s.T, "the failover", func() bool {
		return f.crawl.Write(f.Context(), &Batch{Links: []Sighting{{Key: urlB}}}) == nil
	})
	f.equal("depth", f.lookup(urlA).Depth, int32(3))
}

const redisReplication = "masterauth secret\nrepl-diskless-sync-delay 0"

func TestRedisSentinel(t *testing.T) {
	eachRedisSetup(t, func(s redisSetup) {
		master, _ := s.start(redisReplication)
		_, replica := s.start(redisReplication, "replicaof 127.0.0.1 "+master.Port)
		s.await(replica, "master_link_status:up", "info", "replication")
		sentinel, watcher := s.start("sentinel monitor main 127.0.0.1 "+master.Port+" 1",
			"sentinel auth-pass main secret", "sentinel down-after-milliseconds main 1000", "sentinel failover-timeout main 3000")
		s.await(watcher, "slaves=1", "info", "sentinel")
		url := s.url("+sentinel", sentinel.Addr+"/main/2") + "&sentinel_password=secret"
		testContract(s.T, flushedRedisAt(url))
		f := newFixture(s.T, redisAt(strings.Replace(url, "/main/2", "/main", 1)), Options{})
		s.survivesFailover(f, master, replica)
	})
}

func TestRedisCluster(t *testing.T) {
	eachRedisSetup(t, func(s redisSetup) {
		var servers []*testenv.RedisServer
		var nodes []redis.UniversalClient
		do := func(node int, command ...any) any {
			reply, err := nodes[node].Do(s.Context(), command...).Result()
			if err != nil {
				s.Fatal(command, err)
			}
			return reply
		}
		// Three masters, and a replica of the one that holds the crawl "main".
		var buses []string
		for i := range 4 {
			buses = append(buses, testenv.FreePort(s.T))
			server, node := s.start(redisReplication, "cluster-enabled yes", "cluster-port "+buses[i], "cluster-node-timeout 1000")
			servers, nodes = append(servers, server), append(nodes, node)
			if i < 3 {
				do(i, "cluster", "addslotsrange", i*5462, min(i*5462+5461, 16383))
			}
			for j := range i {
				do(i, "cluster", "meet", "127.0.0.1", servers[j].Port, buses[j])
			}
		}
		owner := int(do(0, "cluster", "keyslot", redisCrawlPrefix("main")).(int64) / 5462)
		s.await(nodes[3], "cluster_state:ok", "cluster", "info")
		do(3, "cluster", "replicate", do(owner, "cluster", "myid"))
		for _, node := range nodes {
			s.await(node, "cluster_state:ok", "cluster", "info")
			s.await(node, "slave", "cluster", "nodes")
		}
		url := s.url("+cluster", servers[0].Addr+","+servers[1].Addr)
		testContract(s.T, flushedRedisAt(url))

		do(2, "config", "set", "maxmemory-policy", "allkeys-lfu")
		_, err := OpenRedis(s.Context(), url, Options{})
		wantRedisError(s.T, err, "allkeys-lfu")
		do(2, "config", "set", "maxmemory-policy", "noeviction")

		f := newFixture(s.T, flushedRedisAt(url), Options{})
		s.survivesFailover(f, servers[owner], nodes[3])
		for _, server := range servers {
			server.Stop()
		}
		wantRedisError(s.T, f.crawl.Write(s.Context(), &Batch{}), servers[0].Addr)
	})
}
