package clientenv

import (
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spidergate/spidergate/internal/testenv"
)

func prepare(t *testing.T, dir string) map[string]string {
	t.Helper()
	groups, err := Prepare(Options{Proxy: &url.URL{Scheme: "http", Host: "127.0.0.1:8080"}, Dir: dir})
	if err != nil {
		t.Fatal(err)
	}
	values := map[string]string{}
	for _, v := range slices.Concat(groups...) {
		values[v.Name] = v.Value
	}
	return values
}

func TestTheUsersOwnLinesAreKeptButForRouting(t *testing.T) {
	for _, tt := range []struct {
		line string
		kept bool
	}{
		{"http_proxy = http://elsewhere", false},
		{"  HTTPS-PROXY=http://elsewhere\r", false},
		{"useproxy = off", false},
		{"no_proxy = .test", false},
		{"proxy_password = secret", false},
		{"ca_directory = /roots", false},
		{"--proxy-user name:secret", false},
		{"-x elsewhere", false},
		{"socks5-hostname: elsewhere", false},
		{"ftp_proxy = http://elsewhere", true},
		{"header = X-Proxy: yes", true},
		{"-X POST", true},
		{"xattr = on", true},
		{"cache = off", true},
	} {
		t.Run(tt.line, func(t *testing.T) {
			theirs := filepath.Join(t.TempDir(), "rc")
			if err := os.WriteFile(theirs, []byte("wait = 1\n"+tt.line+"\ntries = 2"), 0o600); err != nil {
				t.Fatal(err)
			}
			t.Setenv("WGETRC", theirs)
			written, err := os.ReadFile(prepare(t, t.TempDir())["WGETRC"])
			want := "wait = 1\ntries = 2\nuse_proxy = on\n"
			if tt.kept {
				want = "wait = 1\n" + tt.line + "\ntries = 2\nuse_proxy = on\n"
			}
			if err != nil || !strings.HasPrefix(string(written), want) {
				t.Errorf("got %q, %v; want it to start with %q", written, err, want)
			}
		})
	}
}

func TestNodeOptions(t *testing.T) {
	for inherited, want := range map[string]string{
		"":                 "--use-openssl-ca",
		"--trace-warnings": "--trace-warnings --use-openssl-ca",
		"--use-bundled-ca": "--use-bundled-ca",
	} {
		t.Setenv("NODE_OPTIONS", inherited)
		if got := prepare(t, t.TempDir())["NODE_OPTIONS"]; got != want {
			t.Errorf("over %q: got %q, want %q", inherited, got, want)
		}
	}
}

func TestDisownRemovesOnlyOurRoots(t *testing.T) {
	for name, tt := range map[string]struct {
		since             map[string]string
		wantFile, wantDir string
	}{
		"ours":       {},
		"their file": {map[string]string{"SSL_CERT_FILE": "some.pem"}, "some.pem", ""},
		"all theirs": {map[string]string{"SSL_CERT_FILE": "some.pem", "NODE_EXTRA_CA_CERTS": "some.pem", "SSL_CERT_DIR": "/roots"}, "some.pem", "/roots"},
	} {
		t.Run(name, func(t *testing.T) {
			variables := prepare(t, t.TempDir())
			maps.Copy(variables, tt.since)
			for name, value := range variables {
				t.Setenv(name, value)
			}
			Disown()
			if file, dir := os.Getenv("SSL_CERT_FILE"), os.Getenv("SSL_CERT_DIR"); file != tt.wantFile || dir != tt.wantDir {
				t.Errorf("got the file %q and the folder %q, want %q and %q", file, dir, tt.wantFile, tt.wantDir)
			}
		})
	}
}

func TestExportSurvivesAShell(t *testing.T) {
	for _, want := range []string{"", "/plain/path", "it's $HOME `id` \"x\" \\", "~", "a\n", "a;b"} {
		got, err := exec.Command(testenv.Program(t, "sh"), "-c", Export(Variable{"V", want})+`; printf %s "$V"`).Output()
		if err != nil || string(got) != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}
