//go:build linux

package main

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/spidergate/spidergate/internal/codings"
)

type client struct {
	proxy    *proxy
	workload workload
	lab      *lab
	conn     net.Conn
	reader   *bufio.Reader
	http2    *http.Transport
}

func (c *client) host(n int64) string {
	origin := c.lab.secure
	switch {
	case c.workload.newHost:
		return fmt.Sprintf("h%d.hosts.test:443", n)
	case c.workload.plain:
		origin = c.lab.plain
	case c.workload.http2:
		origin = c.lab.http2
	}
	return fmt.Sprintf("localhost:%d", origin.Addr().(*net.TCPAddr).Port)
}

func (c *client) hangUp() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
	if c.http2 != nil {
		c.http2.CloseIdleConnections()
	}
}

// Each proxy signs with its own CA. One key exchange for all keeps handshakes comparable.
func clientTLS(host string) *tls.Config {
	name, _, _ := net.SplitHostPort(host)
	return &tls.Config{ServerName: name, InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}
}

func (c *client) dial(host string) (err error) {
	address := c.proxy.addr
	if c.proxy.name == direct {
		address = host
	}
	if c.conn, err = net.Dial("tcp", address); err != nil {
		return err
	}
	_ = c.conn.SetDeadline(time.Now().Add(2 * time.Minute))
	if !c.workload.plain && c.proxy.name != direct {
		fmt.Fprintf(c.conn, "CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", host)
		resp, err := http.ReadResponse(bufio.NewReader(c.conn), &http.Request{Method: http.MethodConnect})
		if err != nil {
			return err
		}
		if resp.StatusCode != http.StatusOK {
			return errors.New("CONNECT: " + resp.Status)
		}
	}
	if !c.workload.plain {
		c.conn = tls.Client(c.conn, clientTLS(host))
	}
	c.reader = bufio.NewReaderSize(c.conn, 32<<10)
	return nil
}

func (c *client) send(host, target string) (*http.Response, error) {
	if c.workload.http2 {
		return c.sendHTTP2(host, target)
	}
	if c.conn == nil {
		if err := c.dial(host); err != nil {
			return nil, err
		}
	}
	if c.workload.plain && c.proxy.name != direct {
		target = "http://" + host + target
	}
	offer := "gzip"
	if coding := c.lab.replies[c.workload.kind][0].coding; coding != "" {
		offer = coding
	}
	fmt.Fprintf(c.conn, "GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: bench\r\nAccept: */*\r\nAccept-Encoding: %s\r\n\r\n", target, host, offer)
	return http.ReadResponse(c.reader, nil)
}

// sendHTTP2 falls back to HTTP/1.1 with a proxy that offers nothing else, as a browser would.
func (c *client) sendHTTP2(host, target string) (*http.Response, error) {
	if c.http2 == nil {
		c.http2 = &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: c.proxy.addr}),
			TLSClientConfig: clientTLS(host), ForceAttemptHTTP2: true}
	}
	return (&http.Client{Transport: c.http2}).Get("https://" + host + target)
}

func (c *client) fetch(n int64) error {
	check := c.workload.html() && c.proxy.filters && n%53 == 0
	if c.workload.again {
		n %= int64(len(c.lab.replies[c.workload.kind]))
	}
	target := fmt.Sprintf("/%s/%d/", c.workload.kind, n)
	resp, err := c.send(c.host(n), target)
	if err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(resp.Body, 300))
		return fmt.Errorf("%s: %s %s", target, resp.Status, reason)
	}
	if check {
		if err := checkFiltered(resp); err != nil {
			return fmt.Errorf("%s: %w", target, err)
		}
	}
	_, err = io.Copy(io.Discard, resp.Body)
	if resp.Close || c.workload.reconnect {
		c.hangUp()
	}
	return err
}

func checkFiltered(resp *http.Response) error {
	body, err := codings.NewReader(resp.Header.Get("Content-Encoding"), resp.Body)
	if err != nil {
		return err
	}
	defer body.Close()
	page, err := io.ReadAll(body)
	if err == nil && (bytes.Contains(page, []byte(offsiteLink)) || !bytes.Contains(page, []byte(onsiteLink))) {
		return errors.New("the page's links were not filtered correctly")
	}
	return err
}
