package upstream

import (
	"net"
	"net/netip"
	"strings"
	"testing"
)

// Nothing here is dialled.
func TestGuard(t *testing.T) {
	g := guard{allowed: prefixes("10.1.0.0/16")}
	g.forbid(&net.TCPAddr{IP: net.IPv4(10, 1, 0, 1), Port: 8080})
	g.forbid(&net.TCPAddr{IP: net.IPv6unspecified, Port: 8081})
	const public, private, own = "", "not a public address", "own listener"
	for want, addresses := range map[string]string{
		public: "8.8.8.8:80 8.8.8.8:8081 [2606:4700::1]:443 [64:ff9b::808:808]:80 [2002:808:808::]:80 10.1.2.3:80 [::ffff:10.1.2.3]:80 10.1.0.1:80",
		private: "127.0.0.1:80 127.9.9.9:80 0.0.0.0:80 0.1.2.3:80 10.2.0.1:80 172.16.0.1:80 192.168.0.1:80 169.254.169.254:80 100.100.100.200:80 " +
			"192.0.0.192:80 198.18.0.1:80 224.0.0.1:80 255.255.255.255:80 [::]:80 [::1]:80 [::ffff:127.0.0.1]:80 [::127.0.0.1]:80 [fe80::1%eth0]:80 " +
			"[fd00:ec2::254]:80 [fec0::1]:80 [ff02::1]:80 [64:ff9b::a9fe:a9fe]:80 [64:ff9b:1::1]:80 [2002:7f00:1::]:80 [2001::1]:80 [2001:db8::1]:80",
		own: "10.1.0.1:8080 [::ffff:10.1.0.1]:8080 0.0.0.0:8080 127.0.0.5:8081 [::1]:8081",
	} {
		for address := range strings.FieldsSeq(addresses) {
			err := g.check(netip.MustParseAddrPort(address), false)
			if (err == nil) != (want == public) || err != nil && !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", address, err, want)
			}
			if err := g.check(netip.MustParseAddrPort(address), true); (err != nil) != (want == own) {
				t.Errorf("%s from the configuration: got %v", address, err)
			}
		}
	}
}

func TestEveryAddressOfANameCountsBehindAProxy(t *testing.T) {
	g := guard{allowed: prefixes("127.0.0.0/8")}
	for records, allowed := range map[string]bool{"": true, "8.8.8.8": true, "::1 127.0.0.1": true, "::1": false,
		"8.8.8.8 10.0.0.1": false, "10.0.0.1 8.8.8.8": false, "127.0.0.1 10.0.0.1": false} {
		var ips []netip.Addr
		for record := range strings.FieldsSeq(records) {
			ips = append(ips, netip.MustParseAddr(record))
		}
		if err := g.checkAll(ips, 80, false); (err == nil) != allowed {
			t.Errorf("%q: got %v, want allowed = %v", records, err, allowed)
		}
	}
}

func TestRoutes(t *testing.T) {
	routes, err := ParseRoutes(map[string]string{"*:80": "a.test:1", "*.test:80": "b.test:1", "*.shop.test:80": "c.test:1", "Shop.test:80": "[::1]:1"})
	if err != nil {
		t.Fatal(err)
	}
	for to, want := range map[origin]string{{host: "x.example", port: "80"}: "a.test:1", {host: "x.y.test", port: "80"}: "b.test:1",
		{host: "x.shop.test", port: "80"}: "c.test:1", {host: "shop.test.", port: "80"}: "[::1]:1", {host: "shop.test", port: "81"}: "shop.test:81"} {
		if got, routed := routes.find(to); got != want || routed != (to.port == "80") {
			t.Errorf("%v: got %s, %v; want %s", to, got, routed, want)
		}
	}
	for pattern, address := range map[string]string{"a.test": "b.test:1", "*a.test:80": "b.test:1", "a.*.test:80": "b.test:1", "a.test:80": "b.test"} {
		if _, err := ParseRoutes(map[string]string{pattern: address}); err == nil {
			t.Errorf("%s to %s: got no error", pattern, address)
		}
	}
}
