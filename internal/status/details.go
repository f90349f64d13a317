package status

// Details is what a table's newest snapshot and its index say about it.
type Details struct {
	Version    int64 `json:"version"` // -1 before the first commit
	Rows       int64 `json:"rows"`    // live
	DeadRows   int64 `json:"dead_rows"`
	Files      int   `json:"files"`
	Bytes      int64 `json:"bytes"`
	IndexBytes int64 `json:"index_bytes"`
	IndexKeys  int64 `json:"index_entries"`
	Conflicts  int64 `json:"conflicts"`
}

// DeadShare returns the share of stored rows that deletion vectors have retired.
func (d Details) DeadShare() float64 {
	return float64(d.DeadRows) / float64(max(d.Rows+d.DeadRows, 1))
}

// Layout is a table's columns and files. It holds no values from rows, so no
// paths either: those spell out partition values.
type Layout struct {
	Columns []Column `json:"columns"`
	Largest []File   `json:"largest_files"`
}

// A Column is one column of a table.
type Column struct {
	Name      string `json:"name"`
	Type      string `json:"type"`
	Key       bool   `json:"key"`
	Partition bool   `json:"partition"`
}

// A File is one data file.
type File struct {
	Bytes    int64 `json:"bytes"`
	Rows     int64 `json:"rows"` // live
	DeadRows int64 `json:"dead_rows"`
}
