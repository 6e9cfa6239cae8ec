// Package rig runs the built spidergate binary and local sites, for end-to-end tests.
package rig

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/spidergate/spidergate/internal/testenv"
)

// Object is a JSON object, such as a config file or a part of one.
type Object = map[string]any

// Token is the admin token of every proxy that Start starts.
const Token = "test-token"

const patience = 30 * time.Second

var binaryDir string

// Main runs a package's tests, and removes the binary afterwards. Call it from TestMain.
func Main(m *testing.M) {
	status := m.Run()
	os.RemoveAll(binaryDir)
	os.Exit(status)
}

var build = sync.OnceValues(func() (path string, err error) {
	if binaryDir, err = os.MkdirTemp("", "spidergate-test"); err != nil {
		return "", err
	}
	path = filepath.Join(binaryDir, "spidergate")
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, ".")
	cmd.Dir = testenv.Root()
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, output)
	}
	return path, nil
})

// Binary returns the path of spidergate, built once.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Command returns spidergate with the given arguments, in a folder and a home of its own.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.Command(Binary(t), args...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + cmd.Dir}
	return cmd
}

// WriteConfig writes a config file: free ports, Token and a new data folder, with each of the parts
// merged over them.
func WriteConfig(t testing.TB, parts ...Object) (path string) {
	t.Helper()
	dir := t.TempDir()
	config := Object{"listen": "127.0.0.1:0", "admin": Object{"listen": "127.0.0.1:0", "token": Token}, "data_dir": filepath.Join(dir, "data")}
	for _, part := range parts {
		config = merge(config, part)
	}
	encoded, err := json.MarshalIndent(config, "", "  ")
	if path = filepath.Join(dir, "config.json"); err == nil {
		err = os.WriteFile(path, encoded, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func merge(base, over Object) Object {
	merged := maps.Clone(base)
	for key, value := range over {
		inner, isObject := value.(Object)
		if beneath, wasObject := merged[key].(Object); isObject && wasObject {
			value = merge(beneath, inner)
		}
		merged[key] = value
	}
	return merged
}

// Settings is the config part for the given settings.
func Settings(settings Object) Object { return Object{"settings": settings} }

// A Proxy is a running spidergate.
type Proxy struct {
	// URL and Admin are such as http://127.0.0.1:8080.
	URL, Admin string
	CAFile     string
	Cmd        *exec.Cmd

	t      testing.TB
	mu     sync.Mutex
	output bytes.Buffer
	grew   chan struct{}
	exited chan struct{}
}

// Start serves with the config that WriteConfig makes of parts, until the test ends.
func Start(t testing.TB, parts ...Object) *Proxy {
	t.Helper()
	return Serve(t, Command(t, "--config", WriteConfig(t, parts...)))
}

var banner = regexp.MustCompile(`(?s)Proxy +(\S+).*Dashboard +(http://[^/]+).*\n +CA +([^\n]+)\n|` +
	`"proxy":"([^"]+)","admin":"([^"]+)".*?"ca_file":"([^"]+)"`) // as text, or as a JSON log line

// Serve starts cmd, and waits until it has announced its addresses.
func Serve(t testing.TB, cmd *exec.Cmd) *Proxy {
	t.Helper()
	p := &Proxy{Cmd: cmd, t: t, grew: make(chan struct{}), exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = p, p
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // Stop returns the status
		close(p.exited)
	}()
	t.Cleanup(func() {
		if p.Stop(syscall.SIGKILL); t.Failed() {
			output := p.Output()
			t.Logf("spidergate printed:\n%s", output[max(0, len(output)-4000):])
		}
	})
	found := p.Await(banner)
	p.URL, p.Admin, p.CAFile = found[1]+found[4], found[2]+found[5], found[3]+found[6]
	return p
}

// Write takes the process's output.
func (p *Proxy) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.grew)
	p.grew = make(chan struct{})
	return p.output.Write(data)
}

// Output returns all that the process has printed and logged.
func (p *Proxy) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Await waits for the output to match, and returns the match with its groups.
func (p *Proxy) Await(pattern *regexp.Regexp) []string {
	p.t.Helper()
	for ended, timeout := false, time.After(patience); ; {
		p.mu.Lock()
		found, grew := pattern.FindStringSubmatch(p.output.String()), p.grew
		p.mu.Unlock()
		if found != nil {
			return found
		}
		if ended {
			p.t.Fatalf("spidergate never printed %s", pattern)
		}
		select {
		case <-grew:
		case <-p.exited:
			ended = true
		case <-timeout:
			ended = true
		}
	}
}

// Stop sends a signal, and returns the exit status.
func (p *Proxy) Stop(signal os.Signal) int {
	_ = p.Cmd.Process.Signal(signal) // it may have ended already
	<-p.exited
	return p.Cmd.ProcessState.ExitCode()
}

// Address returns the proxy's host and port.
func (p *Proxy) Address() string { return strings.TrimPrefix(p.URL, "http://") }

// Roots returns a pool that trusts the proxy's CA.
func (p *Proxy) Roots() *x509.CertPool {
	p.t.Helper()
	roots := x509.NewCertPool()
	if pem, err := os.ReadFile(p.CAFile); err != nil || !roots.AppendCertsFromPEM(pem) {
		p.t.Fatalf("reading the CA at %s: %v", p.CAFile, err)
	}
	return roots
}

// Client returns an HTTP/1.1 client that follows no redirect and decodes nothing. Credentials are
// empty, "crawl" or "crawl:password".
func (p *Proxy) Client(credentials string) *http.Client {
	via := &url.URL{Scheme: "http", Host: p.Address()}
	if user, password, _ := strings.Cut(credentials, ":"); user != "" {
		via.User = url.UserPassword(user, password)
	}
	transport := &http.Transport{Proxy: http.ProxyURL(via), TLSClientConfig: &tls.Config{RootCAs: p.Roots()},
		DisableCompression: true, MaxIdleConnsPerHost: 64}
	p.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: patience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// A Response has been read to its end.
type Response struct {
	*http.Response
	Text string
}

// BlockedBy returns the Spidergate-Blocked-By header.
func (r Response) BlockedBy() string { return r.Header.Get("Spidergate-Blocked-By") }

// Depth returns the Spidergate-Depth header.
func (r Response) Depth() string { return r.Header.Get("Spidergate-Depth") }

// Do sends a request with headers given as name, value, name, value.
func Do(t testing.TB, client *http.Client, method, target, body string, headers ...string) Response {
	t.Helper()
	req, err := http.NewRequest(method, target, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	resp, err := client.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		t.Fatalf("%s %s: reading the body: %v", method, target, err)
	}
	return Response{resp, string(text)}
}

// Get is Do for a GET.
func Get(t testing.TB, client *http.Client, target string, headers ...string) Response {
	t.Helper()
	return Do(t, client, http.MethodGet, target, "", headers...)
}

// API makes an admin call that must succeed, and decodes its answer into result, unless that is nil.
func (p *Proxy) API(method, path, body string, result any) {
	p.t.Helper()
	direct := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
	resp := Do(p.t, direct, method, p.Admin+path, body, "Authorization", "Bearer "+Token, "Content-Type", "application/json")
	if resp.StatusCode/100 != 2 {
		p.t.Fatalf("%s %s: %s: %s", method, path, resp.Status, resp.Text)
	}
	if result != nil {
		if err := json.Unmarshal([]byte(resp.Text), result); err != nil {
			p.t.Fatalf("%s %s: %v in %s", method, path, err, resp.Text)
		}
	}
}

// Stats returns a crawl's stats.
func (p *Proxy) Stats(crawl string) (stats map[string]int64) {
	p.t.Helper()
	p.API(http.MethodGet, "/v1/crawls/"+url.PathEscape(crawl)+"/stats", "", &stats)
	return stats
}
