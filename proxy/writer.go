package proxy

import (
	"bufio"
	"errors"
	"net"
	"net/http"
	"time"
)

const (
	// Bodies go out in pieces of this size. With its TLS overhead, a piece fits a pieceBuffer.
	pieceBytes  = 240 << 10
	pieceBuffer = 256 << 10
	// A piece this small fits net/http's buffer along with a head.
	smallPiece = 2 << 10
	// recordBytes is the most that one TLS record holds.
	recordBytes = 16 << 10
)

// WriteHeader sends the head as it is, where net/http would guess a Content-Type.
func (v *visit) WriteHeader(status int) {
	header := v.Header()
	if header["Content-Type"] == nil {
		header["Content-Type"] = nil
	}
	if v.http1 && status != http.StatusSwitchingProtocols && (v.closing || v.server.draining.Err() != nil) {
		header.Set("Connection", "close")
	}
	v.ResponseWriter.WriteHeader(status)
}

// Hijack keeps hold of what net/http had read ahead, which goproxy drops after a CONNECT.
func (v *visit) Hijack() (conn net.Conn, _ *bufio.ReadWriter, err error) {
	conn, v.hijacked, err = http.NewResponseController(v.ResponseWriter).Hijack()
	return conn, v.hijacked, err
}

func (v *visit) readAhead() []byte {
	ahead, _ := v.hijacked.Peek(v.hijacked.Reader.Buffered()) // it is there, so this cannot fail
	return append([]byte(nil), ahead...)
}

// readBy and writeBy set deadlines. They fail only on a closed connection, as will the read or write.
func (v *visit) readBy(t time.Time) {
	_ = http.NewResponseController(v.ResponseWriter).SetReadDeadline(t)
}
func (v *visit) writeBy(t time.Time) {
	_ = http.NewResponseController(v.ResponseWriter).SetWriteDeadline(t)
}

// interrupt fails the response's writes, from any goroutine, while the handler runs.
func (v *visit) interrupt() {
	if v.http1 {
		v.client.reset()
	} else {
		v.writeBy(time.Unix(1, 0))
	}
}

// isTLS reports whether what is written becomes TLS records, each of which would cost a system call.
func (v *visit) isTLS() bool { return v.client.tunnel != nil && v.client.tunnel.secure }

// corked runs write, and sends all that it wrote in few system calls.
func (v *visit) corked(write func() error) error {
	if v.client.cork(); !v.http1 {
		// The stream may have to wait for the crawler to take what is being held back.
		defer time.AfterFunc(time.Millisecond, func() { _ = v.client.uncork() }).Stop()
	}
	return errors.Join(v.flushed(write()), v.client.uncork())
}

func (v *visit) flushed(writeErr error) error {
	if writeErr != nil {
		return writeErr
	}
	return http.NewResponseController(v.ResponseWriter).Flush()
}

// sendNow writes a piece of the body through to the crawler.
func (v *visit) sendNow(piece []byte) error {
	if !v.http1 { // a crawler can stall one stream and keep the connection moving
		v.writeBy(time.Now().Add(v.limits.ClientTimeout))
		defer v.writeBy(time.Time{})
	}
	write := func() error { _, err := v.Write(piece); return err }
	if len(piece) > smallPiece && v.isTLS() {
		return v.corked(write)
	}
	return v.flushed(write())
}
