package workload

import (
	"fmt"
	"strings"
)

// A Digest is the answer that a table with the right rows gives to a query.
type Digest struct {
	Select string // a select list, in DuckDB's SQL
	Want   []int64
}

const modulus = 1009

// Digest describes the table as it should be now: its row count and, for each
// column, a sum weighted by the row's version, so that a value counts only if it
// is in the right row.
func (s *Source) Digest() Digest {
	d := Digest{Want: make([]int64, 1+len(s.Columns))}
	list := []string{"count(*)"}
	for _, c := range s.Columns {
		value := [...]string{
			Long:  "%[1]s %% 1000003",
			Cents: "round(%[1]s * 100)::bigint",
			Text:  "(strlen(%[1]s) + ascii(%[1]s[-1:]))",
		}[c.Kind]
		list = append(list, fmt.Sprintf("sum((%s) * (1 + updated_at %% %d))", fmt.Sprintf(value, c.Name), modulus))
	}
	d.Select = strings.Join(list, ", ")

	var text []byte
	for id, version := range s.versions {
		if version == 0 {
			continue
		}
		e := Event{ID: int64(id), Version: version}
		weight := 1 + (epochMicros+int64(version)*37)%modulus
		d.Want[0]++
		for i, c := range s.Columns {
			if c.Kind == Text {
				text = c.Append(text[:0], e)
				d.Want[i+1] += int64(len(text)+int(text[len(text)-1])) * weight
			} else {
				d.Want[i+1] += c.Number(e) % 1000003 * weight
			}
		}
	}
	return d
}
