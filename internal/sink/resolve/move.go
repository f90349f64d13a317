package resolve

import (
	"bytes"
	"maps"
	"slices"

	"github.com/silt/silt/internal/change"
	"github.com/silt/silt/internal/decode"
)

// A key change is a delete of the old key and an insert of the new one, which
// may take its unchanged values from the deleted row. The two can be in different
// partitions, and arrive in either order with any number of commits between.
//
// A delete that comes first leaves its row for the insert. An insert that comes
// first and needs the row waits, since the old key may have changes still on
// their way, and the new key's later changes queue behind it.
type moves struct {
	halves  map[string][]*half // by old key, oldest first
	queues  map[int32][]event  // by state
	waiters map[string][]int32 // states, by the old key that their first change needs
	woken   []int32
	loaded  bool
}

// A half is one side of a key change whose other side has not come.
type half struct {
	insert   bool
	newKey   []byte // nil if the delete did not say
	position []byte
	row      *version // the deleted row, if there was one
	expires  int64
}

// take removes and returns the other half of a key change, or nil. Both halves
// have one position, but not in every database; failing that, the halves of one
// pair of keys come in the same order on each side.
func (m *moves) take(oldKey []byte, of *half) *half {
	halves := m.halves[string(oldKey)]
	fits := func(h *half) bool {
		return h.insert != of.insert && (h.newKey == nil || of.newKey == nil || bytes.Equal(h.newKey, of.newKey))
	}
	i := slices.IndexFunc(halves, func(h *half) bool { return fits(h) && bytes.Equal(h.position, of.position) })
	if i < 0 {
		if i = slices.IndexFunc(halves, fits); i < 0 {
			return nil
		}
	}
	found := halves[i]
	if m.halves[string(oldKey)] = slices.Delete(halves, i, i+1); len(halves) == 1 {
		delete(m.halves, string(oldKey))
	}
	return found
}

func (r *resolver) put(oldKey []byte, h *half) {
	h.expires = r.Markers.Now().Add(r.Retention).Unix()
	r.moves.halves[string(oldKey)] = append(r.moves.halves[string(oldKey)], h)
}

// leave handles the delete of a key change, before the row goes.
func (r *resolver) leave(e *event, s *state, withRow bool) {
	oldKey := r.keyOf(s)
	h := &half{newKey: e.move.Other, position: e.source().Position}
	if r.moves.take(oldKey, h) != nil {
		return
	}
	if withRow {
		row := s.row
		h.row = &row
	}
	r.put(oldKey, h)
	r.moves.woken = append(r.moves.woken, r.moves.waiters[string(oldKey)]...)
	delete(r.moves.waiters, string(oldKey))
}

// movedRow handles the insert of a key change. It returns the old key's row, if
// that is known, or false if the insert must wait for it.
func (r *resolver) movedRow(e *event, s *state, image *version, mayWait bool) (_ *version, ready bool) {
	h := &half{insert: true, newKey: bytes.Clone(r.keyOf(s)), position: image.position}
	if deleted := r.moves.take(e.move.Other, h); deleted != nil {
		return deleted.row, true
	}
	var row *version
	if e.partial != nil && !r.replayed(s, image) && (r.inheritsRank(e.partial) || r.inTime(e, s, r.rankOf(e, image))) {
		old := r.stateWith(e.move.Other)
		// In a lone partition the delete would have come by now, so something dropped it.
		dropped := e.chunk.Stream.Origin == change.File || old.live() && !r.Partitions
		if mayWait && !dropped && !r.isReplay(e) {
			return nil, false
		}
		if old.live() {
			row = &old.row
		}
	}
	r.put(e.move.Other, h)
	return row, true
}

// replayed reports whether the new key already has the row that an insert would make.
// In a table without positions, any row counts as that.
func (r *resolver) replayed(s *state, insert *version) bool {
	return s.live() && (r.own.position < 0 || !decode.FromSnapshot(s.row.position) && decode.Supersedes(s.row.position, insert.position))
}

// enqueue makes a change wait: for a delete if it is its key's first to, else for that first.
func (r *resolver) enqueue(e event) {
	if s := &r.states[e.state]; !s.waiting {
		s.waiting = true
		r.moves.waiters[string(e.move.Other)] = append(r.moves.waiters[string(e.move.Other)], e.state)
	}
	r.moves.queues[e.state] = append(r.moves.queues[e.state], e)
}

// wake runs the queues that may no longer have to wait.
func (r *resolver) wake() {
	for len(r.moves.woken) > 0 {
		state := r.moves.woken[0]
		r.moves.woken = r.moves.woken[1:]
		r.drain(state, true)
	}
}

func (r *resolver) drain(state int32, firstMayWait bool) {
	queue := r.moves.queues[state]
	delete(r.moves.queues, state)
	s := &r.states[state]
	s.waiting = false
	for i, e := range queue {
		if s.waiting || !r.apply(&e, firstMayWait || i > 0) {
			r.enqueue(e)
		}
	}
}

// waitingStates returns the keys that have a queue, the longest waiting first.
func (r *resolver) waitingStates() []int32 {
	return slices.SortedFunc(maps.Keys(r.moves.queues), func(a, b int32) int {
		x, y := r.moves.queues[a][0].ref, r.moves.queues[b][0].ref
		if x.Chunk != y.Chunk {
			return int(x.Chunk - y.Chunk)
		}
		return int(x.Row - y.Row)
	})
}

// giveUp applies, with the values that can be found, the inserts that have waited too long.
func (r *resolver) giveUp() {
	for _, state := range r.waitingStates() {
		for len(r.moves.queues[state]) > 0 && r.moves.queues[state][0].since < r.GiveUp.Unix() {
			r.drain(state, false)
			r.wake()
		}
	}
}
