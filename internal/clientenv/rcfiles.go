package clientenv

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spidergate/spidergate/internal/atomicfile"
)

// writeRCFiles gives wget and curl copies of the user's own files, whose lines would beat any
// variable, with ours after them.
func writeRCFiles(dir, proxy, ca, roots string) ([]Variable, error) {
	home, _ := os.UserHomeDir() // with none there is no file in it
	wgetrc := filepath.Join(dir, "wgetrc")
	wgetErr := writeRCFile(wgetrc, []string{os.Getenv("WGETRC"), inDir(home, ".wgetrc")},
		fmt.Sprintf("use_proxy = on\nhttp_proxy = %[1]s\nhttps_proxy = %[1]s\nno_proxy =\nca_certificate = %[2]s\nca_directory = %[3]s\n", proxy, ca, roots))
	xdg := os.Getenv("XDG_CONFIG_HOME")
	curlErr := writeRCFile(filepath.Join(dir, ".curlrc"),
		[]string{inDir(os.Getenv("CURL_HOME"), ".curlrc"), inDir(xdg, ".curlrc"), inDir(xdg, "curlrc"), inDir(home, ".curlrc"), inDir(home, ".config/curlrc")}, "")
	return []Variable{{"WGETRC", wgetrc}, {"CURL_HOME", dir}}, errors.Join(wgetErr, curlErr)
}

func inDir(dir, name string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, name)
}

// routingLine matches what chooses a proxy or the roots, in a wgetrc or a curlrc.
var routingLine = regexp.MustCompile(`(?im)^[ \t-]*((https?|no|use|pre)?[-_]?proxy(1\.0|[-_]?(user|passw\w*))?|socks[45][\w-]*|ca[-_]?(cert\w*|path|directory)|(?-i:x))([ \t=:].*)?$\n?`)

// writeRCFile writes the first of the user's files that exists, less its routing, and then ours.
func writeRCFile(path string, candidates []string, ours string) error {
	var theirs []byte
	for _, candidate := range candidates {
		var err error
		if theirs, err = os.ReadFile(candidate); err == nil {
			break
		} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
	}
	kept := strings.TrimSpace(routingLine.ReplaceAllString(string(theirs), ""))
	return atomicfile.Write(path, []byte(kept+"\n"+ours), 0o600) // either part may hold a password
}
