// Package merge changes the rows of Delta Lake tables, as SQL's MERGE does. It is
// the engine behind silt's stream and its SQL.
//
// Open a [Table], describe the change in a [Spec], and pass it a [Source] of Arrow
// batches. Each merge is one Delta commit, or none if it fails. It is safe beside
// other writers, a running daemon included: a merge that loses the race for a
// commit runs again on the winner's rows.
package merge

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/expr"
	"github.com/silt/silt/internal/txn"
	"github.com/silt/silt/internal/upkeep"
	"github.com/silt/silt/internal/vec"
	"github.com/silt/silt/merge/internal/source"
	"github.com/silt/silt/store"
)

// A Table is an open Delta table. It is safe for concurrent use.
type Table struct {
	table  *txn.Table
	merged atomic.Bool
}

// Open opens the table in a local folder.
func Open(ctx context.Context, location string) (*Table, error) {
	t, err := open(ctx, location)
	if err == nil && t.Schema() == nil {
		return nil, expr.Errorf(expr.UndefinedTable, "%s holds no Delta table", location)
	}
	return t, err
}

// Create makes an empty table with deletion vectors, at a location that Open
// would take. If key names columns, they are its primary key, and are indexed.
func Create(ctx context.Context, location string, schema *arrow.Schema, key ...string) (*Table, error) {
	normal, err := vec.NormalSchema(schema)
	if err != nil {
		return nil, err
	}
	fields := normal.Fields()
	for i := range fields {
		fields[i].Nullable = schema.Field(i).Nullable
	}
	metadata := store.Metadata{Schema: arrow.NewSchema(fields, nil), Properties: map[string]string{store.DeletionVectorsProperty: "true"}}
	t, err := open(ctx, location)
	if err != nil {
		return nil, err
	}
	_, err = t.table.Update(ctx, func(tx *txn.Tx) error {
		if tx.Snapshot().Schema != nil {
			return expr.Errorf(expr.DuplicateTable, "%s already holds a table", location)
		}
		tx.Describe("CREATE TABLE", nil, nil)
		return tx.SetMetadata(ctx, txn.WithKey(metadata, key))
	})
	if err != nil {
		return nil, err
	}
	return t, nil
}

func open(ctx context.Context, location string) (*Table, error) {
	if location == "" || strings.Contains(location, "://") {
		return nil, expr.Errorf(expr.Unsupported, "package merge takes the path of a local folder; for a table in an object store, use silt sql")
	}
	table, err := txn.Open(ctx, bucket.Counting(bucket.NewDisk(location)), txn.Options{})
	if err != nil {
		return nil, err
	}
	return &Table{table: table}, nil
}

// Schema returns the table's columns, as of the last version that t has seen.
func (t *Table) Schema() *arrow.Schema { return t.table.Store().Snapshot().Schema }

// Merge applies spec in one commit. src may be nil, for an UPDATE or a DELETE.
// Its columns may be of any Arrow type that has a counterpart in Delta.
//
// After an error nothing has changed, unless ctx ended or storage failed while
// the commit itself was being written.
func (t *Table) Merge(ctx context.Context, spec Spec, src Source) (Counters, error) {
	src, err := normalized(src)
	if err != nil {
		return Counters{}, err
	}
	spec.untrusted = true
	plan, err := Commit(ctx, t.table, "MERGE", nil, spec, src)
	if err != nil {
		return Counters{}, err
	}
	t.merged.Store(true)
	return plan.Counters, nil
}

// Explain returns the plan that Merge would follow now, and changes nothing.
func (t *Table) Explain(ctx context.Context, spec Spec, src Source) (plan *Plan, err error) {
	if src, err = normalized(src); err != nil {
		return nil, err
	}
	spec.untrusted = true
	err = t.table.View(ctx, txn.Latest, func(tx *txn.Tx) (err error) {
		plan, err = Explain(ctx, tx, spec, src)
		return err
	})
	return plan, err
}

// Close saves the table's indexes, so that the next program need not rebuild
// them. If t has merged, it first does the upkeep that is due: a checkpoint,
// compaction, vacuum. No rows depend on it.
func (t *Table) Close(ctx context.Context) (err error) {
	if t.merged.Load() {
		err = upkeep.New(t.table, upkeep.Options{}).Finish(ctx)
	}
	return errors.Join(err, t.table.Close(ctx))
}

// SQLState returns Postgres's code for the kind of an error, such as "23505" for
// a repeated key, or "" if the fault is not in the statement or its data.
func SQLState(err error) string {
	if errors.Is(err, txn.ErrNull) {
		return string(expr.NotNullViolation)
	}
	return string(expr.KindOf(err))
}

// normalized returns src in the Arrow types that tables use.
func normalized(src Source) (Source, error) {
	if src == nil {
		return nil, nil
	}
	schema, err := vec.NormalSchema(src.Schema())
	if err != nil {
		return nil, fmt.Errorf("source: %w", err)
	}
	return source.Map(src, schema, func(rec arrow.RecordBatch) (_ arrow.RecordBatch, err error) {
		if err := source.Conforms(rec, src.Schema()); err != nil {
			return nil, err
		}
		columns := make([]arrow.Array, rec.NumCols())
		for i, column := range rec.Columns() {
			if columns[i], err = vec.Normalize(column); err != nil {
				return nil, fmt.Errorf("source: column %q: %w", schema.Field(i).Name, err)
			}
		}
		return array.NewRecordBatch(schema, columns, rec.NumRows()), nil
	}), nil
}
