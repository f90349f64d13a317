package run

import (
	"bytes"
	"runtime"
	"slices"

	"github.com/silt/silt/internal/keys"
)

// A Hit pairs a key, by its position in the probed set, with an entry's address.
type Hit struct{ Key, Addr uint32 }

// group is how many keys are located before any is compared. Their cache misses
// do not depend on each other, so the processor overlaps them.
const group = 32

// A stretch is the part of the entries to search for a key: its bucket, and
// where in it to start.
type stretch struct{ from, at, to int }

// Find appends a Hit for each entry that equals a key. sorted is Sort(set.Hashes).
func (r *Run) Find(set *keys.Set, sorted []Item, hits []Hit) ([]Hit, error) {
	err := r.walk(sorted, func(items []Item, places []stretch) {
		for i, item := range items {
			rest := set.Rest(int(item.At))
			for c := r.seek(places[i], item.Hash); c.Next() && c.Hash <= item.Hash; {
				if c.Hash == item.Hash && bytes.Equal(c.Rest, rest) {
					hits = append(hits, Hit{item.At, c.Addr})
				}
			}
		}
	})
	return hits, err
}

// Count returns how many entries have the hashes. It does not walk a much-repeated
// one to its end, but counts the rest of its bucket: a few too many at most.
func (r *Run) Count(sorted []Item) (int64, error) {
	const exactUpTo = 64
	var total int64
	err := r.walk(sorted, func(items []Item, places []stretch) {
		for i, item := range items {
			c, n := r.seek(places[i], item.Hash), 0
			for before := len(c.left); c.Next() && c.Hash <= item.Hash; before = len(c.left) {
				if c.Hash < item.Hash {
					continue
				}
				if n++; n == exactUpTo {
					n += len(c.left) / (before - len(c.left))
					break
				}
			}
			total += int64(n)
		}
	})
	return total, err
}

// walk locates and verifies the buckets of sorted, and visits them in groups.
func (r *Run) walk(sorted []Item, visit func([]Item, []stretch)) error {
	return Guard(func() error {
		var places [group]stretch
		var touched byte
		for items := range slices.Chunk(sorted, group) {
			for i, item := range items {
				at := 8 * int(item.Hash>>(64-r.width))
				if err := r.check(len(r.entries)+at, len(r.entries)+at+16); err != nil {
					return err
				}
				places[i].from, places[i].to = int(le.Uint64(r.dir[at:])), int(le.Uint64(r.dir[at+8:]))
			}
			for i, item := range items {
				p := &places[i]
				if err := r.check(p.from, p.to); err != nil {
					return err
				}
				if p.at = p.from; r.bare {
					fraction := item.Hash << r.width >> 48
					p.at += int(uint64(p.to-p.from)/fixedSize*fraction>>16) * fixedSize
				}
				touched += r.body[p.at]
			}
			visit(items, places[:])
		}
		runtime.KeepAlive(touched)
		return nil
	}, r)
}

// seek returns a cursor over p's bucket that has passed no entry with the hash.
func (r *Run) seek(p stretch, hash uint64) Cursor {
	const steps = 16 // past this many the bucket holds repeats, and the guess is no guide
	at, floor := p.at, max(p.from, p.at-steps*fixedSize)
	for at > floor && le.Uint64(r.entries[at-fixedSize:]) >= hash {
		at -= fixedSize
	}
	if at == floor {
		at = p.from
	}
	return Cursor{left: r.entries[at:p.to], bare: r.bare}
}
