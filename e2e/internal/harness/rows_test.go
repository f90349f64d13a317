package harness

import (
	"strings"
	"testing"
)

// Every end-to-end verdict rests on Diff, so it must be able to fail.
func TestDiff(t *testing.T) {
	rows := func(columns string, values ...[]any) Rows {
		r := Rows{Columns: strings.Fields(columns)}
		for _, row := range values {
			r.Add(row...)
		}
		return r
	}
	want := rows("id v", []any{1, "a"}, []any{2, nil})
	for name, c := range map[string]struct {
		got  Rows
		says string
	}{
		"reordered":      {rows("_position v id", []any{9, nil, 2}, []any{9, "a", 1}), ""},
		"lost":           {rows("id v", []any{1, "a"}), "missing 2 | NULL"},
		"repeated":       {rows("id v", []any{1, "a"}, []any{1, "a"}, []any{2, nil}), `unwanted 1 | "a"`},
		"text for null":  {rows("id v", []any{1, "a"}, []any{2, "NULL"}), `id 2: v is "NULL", want NULL`},
		"bytes for text": {rows("id v", []any{1, []byte("a")}, []any{2, nil}), "v is 0x61"},
		"column lost":    {rows("id"), `no column "v"`},
		"column gained":  {rows("id v w"), `unwanted column "w"`},
	} {
		if diff := Diff(want, c.got); !strings.Contains(diff, c.says) || (diff == "") != (c.says == "") {
			t.Errorf("%s: Diff = %q, want it to say %q", name, diff, c.says)
		}
	}
}
