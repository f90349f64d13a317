package harness

import (
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// Text is a cell that is already in the form that Cell gives.
type Text string

// Cell writes a value in one form, whichever engine or driver it came from, and
// loses nothing: NULL, true, 12, 1.5, "text", 0x00ff, [1, 2], {a: 1}. A time.Time
// is a timestamp with a zone.
func Cell(value any) string {
	switch v := value.(type) {
	case nil:
		return "NULL"
	case Text:
		return string(v)
	case string:
		return strconv.Quote(v)
	case []byte:
		return fmt.Sprintf("0x%x", v)
	case time.Time:
		return string(Zoneless(v.UTC())) + "Z"
	case []any:
		cells := make([]string, len(v))
		for i, element := range v {
			cells[i] = Cell(element)
		}
		return "[" + strings.Join(cells, ", ") + "]"
	case map[string]any:
		var cells []string
		for _, name := range slices.Sorted(maps.Keys(v)) {
			cells = append(cells, name+": "+Cell(v[name]))
		}
		return "{" + strings.Join(cells, ", ") + "}"
	case bool, int, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float32, float64:
		return fmt.Sprint(v)
	}
	panic(fmt.Sprintf("harness: no cell for a %T", value))
}

// Date is the cell of a date.
func Date(t time.Time) Text { return Text(t.Format(time.DateOnly)) }

// Zoneless is the cell of a timestamp without a zone.
func Zoneless(t time.Time) Text { return Text(t.Format("2006-01-02T15:04:05.999999999")) }

// Decimal is the cell of a decimal, which does not depend on its scale.
func Decimal(digits string) Text {
	if strings.Contains(digits, ".") {
		digits = strings.TrimSuffix(strings.TrimRight(digits, "0"), ".")
	}
	return Text(digits)
}

// arrowValue shares no code with silt, so that it can judge it.
func arrowValue(column arrow.Array, i int) any {
	if column.IsNull(i) || column.DataType().ID() == arrow.NULL {
		return nil
	}
	switch a := column.(type) {
	case *array.Float32:
		return a.Value(i)
	case *array.Float64:
		return a.Value(i)
	case interface{ Value(int) string }:
		return a.Value(i)
	case interface{ Value(int) []byte }:
		return a.Value(i)
	case *array.Date32:
		return Date(time.Unix(int64(a.Value(i))*86400, 0).UTC())
	case *array.Timestamp:
		dt := a.DataType().(*arrow.TimestampType)
		if dt.TimeZone == "" {
			return Zoneless(a.Value(i).ToTime(dt.Unit))
		}
		return a.Value(i).ToTime(dt.Unit)
	case *array.Decimal128:
		scale := a.DataType().(*arrow.Decimal128Type).Scale
		unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
		return Decimal(new(big.Rat).SetFrac(a.Value(i).BigInt(), unit).FloatString(int(scale)))
	case array.ListLike: // a map too, as a list of {key, value}, which is all that Polars has
		elements := []any{}
		for j, end := a.ValueOffsets(i); j < end; j++ {
			elements = append(elements, arrowValue(a.ListValues(), int(j)))
		}
		return elements
	case *array.Struct:
		fields := map[string]any{}
		for f, field := range a.DataType().(*arrow.StructType).Fields() {
			fields[field.Name] = arrowValue(a.Field(f), i)
		}
		return fields
	}
	return Text(column.ValueStr(i)) // integers and booleans
}
