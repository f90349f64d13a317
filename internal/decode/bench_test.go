package decode_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/silt/silt/internal/change"
	"github.com/silt/silt/internal/decode"
)

// A benchField is a field of a generated event, in each encoding's terms.
type benchField struct {
	name, connect, avro string
	optional            string // the Avro branch, if the field may be null
	value               func(*rand.Rand) string
	avroValue           func(*rand.Rand) string // if it differs
}

func constant(text string) func(*rand.Rand) string { return func(*rand.Rand) string { return text } }

func around(base, spread int64) func(*rand.Rand) string {
	return func(r *rand.Rand) string { return fmt.Sprint(base + r.Int64N(spread)) }
}

func textField(name string, value func(*rand.Rand) string) benchField {
	return benchField{name: name, connect: `"type":"string"`, avro: `"string"`, value: value}
}

func longField(name string, value func(*rand.Rand) string) benchField {
	return benchField{name: name, connect: `"type":"int64"`, avro: `"long"`, optional: "long", value: value}
}

var benchColumns = []benchField{
	longField("customer", around(1, 1e6)),
	textField("note", func(r *rand.Rand) string { return fmt.Sprintf(`"deliver to door %d"`, r.IntN(1e4)) }),
	{
		name: "total", connect: `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2","connect.decimal.precision":"12"}`,
		avro:  `{"type":"bytes","connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"2","connect.decimal.precision":"12"}}`,
		value: constant(`"AVGV"`), avroValue: constant(`"\u0001QA"`),
	},
	{
		name: "weight", connect: `"type":"double"`, avro: `"double"`, optional: "double",
		value: func(r *rand.Rand) string { return fmt.Sprintf("%d.%02d", r.IntN(500), r.IntN(100)) },
	},
	{
		name: "placed_at", connect: `"type":"int64","name":"io.debezium.time.MicroTimestamp"`,
		avro: `{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}`, value: around(1.75e15, 1e12),
	},
}

// benchSource is the source block of Debezium 3's Postgres connector.
var benchSource = []benchField{
	textField("version", constant(`"3.2.0.Final"`)), textField("connector", constant(`"postgresql"`)), textField("name", constant(`"shop"`)),
	longField("ts_ms", around(1.75e12, 1e6)), textField("snapshot", constant(`"false"`)), textField("db", constant(`"shop"`)),
	textField("sequence", func(r *rand.Rand) string {
		return fmt.Sprintf(`"[\"%d\",\"%d\"]"`, 24_000_000+r.IntN(1e6), 25_000_000+r.IntN(1e6))
	}),
	longField("ts_us", around(1.75e15, 1e9)), longField("ts_ns", around(1.75e18, 1e12)),
	textField("schema", constant(`"public"`)), textField("table", constant(`"orders"`)),
	longField("txId", around(700, 1e5)), longField("lsn", around(25e6, 1e6)), longField("xmin", constant("null")),
}

func benchSchemas(name string, fields []benchField) (connect, avro string) {
	var pairs, list []string
	for _, f := range fields {
		if pairs = append(pairs, f.name, f.connect+`,"optional":true`); f.optional != "" {
			f.avro = `["null",` + f.avro + `]`
		}
		list = append(list, fmt.Sprintf(`{"name":%q,"type":%s}`, f.name, f.avro))
	}
	return connectStruct(pairs...), fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(list, ","))
}

func benchObject(r *rand.Rand, fields []benchField, avro bool) string {
	var members []string
	for _, f := range fields {
		value := f.value(r)
		if avro && f.avroValue != nil {
			value = f.avroValue(r)
		} else if avro && f.optional != "" && value != "null" {
			value = fmt.Sprintf("{%q:%s}", f.optional, value)
		}
		members = append(members, fmt.Sprintf("%q:%s", f.name, value))
	}
	return "{" + strings.Join(members, ",") + "}"
}

// workload returns about n records of a Postgres table: 80% updates, 15% inserts,
// and 5% deletes, each with its tombstone.
func workload(t testing.TB, encoding string, width, n int, oldImages bool) ([]change.Record, decode.Options) {
	id := ""
	row := []benchField{{name: "id", connect: `"type":"int64"`, avro: `"long"`, value: func(*rand.Rand) string { return id }}}
	for i := range width - 1 {
		f := benchColumns[i%len(benchColumns)]
		f.name += strings.Repeat(fmt.Sprint("_", i), min(i/len(benchColumns), 1))
		row = append(row, f)
	}
	keyConnect, keyAvro := benchSchemas("Key", row[:1])
	rowConnect, rowAvro := benchSchemas("Value", row)
	sourceConnect, sourceAvro := benchSchemas("Source", benchSource)
	envelope := "{" + connectStruct("before", rowConnect, "after", rowConnect, "source", sourceConnect, "op", `"type":"string"`) + "}"
	schemas, avro := fakeRegistry{}, encoding == "avro"
	wrapKey, wrapValue := func(s string) string { return s }, func(s string) string { return s }
	switch encoding {
	case "schema":
		wrapKey = func(s string) string { return withSchema("{"+keyConnect+"}", s) }
		wrapValue = func(s string) string { return withSchema(envelope, s) }
	case "avro":
		wrapKey = schemas.avro(t, keyAvro)
		wrapValue = schemas.avro(t, `{"type":"record","name":"Envelope","fields":[{"name":"before","type":["null",`+rowAvro+`]},
			{"name":"after","type":["null","Value"]},{"name":"source","type":`+sourceAvro+`},{"name":"transaction","type":"null"},
			{"name":"op","type":"string"},{"name":"ts_ms","type":"long"},{"name":"ts_us","type":"long"},{"name":"ts_ns","type":"long"}]}`)
	}
	r := rand.New(rand.NewPCG(1, 2))
	image := func() string {
		if avro {
			return `{"Value":` + benchObject(r, row, true) + `}`
		}
		return benchObject(r, row, false)
	}
	var records []change.Record
	for len(records) < n {
		id = fmt.Sprint(r.IntN(1e7))
		op, before, after := "u", "null", image()
		switch roll := r.IntN(100); {
		case roll < 5:
			op, before, after = "d", after, before
		case roll < 20:
			op = "c"
		case oldImages:
			before = image()
		}
		key := wrapKey(`{"id":` + id + `}`)
		records = append(records, record(key, wrapValue(fmt.Sprintf(
			`{"before":%s,"after":%s,"source":%s,"transaction":null,"op":%q,"ts_ms":1750000000250,"ts_us":1750000000250123,"ts_ns":1750000000250123456}`,
			before, after, benchObject(r, benchSource, avro), op))))
		if op == "d" {
			records = append(records, record(key, ""))
		}
	}
	return records, decode.Options{Registry: schemas.client(t, "")}
}

var encodings = []string{"json", "schema", "avro"}

func BenchmarkDebezium(b *testing.B) {
	for _, encoding := range encodings {
		for _, v := range []struct {
			name               string
			width              int
			sources, oldImages bool
		}{{"narrow", 6, false, false}, {"sources", 6, true, false}, {"old-images", 6, false, true}, {"wide", 100, false, false}} {
			b.Run(encoding+"/"+v.name, func(b *testing.B) {
				records, o := workload(b, encoding, v.width, 2048, v.oldImages)
				o.Key, o.Sources = []string{"id"}, v.sources
				d := must(decode.New(o))(b)
				if rejects := runOn(b, d, records).rejects; len(rejects) > 0 {
					b.Fatal(rejects[0].Reason)
				}
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				best := time.Duration(math.MaxInt64)
				for b.Loop() {
					start := time.Now()
					_, _, _ = d.Decode(b.Context(), records)
					best = min(best, time.Since(start))
				}
				runtime.ReadMemStats(&after)
				events := float64(b.N * len(records))
				b.ReportMetric(float64(b.Elapsed())/events, "ns/event")
				b.ReportMetric(float64(best)/float64(len(records)), "best-ns/event") // steadier on a busy machine
				b.ReportMetric(float64(after.Mallocs-before.Mallocs)/events, "allocs/event")
				b.ReportMetric(0, "ns/op")
			})
		}
	}
}

func TestTheHotPathMakesOneChunkAndAllocatesNothingPerEvent(t *testing.T) {
	for _, encoding := range encodings {
		for _, full := range []bool{false, true} {
			records, o := workload(t, encoding, 6, 2000, full)
			if o.Sources, o.Tables = full, full; !full {
				o.Key = []string{"id"}
			}
			d := must(decode.New(o))(t)
			runOn(t, d, records)
			if r := runOn(t, d, records); len(r.chunks) != 1 || len(r.rejects) != 0 {
				t.Errorf("%s: %d chunks and rejects %v", encoding, len(r.chunks), r.rejects)
			}
			allocs := testing.AllocsPerRun(3, func() { _, _, _ = d.Decode(t.Context(), records) })
			if perEvent := allocs / float64(len(records)); perEvent >= 0.05 {
				t.Errorf("%s, full=%v: %.3f allocations per event", encoding, full, perEvent)
			}
		}
	}
}
