package decode_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/google/go-cmp/cmp"
	"github.com/linkedin/goavro/v2"

	"github.com/silt/silt/config"
	"github.com/silt/silt/internal/change"
	"github.com/silt/silt/internal/decode"
)

var seeds = flag.Int("seeds", 150, "how many generated schemas to check against goavro")

// An avroType is a generated type, with a way to make values that goavro encodes.
type avroType struct {
	schema any
	branch string // its name within a union
	value  func() any
	// plain removes the wrappers that goavro puts around the values of unions.
	plain func(any) any
}

type avroGenerator struct {
	*rand.Rand
	names int
}

func (g *avroGenerator) name() string { g.names++; return fmt.Sprint("n", g.names) }

func (g *avroGenerator) long() int64 { return int64(g.Uint64()) >> g.IntN(64) }

func (g *avroGenerator) text() string {
	alphabet := []rune("ab \"\\{}\x00\né東🦀")
	out := make([]rune, g.IntN(3)*g.IntN(60))
	for i := range out {
		out[i] = alphabet[g.IntN(len(alphabet))]
	}
	return string(out)
}

func (g *avroGenerator) bytes(n int) []byte {
	out := make([]byte, n)
	for i := range out {
		out[i] = byte(g.Uint32())
	}
	return out
}

func (g *avroGenerator) scalar() avroType {
	same := func(v any) any { return v }
	simple := func(name string, value func() any) avroType { return avroType{name, name, value, same} }
	logical := func(base, name string, value func() any) avroType {
		return avroType{map[string]any{"type": base, "logicalType": name}, base + "." + name, value, same}
	}
	name := g.name()
	return []avroType{
		simple("boolean", func() any { return g.IntN(2) == 0 }),
		simple("int", func() any { return int32(g.long()) }),
		simple("long", func() any { return g.long() }),
		simple("float", func() any { return math.Float32frombits(g.Uint32()) }),
		simple("double", func() any {
			return []float64{math.Float64frombits(g.Uint64()), math.Inf(-1), math.NaN(), float64(g.IntN(1e6)) / 1e3}[g.IntN(4)]
		}),
		simple("string", func() any { return g.text() }),
		simple("bytes", func() any { return g.bytes(g.IntN(80)) }),
		logical("int", "date", func() any { return time.Unix(86400*g.Int64N(60000)-1e9/86400*86400, 0).UTC() }),
		logical("long", "timestamp-millis", func() any { return time.UnixMilli(g.Int64N(4e12)) }),
		logical("long", "timestamp-micros", func() any { return time.UnixMicro(g.Int64N(4e15)) }),
		{map[string]any{"type": "enum", "name": name, "symbols": []string{"x", "y"}}, name, func() any { return []string{"x", "y"}[g.IntN(2)] }, same},
		{map[string]any{"type": "fixed", "name": name, "size": 3}, name, func() any { return g.bytes(3) }, same},
	}[g.IntN(12)]
}

func (g *avroGenerator) anyType(depth int) avroType {
	t := g.scalar()
	if depth > 0 {
		switch g.IntN(8) {
		case 0:
			t = g.list(g.anyType(depth - 1))
		case 1:
			t = g.dictionary(g.anyType(depth - 1))
		case 2:
			t = g.record(depth - 1)
		}
	}
	if g.IntN(2) == 0 {
		return t
	}
	branches := []any{"null", t.schema}
	if g.IntN(3) == 0 {
		slices.Reverse(branches)
	}
	return avroType{schema: branches, value: func() any {
		if g.IntN(4) == 0 {
			return nil
		}
		return goavro.Union(t.branch, t.value())
	}, plain: func(v any) any {
		if v == nil {
			return nil
		}
		return t.plain(v.(map[string]any)[t.branch])
	}}
}

func (g *avroGenerator) list(item avroType) avroType {
	return avroType{map[string]any{"type": "array", "items": item.schema}, "array", func() any {
		out := make([]any, g.IntN(4))
		for i := range out {
			out[i] = item.value()
		}
		return out
	}, func(v any) any {
		out := []any{}
		for _, v := range v.([]any) {
			out = append(out, item.plain(v))
		}
		return out
	}}
}

func (g *avroGenerator) dictionary(item avroType) avroType {
	return avroType{map[string]any{"type": "map", "values": item.schema}, "map", func() any {
		out := map[string]any{}
		for range g.IntN(3) {
			out[g.text()] = item.value()
		}
		return out
	}, func(v any) any {
		out := map[string]any{}
		for k, v := range v.(map[string]any) {
			out[k] = item.plain(v)
		}
		return out
	}}
}

func (g *avroGenerator) record(depth int) avroType {
	name, members := g.name(), map[string]avroType{}
	var fields []any
	for range 1 + g.IntN(8) {
		field := g.name()
		members[field] = g.anyType(depth)
		fields = append(fields, map[string]any{"name": field, "type": members[field].schema})
	}
	each := func(f func(string, avroType) any) any {
		out := map[string]any{}
		for _, field := range slices.Sorted(maps.Keys(members)) {
			out[field] = f(field, members[field])
		}
		return out
	}
	return avroType{
		map[string]any{"type": "record", "name": name, "fields": fields}, name,
		func() any { return each(func(_ string, t avroType) any { return t.value() }) },
		func(v any) any {
			return each(func(field string, t avroType) any { return t.plain(v.(map[string]any)[field]) })
		},
	}
}

// native returns a cell as goavro would, but for the wrappers of unions.
func native(col arrow.Array, i int) any {
	if col.IsNull(i) {
		return nil
	}
	switch a := col.(type) {
	case *array.Date32:
		return a.Value(i).ToTime()
	case *array.Timestamp:
		return time.UnixMicro(int64(a.Value(i))).UTC()
	case *array.Float32:
		return a.Value(i)
	case *array.Float64:
		return a.Value(i)
	case *array.Map:
		out := map[string]any{}
		for j, end := a.ValueOffsets(i); j < end; j++ {
			out[native(a.Keys(), int(j)).(string)] = native(a.Items(), int(j))
		}
		return out
	case *array.List:
		out := []any{}
		for j, end := a.ValueOffsets(i); j < end; j++ {
			out = append(out, native(a.ListValues(), int(j)))
		}
		return out
	case *array.Struct:
		out := map[string]any{}
		for j, f := range a.DataType().(*arrow.StructType).Fields() {
			out[f.Name] = native(a.Field(j), i)
		}
		return out
	}
	return col.GetOneForMarshal(i)
}

func TestAvroAgreesWithGoavro(t *testing.T) {
	for seed := range uint64(*seeds) {
		g := &avroGenerator{Rand: rand.New(rand.NewPCG(seed, 0))}
		row, source := g.record(2), g.record(2)
		text := must(json.Marshal(map[string]any{"type": "record", "name": "Envelope", "fields": []any{
			map[string]any{"name": "before", "type": []any{"null", row.schema}},
			map[string]any{"name": "after", "type": []any{"null", row.branch}},
			map[string]any{"name": "source", "type": source.schema},
			map[string]any{"name": "op", "type": "string"},
		}}))(t)
		codec, schemas := must(goavro.NewCodec(string(text)))(t), fakeRegistry{}
		frame := schemas.add("AVRO", string(text))

		var records []change.Record
		var want []string
		for range 12 {
			image, op := "after", "u"
			if g.IntN(4) == 0 {
				image, op = "before", "d"
			}
			value := map[string]any{"before": goavro.Union(row.branch, row.value()), "after": nil, "source": source.value(), "op": op}
			value[image] = goavro.Union(row.branch, row.value())
			encoded := must(codec.BinaryFromNative([]byte(frame), value))(t)
			decoded, _, err := codec.NativeFromBinary(encoded[len(frame):])
			if err != nil {
				t.Fatal(err)
			}
			want = append(want, fmt.Sprint(row.plain(decoded.(map[string]any)[image].(map[string]any)[row.branch])))
			// A record that is cut short must be rejected without harm to its neighbours.
			records = append(records, change.Record{Value: encoded}, change.Record{Value: encoded[:len(frame)+g.IntN(len(encoded)-len(frame))]})
		}

		r := run(t, decode.Options{Registry: schemas.client(t, ""), Sources: seed%2 == 0}, records...)
		var got []string
		for _, c := range r.chunks {
			for i := range c.Ops {
				got = append(got, fmt.Sprint(native(array.RecordToStructArray(c.Rows), i)))
			}
		}
		if !slices.Equal(got, want) || len(r.rejects) != len(want) {
			t.Fatalf("seed %d: %d rejects; rows (-goavro +ours):\n%s", seed, len(r.rejects), cmp.Diff(want, got))
		}
	}
}

// goavro gives every decimal of a schema one scale, so math/big is the judge here.
func TestAvroDecimalsOfManyScalesAndSizes(t *testing.T) {
	g := rand.New(rand.NewPCG(1, 0))
	scales := []int{0, 2, 19, 38}
	var typed, raw []string
	for _, scale := range scales {
		typed = append(typed, fmt.Sprintf(`{"name":"s%d","type":{"type":"bytes","logicalType":"decimal","precision":38,"scale":%d}}`, scale, scale))
		raw = append(raw, fmt.Sprintf(`{"name":"s%d","type":"bytes"}`, scale))
	}
	schemas := fakeRegistry{}
	frame := schemas.add("AVRO", `{"type":"record","name":"R","fields":[`+strings.Join(typed, ",")+`]}`)
	codec := must(goavro.NewCodec(`{"type":"record","name":"R","fields":[` + strings.Join(raw, ",") + `]}`))(t)
	for range 300 {
		v, _ := new(big.Int).SetString([]string{"", "-"}[g.IntN(2)]+fmt.Sprintf("%019d%019d", g.Uint64N(1e19), g.Uint64N(1e19))[g.IntN(38):], 10)
		var b []byte
		if err := json.Unmarshal([]byte(unscaled(v.String())), &b); err != nil {
			t.Fatal(err)
		}
		value, want := map[string]any{}, "update"
		for _, scale := range scales {
			value[fmt.Sprint("s", scale)] = b
			want += fmt.Sprintf(" s%d=%s", scale, new(big.Rat).SetFrac(v, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)).FloatString(scale))
		}
		encoded := must(codec.BinaryFromNative([]byte(frame), value))(t)
		run(t, decode.Options{Format: config.FormatRows, Registry: schemas.client(t, "")}, change.Record{Value: encoded}).want(t, want)
	}
}
