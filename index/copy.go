package index

import (
	"context"
	"math"
	"slices"

	"github.com/silt/silt/index/internal/run"
)

// A mergeInput reads the live entries of one run, with their new addresses.
type mergeInput struct {
	run.Cursor
	slotOf  []int32
	targets []mergeTarget // per slot
}

type mergeTarget struct {
	slot
	live    bool
	first   uint32   // the output's address for row 0 of the slot's file
	deleted []uint64 // the file's deletion vector as a bitset; may be short
}

// next moves to the next live entry and reports whether there is one.
func (in *mergeInput) next() bool {
	for in.Next() {
		t := &in.targets[in.slotOf[in.Addr>>slotShift]]
		row, ok := t.row(in.Addr)
		if ok && t.live && (int(row/64) >= len(t.deleted) || t.deleted[row/64]>>(row%64)&1 == 0) {
			in.Addr = t.first + row
			return true
		}
	}
	return false
}

func (m *merger) open() []*mergeInput {
	dense := make(map[int32][]uint64, len(m.starts))
	for file := range m.starts {
		dense[file] = m.deleted[int(file)].ToDense()
	}
	var inputs []*mergeInput
	for _, r := range m.inputs {
		in := &mergeInput{Cursor: r.Cursor(), slotOf: r.slotOf}
		for i, file := range r.files {
			in.targets = append(in.targets, mergeTarget{r.slots[i], file >= 0, m.starts[file], dense[file]})
		}
		if in.next() {
			inputs = append(inputs, in)
		}
	}
	return inputs
}

// copyLive writes the inputs' live entries in order of hash. One input is often
// far larger than the rest, so it copies from the lowest for as long as it leads.
func (m *merger) copyLive(ctx context.Context, w *run.Writer) error {
	const checkEvery = 1 << 16
	inputs := m.open()
	for round := 0; len(inputs) > 0; round++ {
		if round%checkEvery == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		lowest, low, second := 0, inputs[0].Hash, uint64(math.MaxUint64)
		for i := 1; i < len(inputs); i++ {
			hash := inputs[i].Hash
			second = min(second, max(hash, low))
			if hash < low {
				lowest = i
			}
			low = min(low, hash)
		}
		for in := inputs[lowest]; in.Hash <= second; {
			if w.Add(in.Hash, in.Addr, in.Rest); !in.next() {
				inputs = slices.Delete(inputs, lowest, lowest+1)
				break
			}
		}
	}
	return nil
}
