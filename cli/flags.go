package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spidergate/spidergate/policy"
)

const (
	variablePrefix = "SPIDERGATE_"
	configVariable = variablePrefix + "CONFIG"
	usualConfig    = "config.json"
)

// An option is a key of the config file that a flag or a variable can set as well.
type option struct {
	flag string
	key  string
	help string
	// field returns a *string, *int, *[]string or *map[string]string.
	field func(*config) any
}

var options = []option{
	{"listen", "listen", "the proxy's `address` (default 127.0.0.1:8080)", func(c *config) any { return &c.Listen }},
	{"client-network", "client_networks", "a `network` whose clients need no password; repeatable", func(c *config) any { return &c.ClientNetworks }},
	{"admin-listen", "admin.listen", "the `address` of the API and dashboard (default 127.0.0.1:8081)", func(c *config) any { return &c.Admin.Listen }},
	{"admin-token", "admin.token", "the API's `token` (default: made once, in the data folder)", func(c *config) any { return &c.Admin.Token }},
	{"data-dir", "data_dir", "the `folder` for the CA, the token and crawl state", func(c *config) any { return &c.DataDir }},
	{"ca-cert", "ca.cert_file", "your own CA's certificate `file`", func(c *config) any { return &c.CA.CertFile }},
	{"ca-key", "ca.key_file", "your own CA's key `file`", func(c *config) any { return &c.CA.KeyFile }},
	{"upstream-proxy", "upstream.proxy", "the `URL` of an HTTP or SOCKS5 proxy to go through", func(c *config) any { return &c.Upstream.Proxy }},
	{"upstream-ca", "upstream.ca_file", "a `file` of further roots to trust for origins", func(c *config) any { return &c.Upstream.CAFile }},
	{"allow-network", "upstream.allow_networks", "a non-public `network` that may be reached; repeatable", func(c *config) any { return &c.Upstream.AllowNetworks }},
	{"connect-to", "upstream.connect_to", "dial another address for a host, as `host:port=address`; repeatable", func(c *config) any { return &c.Upstream.ConnectTo }},
	{"cache-urls", "state.cache_urls", "the `number` of URLs kept in memory (default 1000000)", func(c *config) any { return &c.State.CacheURLs }},
	{"redis-url", "state.redis_url", "the `URL` of a Redis or Valkey to keep state in", func(c *config) any { return &c.State.RedisURL }},
	{"items", "items", "append the middlewares' items to this `file`, as JSON Lines", func(c *config) any { return &c.Items }},
	{"log-format", "log.format", "`text` or json", func(c *config) any { return &c.Log.Format }},
	{"log-level", "log.level", "debug, `info`, warn or error", func(c *config) any { return &c.Log.Level }},
}

// variables returns the option's names in the environment: by its flag, and by its key.
func (o option) variables() []string {
	upper := strings.NewReplacer("-", "_", ".", "_")
	return []string{variablePrefix + strings.ToUpper(upper.Replace(o.flag)), variablePrefix + strings.ToUpper(upper.Replace(o.key))}
}

// set replaces the option's value. Of several values, a list takes all and anything else the last.
func (o option) set(c *config, values []string) (err error) {
	last := values[len(values)-1]
	listed := strings.FieldsFunc(strings.Join(values, ","), func(r rune) bool { return r == ',' || r == ' ' })
	switch field := o.field(c).(type) {
	case *string:
		*field = last
	case *int:
		if *field, err = strconv.Atoi(last); err != nil {
			return fmt.Errorf("got %q, want a whole number", last)
		}
	case *[]string:
		*field = listed
	case *map[string]string:
		*field = map[string]string{}
		for _, pair := range listed {
			key, value, _ := strings.Cut(pair, "=")
			(*field)[key] = value
		}
	}
	return nil
}

// An invocation is one run of the program: its middlewares, and what its flags said.
type invocation struct {
	middlewares []policy.Definition
	configFile  string
	settings    []string
	given       map[string][]string // by option flag
	recordings  recordingFlags
}

func (inv *invocation) addFlags(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.SortFlags, root.Flags().SortFlags = false, false
	flags.StringVarP(&inv.configFile, "config", "c", "", "the config `file` (default ./config.json, if there is one)")
	flags.StringArrayVarP(&inv.settings, "set", "s", nil, "set a setting, as `NAME=VALUE`; repeatable")
	_ = root.RegisterFlagCompletionFunc("set", inv.completeSetting) // it fails only for an unknown flag
	inv.given = map[string][]string{}
	for _, o := range options {
		flags.Func(o.flag, o.help, func(value string) error {
			inv.given[o.flag] = append(inv.given[o.flag], value)
			return nil
		})
	}
}

func (inv *invocation) completeSetting(_ *cobra.Command, _ []string, typed string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
	settings, _ := policy.Config{Middlewares: inv.middlewares}.DescribeSettings() // a fault shows when the command runs
	for _, setting := range settings {
		if strings.HasPrefix(setting.Name, strings.ToUpper(typed)) {
			names = append(names, cobra.CompletionWithDesc(setting.Name+"=", setting.Help))
		}
	}
	return names, cobra.ShellCompDirectiveNoSpace | cobra.ShellCompDirectiveNoFileComp
}
