package e2e

import (
	"crypto/tls"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/certs"
	"github.com/spidergate/spidergate/e2e/rig"
	"github.com/spidergate/spidergate/internal/testenv"
)

func TestNothingLeadsClientsToTheFileWithTheKey(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	if _, err := certs.Open(dir); err != nil {
		t.Fatal(err)
	}
	secret := cliWrite(t, dir, "with-key.pem", cliRead(t, dir, "ca.key")+cliRead(t, dir, "ca.pem"))
	for _, format := range []string{"text", "json"} {
		t.Run(format, func(t *testing.T) {
			data := t.TempDir()
			config := rig.WriteConfig(t, cliSite(t).Config(), rig.Object{"data_dir": data, "ca": rig.Object{"cert_file": secret}, "log": rig.Object{"format": format}})
			server := rig.Serve(t, rig.Command(t, "-c", config))
			rig.Get(t, server.Client(""), "https://a.test/")
			shown := map[string]string{
				"env":        cliRun(t, "env", "-c", config, "--listen", server.Address()).want(t, 0, server.CAFile).stdout,
				"run":        cliRun(t, "run", "-c", config, testenv.Program(t, "env")).want(t, 0, server.CAFile).stdout,
				"the server": server.Output(),
			}
			server.Stop(os.Interrupt)
			err := filepath.WalkDir(data, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() {
					shown[path] = cliRead(t, path)
				}
				return err
			})
			if err != nil {
				t.Fatal(err)
			}
			for where, text := range shown {
				if strings.Contains(text, "with-key.pem") || strings.Contains(text, "PRIVATE KEY") {
					t.Errorf("%s has the key, or the name of its file", where)
				}
			}
		})
	}
}

// The inner proxy inherits the variables that make a crawler trust the outer one's CA alone.
func TestAProxyStartedInACrawlersShellTakesNoRootsFromIt(t *testing.T) {
	t.Parallel()
	curl, env := testenv.Program(t, "curl"), testenv.Program(t, "env")
	site, outerData := cliSite(t), t.TempDir()
	outerCA, err := certs.Open(outerData)
	if err != nil {
		t.Fatal(err)
	}
	leaf, err := outerCA.Leaf("a.test")
	if err != nil {
		t.Fatal(err)
	}
	impostor := httptest.NewUnstartedServer(rig.Pages{"https://a.test/": rig.Links()})
	impostor.TLS, impostor.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{*leaf}}, log.New(io.Discard, "", 0)
	impostor.StartTLS()
	defer impostor.Close()
	for name, tt := range map[string]struct {
		variable string
		origin   net.Addr
		want     string
	}{
		"the outer CA is no root":       {"UNUSED=1", impostor.Listener.Addr(), "tls_certificate_error"},
		"unless the config says so":     {"SPIDERGATE_UPSTREAM_CA=" + outerCA.Path(), impostor.Listener.Addr(), "HTTP/2 200"},
		"the user's own file is a root": {"SSL_CERT_FILE=" + site.CAFile, site.Secure, "HTTP/2 200"},
	} {
		t.Run(name, func(t *testing.T) {
			cliRun(t, "run", "-q", "--data-dir", outerData, env, tt.variable,
				rig.Binary(t), "run", "-q", "--connect-to", "a.test:443="+tt.origin.String(),
				curl, "-si", "https://a.test/").want(t, 0, tt.want)
		})
	}
}
