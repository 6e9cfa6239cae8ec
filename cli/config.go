package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/spidergate/spidergate/internal/textfile"
	"github.com/spidergate/spidergate/policy"
	"github.com/spidergate/spidergate/proxy"
)

// config is the schema of the config file.
type config struct {
	Listen         string   `json:"listen"`
	ClientNetworks []string `json:"client_networks"`
	Admin          struct {
		Listen string `json:"listen"`
		Token  string `json:"token"`
	} `json:"admin"`
	DataDir string `json:"data_dir"`
	CA      struct {
		CertFile string `json:"cert_file"`
		KeyFile  string `json:"key_file"`
	} `json:"ca"`
	Upstream struct {
		Proxy         string            `json:"proxy"`
		CAFile        string            `json:"ca_file"`
		AllowNetworks []string          `json:"allow_networks"`
		ConnectTo     map[string]string `json:"connect_to"`
	} `json:"upstream"`
	State struct {
		CacheURLs int    `json:"cache_urls"`
		RedisURL  string `json:"redis_url"`
	} `json:"state"`
	Log struct {
		Format string `json:"format"`
		Level  string `json:"level"`
	} `json:"log"`
	Items    string                    `json:"items"`
	Limits   limitsConfig              `json:"limits"`
	Settings map[string]any            `json:"settings"`
	Hosts    map[string]map[string]any `json:"hosts"`
	Crawls   map[string]crawlConfig    `json:"crawls"`
	Scripts  map[string]string         `json:"scripts"`

	file      string         // where it was read from, if anywhere
	overrides map[string]any // settings from variables and flags
	mainCrawl string         // the crawl of all requests on the main listener, if they have but one
}

type crawlConfig struct {
	Password string         `json:"password"`
	Listen   string         `json:"listen"`
	Settings map[string]any `json:"settings"`
}

// limitsConfig holds sizes in bytes, and timeouts in seconds.
type limitsConfig struct {
	HeaderBytes     int     `json:"header_bytes"`
	URLBytes        int     `json:"url_bytes"`
	PageBytes       int64   `json:"page_bytes"`
	PageLinks       int     `json:"page_links"`
	BufferBytes     int64   `json:"buffer_bytes"`
	Connections     int     `json:"connections"`
	Crawls          int     `json:"crawls"`
	ConnectTimeout  float64 `json:"connect_timeout"`
	ClientTimeout   float64 `json:"client_timeout"`
	IdleTimeout     float64 `json:"idle_timeout"`
	ShutdownTimeout float64 `json:"shutdown_timeout"`
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

func defaultConfig() *config {
	limits := proxy.DefaultLimits()
	c := &config{Listen: "127.0.0.1:8080", overrides: map[string]any{}, Limits: limitsConfig{
		HeaderBytes: limits.HeaderBytes, URLBytes: limits.URLBytes, PageBytes: limits.PageBytes,
		PageLinks: policy.DefaultMaxLinks, BufferBytes: limits.BufferBytes, Connections: limits.Connections, Crawls: 1000,
		ConnectTimeout: 30, ClientTimeout: limits.ClientTimeout.Seconds(), IdleTimeout: limits.IdleTimeout.Seconds(), ShutdownTimeout: 30}}
	c.Admin.Listen, c.State.CacheURLs = "127.0.0.1:8081", 1_000_000
	c.Log.Format, c.Log.Level = "text", "info"
	return c
}

// readFile lays a config file over c. Its relative paths are taken from its own folder.
func (c *config) readFile(path string) error {
	text, err := textfile.Read(path)
	if err != nil {
		return fmt.Errorf("config file: %w", err)
	}
	if err := json.Unmarshal(text, c, json.RejectUnknownMembers(true), json.WithUnmarshalers(nullKeepsDefault)); err != nil {
		return fmt.Errorf("%s: %w", path, describeJSONError(err, text))
	}
	c.file = path
	for _, field := range []*string{&c.DataDir, &c.CA.CertFile, &c.CA.KeyFile, &c.Upstream.CAFile, &c.Items} {
		*field = c.besideFile(*field)
	}
	return nil
}

// nullKeepsDefault makes a null key the same as a missing one, where decoding would zero it.
var nullKeepsDefault = json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, into any) error {
	if _, isSetting := into.(*any); isSetting || decoder.PeekKind() != 'n' {
		return errors.ErrUnsupported
	}
	return decoder.SkipValue()
})

func (c *config) besideFile(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	return filepath.Join(filepath.Dir(c.file), path)
}
