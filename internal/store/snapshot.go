package store

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/store/action"
	"github.com/silt/silt/internal/store/parquet"
	"github.com/silt/silt/internal/store/protocol"
	"github.com/silt/silt/internal/store/stats"
	"github.com/silt/silt/internal/types"
)

// A Version numbers a table's commits from 0. It is -1 if there is no table yet.
type Version int64

// A Snapshot is a table at one version. Neither it nor anything that it returns may be changed.
type Snapshot struct {
	Version Version
	ID      string // differs for a table that was dropped and created again
	Metadata

	layout  *layout
	logged  *layout // as the log has it; differs from layout after Prepare
	files   *fileSet
	txns    map[string]action.Txn
	domains map[string]action.Domain
	seal    seal  // of its log file; zero if that was never read
	stamp   int64 // its in-commit timestamp, if it has one
}

func emptySnapshot() *Snapshot {
	return &Snapshot{Version: -1, layout: noLayout, logged: noLayout, files: new(fileSet)}
}

type fileSet struct {
	list   []*File
	once   sync.Once
	byPath map[string]*File
}

// A File is a data file together with one state of its deletion vector. It is
// immutable, and a table's snapshots share one *File until more rows are deleted.
type File struct {
	Path        string // its name in the table's bucket, or an absolute URI
	Size        int64
	Rows        int64 // physical: deleted ones count
	DeletedRows int64
	VectorSize  int64 // the bytes of its deletion vector
	Modified    time.Time

	add     action.Add
	vector  string // the id of its deletion vector
	shared  *fileData
	deleted atomic.Pointer[roaring.Bitmap]
}

// fileData is what all the states of one file have in common.
type fileData struct {
	footer  atomic.Pointer[parquet.File]
	started time.Time // when this process began to write it, or zero
}

// A fileKey identifies a file in one state, as the log does.
type fileKey struct{ path, vector string }

func (f *File) key() fileKey { return fileKey{f.Path, f.vector} }

// newFile leaves Rows at -1 if the statistics do not give it.
func newFile(add action.Add) *File {
	f := &File{
		Path: action.DecodePath(add.Path), Size: add.Size, Rows: stats.Rows(add.Stats), Modified: time.UnixMilli(add.ModificationTime),
		add: add, vector: add.DeletionVector.ID(), shared: new(fileData),
	}
	if d := add.DeletionVector; d != nil {
		f.DeletedRows, f.VectorSize = d.Cardinality, int64(d.SizeInBytes)
	}
	if f.add.PartitionValues == nil {
		f.add.PartitionValues = action.PartitionValues{}
	}
	return f
}

const checksumTag = "silt.xxh3"

// own reports whether silt wrote f.
func (f *File) own() bool { return f.add.Tags[checksumTag] != "" }

// Files returns the live files. Those that two snapshots of a Table share keep their order.
func (s *Snapshot) Files() []*File { return s.files.list }

// File returns the live file with the given Path, or nil.
func (s *Snapshot) File(path string) *File {
	s.files.once.Do(func() {
		s.files.byPath = make(map[string]*File, len(s.files.list))
		for _, f := range s.files.list {
			s.files.byPath[f.Path] = f
		}
	})
	return s.files.byPath[path]
}

// Rows returns the number of live rows.
func (s *Snapshot) Rows() (n int64) {
	for _, f := range s.files.list {
		n += f.Rows - f.DeletedRows
	}
	return n
}

// Txns returns, in a new map, the version that each application has recorded.
func (s *Snapshot) Txns() map[string]int64 {
	versions := make(map[string]int64, len(s.txns))
	for id, txn := range s.txns {
		versions[id] = txn.Version
	}
	return versions
}

// DeletionVectors reports whether a commit may write deletion vectors.
func (s *Snapshot) DeletionVectors() bool { return s.layout.enabled(protocol.DeletionVectors) }

// ChangeFeed reports whether commits that update rows must write change data.
func (s *Snapshot) ChangeFeed() bool { return s.layout.enabled(protocol.ChangeDataFeed) }

// Writable returns nil, or an error that names the features that keep silt from writing.
func (s *Snapshot) Writable() error { return s.layout.unwritable }

// SameLayout reports whether files written for s are valid in other.
func (s *Snapshot) SameLayout(other *Snapshot) bool { return s.layout.storesAs(other.layout) }

// Bounds are what is known of a column of a file without reading it. They hold
// for its live rows, and need not be tight. NaN counts as the greatest number.
type Bounds struct {
	Min, Max arrow.Array // of one row in the column's type, or nil if unknown
	Nulls    int64       // 0 if no row is null, the file's Rows if all are; -1 if unknown
}

// Bounds returns what the log says of a top-level column in f.
func (s *Snapshot) Bounds(f *File, column string) Bounds {
	i := types.Find(s.Schema, column)
	if i < 0 {
		return Bounds{Nulls: -1}
	}
	if p := s.logged.partitionNamed(s.layout.columns[i].Name); p != nil {
		switch value, err := p.Value(f.add.PartitionValues); {
		case err != nil || !types.Equal(p.Type, s.layout.columns[i].Type) || value == nil && f.mayHoldEmpty(p.Type):
			return Bounds{Nulls: -1}
		case value == nil:
			return Bounds{Nulls: f.Rows}
		default:
			return Bounds{Min: value, Max: value}
		}
	}
	c := s.layout.columns[i]
	b := Bounds{Nulls: stats.Nulls(f.add.Stats, c.Name)}
	b.Min, b.Max = stats.Bounds(f.add.Stats, c.Name, c.Type, f.own())
	return b
}

// mayHoldEmpty reports whether a null partition value of type t may stand for
// empty strings too. The log cannot tell them apart, but silt's own files can.
func (f *File) mayHoldEmpty(t arrow.DataType) bool {
	return f.own() && (t.ID() == arrow.STRING || t.ID() == arrow.BINARY)
}

// A Partition is the rows of a batch that belong in one folder.
type Partition struct {
	Key  string   // empty if the table is not partitioned
	Rows []uint32 // ascending; nil means all
}

// Partitions sorts the rows of rec, which starts with the table's columns, by partition.
func (s *Snapshot) Partitions(rec arrow.RecordBatch) ([]Partition, error) {
	scheme := s.layout.partitions
	if len(scheme) == 0 {
		return []Partition{{}}, nil
	}
	if err := s.layout.checkColumns(rec); err != nil {
		return nil, err
	}
	groups := scheme.Split(rec)
	partitions := make([]Partition, len(groups))
	for i, rows := range groups {
		values, err := scheme.Values(rec, int(rows[0]))
		if err != nil {
			return nil, err
		}
		if partitions[i].Key = scheme.Folder(values); len(groups) > 1 {
			partitions[i].Rows = rows
		}
	}
	return partitions, nil
}

// PartitionKey returns the Key of the partition that f belongs to.
func (s *Snapshot) PartitionKey(f *File) string {
	return s.layout.partitions.Folder(f.add.PartitionValues)
}
