package decode

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/silt/silt/internal/change"
	"github.com/silt/silt/internal/decode/column"
)

// A Team decodes one table's records on several goroutines, with the result of
// one Decoder that read them all in order.
//
// Only inferred types carry over from one record to the next, and they seldom
// change. So a task starts at once from the latest guesses, and is done again if
// the tasks before it turn out to have come to others than it did.
type Team struct {
	options Options
	last    chan *guesses // yields them as the last task leaves them
	latest  atomic.Pointer[guesses]

	mu   sync.Mutex
	idle []*Decoder
}

// NewTeam returns a Team whose decoders have these options.
func NewTeam(o Options) *Team {
	t := &Team{options: o, last: make(chan *guesses, 1)}
	t.last <- nil
	return t
}

// A Task is a place in a Team's order. Its Decode must be called, once.
type Task struct {
	team   *Team
	before <-chan *guesses
	after  chan<- *guesses
}

// Next returns the task that follows all earlier ones. One goroutine may call it.
func (t *Team) Next() Task {
	before := t.last
	t.last = make(chan *guesses, 1)
	return Task{t, before, t.last}
}

// Decode is as a Decoder's, and returns only after the earlier tasks have.
func (t Task) Decode(ctx context.Context, records []change.Record) ([]*change.Chunk, []change.Reject, error) {
	assumed := t.team.latest.Load()
	r := t.team.try(ctx, records, assumed)
	known := <-t.before
	if r.err == nil && known != assumed && (len(r.rejects) > 0 || !known.agrees(r.chunks)) {
		r = t.team.try(ctx, records, known)
	}
	if counters := t.team.options.Counters; r.err == nil && counters != nil {
		counters.add(r.tally)
	}
	known = known.with(r.chunks)
	t.team.latest.Store(known)
	t.after <- known
	return r.chunks, r.rejects, r.err
}

// A trial is what some guesses made of some records.
type trial struct {
	chunks  []*change.Chunk
	rejects []change.Reject
	tally   column.Tally
	err     error
}

// try holds a decoder no longer than it works, since each keeps buffers.
func (t *Team) try(ctx context.Context, records []change.Record, g *guesses) (r trial) {
	if len(records) == 0 {
		return r
	}
	d, err := t.take()
	if err != nil {
		return trial{err: err}
	}
	d.assume(g)
	r.chunks, r.rejects, r.err = d.decodeAll(ctx, records)
	r.tally = d.rules.Tally
	if r.err == nil { // or else nothing shows what it has inferred
		d.guesses = g.with(r.chunks) // if that is new, its next task starts afresh
		t.mu.Lock()
		defer t.mu.Unlock()
		t.idle = append(t.idle, d)
	}
	return r
}

// take prefers the decoder last used, so that a quiet table has only one.
func (t *Team) take() (*Decoder, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.idle) == 0 {
		return New(t.options)
	}
	d := t.idle[len(t.idle)-1]
	t.idle = t.idle[:len(t.idle)-1]
	return d, nil
}
