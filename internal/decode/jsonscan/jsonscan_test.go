package jsonscan

import (
	"bytes"
	"encoding/json"
	"errors"
	"math/big"
	"strings"
	"testing"
	"unicode/utf8"
)

var documents = []string{
	`{"a":1,"b":"x","c":null}`, `{"a":2,"b":"x","c":null}`, `{"a":12,"b":"x}","c":{"d":"\"}"}}`, ` { "b" : [1, {"a": "\\"}] , "a" : -0.5e+3 } `,
	`{"a":1,"a":2}`, `{"a":":1}"}`, `{"a":"\":1}"}`, `{"a":"\\","b":"}"}`, `{}`, `[]`, `{"a":1,}`, `{"a" 1}`, `[1 2]`, `{"a_long_name_of_a_member":true}`,
	`"plain text of some length"`, `"\u00e9\ud83e\udd80\n/\/ é"`, `"\ud800"`, "\"\xff\"", "\"\t\"", `"\x"`, `"open`,
	`0`, `-0`, `01`, `1.`, `-`, `123456789012345678`, `1234567890123456789`, `-12345678.12345678 `, `1e5`, `nul`, `true`,
}

// FuzzScanner holds the scanner to encoding/json.
func FuzzScanner(f *testing.F) {
	for _, d := range documents {
		f.Add([]byte(d))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var s Scanner
		s.Reset(data)
		compact := s.Compact(nil, 1000)
		err := s.End()
		if errors.Is(err, ErrDepth) || errors.Is(err, ErrUTF8) && (!utf8.Valid(data) || bytes.Contains(bytes.ToLower(data), []byte(`\ud`))) {
			return
		}
		var want bytes.Buffer
		if valid := json.Compact(&want, data) == nil && utf8.Valid(data); valid != (err == nil) || valid && want.String() != string(compact) {
			t.Fatalf("got %q, %v; want %q", compact, err, want.String())
		}
		s.Reset(append(bytes.Clone(data), `,"more":"}"}`...))
		if skipped := s.Skip(); err == nil && !bytes.Equal(skipped, bytes.TrimSpace(data)) {
			t.Fatalf("skipped %q", skipped)
		}
		if err == nil {
			checkScalar(t, data)
		}
	})
}

func checkScalar(t *testing.T, data []byte) {
	var s Scanner
	var text string
	if s.Reset(data); s.Peek() == '"' && json.Unmarshal(data, &text) == nil {
		if got := s.Text(); string(got) != text || string(Unquote(AppendString(nil, text))) != text {
			t.Fatalf("read %q, want %q", got, text)
		}
	}
	if unscaled, scale, ok := s.Decimal(); ok {
		want, _ := new(big.Rat).SetString(string(bytes.TrimSpace(data)))
		if got := new(big.Rat).SetFrac(big.NewInt(unscaled), new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)); got.Cmp(want) != 0 {
			t.Fatalf("read %v, want %v", got, want)
		}
	}
}

// FuzzPredictions checks that what a Picker or Template has seen never changes what it finds.
func FuzzPredictions(f *testing.F) {
	f.Add(strings.Join(documents, "\n"))
	for i := range documents {
		f.Add(strings.Join([]string{documents[0], documents[i], documents[i], documents[1], documents[i]}, "\n"))
	}
	slot := Slots(map[string]int{"a": 0, "b": 1})
	f.Fuzz(func(t *testing.T, lines string) {
		var picked, matched [2][]byte
		picker, template := Picker{Slot: slot}, NewTemplate(slot, matched[:])
		for line := range strings.Lines(lines) {
			var s Scanner
			s.Reset([]byte(line))
			picker.Pick(&s, picked[:])
			pickErr := s.End()
			s.Reset([]byte(line))
			template.Pick(&s)
			var want map[string]json.RawMessage
			if json.Unmarshal([]byte(line), &want) != nil || want == nil || errors.Is(pickErr, ErrUTF8) {
				continue
			}
			for i, name := range []string{"a", "b"} {
				if pickErr != nil || s.End() != nil || !bytes.Equal(picked[i], want[name]) || !bytes.Equal(matched[i], want[name]) {
					t.Fatalf("%s in %s: picked %s (%v), matched %s (%v)", name, line, picked[i], pickErr, matched[i], s.Err())
				}
			}
		}
	})
}
