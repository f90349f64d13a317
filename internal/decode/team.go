package decode

import (
	"context"
	"sync"

	"github.com/silt/silt/internal/change"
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

	mu     sync.Mutex
	latest *guesses
	idle   []*Decoder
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
func (t Task) Decode(ctx context.Context, records []change.Record) (chunks []*change.Chunk, rejects []change.Reject, err error) {
	var d *Decoder
	if len(records) > 0 {
		d, err = t.team.take()
	}
	if d == nil {
		t.after <- <-t.before
		return nil, nil, err
	}
	chunks, rejects, err = d.decodeAll(ctx, records)
	known := <-t.before
	if err == nil && known != d.guesses && (len(rejects) > 0 || !known.agrees(chunks)) {
		d.assume(known)
		chunks, rejects, err = d.decodeAll(ctx, records)
	}
	if err == nil {
		d.opts.Counters.add(d.rules.Tally)
	}
	known = known.with(chunks)
	t.team.release(d, known)
	t.after <- known
	return chunks, rejects, err
}

// take prefers the decoder last used, so that a quiet table has only one.
func (t *Team) take() (d *Decoder, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if n := len(t.idle); n > 0 {
		d, t.idle = t.idle[n-1], t.idle[:n-1]
	} else if d, err = New(t.options); err != nil {
		return nil, err
	}
	d.assume(t.latest)
	return d, nil
}

func (t *Team) release(d *Decoder, latest *guesses) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.idle, t.latest = append(t.idle, d), latest
}
