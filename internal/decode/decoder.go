package decode

import (
	"context"
	"errors"

	"github.com/silt/silt/internal/change"
	"github.com/silt/silt/internal/registry"
)

// A Decoder reads the records of one table. One goroutine may use it at a time.
type Decoder struct{ opts Options }

// New returns a decoder.
func New(o Options) (*Decoder, error) {
	o, err := o.withDefaults()
	return &Decoder{o}, err
}

// Decode reads records of one partition, in order.
func (d *Decoder) Decode(context.Context, []change.Record) ([]*change.Chunk, []change.Reject, error) {
	return nil, nil, errors.ErrUnsupported
}

// Detected is what a sample of records shows about their topic.
type Detected struct {
	Format   string   // empty if no record shows one
	Encoding string   // "json", "json with schema", "avro" or "protobuf"
	Key      []string // none if the records name no key
	Warnings []string // settings of the producer that lose information, with the remedy
}

// Detect looks at a sample of one topic's records. The registry may be nil.
func Detect(context.Context, []change.Record, *registry.Client) (Detected, error) {
	return Detected{}, errors.ErrUnsupported
}
