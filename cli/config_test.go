package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"

	"github.com/spidergate/spidergate/policy/builtin"
)

// loadConfig loads as the program would, in a new folder that holds file as config.json.
func loadConfig(t *testing.T, file string, args ...string) (*setup, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	t.Setenv("HOME", t.TempDir())
	if file != "" {
		if err := os.WriteFile(usualConfig, []byte(file), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	inv, cmd := &invocation{middlewares: builtin.All()}, &cobra.Command{}
	inv.addFlags(cmd)
	if err := cmd.ParseFlags(args); err != nil {
		t.Fatal(err)
	}
	return inv.load(defaultConfig())
}

func TestBadConfigurationNamesItsCause(t *testing.T) {
	tests := []struct{ file, args, want string }{
		{file: `{"lisen": ""}`, want: "config.json: lisen: unknown key; did you mean listen?"},
		{file: `{"Listen": ""}`, want: "config.json: Listen: unknown key; did you mean listen?"},
		{file: `{"upstream": {"allow_network": []}}`, want: "config.json: upstream.allow_network: unknown key; did you mean allow_networks?"},
		{file: `{"crawls": {"news": {"pasword": ""}}}`, want: "config.json: crawls.news.pasword: unknown key; did you mean password?"},
		{file: `{"DEPTH_LIMIT": 2}`, want: `config.json: DEPTH_LIMIT: unknown key; settings go under "settings"`},
		{file: `{"listen": 8080}`, want: "config.json: listen: got 8080, want text in double quotes"},
		{file: `{"state": {"cache_urls": "many"}}`, want: `config.json: state.cache_urls: got "many", want a whole number`},
		{file: `{"upstream": {"allow_networks": "10.0.0.0/8"}}`, want: `config.json: upstream.allow_networks: got "10.0.0.0/8", want a list`},
		{file: `{"admin": {"token": 123456}}`, want: "config.json: admin.token: got something else, want text in double quotes"},
		{file: `{"state": "redis://:secret@host"}`, want: "config.json: state: got something else, want an object"},
		{file: `{"upstream": {"proxy": ["http://me:secret@host"]}}`, want: "config.json: upstream.proxy: got something else, want text"},
		{file: `{"crawls": {"news": "secret"}}`, want: "config.json: crawls.news: got something else, want an object"},
		{file: `{"admin": [{"token": "secret"}]}`, want: "config.json: admin: got something else, want an object"},
		{file: `[]`, want: "config.json: the top level: got [], want an object"},
		{file: "{\"settings\": {\n\"DEPTH_LIMIT\": 1,\n\"DEPTH_LIMIT\": 2}}", want: "config.json: line 3: settings.DEPTH_LIMIT is given twice; keep one"},
		{file: "{\n  // a comment\n}", want: "config.json: line 2, column 3: not valid JSON"},
		{file: `{"settings": {"DEPTH_LIMT": 2}}`, want: "settings.DEPTH_LIMT: unknown setting; did you mean DEPTH_LIMIT?"},
		{file: `{"listen": "127.0.0.1:99999"}`, want: `listen: got "127.0.0.1:99999", want a host and a port from 0 to 65535`},
		{file: `{"admin": {"listen": "8081"}}`, want: `admin.listen: got "8081", want a host and a port`},
		{file: `{"listen": ":8080"}`, want: "listen: on :8080 this would be an open proxy; set crawls.default.password"},
		{file: `{"crawls": {"a": {"password": "x"}, "b": {"listen": "0.0.0.0:1"}}}`, want: "crawls.b.listen: on 0.0.0.0:1 this would be an open proxy"},
		{file: `{"limits": {"page_bytes": 0}}`, want: "limits.page_bytes: got 0, want a number above 0"},
		{file: `{"upstream": {"proxy": "ftp://user:secret@host"}}`, want: "upstream.proxy: want a URL such as"},
		{file: `{"upstream": {"ca_file": "config.json"}}`, want: "upstream.ca_file: config.json holds no PEM certificate"},
		{file: `{"upstream": {"connect_to": {"a.test": "127.0.0.1:1"}}}`, want: `upstream.connect_to: got the pattern "a.test", want host:port`},
		{file: `{"state": {"redis_url": "localhost:6379"}}`, want: "state.redis_url: want redis://"},
		{file: `{"state": {"redis_url": "rediss://a.test?ca_file=gone.pem"}}`, want: "state.redis_url: ca_file: open gone.pem"},
		{args: "--config absent.json", want: "config file: open absent.json: "},
		{args: "--allow-network 10.0.0.0/33", want: `upstream.allow_networks: got "10.0.0.0/33", want a network`},
		{args: "--cache-urls lots", want: `--cache-urls: got "lots", want a whole number`},
		{args: "--log-format xml", want: `log.format: got "xml", want text or json`},
		{args: "-s DEPTH_LIMIT", want: "-s DEPTH_LIMIT: want NAME=VALUE"},
	}
	for _, tt := range tests {
		t.Run(tt.want, func(t *testing.T) {
			if _, err := loadConfig(t, tt.file, strings.Fields(tt.args)...); !strings.HasPrefix(fmt.Sprint(err), tt.want) {
				t.Errorf("got  %v\nwant %s", err, tt.want)
			}
		})
	}
}

func TestFlagsBeatVariablesWhichBeatTheFile(t *testing.T) {
	t.Setenv("SPIDERGATE_LISTEN", "127.0.0.1:2")
	t.Setenv("SPIDERGATE_ADMIN_LISTEN", "127.0.0.1:2")
	t.Setenv("SPIDERGATE_UPSTREAM_ALLOW_NETWORKS", "127.0.0.2,127.0.0.3")
	t.Setenv("SPIDERGATE_DEPTH_LIMIT", "2")
	t.Setenv("SPIDERGATE_URLLENGTH_LIMIT", "2")
	t.Setenv("SPIDERGATE_DEPTH_LIMT", "2")
	s, err := loadConfig(t, `{"listen": "127.0.0.1:1", "admin": {"listen": "127.0.0.1:1", "token": "from the file"},
		"upstream": {"allow_networks": ["127.0.0.1"]}}`, "--listen", "127.0.0.1:3", "-s", "DEPTH_LIMIT=3")
	if err != nil {
		t.Fatal(err)
	}
	got := []any{s.Listen, s.Admin.Listen, s.Admin.Token, s.Upstream.AllowNetworks, s.policy.Overrides, s.warnings}
	want := []any{"127.0.0.1:3", "127.0.0.1:2", "from the file", []string{"127.0.0.2", "127.0.0.3"},
		map[string]any{"DEPTH_LIMIT": "3", "URLLENGTH_LIMIT": "2"},
		[]string{"SPIDERGATE_DEPTH_LIMT: unknown variable; did you mean SPIDERGATE_DEPTH_LIMIT?"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAConfigFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "{\n\"items\": \"bücher.jsonl\",\n\"limits\": null, \"log\": {\"level\": null}}\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for name, saved := range map[string]string{"clean": clean, "BOM": "\ufeff" + clean, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "UTF-16": utf16} {
		t.Run(name, func(t *testing.T) {
			s, err := loadConfig(t, saved)
			if err != nil {
				t.Fatal(err)
			}
			if s.Items != "bücher.jsonl" || s.Limits != defaultConfig().Limits || s.Log.Level != "info" {
				t.Errorf("got items %q, limits %+v and level %q", s.Items, s.Limits, s.Log.Level)
			}
		})
	}
}

func TestPathsInAConfigFileAreTakenFromItsFolder(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "c.json"), []byte(`{"data_dir": "data"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	s, err := loadConfig(t, "", "--config", filepath.Join(dir, "c.json"), "--items", "here.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	if s.DataDir != filepath.Join(dir, "data") || s.Items != "here.jsonl" {
		t.Errorf("got data_dir %q and items %q", s.DataDir, s.Items)
	}
}

func TestEveryKeyAndFlagIsInTheDocs(t *testing.T) {
	page, err := os.ReadFile("../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	var rows []string
	for field := range reflect.TypeFor[config]().Fields() {
		key := field.Tag.Get("json")
		if field.Type.Kind() == reflect.Struct && field.Type.Name() == "" {
			for inner := range field.Type.Fields() {
				rows = append(rows, fmt.Sprintf("| `%s.%s` |", key, inner.Tag.Get("json")))
			}
		} else if key != "" {
			rows = append(rows, fmt.Sprintf("| `%s` |", key))
		}
	}
	for _, o := range options {
		rows = append(rows, fmt.Sprintf("| `%s` | `--%s` |", o.key, o.flag))
	}
	for _, row := range rows {
		if !strings.Contains(string(page), row) {
			t.Errorf("docs/configuration.md has no row %s", row)
		}
	}
}
