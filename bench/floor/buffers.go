package main

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/silt/silt/bench/internal/workload"
)

// buffers recycles a client's fetch memory. The benchmark's batches are all about
// one size, so one size of buffer serves.
type buffers struct{ bytes, records sync.Pool }

func take[T any](pool *sync.Pool, n int) []T {
	if s, ok := pool.Get().(*[]T); ok && cap(*s) >= n {
		return (*s)[:0]
	}
	return make([]T, 0, n+n/4)
}

func (b *buffers) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte {
	return take[byte](&b.bytes, workload.BatchBytes)
}
func (b *buffers) PutDecompressBytes(s []byte)   { b.bytes.Put(&s) }
func (b *buffers) GetRecords(n int) []kgo.Record { return take[kgo.Record](&b.records, n) }
func (b *buffers) PutRecords(s []kgo.Record)     { clear(s); b.records.Put(&s) }
