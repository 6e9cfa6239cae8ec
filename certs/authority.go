// Package certs holds the certificate authority with which the proxy intercepts HTTPS, and signs
// a certificate for each host.
package certs

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/spidergate/spidergate/internal/atomicfile"
)

const (
	organization  = "spidergate"
	authorityLife = 10 * 365 * 24 * time.Hour
	// clockSkew backdates certificates for clients whose clocks are behind.
	clockSkew = 24 * time.Hour
)

// An Authority signs certificates for hosts. It is safe for concurrent use.
type Authority struct {
	chain []*x509.Certificate // the signer's own certificate comes first
	key   crypto.Signer
	path  string

	leafKey *ecdsa.PrivateKey
	leaves  *lru.Cache[string, leaf]
	signing singleflight.Group
	now     func() time.Time
}

// New makes a CA that lives only in memory, for tests.
func New() (*Authority, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	cert, err := selfSign(key)
	if err != nil {
		return nil, err
	}
	return newAuthority([]*x509.Certificate{cert}, key, "")
}

func newAuthority(chain []*x509.Certificate, key crypto.Signer, path string) (*Authority, error) {
	leafKey, err := newKey()
	if err != nil {
		return nil, err
	}
	leaves, err := lru.New[string, leaf](cachedLeaves)
	if err != nil {
		return nil, err
	}
	return &Authority{chain: chain, key: key, path: path, leafKey: leafKey, leaves: leaves, now: time.Now}, nil
}

// PEM returns the CA's certificate and its chain for clients to trust. It never holds the key.
func (a *Authority) PEM() []byte { return encodeCertificates(a.chain...) }

// Path returns the absolute path of a file that clients may be given: it has the certificates and
// nothing else. If the CA came from no such file, it is "" until Publish is called.
func (a *Authority) Path() string { return a.path }

// Publish gives a CA that has no Path a file in dir. Call it before the Authority is shared.
func (a *Authority) Publish(dir string) error {
	if a.path != "" {
		return nil
	}
	// Named by its content, since proxies with different CAs may share dir.
	path, err := filepath.Abs(filepath.Join(dir, fmt.Sprintf("ca-%.4x.pem", sha256.Sum256(a.PEM()))))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := atomicfile.Write(path, a.PEM(), 0o644); err != nil {
		return err
	}
	a.path = path
	return nil
}

func newKey() (*ecdsa.PrivateKey, error) {
	return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
}

// selfSign names the CA after its key. Two installs then never share a name in one trust store,
// and a certificate made again for the same key serves the clients that trust the first.
func selfSign(key crypto.Signer) (*x509.Certificate, error) {
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256(public)
	now := time.Now()
	template := &x509.Certificate{
		Subject: pkix.Name{
			Organization: []string{organization},
			CommonName:   fmt.Sprintf("%s CA %x", organization, digest[:4]),
		},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(authorityLife),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

func encodeCertificates(certs ...*x509.Certificate) []byte {
	blocks := make([][]byte, len(certs))
	for i, cert := range certs {
		blocks[i] = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})
	}
	return bytes.Join(blocks, nil)
}
