package proxy

import (
	"math/bits"
	"sync"
)

const (
	// Bodies go out in pieces of this size. With its TLS overhead, a piece fits a pieceBuffer.
	pieceBytes  = 240 << 10
	pieceBuffer = 256 << 10
	// A piece this small fits net/http's buffer along with a head.
	smallPiece = 2 << 10

	smallestBuffer = 8 << 10
	largestPooled  = 4 << 20
)

// A buffer is bytes whose capacity is a power of two, unless it is too large to be pooled.
type buffer struct{ bytes []byte }

var buffers [bits.UintSize]sync.Pool // by the power

func bufferSize(atLeast int) int {
	if atLeast > largestPooled {
		return atLeast
	}
	return 1 << bits.Len(uint(max(atLeast, smallestBuffer)-1))
}

func newBuffer(atLeast int) *buffer {
	size := bufferSize(atLeast)
	if size <= largestPooled {
		if b, ok := buffers[bits.TrailingZeros(uint(size))].Get().(*buffer); ok {
			return b
		}
	}
	return &buffer{make([]byte, 0, size)}
}

func (b *buffer) free() {
	if size := cap(b.bytes); size <= largestPooled && size == bufferSize(size) {
		b.bytes = b.bytes[:0]
		buffers[bits.TrailingZeros(uint(size))].Put(b)
	}
}
