package run

import (
	"cmp"
	"math/bits"
	"slices"
)

// An Item is a hash and the position that it had before sorting.
type Item struct {
	Hash uint64
	At   uint32
}

// Sort returns the hashes in order. Hashes are spread evenly, so one counting
// pass on their top bits leaves a few in each bucket; only repeats make a large one.
func Sort(hashes []uint64) []Item {
	const smallBucket = 24
	width := max(bits.Len(uint(len(hashes)))-2, 1)
	shift := uint(64 - width)
	next := make([]uint32, 1<<width+1)
	for _, h := range hashes {
		next[h>>shift+1]++
	}
	for i := 1; i < len(next); i++ {
		next[i] += next[i-1]
	}
	items := make([]Item, len(hashes))
	for i, h := range hashes {
		at := &next[h>>shift]
		items[*at] = Item{h, uint32(i)}
		*at++
	}
	start := uint32(0)
	for _, end := range next[:1<<width] {
		if end-start > smallBucket {
			slices.SortFunc(items[start:end], func(a, b Item) int { return cmp.Compare(a.Hash, b.Hash) })
		}
		start = end
	}
	for i := 1; i < len(items); i++ {
		item, j := items[i], i
		for ; j > 0 && items[j-1].Hash > item.Hash; j-- {
			items[j] = items[j-1]
		}
		items[j] = item
	}
	return items
}
