package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/testenv"
)

func adminSite(t *testing.T) *rig.Site {
	return rig.NewSite(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		fmt.Fprint(w, rig.Links("/next", "https://other.test/"))
	}))
}

// adminEdit changes one setting in a config file.
func adminEdit(t *testing.T, path, name string, value any) {
	t.Helper()
	var config rig.Object
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &config)
	}
	if err == nil {
		config["settings"].(rig.Object)[name] = value
		text, _ = json.Marshal(config)
		err = os.WriteFile(path, text, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// adminHangUp sends SIGHUP, and waits for a new log line that matches want.
func adminHangUp(t *testing.T, p *rig.Proxy, want string) {
	t.Helper()
	earlier := len(regexp.MustCompile(want).FindAllString(p.Output(), -1))
	if err := p.Cmd.Process.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	p.Await(regexp.MustCompile(fmt.Sprintf(`(?:%s(?s:.*?)){%d}`, want, earlier+1)))
}

func adminCheckLimits(t *testing.T, p *rig.Proxy, when, query string, depth, length float64) {
	t.Helper()
	var settings rig.Object
	p.API(http.MethodGet, "/v1/settings"+query, "", &settings)
	if got, want := [2]any{settings["DEPTH_LIMIT"], settings["URLLENGTH_LIMIT"]}, [2]any{depth, length}; got != want {
		t.Errorf("%s: got DEPTH_LIMIT and URLLENGTH_LIMIT %v, want %v", when, got, want)
	}
}

func TestAdminSIGHUP(t *testing.T) {
	t.Parallel()
	config := rig.WriteConfig(t, adminSite(t).Config(), rig.Settings(rig.Object{"ALLOWED_DOMAINS": []string{"a.test"}}))
	p := rig.Serve(t, rig.Command(t, "--config", config))
	client := p.Client("") // its tunnels stay open throughout
	check := func(when string, want [2]string) {
		t.Helper()
		got := [2]string{rig.Get(t, client, "https://a.test/").BlockedBy(), rig.Get(t, client, "https://b.test/").BlockedBy()}
		if got != want {
			t.Errorf("%s: got a.test and b.test blocked by %q, want %q", when, got, want)
		}
	}
	check("at first", [2]string{"", "offsite"})

	adminEdit(t, config, "ALLOWED_DOMAINS", []string{"b.test"})
	adminHangUp(t, p, "policy reloaded")
	check("after a good file", [2]string{"offsite", ""})

	adminEdit(t, config, "ALLOWED_DOMAINS", []string{"a.test"})
	adminEdit(t, config, "DEPTH_LIMT", 1)
	adminHangUp(t, p, `reload failed.*did you mean DEPTH_LIMIT`)
	check("after a misspelt setting", [2]string{"offsite", ""})

	if err := os.WriteFile(config, []byte(`{"settings": `), 0o600); err != nil {
		t.Fatal(err)
	}
	adminHangUp(t, p, "reload failed")
	check("after half a file", [2]string{"offsite", ""})
}

func TestAdminLiveChangesLastUntilTheFileEditsThem(t *testing.T) {
	t.Parallel()
	config := rig.WriteConfig(t, rig.Settings(rig.Object{"DEPTH_LIMIT": 1}))
	start := func() *rig.Proxy { return rig.Serve(t, rig.Command(t, "--config", config)) }
	p := start()
	p.API(http.MethodPatch, "/v1/settings", `{"DEPTH_LIMIT": 5, "URLLENGTH_LIMIT": 500}`, nil)
	p.API(http.MethodPatch, "/v1/settings?crawl=news", `{"URLLENGTH_LIMIT": 50}`, nil)

	p.Stop(syscall.SIGKILL)
	p = start()
	adminCheckLimits(t, p, "after a crash", "", 5, 500)
	adminCheckLimits(t, p, "after a crash, for one crawl", "?crawl=news", 5, 50)

	p.Stop(syscall.SIGTERM)
	adminEdit(t, config, "DEPTH_LIMIT", 2)
	p = start()
	adminCheckLimits(t, p, "after an edit and a restart", "", 2, 500)

	adminEdit(t, config, "DEPTH_LIMIT", 1)
	adminEdit(t, config, "URLLENGTH_LIMIT", 300)
	adminHangUp(t, p, "policy reloaded")
	adminCheckLimits(t, p, "after one edit was taken back and another made", "", 1, 300)
}

func TestAdminLiveChangesReachEveryReplica(t *testing.T) {
	t.Parallel()
	site, shared := adminSite(t), rig.Object{"state": rig.Object{"redis_url": testenv.Redis(t).URL}}
	first, second := rig.Start(t, site.Config(), shared), rig.Start(t, site.Config(), shared)
	await := func(p *rig.Proxy, want string) {
		t.Helper()
		client, deadline := p.Client(""), time.Now().Add(30*time.Second)
		for range time.Tick(20 * time.Millisecond) {
			if got := rig.Get(t, client, "http://b.test/").BlockedBy(); got == want {
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("got blocked by %q, want %q", got, want)
			}
		}
	}
	await(second, "")
	first.API(http.MethodPatch, "/v1/settings", `{"ALLOWED_DOMAINS": ["a.test"]}`, nil)
	await(second, "offsite")
	await(first, "offsite")
	second.API(http.MethodPut, "/v1/middlewares/offsite", `{"priority": 0}`, nil)
	await(first, "")
}

func TestAdminChangesUnderLoadDropNoRequest(t *testing.T) {
	t.Parallel()
	p := rig.Start(t, adminSite(t).Config())
	client := p.Client("")
	ctx, stop := context.WithCancel(t.Context())
	var whole, rewritten atomic.Int64
	var crawlers sync.WaitGroup
	defer crawlers.Wait()
	defer stop()
	for _, target := range []string{"http://a.test/", "https://a.test/", "https://a.test/x", "https://b.a.test/"} {
		crawlers.Go(func() {
			for ctx.Err() == nil {
				switch resp := rig.Get(t, client, target); {
				case resp.StatusCode != http.StatusOK || !strings.Contains(resp.Text, `href="/next"`):
					t.Errorf("%s: got %s: %s", target, resp.Status, resp.Text)
				case strings.Contains(resp.Text, "data-blocked"):
					rewritten.Add(1)
				default:
					whole.Add(1)
				}
			}
		})
	}
	for i := 0; (i < 50 || min(whole.Load(), rewritten.Load()) < 100) && !t.Failed(); i++ {
		p.API(http.MethodPatch, "/v1/settings", [...]string{`{"ALLOWED_DOMAINS": ["a.test"]}`, `{"ALLOWED_DOMAINS": null}`}[i%2], nil)
		p.API(http.MethodPut, "/v1/middlewares/depth", fmt.Sprintf(`{"priority": %d}`, i%3*450), nil)
		if i > 10_000 {
			t.Fatalf("got %d whole pages and %d rewritten, want many of each", whole.Load(), rewritten.Load())
		}
	}
	stop()
	crawlers.Wait()
	if got, want := p.Stats("default")["downloader/response_count"], whole.Load()+rewritten.Load(); got != want {
		t.Errorf("got %d responses counted, want %d", got, want)
	}
}

func TestAdminStalledListenerHoldsNothingUp(t *testing.T) {
	t.Parallel()
	p := rig.Start(t, rig.Settings(rig.Object{"ALLOWED_DOMAINS": []string{"a.test"}}), rig.Object{"log": rig.Object{"level": "error"}})
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, p.Admin+"/v1/events", nil)
	req.Header.Set("Authorization", "Bearer "+rig.Token)
	events, err := (&http.Client{Transport: &http.Transport{}, Timeout: time.Minute}).Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer events.Body.Close()

	// Far more than the queue and the sockets' buffers hold, with nobody reading.
	const requests = 3000
	client, target := p.Client(""), "http://a.test/"+strings.Repeat("x", 4000)
	for range requests {
		if got := rig.Get(t, client, target).BlockedBy(); got != "urllength" {
			t.Fatalf("got blocked by %q, want urllength", got)
		}
	}

	heard, dropped := 0, 0
	for lines := bufio.NewReader(events.Body); heard+dropped < requests; {
		line, err := lines.ReadString('\n')
		if err != nil {
			t.Fatalf("after %d events and %d dropped: %v", heard, dropped, err)
		}
		var n int
		if _, err := fmt.Sscanf(line, `data: {"dropped":%d}`, &n); err == nil {
			dropped += n
		} else if line == "event: decision\n" {
			heard++
		}
	}
	if dropped == 0 || heard+dropped != requests {
		t.Errorf("got %d events and %d dropped, want some of each and %d in all", heard, dropped, requests)
	}
	if status := p.Stop(syscall.SIGTERM); status != 0 {
		t.Errorf("got exit status %d with a stream open, want 0", status)
	}
}
