package certs

import (
	"crypto/tls"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

var longHost = strings.Repeat("a", 60) + "." + strings.Repeat("b", 60) + ".test"

func TestLeafHosts(t *testing.T) {
	a := must(New())
	for host, want := range map[string]bool{
		"a.test": true, "A.Test.": true, "localhost": true, "my_host.test": true, "xn--bcher-kva.test": true,
		longHost: true, "127.0.0.1": true, "::1": true, "[::1]": true,
		"": false, ".": false, "*.test": false, "a..test": false, "a.test:443": false, "a b.test": false,
		"bücher.test": false, "a\x00b.test": false, strings.Repeat("a.", 127) + "a": false,
	} {
		if _, err := a.Leaf(host); (err == nil) != want {
			t.Errorf("Leaf(%q): %v, want success = %v", host, err, want)
		}
		if err := verify(a, a.PEM(), host); want && err != nil {
			t.Errorf("%q: %v", host, err)
		}
	}
}

func TestLeafIsSignedOnce(t *testing.T) {
	a := must(New())
	got := make([]*tls.Certificate, 32)
	var group sync.WaitGroup
	for i := range got {
		group.Go(func() { got[i] = must(a.Leaf("a.test")) })
	}
	group.Wait()
	want := must(a.Leaf("A.TEST."))
	for i := range got {
		if got[i] != want {
			t.Fatalf("caller %d got a certificate of its own", i)
		}
	}
}

func TestLeafCacheIsBounded(t *testing.T) {
	a := must(New())
	for i := range cachedLeaves {
		a.leaves.Add(strconv.Itoa(i), leaf{})
	}
	must(a.Leaf("a.test"))
	if got := a.leaves.Len(); got != cachedLeaves {
		t.Errorf("got %d cached leaves, want %d", got, cachedLeaves)
	}
}

func TestLeafIsRenewedUntilTheCAExpires(t *testing.T) {
	a, now := must(New()), time.Now()
	a.now = func() time.Time { return now }
	first := must(a.Leaf("a.test"))
	now = now.Add(leafLife - clockSkew)
	if must(a.Leaf("a.test")) == first {
		t.Error("got a certificate with a day left, want a new one")
	}
	now = a.chain[0].NotAfter.Add(-time.Hour)
	if err := verify(a, a.PEM(), "a.test"); err != nil {
		t.Errorf("in the CA's last hour: %v", err)
	}
	now = now.Add(2 * time.Hour)
	if _, err := a.Leaf("a.test"); err == nil || !strings.Contains(err.Error(), "expired") {
		t.Errorf("got %v, want that the CA expired", err)
	}
}

func BenchmarkLeaf(b *testing.B) {
	a := must(New())
	b.Run("new", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			must(a.Leaf("h" + strconv.Itoa(i) + ".test"))
		}
	})
	b.Run("cached", func(b *testing.B) {
		for b.Loop() {
			must(a.Leaf("a.test"))
		}
	})
}
