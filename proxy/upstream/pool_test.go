package upstream

import (
	"net"
	"strconv"
	"testing"
	"time"
)

type countsClosing struct {
	net.Conn
	open *int
}

func (c countsClosing) Close() error {
	*c.open--
	return nil
}

func TestThePoolIsBounded(t *testing.T) {
	p, open := newPool(), 0
	defer p.close()
	const most = poolShards * idlePerShard
	for i := range 3 * most {
		open++
		p.put(&conn{origin: origin{host: strconv.Itoa(i / 3)}, socket: &socket{Conn: countsClosing{open: &open}}})
	}
	if newest, oldest := p.take(origin{host: strconv.Itoa(most - 1)}), p.take(origin{host: "0"}); open > most || newest == nil || oldest != nil {
		t.Errorf("got %d open, newest %v, oldest %v; want at most %d, the newest among them", open, newest, oldest, most)
	}
	for i := range p.shards {
		p.shards[i].closeIdleBefore(time.Now().Add(time.Second))
	}
	if open != 1 {
		t.Errorf("got %d open after expiry, want only the one taken", open)
	}
}
