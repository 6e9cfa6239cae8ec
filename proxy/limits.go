package proxy

import "time"

// Limits bound what crawlers and origins can make the proxy hold or wait for.
type Limits struct {
	HeaderBytes int   // of one request's or response's head
	URLBytes    int   // of one request target
	PageBytes   int64 // of one page, decoded
	BufferBytes int64 // of all the pages held at once
	Connections int   // from crawlers

	// ClientTimeout is the longest that a crawler may stall within a handshake, request or response.
	ClientTimeout time.Duration
	// IdleTimeout is the longest that its connection stays open between requests.
	IdleTimeout time.Duration
}

// DefaultLimits are above what real sites and crawlers bring.
func DefaultLimits() Limits {
	return Limits{HeaderBytes: 256 << 10, URLBytes: 64 << 10, PageBytes: 64 << 20, BufferBytes: 320 << 20,
		Connections: 20_000, ClientTimeout: time.Minute, IdleTimeout: 5 * time.Minute}
}
