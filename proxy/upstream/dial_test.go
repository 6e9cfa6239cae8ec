package upstream

import (
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
)

func TestAnUpstreamProxyOverTLS(t *testing.T) {
	origin := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, "the origin saw "+r.RequestURI+r.Header.Get("Proxy-Authorization"))
	}))
	defer origin.Close()
	parent := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect {
			_, _ = io.WriteString(w, "the proxy saw "+r.RequestURI+" "+r.Header.Get("Proxy-Authorization"))
			return
		}
		far, dialErr := net.Dial("tcp", origin.Listener.Addr().String())
		near, _, hijackErr := http.NewResponseController(w).Hijack()
		if dialErr != nil || hijackErr != nil {
			t.Error(dialErr, hijackErr)
			return
		}
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, near); far.Close() }()
		_, _ = io.Copy(near, far)
	}))
	defer parent.Close()
	via, err := ParseProxy("https://u:p@" + parent.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(parent.Certificate())
	transport := New(Options{Proxy: via, RootCAs: roots, AllowNetworks: []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")}})
	defer transport.Close()

	plain := strings.Replace(origin.URL, "https", "http", 1) + "/a"
	for url, want := range map[string]string{origin.URL + "/a": "the origin saw /a", plain: "the proxy saw " + plain + " Basic dTpw"} {
		resp, err := (&http.Client{Transport: transport}).Get(url)
		if err != nil {
			t.Fatal(err)
		}
		got, err := io.ReadAll(resp.Body)
		if resp.Body.Close(); err != nil || string(got) != want {
			t.Errorf("%s: got %q and %v, want %q", url, got, err, want)
		}
	}
}

func TestAFailureOfDNSIsNamed(t *testing.T) {
	for _, tt := range []struct {
		cause     *net.DNSError
		errorType string
		status    int
	}{
		{&net.DNSError{Err: "no such host", IsNotFound: true}, "dns_error", http.StatusBadGateway},
		{&net.DNSError{Err: "i/o timeout", IsTimeout: true}, "dns_timeout", http.StatusGatewayTimeout},
	} {
		if got := Classify(t.Context(), &net.OpError{Op: "dial", Err: tt.cause}); got.Type != tt.errorType || got.Status() != tt.status {
			t.Errorf("%v: got %s and %d, want %s and %d", tt.cause, got.Type, got.Status(), tt.errorType, tt.status)
		}
	}
}
