package certs

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spidergate/spidergate/internal/textfile"
)

// Load reads the user's own CA, RSA or ECDSA, from PEM files. For an intermediate CA, certFile
// holds its chain too, in any order. An empty keyFile means that the key is in certFile.
func Load(certFile, keyFile string) (*Authority, error) {
	keyFile = cmp.Or(keyFile, certFile)
	chain, err := readCertificates(certFile)
	if err != nil {
		return nil, err
	}
	path, err := publicPath(certFile, chain)
	if err != nil {
		return nil, err
	}
	key, err := readKey(keyFile)
	if err != nil {
		return nil, err
	}
	own := slices.IndexFunc(chain, func(cert *x509.Certificate) bool {
		public, ok := cert.PublicKey.(interface{ Equal(crypto.PublicKey) bool })
		return ok && public.Equal(key.Public())
	})
	if own < 0 {
		return nil, fmt.Errorf("%s: the key does not match any certificate in %s", keyFile, certFile)
	}
	chain = slices.Concat(chain[own:own+1], chain[:own], chain[own+1:])
	if err := canSign(chain[0], time.Now()); err != nil {
		return nil, fmt.Errorf("%s: %w", certFile, err)
	}
	return newAuthority(chain, key, path)
}

// publicPath returns the absolute path of a file that holds certs and nothing else, or else "".
// Clients must not be led to a key, and not all of them can read what an editor may add.
func publicPath(file string, certs []*x509.Certificate) (string, error) {
	if saved, err := os.ReadFile(file); err != nil || !bytes.Equal(saved, encodeCertificates(certs...)) {
		return "", err
	}
	return filepath.Abs(file)
}

// canSign says why clients would reject what cert signs now.
func canSign(cert *x509.Certificate, now time.Time) error {
	switch {
	case !cert.IsCA:
		return fmt.Errorf("%q is not a CA: it needs the basic constraint CA:TRUE", cert.Subject)
	case cert.KeyUsage != 0 && cert.KeyUsage&x509.KeyUsageCertSign == 0:
		return fmt.Errorf("%q is not a CA that may sign: it needs the key usage keyCertSign", cert.Subject)
	case now.After(cert.NotAfter):
		return fmt.Errorf("the CA %q expired on %s; replace it", cert.Subject, cert.NotAfter.Format(time.RFC3339))
	case now.Before(cert.NotBefore):
		return fmt.Errorf("the CA %q is not valid until %s; check the clock", cert.Subject, cert.NotBefore.Format(time.RFC3339))
	}
	return nil
}

func readCertificates(file string) ([]*x509.Certificate, error) {
	blocks, err := readBlocks(file, "CERTIFICATE")
	if err != nil {
		return nil, err
	}
	certs := make([]*x509.Certificate, len(blocks))
	for i, block := range blocks {
		if certs[i], err = x509.ParseCertificate(block.Bytes); err != nil {
			return nil, fmt.Errorf("%s: certificate %d: %w", file, i+1, err)
		}
	}
	return certs, nil
}

func readKey(file string) (crypto.Signer, error) {
	blocks, err := readBlocks(file, "PRIVATE KEY")
	if err != nil {
		return nil, err
	}
	key, err := parseKey(blocks[0])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	switch key := key.(type) {
	case *rsa.PrivateKey:
		return key, nil
	case *ecdsa.PrivateKey:
		return key, nil
	}
	return nil, fmt.Errorf("%s: browsers reject a CA whose key is %T; use RSA or ECDSA", file, key)
}

func parseKey(block *pem.Block) (any, error) {
	switch {
	case block.Type == "ENCRYPTED PRIVATE KEY" || block.Headers["DEK-Info"] != "":
		return nil, errors.New("the key is encrypted; decrypt it with `openssl pkey -in KEY -out PLAIN`")
	case block.Type == "RSA PRIVATE KEY":
		return x509.ParsePKCS1PrivateKey(block.Bytes)
	case block.Type == "EC PRIVATE KEY":
		return x509.ParseECPrivateKey(block.Bytes)
	}
	return x509.ParsePKCS8PrivateKey(block.Bytes)
}

// readBlocks returns the file's PEM blocks whose type ends in kind; there is at least one.
func readBlocks(file, kind string) ([]*pem.Block, error) {
	data, err := textfile.Read(file)
	if err != nil {
		return nil, fmt.Errorf("reading the CA's %s: %w", strings.ToLower(kind), err)
	}
	block, rest := pem.Decode(data)
	if block == nil {
		return nil, fmt.Errorf("%s: not PEM; want a -----BEGIN %s----- block", file, kind)
	}
	var blocks []*pem.Block
	for ; block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, kind) {
			blocks = append(blocks, block)
		}
	}
	if len(blocks) == 0 {
		return nil, fmt.Errorf("%s: holds no %s", file, strings.ToLower(kind))
	}
	return blocks, nil
}
