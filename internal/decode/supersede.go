package decode

import "bytes"

// The last byte of a position says how the change was read. At one place in the
// log, a snapshot comes before the change there, and an incremental one after it.
const (
	readBySnapshot byte = iota
	readFromLog
	readByIncrement
)

// Supersedes reports whether a change at the incoming position replaces the
// state of its key at the stored one. The incoming change has the later offset,
// so it wins ties, and wins if the positions are missing or of different kinds.
//
// A snapshot row never holds off a streamed change, because a transaction that
// was open during the snapshot is streamed later with a smaller position.
func Supersedes(incoming, stored []byte) bool {
	if len(incoming) == 0 || len(stored) == 0 || incoming[0] != stored[0] {
		return true
	}
	if FromSnapshot(stored) && !FromSnapshot(incoming) {
		return true
	}
	return bytes.Compare(incoming, stored) >= 0
}

// FromSnapshot reports whether position is that of a snapshot row of any kind.
func FromSnapshot(position []byte) bool {
	return len(position) > 0 && position[len(position)-1] != readFromLog
}
