package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/testenv"
)

func TestEnvAndExplain(t *testing.T) {
	t.Parallel()
	data := filepath.Join(t.TempDir(), "it's $data")
	common := []rig.Object{cliSite(t).Config(), rig.Settings(rig.Object{"DEPTH_LIMIT": 1}),
		{"data_dir": data, "admin": rig.Object{"token": ""}, "crawls": rig.Object{"my/news": rig.Object{"password": "p@ss word"}}}}
	server := rig.Start(t, common...)
	config := rig.WriteConfig(t, append(common, rig.Object{"listen": server.Address(),
		"admin": rig.Object{"listen": strings.TrimPrefix(server.Admin, "http://")}})...)
	inShell := func(script string) cliResult {
		cmd := rig.Command(t)
		cmd.Path, cmd.Args = testenv.Program(t, "sh"), []string{"sh", "-ec", script, rig.Binary(t)}
		cmd.Env = append(cmd.Env, "SPIDERGATE_CONFIG="+config)
		return cliFinish(t, cmd)
	}
	testenv.Program(t, "wget")

	inShell(`eval "$("$0" env --crawl my/news)"; wget -qr https://a.test/; "$0" explain --crawl my/news https://a.test/2`).want(t, 0,
		"blocked by depth", "DEPTH_LIMIT is 1", "raise DEPTH_LIMIT", "  https://a.test/\n  > https://a.test/1\n  > https://a.test/2\n")
	inShell(`"$0" explain --json https://a.test/2`).want(t, 0, `"allowed":true`)
	inShell(`"$0" explain --crawl nobody https://a.test/`).want(t, 2, "no such crawl")
	inShell(`"$0" explain --admin-token wrong https://a.test/`).want(t, 2, "wants another token")
	inShell(`"$0" explain a.test`).want(t, 2, "want a URL")
	inShell(`"$0" env --crawl a:b`).want(t, 2, "cannot hold a colon")
	inShell(`"$0" env --listen 127.0.0.1:0`).want(t, 2, "--listen")

	printed := inShell(`"$0" env`).want(t, 0).stdout
	if again := inShell(`eval "$("$0" env)"; "$0" env`).want(t, 0).stdout; again != printed {
		t.Errorf("under its own variables, env printed\n%s\nwant\n%s", again, printed)
	}
	for line := range strings.Lines(printed) {
		if assignment := strings.TrimSpace(strings.TrimPrefix(line, "export ")); !strings.Contains(server.Output(), assignment) {
			t.Errorf("the banner lacks %s", assignment)
		}
	}
}

func TestExplainSaysWhenRobotsTxtIsUnread(t *testing.T) {
	t.Parallel()
	server := rig.Start(t, cliSite(t).Config(), rig.Settings(rig.Object{"ROBOTSTXT_OBEY": true}))
	explain := func() cliResult {
		return cliRun(t, "explain", "--admin-listen", strings.TrimPrefix(server.Admin, "http://"), "--admin-token", rig.Token, "https://a.test/1")
	}
	explain().want(t, 0, "400  allows: robots.txt has not been fetched yet")
	rig.Get(t, server.Client(""), "https://a.test/")
	explain().want(t, 0, "400  allows\n")
}

func TestConfigCheckTouchesNothing(t *testing.T) {
	t.Parallel()
	for _, tt := range []struct {
		name, config string
		status       int
		says         string
	}{
		{"valid", `{"data_dir": "data", "items": "items.jsonl"}`, 0, "config.json: ok"},
		{"a bad setting", `{"settings": {"DEPTH_LIMT": 1}}`, 2, "did you mean DEPTH_LIMIT?"},
		{"empty", " \n", 2, "the file is empty"},
		{"a comment", "{\n// note\n}", 2, "line 2, column 1: not valid JSON: JSON has no comments"},
		{"a last comma", `{"items": "",}`, 2, "remove the comma"},
		{"a Redis that is not dialled", `{"state": {"redis_url": "redis://redis.test/2"}}`, 0, "config.json: ok"},
		{"a bad Redis URL", `{"state": {"redis_url": "redis://redis.test/two"}}`, 2, "state.redis_url: want a database number"},
		{"no CA file", `{"ca": {"cert_file": "gone.pem"}}`, 2, "gone.pem"},
		{"not a CA file", `{"ca": {"cert_file": "config.json"}}`, 2, "ca: "},
		{"not roots", `{"upstream": {"ca_file": "config.json"}}`, 2, "no PEM certificate"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			t.Parallel()
			cmd := rig.Command(t, "config", "check")
			cliWrite(t, cmd.Dir, "config.json", tt.config)
			cliFinish(t, cmd).want(t, tt.status, tt.says)
			if files, _ := os.ReadDir(cmd.Dir); len(files) != 1 {
				t.Errorf("got %v, want config.json alone", files)
			}
		})
	}
}

func TestCompletionAndMistypedCommands(t *testing.T) {
	t.Parallel()
	cliRun(t, "__complete", "run", "-s", "depth_l").want(t, 0, "DEPTH_LIMIT=\t")
	cliRun(t, "completion", "bash").want(t, 0, "complete -o")
	cliRun(t, "--version").want(t, 0, "spidergate version ")
	cliRun(t, "chekc").want(t, 2, "check")
	cliRun(t, "config", "chekc").want(t, 2, "unknown command")
}
