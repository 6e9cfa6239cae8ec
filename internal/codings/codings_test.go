package codings

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

func encode(coding, text string) string {
	var out bytes.Buffer
	var w io.WriteCloser
	switch coding {
	case "gzip":
		w = gzip.NewWriter(&out)
	case "deflate":
		w = zlib.NewWriter(&out)
	case "br":
		w = brotli.NewWriter(&out)
	case "zstd":
		w, _ = zstd.NewWriter(&out)
	}
	_, _ = io.WriteString(w, text)
	w.Close()
	return out.String()
}

func decode(coding, body string) (string, error) {
	r, err := NewReader(coding, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	defer r.Close()
	text, err := io.ReadAll(r)
	return string(text), err
}

// Each failure also leaves a decoder in the pool, which must not affect the next body.
func TestNoTruncationDecodes(t *testing.T) {
	const text = "<p>Some text, some more text, and 0123456789 yet more text.</p>"
	for _, coding := range []string{"gzip", "deflate", "br", "zstd"} {
		whole := encode(coding, text)
		for length := 1; length < len(whole); length++ {
			if got, err := decode(coding, whole[:length]); err == nil {
				t.Errorf("%s cut to %d of %d bytes: got %q and no error", coding, length, len(whole), got)
			}
			if got, err := decode(coding, whole); got != text || err != nil {
				t.Fatalf("%s: got %q and %v", coding, got, err)
			}
		}
	}
}

func TestGzipMembersAndJunk(t *testing.T) {
	both := encode("gzip", "one") + encode("gzip", "") + encode("gzip", "two")
	for junk := range 20 {
		if got, err := decode("gzip", both+strings.Repeat("\x1f", junk)); got != "onetwo" || err != nil {
			t.Errorf("%d bytes of junk: got %q and %v", junk, got, err)
		}
	}
	if got, err := decode("gzip", both+both[:5]); err == nil {
		t.Errorf("a last member cut short: got %q and no error", got)
	}
}

func TestNarrow(t *testing.T) {
	for offered, want := range map[string]string{"gzip, deflate, br, zstd": "gzip, deflate, br, zstd", "sdch, GZIP;q=0.5": "GZIP;q=0.5",
		"*": "identity", "": "identity", "br, dcb, identity": "br, identity"} {
		if got := Narrow(offered); got != want {
			t.Errorf("%q: got %q, want %q", offered, got, want)
		}
	}
}

func TestWindow(t *testing.T) {
	for coding, want := range map[string]int64{"gzip": 0, "BR": 16 << 20, "zstd, br": 24 << 20} {
		if got := Window(coding); got != want {
			t.Errorf("%s: got %d, want %d", coding, got, want)
		}
	}
}
