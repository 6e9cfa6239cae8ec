package upstream

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Forbidden is the Type of the Error for an address that the guard forbids.
const Forbidden = "destination_ip_prohibited"

// A guard keeps pages from steering the proxy into the networks around it. It judges the very
// address that is dialled, so no spelling of a host and no change of DNS gets past it.
type guard struct {
	allowed []netip.Prefix

	mu  sync.Mutex
	own []netip.AddrPort
}

// From IANA's special-purpose address registries: what is not globally reachable, beyond the
// private, loopback, link-local and multicast ranges that netip knows.
var special = prefixes("0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24",
	"198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4",
	"2001::/23", "2001:db8::/32", "3fff::/20")

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour  = netip.MustParsePrefix("2002::/16")
)

func prefixes(written ...string) (parsed []netip.Prefix) {
	for _, text := range written {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}

func within(networks []netip.Prefix, ip netip.Addr) bool {
	return slices.ContainsFunc(networks, func(network netip.Prefix) bool { return network.Contains(ip) })
}

func isPublic(ip netip.Addr) bool {
	switch bytes := ip.As16(); { // these two carry an IPv4 address, and lead where it does
	case nat64.Contains(ip):
		ip = netip.AddrFrom4([4]byte(bytes[12:]))
	case sixToFour.Contains(ip):
		ip = netip.AddrFrom4([4]byte(bytes[2:6]))
	}
	return ip.IsGlobalUnicast() && !ip.IsPrivate() && !within(special, ip) && (ip.Is4() || globalIPv6.Contains(ip))
}

func (g *guard) forbid(listener net.Addr) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.own = append(g.own, listener.(*net.TCPAddr).AddrPort())
}

func (g *guard) isOwn(ip netip.Addr, port uint16) bool {
	g.mu.Lock()
	own := g.own
	g.mu.Unlock()
	return slices.ContainsFunc(own, func(listener netip.AddrPort) bool {
		bound := listener.Addr().Unmap()
		return listener.Port() == port && (bound == ip || ip.IsUnspecified() || bound.IsUnspecified() && isLocal(ip))
	})
}

func isLocal(ip netip.Addr) bool {
	addresses, err := net.InterfaceAddrs()
	return err != nil || ip.IsLoopback() || slices.ContainsFunc(addresses, func(address net.Addr) bool {
		network, ok := address.(*net.IPNet)
		return ok && network.IP.Equal(ip.AsSlice())
	})
}

// check judges an address. A trusted one comes from the configuration, and may be anything but our own.
func (g *guard) check(address netip.AddrPort, trusted bool) error {
	ip := address.Addr().Unmap().WithZone("")
	switch {
	case g.isOwn(ip, address.Port()):
		return &Error{Type: Forbidden, Err: fmt.Errorf("%s is spidergate's own listener", address)}
	case !trusted && !isPublic(ip) && !within(g.allowed, ip):
		return &Error{Type: Forbidden, Err: fmt.Errorf("%s is not a public address", ip),
			Remedy: fmt.Sprintf("allow it with --allow-network %s, or in upstream.allow_networks", netip.PrefixFrom(ip, ip.BitLen()))}
	}
	return nil
}

func (g *guard) dial(ctx context.Context, address string, trusted bool) (net.Conn, error) {
	var triedOne atomic.Bool
	dialer := net.Dialer{Control: func(_, resolved string, _ syscall.RawConn) error {
		parsed, err := netip.ParseAddrPort(resolved)
		if err == nil {
			err = g.check(parsed, trusted)
		}
		triedOne.CompareAndSwap(false, err == nil)
		return err
	}}
	tcp, err := dialer.DialContext(ctx, "tcp", address)
	if refusal, ok := errors.AsType[*Error](err); ok {
		if triedOne.Load() { // the dialer reports its first error only
			return nil, &Error{Type: "connection_refused", Err: fmt.Errorf("no allowed address of %s took the connection", address)}
		}
		return nil, refusal
	}
	return tcp, err
}

// checkName judges what an upstream proxy will dial, as far as can be seen from here. A name that
// only that proxy can resolve is left to it.
func (g *guard) checkName(ctx context.Context, address string, trusted bool) error {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lookupPatience)
	defer cancel()
	ips, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	return g.checkAll(ips, uint16(port), trusted)
}

// Behind a proxy there may be no DNS at all, and that must not use up the time to connect.
const lookupPatience = 3 * time.Second

// checkAll judges every address of a name, since someone else picks one. Loopback is one machine
// however it is written, so allowing either of localhost's addresses is enough.
func (g *guard) checkAll(ips []netip.Addr, port uint16, trusted bool) error {
	loopbackAllowed := slices.ContainsFunc(ips, func(ip netip.Addr) bool { return ip.IsLoopback() && within(g.allowed, ip.Unmap()) })
	for _, ip := range ips {
		if err := g.check(netip.AddrPortFrom(ip, port), trusted || loopbackAllowed && ip.IsLoopback()); err != nil {
			return err
		}
	}
	return nil
}
