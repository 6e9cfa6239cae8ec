package cli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spidergate/spidergate/certs"
)

// openAuthority returns the CA, with a file that clients can be led to.
func (c *config) openAuthority() (*certs.Authority, error) {
	authority, err := c.loadAuthority()
	if err != nil {
		return nil, err
	}
	return authority, within("data_dir", authority.Publish(c.DataDir))
}

// checkAuthority reads the CA if there is one yet, and writes nothing.
func (c *config) checkAuthority() error {
	if _, err := os.Lstat(filepath.Join(c.DataDir, "ca.pem")); c.CA.CertFile == "" && errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	_, err := c.loadAuthority()
	return err
}

// loadAuthority returns the user's own CA, or else the data folder's, which it makes on first use.
func (c *config) loadAuthority() (*certs.Authority, error) {
	if c.CA.CertFile != "" {
		authority, err := certs.Load(c.CA.CertFile, c.CA.KeyFile)
		return authority, within("ca", err)
	}
	authority, err := certs.Open(c.DataDir)
	return authority, within("data_dir", err)
}
