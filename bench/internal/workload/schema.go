package workload

import (
	"cmp"
	"encoding/json"
)

// A field is part of a Connect schema.
type field struct {
	name, kind string // kind is Connect's word
	optional   bool
	record     string // the name of a struct
	fields     []field
}

func record(name string, columns []Column) field {
	r := field{kind: "struct", record: "shop.public.orders." + name}
	for _, c := range columns {
		r.fields = append(r.fields, field{name: c.Name, kind: [...]string{Long: "int64", Cents: "double", Text: "string"}[c.Kind], optional: !c.Key})
	}
	return r
}

func envelope(columns []Column) field {
	before := record("Value", columns)
	before.name, before.optional = "before", true
	after := before
	after.name = "after"
	text := func(name string, optional bool) field { return field{name: name, kind: "string", optional: optional} }
	long := func(name string, optional bool) field { return field{name: name, kind: "int64", optional: optional} }
	return field{kind: "struct", record: "shop.public.orders.Envelope", fields: []field{
		before, after,
		{name: "source", kind: "struct", record: "io.debezium.connector.postgresql.Source", fields: []field{
			text("version", false), text("connector", false), text("name", false), long("ts_ms", false),
			text("snapshot", true), text("db", false), text("sequence", true), text("schema", false), text("table", false),
			long("txId", true), long("lsn", true), long("xmin", true),
		}},
		{name: "transaction", kind: "struct", optional: true, record: "event.block", fields: []field{
			text("id", false), long("total_order", false), long("data_collection_order", false),
		}},
		text("op", false), long("ts_ms", true),
	}}
}

// connect returns the schema as JsonConverter writes it.
func (f field) connect() any {
	type schema struct {
		Type     string `json:"type"`
		Fields   []any  `json:"fields,omitempty"`
		Optional bool   `json:"optional"`
		Name     string `json:"name,omitempty"`
		Field    string `json:"field,omitempty"`
	}
	s := schema{Type: f.kind, Optional: f.optional, Name: f.record, Field: f.name}
	for _, child := range f.fields {
		s.Fields = append(s.Fields, child.connect())
	}
	return s
}

// avro returns the Avro type. A record that is in seen goes by its name.
func (f field) avro(seen map[string]bool) any {
	var t any = cmp.Or(f.record, map[string]string{"int64": "long"}[f.kind], f.kind)
	if f.record != "" && !seen[f.record] {
		seen[f.record] = true
		var fields []any
		for _, child := range f.fields {
			fields = append(fields, map[string]any{"name": child.name, "type": child.avro(seen)})
		}
		t = map[string]any{"type": "record", "name": f.record, "fields": fields, "connect.name": f.record}
	}
	if f.optional {
		return []any{"null", t}
	}
	return t
}

func mustJSON(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err) // the schemas are made of strings, slices and maps
	}
	return string(text)
}
