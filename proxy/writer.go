package proxy

import (
	"bufio"
	"net"
	"net/http"
	"time"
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

// sendNow writes a piece of the body through to the crawler, in one system call where it can.
func (v *visit) sendNow(piece []byte) (err error) {
	if !v.http1 { // a crawler can stall one stream and keep the connection moving
		v.writeBy(time.Now().Add(v.limits.ClientTimeout))
		defer v.writeBy(time.Time{})
	}
	corked := v.http1 && len(piece) > smallPiece && v.client.tunnel != nil && v.client.tunnel.secure
	if corked {
		v.client.cork()
	}
	if _, err = v.Write(piece); err == nil {
		err = http.NewResponseController(v.ResponseWriter).Flush()
	}
	if corked {
		if sendErr := v.client.uncork(); sendErr != nil {
			v.client.Close() // net/http takes the piece for sent
			return sendErr
		}
	}
	return err
}
