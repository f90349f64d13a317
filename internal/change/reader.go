package change

import (
	"context"
	"errors"
)

// An Extent is what a source holds of one stream: the offsets [Start, End).
// End leaves out open transactions.
type Extent struct {
	Stream     Stream
	Start, End int64
}

// A Fetch is the next records of one stream.
type Fetch struct {
	Stream Stream
	// Records is empty if the stretch held only transaction markers or holes.
	Records []Record
	// To is where the stream stands once Records are applied.
	To Position
	// Release gives the records' bytes back. It is called exactly once.
	Release func()
}

// A Reader delivers the streams of one table, each in order and with nothing
// left out, from the positions it was opened at.
type Reader interface {
	// Next waits for records. A source with an end finishes with io.EOF. Any
	// error is final, and everything delivered before it is good.
	Next(ctx context.Context) (Fetch, error)
	// Extents is the latest that is known of the streams. It does no I/O, and
	// may be called while Next waits.
	Extents() []Extent
	Close()
}

// ErrReopen ends a Reader with nothing wrong, as when a topic gains partitions.
// The caller opens another.
var ErrReopen = errors.New("the reader must be opened again")
