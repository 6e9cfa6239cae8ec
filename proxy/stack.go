package proxy

// roomyFrame makes a stack of 16 KB, which holds a TLS handshake or a request.
const roomyFrame = 9 << 10

// growStack grows a new goroutine's stack while it has few frames. Left to itself it would be moved two
// or three times, with dozens, at a twentieth of the cost of a tunnel.
//
//go:noinline
func growStack(index uint8) byte {
	var frame [roomyFrame]byte
	return frame[index]
}
