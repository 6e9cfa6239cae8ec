// Package clientenv makes the variables, and the files behind them, that lead HTTP clients through
// the proxy.
//
// Clients are told to trust the proxy's CA and no other. One that takes the CA but not the proxy then
// fails on its first HTTPS request, where with the system's roots it would go around in silence.
package clientenv

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/spidergate/spidergate/internal/atomicfile"
)

const (
	rootsDir = "spidergate-roots"
	// Java needs a password to read a trust store, which holds no secret.
	trustStorePassword = "changeit"
)

// A Variable is an entry of the environment.
type Variable struct{ Name, Value string }

// Options say where clients are to go.
type Options struct {
	// Proxy may have a crawl's name and password as its user info.
	Proxy *url.URL
	// CA is the certificates to trust, as PEM.
	CA []byte
	// CAFile, if not empty, holds CA and nothing else.
	CAFile string
	// Dir is where the files go.
	Dir string
}

// Prepare writes the files, and returns the variables in groups that belong together. They build on
// this process's environment, and preparing again under them changes nothing.
func Prepare(o Options) ([][]Variable, error) {
	dir, err := filepath.Abs(o.Dir)
	if err != nil {
		return nil, err
	}
	roots, trustStore := filepath.Join(dir, rootsDir), filepath.Join(dir, "truststore.p12")
	ca := filepath.Join(roots, "ca.pem")
	if err := errors.Join(os.MkdirAll(roots, 0o700), atomicfile.Write(ca, o.CA, 0o644), writeTrustStore(trustStore, o.CA)); err != nil {
		return nil, err
	}
	if o.CAFile != "" {
		ca = o.CAFile
	}
	rcFiles, err := writeRCFiles(dir, o.Proxy.String(), ca, roots)
	if err != nil {
		return nil, err
	}
	return [][]Variable{
		each(o.Proxy.String(), "http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"),
		each("", "no_proxy", "NO_PROXY", "all_proxy", "ALL_PROXY"),
		each(ca, "SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"),
		each(roots, "SSL_CERT_DIR"), // or else OpenSSL and Go would add the system's roots
		rcFiles,
		{{"NODE_USE_ENV_PROXY", "1"}, {"NODE_EXTRA_CA_CERTS", ca}, nodeOptions()},
		{javaOptions(o.Proxy, trustStore)},
	}, nil
}

// Disown takes the roots that Prepare names out of this process's environment. A proxy that is
// started in a crawler's shell would otherwise trust no origin. A file that the user has named since
// is left.
func Disown() {
	roots := os.Getenv("SSL_CERT_DIR")
	if filepath.Base(roots) != rootsDir {
		return
	}
	os.Unsetenv("SSL_CERT_DIR")
	// Prepare gives both the same value, and nobody sets Node's for the sake of a Go program.
	if os.Getenv("SSL_CERT_FILE") == os.Getenv("NODE_EXTRA_CA_CERTS") {
		os.Unsetenv("SSL_CERT_FILE")
	}
}

func each(value string, names ...string) (variables []Variable) {
	for _, name := range names {
		variables = append(variables, Variable{name, value})
	}
	return variables
}

// extend puts options after those that a variable has, where they win.
func extend(name, options string) Variable {
	inherited := strings.TrimSpace(strings.TrimSuffix(os.Getenv(name), options))
	return Variable{name, strings.TrimSpace(inherited + " " + options)}
}

// Node refuses to start with two of these.
var nodeChoiceOfRoots = regexp.MustCompile(`--use-(bundled|openssl|system)-ca\b`)

func nodeOptions() Variable {
	if nodeChoiceOfRoots.MatchString(os.Getenv("NODE_OPTIONS")) {
		return extend("NODE_OPTIONS", "")
	}
	return extend("NODE_OPTIONS", "--use-openssl-ca")
}

func javaOptions(proxy *url.URL, trustStore string) Variable {
	if strings.ContainsAny(trustStore, ` '"`) {
		trustStore = `"` + strings.ReplaceAll(trustStore, `"`, `"'"'"`) + `"`
	}
	return extend("JAVA_TOOL_OPTIONS", fmt.Sprintf(
		"-Dhttp.proxyHost=%[1]s -Dhttp.proxyPort=%[2]s -Dhttps.proxyHost=%[1]s -Dhttps.proxyPort=%[2]s -Dhttp.nonProxyHosts="+
			" -Djavax.net.ssl.trustStore=%[3]s -Djavax.net.ssl.trustStoreType=PKCS12 -Djavax.net.ssl.trustStorePassword=%[4]s",
		proxy.Hostname(), proxy.Port(), trustStore, trustStorePassword))
}

func writeTrustStore(path string, ca []byte) error {
	var entries []pkcs12.TrustStoreEntry
	for block, rest := pem.Decode(ca); block != nil; block, rest = pem.Decode(rest) {
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return err
		}
		entries = append(entries, pkcs12.TrustStoreEntry{Cert: cert, FriendlyName: fmt.Sprint("spidergate-", len(entries))})
	}
	store, err := pkcs12.Legacy.EncodeTrustStoreEntries(entries, trustStorePassword) // which every Java reads
	if err != nil {
		return err
	}
	return atomicfile.Write(path, store, 0o644)
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// Export returns the shell command that sets the variables.
func Export(variables ...Variable) string {
	words := []string{"export"}
	for _, v := range variables {
		if !plainWord.MatchString(v.Value) {
			v.Value = "'" + strings.ReplaceAll(v.Value, "'", `'\''`) + "'"
		}
		words = append(words, v.Name+"="+v.Value)
	}
	return strings.Join(words, " ")
}
