package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"

	"golang.org/x/net/http2"
)

// An Error is a failure to get a response.
type Error struct {
	// Type is a proxy error type of RFC 9209.
	Type   string
	Err    error
	Remedy string
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Status returns the status with which to report it.
func (e *Error) Status() int {
	if strings.HasSuffix(e.Type, "_timeout") {
		return http.StatusGatewayTimeout
	}
	return http.StatusBadGateway
}

type handshakeError struct{ error }

func (e handshakeError) Error() string { return "TLS handshake: " + e.error.Error() }
func (e handshakeError) Unwrap() error { return e.error }

func protocolError(err error) error { return &Error{Type: "http_protocol_error", Err: err} }

// Classify returns err as an Error. Once ctx has ended, its cause is the true one.
func Classify(ctx context.Context, err error) *Error {
	if cause := context.Cause(ctx); cause != nil {
		err = cause
	}
	if known, ok := errors.AsType[*Error](err); ok {
		return &Error{Type: known.Type, Err: err, Remedy: known.Remedy}
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &Error{Type: "tls_certificate_error", Err: err, Remedy: "if the origin's CA is to be trusted, add it to upstream.ca_file"}
	}
	return &Error{Type: errorType(err), Err: err}
}

func errorType(err error) string {
	dns, isDNS := errors.AsType[*net.DNSError](err)
	op, isOp := errors.AsType[*net.OpError](err)
	_, inHandshake := errors.AsType[handshakeError](err)
	_, streamReset := errors.AsType[http2.StreamError](err)
	switch {
	case isDNS && dns.IsTimeout:
		return "dns_timeout"
	case isDNS:
		return "dns_error"
	case isOp && op.Timeout():
		return "connection_timeout"
	case errors.Is(err, syscall.ECONNREFUSED):
		return "connection_refused"
	case errors.Is(err, syscall.ENETUNREACH), errors.Is(err, syscall.EHOSTUNREACH):
		return "destination_ip_unroutable"
	case isOp && op.Op == "remote error":
		return "tls_alert_received"
	case errors.Is(err, errNoResponse), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE), errors.Is(err, io.EOF):
		return "connection_terminated"
	case streamReset:
		return "http_protocol_error"
	case inHandshake:
		return "tls_protocol_error"
	case errors.Is(err, io.ErrUnexpectedEOF):
		return "http_response_incomplete"
	}
	return "destination_unavailable"
}
