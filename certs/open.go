package certs

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/spidergate/spidergate/internal/atomicfile"
)

// Open loads the CA in dir/ca.pem and dir/ca.key, which it makes on first start. It never replaces
// either file, and any number of processes may call it at once.
func Open(dir string) (*Authority, error) {
	certFile, keyFile := filepath.Join(dir, "ca.pem"), filepath.Join(dir, "ca.key")
	if absent(certFile) {
		if err := create(dir, certFile, keyFile); err != nil {
			return nil, fmt.Errorf("making a CA in %s: %w", dir, err)
		}
	}
	return Load(certFile, keyFile)
}

// create writes the certificate last, so its presence means that the CA is whole. A key without
// one was left by a process that died, and is used.
func create(dir, certFile, keyFile string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(dir, "ca.lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()

	if !absent(certFile) {
		return nil
	}
	if absent(keyFile) {
		if err := createKey(keyFile); err != nil {
			return err
		}
	}
	key, err := readKey(keyFile)
	if err != nil {
		return err
	}
	cert, err := selfSign(key)
	if err != nil {
		return err
	}
	return atomicfile.Write(certFile, encodeCertificates(cert), 0o644)
}

func createKey(file string) error {
	key, err := newKey()
	if err != nil {
		return err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	return atomicfile.Write(file, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600)
}

// absent counts a dangling link as present: it may lead to a CA on a volume that is not mounted.
func absent(file string) bool {
	_, err := os.Lstat(file)
	return errors.Is(err, fs.ErrNotExist)
}
