package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/spidergate/spidergate/internal/textfile"
)

func (c *config) tokenFile() string { return filepath.Join(c.DataDir, "admin-token") }

// adminToken returns the configured token, or else the data folder's, which it makes on first use.
func (c *config) adminToken() (string, error) {
	if c.Admin.Token != "" {
		return c.Admin.Token, nil
	}
	lock := flock.New(c.tokenFile() + ".lock") // a server and `spidergate run` may start together
	if err := lock.Lock(); err != nil {
		return "", within("data_dir", err)
	}
	defer lock.Close()
	saved, err := textfile.Read(c.tokenFile())
	token := strings.TrimSpace(string(saved))
	if token == "" && (err == nil || errors.Is(err, fs.ErrNotExist)) {
		token = rand.Text()
		err = os.WriteFile(c.tokenFile(), fmt.Appendln(nil, token), 0o600)
	}
	return token, within("data_dir", err)
}
