package decode

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"

	"github.com/zeebo/xxh3"

	"github.com/silt/silt/internal/change"
	"github.com/silt/silt/internal/decode/scalar"
)

// The first byte of a position says what kind of log it is in. Positions are
// stored in tables: docs/formats/position.md has the layout.
const (
	positionTime byte = iota + 1
	positionPostgres
	positionMySQL
	positionSQLServer
	positionOracle
	positionMongoDB
)

const maxPositionBytes = 32

// describe says where and when the entry's change happened. The position lasts until the next call.
func (d *Decoder) describe(e *entry, op change.Op) (s change.Source) {
	o := &e.origin
	micros, timed := o.time()
	if s.Time = micros; !timed || micros == 0 {
		s.Time = e.record.Timestamp * 1000
	}
	if o.from == fromNowhere {
		return s
	}
	s.Snapshot, s.Transaction = o.snapshotMark(op), o.transaction()

	p := o.appendPlace(d.position[:0])
	if len(p) == 0 {
		if !timed {
			return s
		}
		p = binary.BigEndian.AppendUint64(append(p, positionTime), uint64(micros)^1<<63)
	}
	switch s.Snapshot {
	case change.Streamed:
		p = append(p, readFromLog)
	case change.SnapshotIncremental:
		p = append(p, readByIncrement)
	default:
		p = append(p, readBySnapshot)
	}
	s.Position = p
	return s
}

func (o *origin) time() (micros int64, ok bool) {
	if micros, ok = o.number(factMicros); ok {
		return micros, true
	}
	if millis, ok := o.number(factMillis); ok {
		return millis * 1e3, true
	}
	seconds, ok := o.number(factSeconds)
	return seconds * 1e6, ok
}

func (o *origin) snapshotMark(op change.Op) change.SnapshotMark {
	switch string(o.text(factSnapshot)) {
	case "first", "first_in_data_collection":
		return change.SnapshotFirst
	case "last", "last_in_data_collection":
		return change.SnapshotLast
	case "incremental":
		return change.SnapshotIncremental
	case "true":
		return change.SnapshotMiddle
	}
	if op == change.Snapshot {
		return change.SnapshotMiddle
	}
	return change.Streamed
}

// transaction returns a number that is equal within one source transaction, or 0.
func (o *origin) transaction() uint64 {
	if n, ok := o.number(factTransaction); ok {
		return uint64(n)
	}
	for _, fact := range [...]int{factTransaction, factCommitLSN, factGroup} {
		id := o.text(fact)
		if _, postgres := o.number(factLSN); postgres && fact == factGroup {
			id, _, _ = bytes.Cut(id, []byte(":")) // What follows differs from change to change.
		}
		if len(id) > 0 {
			return xxh3.Hash(id) | 1
		}
	}
	return 0
}

// appendPlace appends the kind of log and the place in it, if the facts name one.
func (o *origin) appendPlace(p []byte) []byte {
	be := binary.BigEndian
	if lsn, ok := o.number(factLSN); ok {
		return be.AppendUint64(append(p, positionPostgres), uint64(lsn))
	}
	if file, pos, ok := o.binlog(); ok {
		row, _ := o.number(factRow)
		return be.AppendUint32(be.AppendUint64(be.AppendUint32(append(p, positionMySQL), uint32(file)), uint64(pos)), uint32(row))
	}
	if commit := o.text(factCommitLSN); len(commit) > 0 {
		serial, _ := o.number(factSerial)
		if out, ok := appendLSN(append(p, positionSQLServer), commit); ok {
			out, _ = appendLSN(out, o.text(factChangeLSN))
			return be.AppendUint32(out, uint32(serial))
		}
	}
	if scn, ok := o.number(factSCN); ok {
		commit, ok := o.number(factCommitSCN)
		if !ok {
			commit = scn
		}
		return be.AppendUint64(be.AppendUint64(append(p, positionOracle), uint64(commit)), uint64(scn))
	}
	if ord, ok := o.number(factOrd); ok {
		millis, _ := o.number(factMillis)
		return be.AppendUint32(be.AppendUint64(append(p, positionMongoDB), uint64(max(millis, 0)/1000)), uint32(max(ord, 0)))
	}
	if lsn, ok := newestInSequence(o.text(factSequence)); ok {
		return be.AppendUint64(append(p, positionPostgres), uint64(lsn))
	}
	return p
}

// binlog returns the number that ends the binlog file's name, and the offset in it.
func (o *origin) binlog() (file, pos int64, ok bool) {
	name := o.text(factFile)
	if len(name) > 0 {
		pos, ok = o.number(factPos)
	} else if both := o.text(factBinlog); len(both) > 0 {
		colon := bytes.LastIndexByte(both, ':')
		name = both[:max(colon, 0)]
		pos, ok = scalar.ParseInt(both[colon+1:])
	}
	file, numbered := scalar.ParseInt(name[bytes.LastIndexByte(name, '.')+1:])
	return file, pos, ok && numbered
}

// appendLSN appends the ten bytes of one of SQL Server's LSNs, or zeros if text is not one.
func appendLSN(p, text []byte) ([]byte, bool) {
	var lsn [10]byte
	if len(text) != 22 {
		return append(p, lsn[:]...), false
	}
	_, err1 := hex.Decode(lsn[:4], text[:8])
	_, err2 := hex.Decode(lsn[4:8], text[9:17])
	_, err3 := hex.Decode(lsn[8:], text[18:])
	return append(p, lsn[:]...), err1 == nil && err2 == nil && err3 == nil
}

// newestInSequence returns the larger LSN of a Postgres source's ["commit","change"].
// It places the rows of an incremental snapshot, which have no LSN of their own.
func newestInSequence(text []byte) (newest int64, ok bool) {
	for digits := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r < '0' || r > '9' }) {
		if lsn, valid := scalar.ParseInt(digits); valid {
			newest, ok = max(newest, lsn), true
		}
	}
	return newest, ok
}
