package cli

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/spidergate/spidergate/internal/state"
	"github.com/spidergate/spidergate/internal/textfile"
	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/proxy"
	"github.com/spidergate/spidergate/proxy/upstream"
)

// network is the parsed form of the keys that say who may connect, and to where.
type network struct {
	access   proxy.Access
	upstream upstream.Options
	limits   proxy.Limits
}

// check parses and checks every key but the policy's. An error starts with the key's path.
func (s *setup) check() error {
	defaults := defaultConfig()
	s.Listen, s.Admin.Listen = cmp.Or(s.Listen, defaults.Listen), cmp.Or(s.Admin.Listen, defaults.Admin.Listen)
	if s.DataDir == "" {
		dir, err := os.UserConfigDir()
		if err != nil {
			return fmt.Errorf("data_dir: there is no default, since %w; set it", err)
		}
		s.DataDir = filepath.Join(dir, "spidergate")
	}
	if s.CA.CertFile == "" && s.CA.KeyFile != "" {
		return errors.New("ca.key_file: it needs ca.cert_file beside it")
	}
	_, logErr := s.newLogger(io.Discard)
	return cmp.Or(logErr, s.checkState(), s.checkLimits(), s.checkUpstream(), s.checkAccess())
}

func (c *config) checkState() error {
	if c.State.CacheURLs < 1 || c.State.CacheURLs > 1e9 {
		return fmt.Errorf("state.cache_urls: got %d, want 1 to 1000000000", c.State.CacheURLs)
	}
	if c.State.RedisURL == "" {
		return nil
	}
	return within("state.redis_url", state.CheckRedisURL(c.State.RedisURL))
}

func (s *setup) checkLimits() error {
	l := s.Limits
	for field, value := range reflect.ValueOf(l).Fields() {
		most := 1e9
		if field.Type.Kind() == reflect.Int64 {
			most = 1e12
		}
		if n := value.Convert(reflect.TypeFor[float64]()).Float(); n <= 0 || n > most {
			return fmt.Errorf("limits.%s: got %v, want a number above 0 and up to %.0f", field.Tag.Get("json"), value, most)
		}
	}
	s.limits = proxy.Limits{HeaderBytes: l.HeaderBytes, URLBytes: l.URLBytes, PageBytes: l.PageBytes, BufferBytes: l.BufferBytes,
		Connections: l.Connections, ClientTimeout: seconds(l.ClientTimeout), IdleTimeout: seconds(l.IdleTimeout)}
	return nil
}

func (s *setup) checkUpstream() (err error) {
	written, o := s.Upstream, &s.upstream
	o.ConnectTimeout, o.MaxHeaderBytes = seconds(s.Limits.ConnectTimeout), s.Limits.HeaderBytes
	if o.AllowNetworks, err = parseNetworks("upstream.allow_networks", written.AllowNetworks); err != nil {
		return err
	}
	if o.ConnectTo, err = upstream.ParseRoutes(written.ConnectTo); err != nil {
		return fmt.Errorf("upstream.connect_to: %w", err)
	}
	if written.Proxy != "" {
		if o.Proxy, err = upstream.ParseProxy(written.Proxy); err != nil {
			return fmt.Errorf("upstream.proxy: %w", err)
		}
	}
	if written.CAFile != "" {
		if o.RootCAs, err = rootsWith(written.CAFile); err != nil {
			return fmt.Errorf("upstream.ca_file: %w", err)
		}
	}
	return nil
}

func rootsWith(file string) (*x509.CertPool, error) {
	pem, err := textfile.Read(file)
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if !roots.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", file)
	}
	return roots, nil
}

func parseNetworks(key string, written []string) (networks []netip.Prefix, err error) {
	for _, text := range written {
		network, err := netip.ParsePrefix(text)
		if ip, ipErr := netip.ParseAddr(text); ipErr == nil {
			network, err = ip.Prefix(ip.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("%s: got %q, want a network such as 10.0.0.0/8, or an address", key, text)
		}
		networks = append(networks, network)
	}
	return networks, nil
}

// A gateway is a proxy listener as it was configured.
type gateway struct{ key, address, crawl string }

func (c *config) gateways() []gateway {
	all := []gateway{{"listen", c.Listen, c.mainCrawl}}
	for _, name := range slices.Sorted(maps.Keys(c.Crawls)) {
		if address := c.Crawls[name].Listen; address != "" {
			all = append(all, gateway{"crawls." + name + ".listen", address, name})
		}
	}
	return all
}

func (s *setup) checkAccess() (err error) {
	if s.access.ClientNetworks, err = parseNetworks("client_networks", s.ClientNetworks); err != nil {
		return err
	}
	s.access.Passwords = map[string]string{}
	for name, crawl := range s.Crawls {
		if strings.Contains(name, ":") && crawl.Listen == "" {
			return fmt.Errorf("crawls.%s: a proxy user name cannot hold a colon; rename the crawl", name)
		}
		if crawl.Password != "" {
			s.access.Passwords[name] = crawl.Password
		}
	}
	for _, g := range s.gateways() {
		address, err := resolveListen(g.key, g.address)
		if err != nil {
			return err
		}
		guarded := len(s.access.ClientNetworks) > 0 || s.access.Passwords[g.crawl] != "" || g.crawl == "" && len(s.access.Passwords) > 0
		if !guarded && !proxy.IsLoopback(address) {
			return fmt.Errorf("%s: on %s this would be an open proxy; set crawls.%s.password, or list the clients in client_networks (--client-network)",
				g.key, g.address, cmp.Or(g.crawl, policy.DefaultCrawl))
		}
	}
	_, err = resolveListen("admin.listen", s.Admin.Listen)
	return err
}

func resolveListen(key, address string) (net.Addr, error) {
	_, port, err := net.SplitHostPort(address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return nil, fmt.Errorf("%s: got %q, want a host and a port from 0 to 65535, such as 127.0.0.1:8080", key, address)
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", key, err)
	}
	return resolved, nil
}
