package marker

import (
	"bytes"
	"encoding/binary"
	"sort"
)

// An entry is one marker. Its key starts with its kind.
type entry struct {
	key, data []byte
	expires   int64 // seconds since 1970; 0 hides the marker of an older run
}

// A run is entries in key order, held as the bytes of their file.
type run struct {
	data    []byte
	starts  []int
	expires int64 // the first of the entries; 0 if none does
}

func (r *run) add(e entry) {
	r.note(len(r.data), e)
	r.data = append(binary.AppendUvarint(r.data, uint64(len(e.key))), e.key...)
	r.data = append(binary.AppendUvarint(r.data, uint64(len(e.data))), e.data...)
	r.data = binary.AppendUvarint(r.data, uint64(e.expires))
}

func (r *run) note(start int, e entry) {
	r.starts = append(r.starts, start)
	if e.expires != 0 && (r.expires == 0 || e.expires < r.expires) {
		r.expires = e.expires
	}
}

func parseRun(data []byte) (*run, error) {
	r := &run{data: data}
	for rest := data; len(rest) > 0; {
		e, next := cutEntry(rest)
		if next == nil || len(e.key) == 0 {
			return nil, ErrDamaged
		}
		r.note(len(data)-len(rest), e)
		rest = next
	}
	return r, nil
}

// cutEntry returns a nil rest if data ends within the entry.
func cutEntry(data []byte) (e entry, rest []byte) {
	e.key, rest = cutBytes(data)
	e.data, rest = cutBytes(rest)
	expires, n := binary.Uvarint(rest)
	if n <= 0 {
		return e, nil
	}
	e.expires = int64(expires)
	return e, rest[n:]
}

func cutBytes(data []byte) (value, rest []byte) {
	size, n := binary.Uvarint(data)
	if n <= 0 || size > uint64(len(data)-n) {
		return nil, nil
	}
	end := n + int(size)
	return data[n:end:end], data[end:]
}

func (r *run) len() int { return len(r.starts) }

func (r *run) at(i int) entry {
	e, _ := cutEntry(r.data[r.starts[i]:])
	return e
}

// seek returns the place of the first entry whose key is not below key.
func (r *run) seek(key []byte) int {
	return sort.Search(r.len(), func(i int) bool {
		k, _ := cutBytes(r.data[r.starts[i]:])
		return bytes.Compare(k, key) >= 0
	})
}

func (r *run) find(key []byte) (entry, bool) {
	if i := r.seek(key); i < r.len() {
		e := r.at(i)
		return e, bytes.Equal(e.key, key)
	}
	return entry{}, false
}

// mergeRuns lets newer's entries win, and keeps those that keep returns true for.
func mergeRuns(older, newer *run, keep func(*entry) bool) *run {
	out := &run{data: make([]byte, 0, len(older.data)+len(newer.data))}
	var e entry
	for i, j := 0, 0; i < older.len() || j < newer.len(); {
		order := -1
		if i == older.len() {
			order = 1
		} else if j < newer.len() {
			order = bytes.Compare(older.at(i).key, newer.at(j).key)
		}
		if order <= 0 {
			e, i = older.at(i), i+1
		}
		if order >= 0 {
			e, j = newer.at(j), j+1
		}
		if keep(&e) {
			out.add(e)
		}
	}
	return out
}
