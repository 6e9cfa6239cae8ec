package state

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/spidergate/spidergate/internal/textfile"
)

// redisURL splits off the list of hosts, which net/url cannot parse. The groups are: TLS,
// topology, user info, hosts, and path with query.
var redisURL = regexp.MustCompile(`^(?i:redis(s?)(?:\+(sentinel|cluster))?)://([^/?#]*@)?([^/?#@]*)([^#]*)$`)

// CheckRedisURL returns the fault that OpenRedis would find in a URL before it dials.
func CheckRedisURL(raw string) error {
	_, err := parseRedisURL(raw)
	return err
}

// parseRedisURL never quotes the URL in an error: in a malformed one, any part may be the password.
func parseRedisURL(raw string) (*redis.UniversalOptions, error) {
	parts := redisURL.FindStringSubmatch(raw)
	if parts == nil {
		return nil, errors.New("want redis://, redis+sentinel:// or redis+cluster:// (rediss for TLS), with no #")
	}
	secure, topology := parts[1] != "", strings.ToLower(parts[2])
	u, err := url.Parse("redis://" + parts[3] + "host" + parts[5])
	if err != nil || strings.Contains(u.EscapedPath(), "@") {
		return nil, errors.New("it is malformed; percent-encode the user name and password")
	}
	o := &redis.UniversalOptions{Username: u.User.Username(), IsClusterMode: topology == "cluster"}
	o.Password, _ = u.User.Password()
	if secure {
		o.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if o.Addrs, err = redisAddrs(parts[4], topology); err != nil {
		return nil, err
	}
	if err := applyRedisPath(o, strings.Trim(u.Path, "/"), topology); err != nil {
		return nil, err
	}
	return o, applyRedisQuery(o, u.RawQuery)
}

func redisAddrs(hosts, topology string) (addrs []string, err error) {
	defaultPort := "6379"
	if topology == "sentinel" {
		defaultPort = "26379"
	}
	for host := range strings.SplitSeq(hosts, ",") {
		u, err := url.Parse("redis://" + host)
		if err != nil || u.Hostname() == "" {
			return nil, errors.New("want HOST or HOST:PORT; percent-encode the user name and password")
		}
		addrs = append(addrs, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), defaultPort)))
	}
	if topology == "" && len(addrs) > 1 {
		return nil, errors.New("several hosts need redis+sentinel:// or redis+cluster://")
	}
	return addrs, nil
}

func applyRedisPath(o *redis.UniversalOptions, path, topology string) error {
	if topology == "sentinel" {
		if o.MasterName, path, _ = strings.Cut(path, "/"); o.MasterName == "" {
			return errors.New("want the master's name, as in redis+sentinel://HOST/NAME")
		}
	}
	db, err := strconv.ParseUint(cmp.Or(path, "0"), 10, 31)
	if err != nil {
		return errors.New("want a database number at the end of the path")
	}
	if o.IsClusterMode && db != 0 {
		return errors.New("a cluster has only database 0")
	}
	o.DB = int(db)
	return nil
}

func applyRedisQuery(o *redis.UniversalOptions, rawQuery string) error {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return errors.New("its query is malformed; percent-encode the values")
	}
	for name := range query {
		switch value := query.Get(name); {
		case name == "sentinel_username" && o.MasterName != "":
			o.SentinelUsername = value
		case name == "sentinel_password" && o.MasterName != "":
			o.SentinelPassword = value
		case name == "ca_file" && o.TLSConfig != nil:
			roots, err := textfile.Read(value)
			if err != nil {
				return fmt.Errorf("ca_file: %w", err)
			}
			o.TLSConfig.RootCAs = x509.NewCertPool()
			if !o.TLSConfig.RootCAs.AppendCertsFromPEM(roots) {
				return fmt.Errorf("ca_file: %s holds no PEM certificate", value)
			}
		default:
			return errors.New("unknown parameter; rediss takes ca_file, and +sentinel takes sentinel_username and sentinel_password")
		}
	}
	return nil
}
