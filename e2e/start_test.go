package e2e

import (
	"encoding/json"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/testenv"
)

func TestAFirstStartMakesWhatItNeedsAndKeepsIt(t *testing.T) {
	t.Parallel()
	cmd := rig.Command(t, freeLoopbackPorts...)
	p := rig.Serve(t, cmd)
	p.Await(regexp.MustCompile(`https_proxy='?` + regexp.QuoteMeta(p.URL) + `(?s).*` + regexp.QuoteMeta(p.CAFile)))
	if chain := "httperror 50 > offsite 500 > referer 700 > urllength 800 > depth 900"; !strings.Contains(p.Output(), chain) {
		t.Errorf("the start-up lines lack the chain %q", chain)
	}
	read := func(name string, private bool) string {
		path := filepath.Join(filepath.Dir(p.CAFile), name)
		text, err := os.ReadFile(path)
		if info, statErr := os.Stat(path); err != nil || statErr != nil || private && info.Mode().Perm() != 0o600 {
			t.Fatalf("%s is missing, or open to others: %v", path, err)
		}
		return string(text)
	}
	read("ca.key", true)
	ca, token := read("ca.pem", false), strings.TrimSpace(read("admin-token", true))
	p.Stop(syscall.SIGTERM)

	again := rig.Command(t, freeLoopbackPorts...)
	again.Env = cmd.Env
	p = rig.Serve(t, again)
	if got := rig.Get(t, http.DefaultClient, p.Admin+"/ca.pem").Text; got != ca {
		t.Errorf("after a restart /ca.pem gives %q, want %q", got, ca)
	}
	if got := rig.Get(t, http.DefaultClient, p.Admin+"/v1/middlewares", "Authorization", "Bearer "+token); got.StatusCode != http.StatusOK {
		t.Errorf("after a restart the token gets %s", got.Status)
	}
}

func TestAStartThatCannotWorkSaysWhy(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	notPEM := rig.WriteConfig(t)
	for want, config := range map[string]rig.Object{
		`listen: .*address already in use`:        {"listen": taken.Addr().String()},
		`admin.listen: .*address already in use`:  {"admin": rig.Object{"listen": taken.Addr().String()}},
		`ca: .*config.json.*PEM`:                  {"ca": rig.Object{"cert_file": notPEM}},
		`data_dir: .*not a directory`:             {"data_dir": filepath.Join(notPEM, "data")},
		`items: .*not a directory`:                {"items": filepath.Join(notPEM, "items.jsonl")},
		`settings.DEPTH_LIMT: .*mean DEPTH_LIMIT`: {"settings": rig.Object{"DEPTH_LIMT": 1}},
	} {
		output, err := rig.Command(t, "--config", rig.WriteConfig(t, config)).CombinedOutput()
		if err == nil || !regexp.MustCompile("^spidergate: "+want).Match(output) {
			t.Errorf("got %v and %q, want a failure like %s", err, output, want)
		}
	}
}

func TestLogsHaveALineForEachRefusalAndACountOfDroppedLinks(t *testing.T) {
	t.Parallel()
	site := rig.NewSite(t, rig.Pages{"http://a.test/": strings.Repeat(`<a href="http://b.test/">`, 500)})
	cmd := rig.Command(t, "--log-format", "json", "--config", rig.WriteConfig(t, site.Config(), rig.Settings(rig.Object{"ALLOWED_DOMAINS": "a.test"})))
	p := rig.Serve(t, cmd)
	rig.Get(t, p.Client(""), "http://a.test/")
	rig.Get(t, p.Client(""), "http://b.test/")
	p.Stop(syscall.SIGTERM)

	var messages []string
	for line := range strings.Lines(p.Output()) {
		var record struct {
			Msg, URL     string
			BlockedBy    string         `json:"blocked_by"`
			LinksDropped map[string]int `json:"links_dropped"`
		}
		if err := json.Unmarshal([]byte(line), &record); err != nil {
			t.Fatalf("%v in the log line %s", err, line)
		}
		if record.Msg == "refused" && record.URL == "http://b.test/" && record.BlockedBy == "offsite" || record.LinksDropped["offsite"] == 500 {
			messages = append(messages, record.Msg)
		}
	}
	if lines := strings.Count(p.Output(), "\n"); len(messages) != 2 || lines > 6 {
		t.Errorf("got %d lines, among them %v; want a few, with one refused and one progress", lines, messages)
	}
}

func TestAStopIsNotLostBehindReloads(t *testing.T) {
	t.Parallel()
	config := rig.WriteConfig(t)
	p := rig.Serve(t, rig.Command(t, "--config", config))
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// A pipe in the config's place holds the server inside a reload.
	must(os.Rename(config, config+".saved"))
	must(exec.Command(testenv.Program(t, "mkfifo"), config).Run())
	must(p.Cmd.Process.Signal(syscall.SIGHUP))
	pipe, err := os.OpenFile(config, os.O_WRONLY, 0)
	must(err)
	must(os.Rename(config+".saved", config))
	must(p.Cmd.Process.Signal(syscall.SIGHUP))
	p.API(http.MethodGet, "/healthz", "", nil) // by its answer, the signal has been taken in
	must(p.Cmd.Process.Signal(syscall.SIGTERM))
	p.API(http.MethodGet, "/healthz", "", nil)
	must(pipe.Close())
	p.Await(regexp.MustCompile("stopping"))
}
