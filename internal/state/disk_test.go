package state

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func onDisk(dir string) backend {
	return func(*testing.T) func(Options) (Store, error) {
		return func(o Options) (Store, error) { return OpenDisk(dir, o) }
	}
}

func onFS(fs vfs.FS) backend {
	return func(*testing.T) func(Options) (Store, error) {
		return func(o Options) (Store, error) { return openStore(fs, "", o, func() error { return nil }) }
	}
}

func TestDiskContract(t *testing.T) {
	testContract(t, func(t *testing.T) func(Options) (Store, error) { return onDisk(t.TempDir())(t) })
}

func TestDiskModel(t *testing.T) {
	testModel(t, func(t *testing.T) func(Options) (Store, error) { return onFS(vfs.NewMem())(t) })
}
