// Package buffers recycles byte buffers. One pool serves reading and writing alike, so that the buffer
// just put down, which the processor still has in its cache, is the next to be taken up.
package buffers

import (
	"math/bits"
	"sync"
)

const (
	smallest      = 8 << 10
	largestPooled = 16 << 20
)

// A Buffer is bytes whose capacity is a power of two, unless it is too large to be pooled.
type Buffer struct{ Bytes []byte }

var pools [bits.UintSize]sync.Pool // by the power

// Size returns the capacity of the buffer that New would give.
func Size(atLeast int) int {
	if atLeast > largestPooled {
		return atLeast
	}
	return 1 << bits.Len(uint(max(atLeast, smallest)-1))
}

// New returns an empty buffer.
func New(atLeast int) *Buffer {
	size := Size(atLeast)
	if size <= largestPooled {
		if b, ok := pools[bits.TrailingZeros(uint(size))].Get().(*Buffer); ok {
			return b
		}
	}
	return &Buffer{make([]byte, 0, size)}
}

// Room returns all of the buffer's capacity, to read into.
func (b *Buffer) Room() []byte { return b.Bytes[:cap(b.Bytes)] }

// Free recycles the buffer, which must not be used again.
func (b *Buffer) Free() {
	if size := cap(b.Bytes); size <= largestPooled && size == Size(size) {
		b.Bytes = b.Bytes[:0]
		pools[bits.TrailingZeros(uint(size))].Put(b)
	}
}
