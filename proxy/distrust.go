package proxy

import (
	"errors"
	"hash/maphash"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

// A distrustWatch tells clients that reject the CA how to trust it. Some say so with a TLS alert.
// Others, such as wget and Node, just hang up once they have seen the certificate; but so do crawlers
// that trust it and were only probing, and those go on to use another tunnel to the same host.
type distrustWatch struct {
	log    *slog.Logger
	caFile string
	told   *lru.Cache[netip.Addr, time.Time]
	seed   maphash.Seed
	// lastUse is when a tunnel last had its first request, by a hash of client and host.
	lastUse  [1024]atomic.Int64
	everUsed atomic.Bool
}

const (
	// A client that rejects a certificate hangs up within this time, and one that probed comes back.
	distrustWindow = time.Second
	remindAfter    = 10 * time.Minute

	probablyRejected = "a client hung up on seeing the certificate, so it probably rejected spidergate's CA"
)

func newDistrustWatch(log *slog.Logger, caFile string) *distrustWatch {
	told, _ := lru.New[netip.Addr, time.Time](1024) // only a size below 1 fails
	return &distrustWatch{log: log, caFile: caFile, told: told, seed: maphash.MakeSeed()}
}

func (d *distrustWatch) slot(c *client) *atomic.Int64 {
	hash := maphash.Comparable(d.seed, c.peer()) ^ maphash.String(d.seed, c.tunnel.root.Host())
	return &d.lastUse[hash%uint64(len(d.lastUse))]
}

func (d *distrustWatch) noteUse(c *client) {
	c.tunnel.used.Store(true)
	d.everUsed.Store(true)
	d.slot(c).Store(time.Now().UnixNano())
}

func (d *distrustWatch) noteFailedHandshake(c *client, err error) {
	alert, ok := errors.AsType[*net.OpError](err)
	// OpenSSL sends its alert in the clear, where TLS 1.3 expects it sealed.
	if ok && (strings.Contains(alert.Error(), "certificate") || strings.Contains(alert.Error(), "bad record MAC")) {
		d.tell(c, "a client rejected spidergate's CA")
		return
	}
	d.log.Debug("tunnel closed before a request", "host", c.tunnel.root.Host(), "error", err)
	// Node hangs up within the handshake. So do busy crawlers, so it is a sign only if nothing works.
	if c.tunnel.offered && errors.Is(err, io.EOF) && !d.everUsed.Load() {
		time.AfterFunc(distrustWindow, func() {
			if !d.everUsed.Load() {
				d.tell(c, probablyRejected)
			}
		})
	}
}

// noteHangUp is for a tunnel that got through its handshake at the given time, and was never used.
func (d *distrustWatch) noteHangUp(c *client, secured time.Time) {
	if time.Since(secured) < distrustWindow {
		time.AfterFunc(distrustWindow, func() {
			if d.slot(c).Load() < secured.UnixNano() {
				d.tell(c, probablyRejected)
			}
		})
	}
}

func (d *distrustWatch) tell(c *client, what string) {
	peer := c.peer()
	if last, told, _ := d.told.PeekOrAdd(peer, time.Now()); told && time.Since(last) < remindAfter {
		return
	}
	d.told.Add(peer, time.Now())
	d.log.Warn(what+"; have it trust the ca_file, as `spidergate run` and `spidergate env` do",
		"client", peer.String(), "host", c.tunnel.root.Host(), "ca_file", d.caFile)
}
