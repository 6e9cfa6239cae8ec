package certs

import (
	"bytes"
	"crypto"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// makeCA signs a CA certificate for key: with parent, or with itself if that is nil.
func makeCA(key crypto.Signer, parent *Authority, edit func(*x509.Certificate)) *x509.Certificate {
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: rand.Text()},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true,
	}
	if edit != nil {
		edit(template)
	}
	issuer, signer := template, key
	if parent != nil {
		issuer, signer = parent.chain[0], parent.key
	}
	return must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, issuer, key.Public(), signer))))
}

func block(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}

func pkcs8(key crypto.Signer) []byte {
	return block("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))
}

func writeFile(t *testing.T, name string, parts ...[]byte) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(file, bytes.Join(parts, nil), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

// verify checks a's certificate for host as a Go client that trusts only roots would.
func verify(a *Authority, roots []byte, host string) error {
	cert, err := a.Leaf(host)
	if err != nil {
		return err
	}
	options := x509.VerifyOptions{DNSName: host, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: a.now()}
	options.Roots.AppendCertsFromPEM(roots)
	for _, der := range cert.Certificate[1:] {
		options.Intermediates.AddCert(must(x509.ParseCertificate(der)))
	}
	_, err = must(x509.ParseCertificate(cert.Certificate[0])).Verify(options)
	return err
}

func TestLoad(t *testing.T) {
	rsaKey, ecKey := must(rsa.GenerateKey(rand.Reader, 2048)), must(newKey())
	rsaCert := makeCA(rsaKey, nil, nil)
	rsaPEM, ecPEM := encodeCertificates(rsaCert), encodeCertificates(makeCA(ecKey, nil, nil))
	middle := encodeCertificates(makeCA(ecKey, &Authority{chain: []*x509.Certificate{rsaCert}, key: rsaKey}, nil))
	for name, c := range map[string]struct {
		cert      [][]byte
		key, root []byte
	}{
		"RSA as PKCS 1":           {[][]byte{rsaPEM}, block("RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(rsaKey)), rsaPEM},
		"RSA as PKCS 8":           {[][]byte{rsaPEM}, pkcs8(rsaKey), rsaPEM},
		"ECDSA as SEC 1":          {[][]byte{ecPEM}, block("EC PRIVATE KEY", must(x509.MarshalECPrivateKey(ecKey))), ecPEM},
		"one file":                {[][]byte{pkcs8(ecKey), ecPEM}, nil, ecPEM},
		"saved with a BOM":        {[][]byte{[]byte("\ufeff"), ecPEM}, append([]byte("\ufeff"), pkcs8(ecKey)...), ecPEM},
		"intermediate alone":      {[][]byte{middle}, pkcs8(ecKey), rsaPEM},
		"intermediate, then root": {[][]byte{middle, rsaPEM}, pkcs8(ecKey), rsaPEM},
		"root, then intermediate": {[][]byte{rsaPEM, middle}, pkcs8(ecKey), rsaPEM},
	} {
		t.Run(name, func(t *testing.T) {
			certFile, keyFile := writeFile(t, "my.pem", c.cert...), ""
			if c.key != nil {
				keyFile = writeFile(t, "my.key", c.key)
			}
			t.Chdir(filepath.Dir(certFile))
			a := must(Load("my.pem", keyFile))
			if err := verify(a, c.root, "a.test"); err != nil {
				t.Error(err)
			}
			if got := a.PEM(); bytes.Contains(got, []byte("KEY-----")) || verify(a, got, "a.test") != nil {
				t.Errorf("PEM() = %s, want certificates that vouch for the leaves, and no key", got)
			}
			if err := a.Publish("public"); err != nil {
				t.Fatal(err)
			}
			if got := a.Path(); (got != certFile) != (name == "one file" || name == "saved with a BOM") {
				t.Errorf("Path() = %q, want %q unless that has more than certificates", got, certFile)
			}
			if got := must(os.ReadFile(a.Path())); !filepath.IsAbs(a.Path()) || bytes.Contains(got, []byte("KEY-----")) || verify(a, got, "a.test") != nil {
				t.Errorf("%s has %s, want certificates that vouch for the leaves, and no key", a.Path(), got)
			}
		})
	}
}

func TestLoadNamesFileAndCause(t *testing.T) {
	key := must(newKey())
	edKey := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	ca := func(edit func(*x509.Certificate)) []byte { return encodeCertificates(makeCA(key, nil, edit)) }
	legacy := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Headers: map[string]string{"DEK-Info": "AES-128-CBC,00"}})
	for name, c := range map[string]struct {
		cert, key  []byte
		file, want string
	}{
		"not a CA":          {ca(func(c *x509.Certificate) { c.IsCA = false }), pkcs8(key), "my.pem", "not a CA"},
		"may not sign":      {ca(func(c *x509.Certificate) { c.KeyUsage = x509.KeyUsageCRLSign }), pkcs8(key), "my.pem", "keyCertSign"},
		"expired":           {ca(func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }), pkcs8(key), "my.pem", "expired"},
		"not yet valid":     {ca(func(c *x509.Certificate) { c.NotBefore = time.Now().Add(time.Minute) }), pkcs8(key), "my.pem", "not valid until"},
		"DER":               {makeCA(key, nil, nil).Raw, pkcs8(key), "my.pem", "not PEM"},
		"damaged":           {block("CERTIFICATE", []byte("x")), pkcs8(key), "my.pem", "malformed"},
		"files swapped":     {pkcs8(key), ca(nil), "my.pem", "holds no certificate"},
		"another key":       {ca(nil), pkcs8(must(newKey())), "my.key", "does not match"},
		"encrypted PKCS 8":  {ca(nil), block("ENCRYPTED PRIVATE KEY", []byte("x")), "my.key", "encrypted"},
		"encrypted, legacy": {ca(nil), legacy, "my.key", "encrypted"},
		"empty key":         {ca(nil), nil, "my.key", "not PEM"},
		"Ed25519":           {encodeCertificates(makeCA(edKey, nil, nil)), pkcs8(edKey), "my.key", "use RSA or ECDSA"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := Load(writeFile(t, "my.pem", c.cert), writeFile(t, "my.key", c.key))
			if err == nil || !strings.Contains(err.Error(), c.file+": ") || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %s and %q", err, c.file, c.want)
			}
		})
	}
}

func TestOpenAtOnceMakesOneCA(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "data")
	opened := make([]*Authority, 16)
	var group sync.WaitGroup
	for i := range opened {
		group.Go(func() { opened[i] = must(Open(dir)) })
	}
	group.Wait()
	want := must(os.ReadFile(filepath.Join(dir, "ca.pem")))
	for _, a := range append(opened, must(Open(dir))) {
		if got := a.PEM(); !bytes.Equal(got, want) {
			t.Fatalf("got CA %s, want %s", got, want)
		}
	}
	if got := must(os.Stat(filepath.Join(dir, "ca.key"))).Mode().Perm(); got != 0o600 && runtime.GOOS != "windows" {
		t.Errorf("key mode = %o, want 600", got)
	}
}

func TestOpenKeepsWhatItFinds(t *testing.T) {
	first := must(New())
	t.Run("key without certificate", func(t *testing.T) {
		again := must(Open(filepath.Dir(writeFile(t, "ca.key", pkcs8(first.key)))))
		if err := verify(again, first.PEM(), "a.test"); err != nil {
			t.Errorf("a client of the first certificate got %v", err)
		}
	})
	for name, c := range map[string]struct {
		file string
		data []byte
	}{
		"certificate without key": {"ca.pem", first.PEM()},
		"damaged key":             {"ca.key", []byte("x")},
	} {
		t.Run(name, func(t *testing.T) {
			file := writeFile(t, c.file, c.data)
			if _, err := Open(filepath.Dir(file)); err == nil || !strings.Contains(err.Error(), "ca.key") {
				t.Errorf("got %v, want an error about ca.key", err)
			}
			if got := must(os.ReadFile(file)); !bytes.Equal(got, c.data) {
				t.Errorf("%s became %s", c.file, got)
			}
		})
	}
}
