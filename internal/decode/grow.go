package decode

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/internal/decode/column"
	"github.com/silt/silt/internal/decode/jsonscan"
	"github.com/silt/silt/internal/decode/schema"
)

// grow returns a layout with the new columns and wider types that the object
// which l failed on calls for. It returns nil if that would not help.
func (d *Decoder) grow(l *layout, cause error) (*layout, error) {
	if _, ok := errors.AsType[*column.CellError](cause); !ok || l.reading == nil || errors.Is(cause, jsonscan.ErrSyntax) {
		return nil, nil
	}
	specs, changed := slices.Clone(l.specs), false
	places := make(map[string]int, len(specs))
	for i, s := range specs {
		if s.Type != nil {
			places[strings.ToLower(s.Name)] = i
		}
	}
	var err error
	d.eachMember(l.reading, func(field string, value []byte) {
		name := d.columnName(field)
		i, ok := places[strings.ToLower(name)]
		switch {
		case err != nil || l.table.Find(field) == column.Skipped:
			return
		case !ok || d.skips(l.id, name):
			source := l.sourceOf(field)
			if err = d.checkSize(l.id, []schema.Field{{Name: name, Type: source}}); err != nil {
				return
			}
			i, specs, changed = len(specs), append(specs, d.spec(l.id, field, source)), true
			if specs[i].Type != nil {
				places[strings.ToLower(name)] = i
			}
		}
		changed = specs[i].Inferred && d.widen(&specs[i], value) || changed
	})
	switch {
	case err == nil && !changed && errors.Is(cause, column.ErrUnknownField) && !json.Valid(l.reading):
		return nil, jsonscan.ErrSyntax // The field is unknown only because its value cannot be read.
	case err != nil || !changed:
		return nil, err
	case len(specs) > d.opts.Limits.Columns:
		return nil, d.tooManyColumns()
	}
	return d.newLayout(l.id, specs)
}

// sourceOf returns the type of a member that l has no column for. Only a column
// of the record's key can have one, and only if the rows have types too.
func (l *layout) sourceOf(name string) *schema.Type {
	if l.readingTypes != nil && l.id.codec.row != nil {
		if t := l.readingTypes.FieldInAnyCase(name); t != nil {
			return t
		}
	}
	return schema.Unknown
}

// widen makes an inferred column take a value if it can, and reports whether its
// type changed. A column with no type yet starts from the table's.
func (d *Decoder) widen(s *column.Spec, value []byte) bool {
	before := s.Type
	if known := d.knownType(s.Name); known != nil && s.Type.ID() == arrow.NULL {
		s.Type = known
	}
	s.Type = column.Infer(*s, value, &d.rules)
	if !s.Extended {
		d.opts.Counters.warnSchemaless.Do(func() {
			d.opts.Logger.Warn("the records carry no schema, so column types are inferred, and the units of times and the scales of decimals are unknown; " +
				"declare them under columns, or have the producer send schemas")
		})
	}
	return !arrow.TypeEqual(before, s.Type)
}
