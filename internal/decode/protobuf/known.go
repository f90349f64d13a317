package protobuf

import (
	"cmp"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/silt/silt/internal/decode/schema"
)

// builtIn declares the imports that Confluent's registry supplies without a reference.
var builtIn = map[string]string{
	"confluent/meta.proto": `syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
		message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
		extend google.protobuf.FileOptions { Meta file_meta = 1088; }
		extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
		extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
		extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
		extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }`,
	"confluent/type/decimal.proto": `syntax = "proto3"; package confluent.type;
		message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`,
	"google/type/date.proto": `syntax = "proto3"; package google.type;
		message Date { int32 year = 1; int32 month = 2; int32 day = 3; }`,
	"google/type/timeofday.proto": `syntax = "proto3"; package google.type;
		message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }`,
}

// A form is how a message is written in JSON.
type form uint8

const (
	formObject  form = iota
	formWrapped      // the value of its only field
	formPair         // a map's entry, as [key, value]
)

// wellKnown returns the form and type of a message, given the struct of its fields.
func wellKnown(d protoreflect.MessageDescriptor, t *schema.Type) (form, *schema.Type) {
	switch d.FullName() {
	case "confluent.type.Decimal":
		t.Meaning = schema.VariableDecimal
	case "google.type.Date":
		t.Meaning = schema.Date
	case "google.type.TimeOfDay":
		t.Meaning = schema.Time
	case "google.protobuf.Timestamp":
		t.Meaning = schema.ZonedTimestamp
	case "google.protobuf.Duration":
		t.Meaning = schema.Duration
	}
	switch {
	case d.IsMapEntry():
		return formPair, t
	case d.ParentFile().Path() == "google/protobuf/wrappers.proto" && len(t.Fields) == 1:
		return formWrapped, t.Fields[0].Type
	}
	return formObject, t
}

// connectMeta returns the parameters that Confluent's converter puts in an
// option, and the logical name among them.
func connectMeta(options proto.Message) (name string, parameters map[string]any) {
	parameters = map[string]any{}
	options.ProtoReflect().Range(func(option protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if option.Message() == nil || option.Message().FullName() != "confluent.Meta" || option.IsList() {
			return true
		}
		if params := value.Message().Descriptor().Fields().ByName("params"); params != nil && params.IsMap() {
			value.Message().Get(params).Map().Range(func(k protoreflect.MapKey, v protoreflect.Value) bool {
				parameters[k.String()] = v.String()
				return true
			})
		}
		return false
	})
	name, _ = parameters["connect.name"].(string)
	return name, parameters
}

// annotate applies what a field's options say of its type.
func annotate(t *schema.Type, d protoreflect.FieldDescriptor) error {
	name, parameters := connectMeta(d.Options())
	if t.Kind == schema.Int32 {
		switch parameters["connect.type"] {
		case "int8":
			t.Kind = schema.Int8
		case "int16":
			t.Kind = schema.Int16
		}
	}
	if scale, ok := schema.Integer(cmp.Or(parameters["scale"], parameters["connect.scale"])); ok && t.Name == "confluent.type.Decimal" {
		precision, _ := schema.Integer(cmp.Or(parameters["precision"], parameters["connect.decimal.precision"]))
		return t.SetDecimal(precision, scale)
	}
	if name == "" && t.Kind == schema.Struct && t.Field("scale") != nil && t.Field("value") != nil && d.Message().Name() == "VariableScaleDecimal" {
		name = "io.debezium.data.VariableScaleDecimal"
	}
	return t.Annotate(name, parameters)
}
