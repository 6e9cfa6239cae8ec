// Command release builds the release archives and their checksums, from the top of the checkout:
//
//	go run ./internal/release v1.0.0
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	out := flag.String("out", "dist", "the folder for the archives")
	platforms := flag.String("platforms", "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64,windows/amd64,windows/arm64", "what to build for")
	flag.Parse()
	log.SetFlags(0)
	if flag.NArg() != 1 {
		log.Fatal("usage: go run ./internal/release [flags] VERSION")
	}
	if err := release(flag.Arg(0), *out, strings.Split(*platforms, ",")); err != nil {
		log.Fatal("release: ", err)
	}
}

func release(version, out string, platforms []string) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums []byte
	for _, platform := range platforms {
		goos, goarch, _ := strings.Cut(platform, "/")
		name, archive, err := pack(version, goos, goarch)
		if err == nil {
			err = os.WriteFile(filepath.Join(out, name), archive, 0o644)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", platform, err)
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(archive), name)
		log.Print(filepath.Join(out, name))
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), sums, 0o644)
}

// pack returns the name and bytes of one platform's archive, which unpacks to a folder of that name.
func pack(version, goos, goarch string) (string, []byte, error) {
	root, err := os.MkdirTemp("", "release")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(root)
	name := fmt.Sprintf("spidergate_%s_%s_%s", version, goos, goarch)
	if err := stage(filepath.Join(root, name), version, goos, goarch); err != nil {
		return "", nil, err
	}
	var archive bytes.Buffer
	if goos == "windows" {
		w := zip.NewWriter(&archive)
		err = errors.Join(w.AddFS(os.DirFS(root)), w.Close())
		return name + ".zip", archive.Bytes(), err
	}
	packed := gzip.NewWriter(&archive)
	w := tar.NewWriter(packed)
	err = errors.Join(w.AddFS(os.DirFS(root)), w.Close(), packed.Close())
	return name + ".tar.gz", archive.Bytes(), err
}

func stage(dir, version, goos, goarch string) error {
	for _, folder := range []string{"docs", "examples", "deploy"} {
		if err := os.CopyFS(filepath.Join(dir, folder), os.DirFS(folder)); err != nil {
			return err
		}
	}
	for _, file := range []string{"README.md", "LICENSE", "SECURITY.md", "CHANGELOG.md", "config.json"} {
		text, err := os.ReadFile(file)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, file), text, 0o644)
		}
		if err != nil {
			return err
		}
	}
	build := exec.Command("go", "build", "-trimpath", "-o", dir+string(filepath.Separator),
		"-ldflags=-s -w -X github.com/spidergate/spidergate/cli.stampedVersion="+version, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch)
	build.Stdout, build.Stderr = os.Stdout, os.Stderr
	return build.Run()
}
