package sink

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/silt/silt/config"
	"github.com/silt/silt/internal/decode"
)

// DecodeOptions returns the options for a decoder of the table's records.
func (s *Sink) DecodeOptions() decode.Options {
	c := s.config
	o := s.shaper.DecodeOptions(c, func() *arrow.Schema { return s.table.Store().Snapshot().Schema })
	o.Format, o.Placeholder, o.AbsentIsUnchanged = c.Format, c.Placeholder, c.Absent == config.AbsentUnchanged
	o.Registry, o.Limits, o.Logger = s.options.Registry, s.options.Limits, s.options.Logger
	o.Sources = s.mayTruncate() || c.OrderBy.Source || c.Mode != config.ModeUpsert || c.WholeTransactions ||
		generation(s.table.Store().Snapshot()) != 0
	if c.SourceTable != "" {
		o.Select = selector(c.SourceTable)
	}
	return o
}

// selector matches the names of source tables against source_table.
func selector(pattern string) func(database, schema, table string) bool {
	re := regexp.MustCompile("(?is)^" + strings.ReplaceAll(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "")), `\*`, ".*") + "$")
	var mu sync.Mutex
	known := map[[3]string]bool{}
	return func(database, schema, table string) bool {
		mu.Lock()
		defer mu.Unlock()
		matches, ok := known[[3]string{database, schema, table}]
		if !ok {
			matches = slices.ContainsFunc([]string{table, schema + "." + table, database + "." + table, database + "." + schema + "." + table}, re.MatchString)
			if len(known) < maxSourceTables {
				known[[3]string{database, schema, table}] = matches
			}
		}
		return matches
	}
}

// maxSourceTables is how many answers a selector remembers.
const maxSourceTables = 10_000

// mayTruncate reports whether the table may have to place a truncate by its source position.
func (s *Sink) mayTruncate() bool {
	return s.config.Format == config.FormatDebezium && s.config.Truncates != config.TruncatesIgnore && s.config.Mode != config.ModeAppend
}
