package certs

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"time"
)

const (
	cachedLeaves  = 16384
	leafLife      = 30 * 24 * time.Hour
	maxCommonName = 64 // RFC 5280, ub-common-name
	maxHostName   = 253
)

type leaf struct {
	cert    *tls.Certificate
	renewAt time.Time
}

// Leaf returns a certificate for an IP address or an ASCII host name, without a port. Callers
// share it and must not change it. Its Leaf field is nil, which keeps the cache small.
func (a *Authority) Leaf(host string) (*tls.Certificate, error) {
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	if cert := a.cached(host); cert != nil {
		return cert, nil
	}
	cert, err, _ := a.signing.Do(host, func() (any, error) {
		if cert := a.cached(host); cert != nil {
			return cert, nil
		}
		signed, err := a.sign(host)
		if err != nil {
			return nil, err
		}
		a.leaves.Add(strings.Clone(host), signed)
		return signed.cert, nil
	})
	if err != nil {
		return nil, fmt.Errorf("certificate for %.300q: %w", host, err)
	}
	return cert.(*tls.Certificate), nil
}

func (a *Authority) cached(host string) *tls.Certificate {
	if found, ok := a.leaves.Get(host); ok && a.now().Before(found.renewAt) {
		return found.cert
	}
	return nil
}

func (a *Authority) sign(host string) (leaf, error) {
	now, issuer := a.now(), a.chain[0]
	if err := canSign(issuer, now); err != nil {
		return leaf{}, err
	}
	life := min(leafLife, issuer.NotAfter.Sub(now))
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{organization}},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(life),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if err := setHost(template, host); err != nil {
		return leaf{}, err
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, a.leafKey.Public(), a.key)
	if err != nil {
		return leaf{}, err
	}
	cert := &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: a.leafKey}
	for _, link := range a.chain {
		// A client that lacks the root gains nothing by being sent it.
		if !bytes.Equal(link.RawSubject, link.RawIssuer) {
			cert.Certificate = append(cert.Certificate, link.Raw)
		}
	}
	return leaf{cert: cert, renewAt: now.Add(life / 2)}, nil
}

func setHost(template *x509.Certificate, host string) error {
	if addr, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		template.IPAddresses = []net.IP{addr.AsSlice()}
		return nil
	}
	if !isHostName(host) {
		return fmt.Errorf("want an IP address, or a name of up to %d ASCII letters, digits, dots, - and _", maxHostName)
	}
	template.DNSNames = []string{host}
	if len(host) <= maxCommonName {
		template.Subject.CommonName = host
	}
	return nil
}

// isHostName rules out "*" among others, so that no client can ask for a wildcard certificate.
func isHostName(host string) bool {
	if len(host) > maxHostName {
		return false
	}
	for label := range strings.SplitSeq(host, ".") {
		if label == "" || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return false
		}
	}
	return true
}
