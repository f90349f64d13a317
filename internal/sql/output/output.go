// Package output writes the result of a query as a table, CSV or JSON.
package output

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/expr"
	"github.com/silt/silt/internal/merge"
	"github.com/silt/silt/internal/sql/rows"
	"github.com/silt/silt/internal/types"
	"github.com/silt/silt/internal/vec"
)

// Formats lists the values of Printer.Format.
var Formats = []string{"table", "csv", "json"}

// A Printer is the output of a SQL session.
type Printer struct {
	Format        string
	Result, Notes io.Writer
}

// Note writes one line to p.Notes.
func (p Printer) Note(text string) { _, _ = fmt.Fprintln(p.Notes, escape(text)) }

// A format appends the text of a result, a row at a time.
type format interface {
	row(out []byte, columns []arrow.Array, row int) []byte
	end(out []byte) []byte
}

// Rows writes a result as it arrives. If it fails before its first row, nothing is written.
func (p Printer) Rows(ctx context.Context, src merge.Source) error {
	var f format
	switch p.Format {
	case "csv":
		f = &csv{names: types.Names(src.Schema())}
	case "json":
		f = newJSON(types.Names(src.Schema()))
	default:
		f = newTable(src.Schema())
	}
	w := bufio.NewWriterSize(p.Result, 64<<10)
	err := rows.Each(ctx, src, func(rec arrow.RecordBatch) error {
		for row := range int(rec.NumRows()) {
			if _, err := w.Write(f.row(w.AvailableBuffer(), rec.Columns(), row)); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		_, err = w.Write(f.end(nil))
	}
	return cmp.Or(err, w.Flush())
}

// text returns a value as a cast to text would, or false for a null.
func text(column arrow.Array, row int) (string, bool) {
	switch id := column.DataType().ID(); {
	case id == arrow.NULL || column.IsNull(row):
		return "", false
	case arrow.IsNested(id):
		return string(expr.AppendJSON(nil, column, row)), true
	}
	return vec.Format(column, row), true
}

// csv quotes the empty string, which tells it from a null. Package encoding/csv cannot.
type csv struct{ names []string }

func (c *csv) header(out []byte) []byte {
	for i, name := range c.names {
		out = appendField(out, name, i == len(c.names)-1)
	}
	c.names = nil
	return out
}

func appendField(out []byte, field string, last bool) []byte {
	if field == "" || strings.ContainsAny(field, ",\"\r\n") || strings.TrimSpace(field) != field {
		field = `"` + strings.ReplaceAll(field, `"`, `""`) + `"`
	}
	return appendSeparator(append(out, field...), last)
}

func appendSeparator(out []byte, last bool) []byte {
	if last {
		return append(out, '\n')
	}
	return append(out, ',')
}

func (c *csv) row(out []byte, columns []arrow.Array, row int) []byte {
	out = c.header(out)
	for i, column := range columns {
		if field, ok := text(column, row); ok {
			out = appendField(out, field, i == len(columns)-1)
		} else {
			out = appendSeparator(out, i == len(columns)-1)
		}
	}
	return out
}

func (c *csv) end(out []byte) []byte { return c.header(out) }

// jsonLines holds, for each column, what precedes its value in an object.
type jsonLines [][]byte

// newJSON numbers repeated names, since a reader would keep only one of their values.
func newJSON(names []string) jsonLines {
	j := make(jsonLines, len(names))
	for i, name := range names {
		for n := 2; slices.Contains(names[:i], names[i]); n++ {
			names[i] = fmt.Sprint(name, "_", n)
		}
		j[i] = append(expr.AppendJSONString([]byte{"{,"[min(i, 1)]}, names[i]), ':')
	}
	return j
}

func (j jsonLines) row(out []byte, columns []arrow.Array, row int) []byte {
	for i, column := range columns {
		out = expr.AppendJSON(append(out, j[i]...), column, row)
	}
	return append(out, "}\n"...)
}

func (jsonLines) end(out []byte) []byte { return out }
