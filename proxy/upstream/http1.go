package upstream

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"time"

	"github.com/spidergate/spidergate/internal/sockets"
)

var errNoResponse = errors.New("the origin closed the connection without a response")

// A conn is a connection to an origin. It serves one request at a time, on the caller's goroutine.
type conn struct {
	net.Conn
	socket    *socket
	reader    *bufio.Reader
	writer    *bufio.Writer
	transport *Transport
	origin    origin
	viaProxy  bool // requests go to an HTTP proxy, in absolute form
	idleSince time.Time
}

// Close closes the socket at once, from any goroutine. TLS's goodbye could block.
func (c *conn) Close() error { return c.socket.Close() }

// isQuiet reports whether an idle connection is open and has nothing to say. Bytes that came after
// the last response would be taken for the next.
func (c *conn) isQuiet() bool {
	c.socket.noWait = true
	_, err := c.reader.Peek(1)
	c.socket.noWait = false
	return errors.Is(err, sockets.ErrWouldWait)
}

func (c *conn) roundTrip(req *http.Request) (*http.Response, error) {
	b := &body{conn: c, ctx: req.Context()}
	b.stopWatching = context.AfterFunc(b.ctx, func() { c.Close() })
	resp, err := b.exchange(req)
	if err != nil {
		b.release(false)
		select {
		case uploadErr := <-b.uploaded:
			if _, unreadable := errors.AsType[unreadableUpload](uploadErr); unreadable {
				err = uploadErr
			}
		default:
		}
		return nil, err
	}
	return resp, nil
}

func (b *body) exchange(req *http.Request) (*http.Response, error) {
	c := b.conn
	if err := c.writeHead(req); err != nil {
		return nil, fmt.Errorf("%w: %w", errNoResponse, err)
	}
	if hasBody(req) { // the origin may answer before it has read the upload, or never read it
		uploaded := make(chan error, 1)
		b.uploaded = uploaded
		go func() {
			err := c.writeBody(req)
			uploaded <- err
			if _, unreadable := errors.AsType[unreadableUpload](err); unreadable {
				c.Close()
			}
		}()
	}
	if _, err := c.reader.Peek(1); errors.Is(err, io.EOF) {
		return nil, errNoResponse
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoResponse, err)
	}
	resp, err := readFinalHead(c.reader, c.transport.MaxHeaderBytes)
	if err != nil {
		return nil, err
	}
	if c.viaProxy && resp.StatusCode == http.StatusProxyAuthRequired {
		return nil, fmt.Errorf("upstream proxy: %w", proxyRefusal(resp))
	}
	resp.Request = req
	return resp, b.frame(resp)
}

// These describe the connection, so they are written from the request's fields.
var framingHeaders = map[string]bool{"Host": true, "Content-Length": true, "Transfer-Encoding": true, "Trailer": true}

func isChunked(req *http.Request) bool { return hasBody(req) && req.ContentLength <= 0 }

//nolint:errcheck // a bufio.Writer keeps its first error for Flush
func (c *conn) writeHead(req *http.Request) error {
	w, host := c.writer, cmp.Or(req.Host, req.URL.Host)
	w.WriteString(req.Method)
	w.WriteByte(' ')
	target := targetOf(req.URL)
	if c.viaProxy {
		w.WriteString("http://" + req.URL.Host)
		target = strings.TrimPrefix(target, "*") // RFC 9112, 3.2.4
	}
	w.WriteString(target)
	w.WriteString(" HTTP/1.1\r\nHost: ")
	w.WriteString(host)
	w.WriteString("\r\n")
	if c.viaProxy {
		w.WriteString(c.transport.proxyAuthorization())
	}
	if isChunked(req) {
		w.WriteString("Transfer-Encoding: chunked\r\n")
	} else if hasBody(req) || req.Header["Content-Length"] != nil || req.Method == http.MethodPost || req.Method == http.MethodPut {
		w.WriteString("Content-Length: " + strconv.FormatInt(max(req.ContentLength, 0), 10) + "\r\n")
	}
	req.Header.WriteSubset(w, framingHeaders)
	w.WriteString("\r\n")
	GatherWrites()
	return w.Flush()
}

// An unreadableUpload is the crawler's fault, where any other error of an upload is the origin's.
type unreadableUpload struct{ error }

func (e unreadableUpload) Unwrap() error { return e.error }

func (c *conn) writeBody(req *http.Request) error {
	defer req.Body.Close()
	var w io.Writer = c.writer
	if isChunked(req) {
		w = httputil.NewChunkedWriter(c.writer)
	}
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := req.Body.Read(buffer)
		if readErr != nil && readErr != io.EOF {
			return unreadableUpload{readErr}
		}
		_, _ = w.Write(buffer[:n]) // Flush reports it
		if readErr == io.EOF && isChunked(req) {
			_, _ = c.writer.WriteString("0\r\n\r\n")
		}
		if err := c.writer.Flush(); err != nil || readErr == io.EOF {
			return err
		}
	}
}
