package certs

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spidergate/spidergate/internal/testenv"
)

var clientHosts = []string{"a.test", "my_host.test", longHost, "127.0.0.1"}

// intercept starts a proxy that answers every tunnel itself, and returns its address.
func intercept(t *testing.T, a *Authority) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, _ := net.SplitHostPort(r.Host)
		cert, err := a.Leaf(host)
		if err != nil || r.Method != http.MethodConnect {
			http.Error(w, "only tunnels", http.StatusBadRequest)
			return
		}
		raw, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(raw, "HTTP/1.1 200 OK\r\n\r\n")
		conn := tls.Server(raw, &tls.Config{Certificates: []tls.Certificate{*cert}})
		defer conn.Close()
		if _, err := conn.Read(make([]byte, 8192)); err == nil {
			_, _ = fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\nAccess-Control-Allow-Origin: *\r\n"+
				"Content-Length: %d\r\n\r\ntrusted %s;", len(host)+len("trusted ;"), host)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

// run returns what a program prints. Its failure shows as missing output.
func run(t *testing.T, env []string, program string, args ...string) string {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, testenv.Program(t, program), args...)
	cmd.Env = append(append(os.Environ(), "no_proxy=", "NO_PROXY="), env...)
	out, err := cmd.CombinedOutput()
	return fmt.Sprint(string(out), err)
}

const strictPython = `
import ssl, sys, urllib.request
context = ssl.create_default_context(cafile=sys.argv[1])
assert context.verify_flags & ssl.VERIFY_X509_STRICT
for url in sys.argv[2:]:
    print(urllib.request.urlopen(url, context=context).read())
`

// Each client fetches the URLs through the proxy, trusting only caFile.
var clients = map[string]func(t *testing.T, proxy, caFile string, urls []string) string{
	"curl": func(t *testing.T, proxy, caFile string, urls []string) string {
		return run(t, nil, "curl", append([]string{"-sS", "--proxy", proxy, "--cacert", caFile}, urls...)...)
	},
	"wget": func(t *testing.T, proxy, caFile string, urls []string) string {
		return run(t, []string{"https_proxy=" + proxy}, "wget", append([]string{"-nv", "-t1", "-O-", "--no-hsts", "--ca-certificate", caFile}, urls...)...)
	},
	"python": func(t *testing.T, proxy, caFile string, urls []string) string {
		return run(t, []string{"https_proxy=" + proxy}, "python3.13", append([]string{"-c", strictPython, caFile}, urls...)...)
	},
	"go": func(_ *testing.T, proxy, caFile string, urls []string) (out string) {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(must(os.ReadFile(caFile)))
		via := must(http.NewRequest(http.MethodGet, proxy, nil)).URL
		client := http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(via), TLSClientConfig: &tls.Config{RootCAs: roots}}}
		for _, url := range urls {
			response, err := client.Get(url)
			if err != nil {
				return err.Error()
			}
			out += string(must(io.ReadAll(response.Body)))
			response.Body.Close()
		}
		return out
	},
	"chromium": func(t *testing.T, proxy, caFile string, urls []string) string {
		home := t.TempDir()
		database := filepath.Join(home, ".pki", "nssdb")
		if err := os.MkdirAll(database, 0o700); err != nil {
			t.Fatal(err)
		}
		out := run(t, nil, "certutil", "-d", "sql:"+database, "-N", "--empty-password")
		out += run(t, nil, "certutil", "-d", "sql:"+database, "-A", "-t", "C,,", "-n", "spidergate", "-i", caFile)
		page := writeFile(t, "page.html", fmt.Appendf(nil, `<body><script>for (const url of %q.split(" ")) {
			const x = new XMLHttpRequest(); x.open("GET", url, false); x.send(); document.write(x.responseText) }</script>`,
			strings.Join(urls, " ")))
		return out + run(t, []string{"HOME=" + home}, "chromium", "--headless", "--no-sandbox", "--disable-gpu",
			"--disable-background-networking", "--proxy-server="+proxy, "--proxy-bypass-list=<-loopback>", "--dump-dom", "file://"+page)
	},
}

func TestRealClientsAcceptLeaves(t *testing.T) {
	a, stranger := must(Open(t.TempDir())), must(Open(t.TempDir()))
	proxy := intercept(t, a)
	port := proxy[strings.LastIndex(proxy, ":"):]
	var urls []string
	for _, host := range clientHosts {
		urls = append(urls, "https://"+host+port+"/")
	}
	for name, fetch := range clients {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			got := fetch(t, proxy, a.Path(), urls)
			for _, host := range clientHosts {
				if want := "trusted " + host + ";"; !strings.Contains(got, want) {
					t.Errorf("got %s\nwant %q", got, want)
				}
			}
			if got := fetch(t, proxy, stranger.Path(), urls[:1]); strings.Contains(got, "trusted a.test;") {
				t.Errorf("trusting another CA, got %s, want a refusal", got)
			}
		})
	}
}
