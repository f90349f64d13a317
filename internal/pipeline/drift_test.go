package pipeline

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/silt/silt/config"
	"github.com/silt/silt/internal/bucket"
	"github.com/silt/silt/internal/decode"
	"github.com/silt/silt/internal/dump"
	"github.com/silt/silt/internal/sink/rejects"
	"github.com/silt/silt/internal/sink/shape"
	"github.com/silt/silt/internal/status"
	"github.com/silt/silt/internal/txn"
	"github.com/silt/silt/internal/types"
	"github.com/silt/silt/internal/vec"
	"github.com/silt/silt/internal/warehouse"
)

var seeds = flag.Int("seeds", 60, "how many histories the test of drifting types tries")

// driftingValues holds, for each kind of column, what a careless producer might send.
var driftingValues = [][]string{
	{"1", "2", "-7", "0"},
	{"1", "2", "1.5", "1e3"},
	{"3", "18446744073709551615", "0.25", "0.1234567890123456789"},
	{`"a"`, `"b"`, `""`, `"12"`, `"` + decode.DefaultPlaceholder + `"`},
	{"true", "false"},
	{`{"x":1}`, `[1,2]`, `"c"`, "4"},
}

var driftingSettings = [][]string{
	{"mode: soft_delete", "mode: history", "mode: append"},
	{"order_by: [a]"},
	{"schema: fixed"},
	{"on_error: stop"},
	{"filter: 'a is not null'", "filter: 'id <> 2'"},
	// No expression here must unite two types: docs/types.md lists that as an exception.
	{"computed: {d: 'a is null or c is null'}", "computed: {d: 'cast(c as string)'}", "computed: {d: a}"},
	{"partition_by: [c]"},
	{"hash: [b]", "exclude: [b]", "rename: {b: e}", "columns: {b: string}"},
}

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

// A driftingFormat spells a change: op is one of Debezium's, and row a JSON object's members.
type driftingFormat struct {
	settings string
	spell    func(op, row string, lsn int) string
}

var driftingFormats = []driftingFormat{
	{"format: debezium", spellDebezium},
	{"format: debezium, order_by: source", spellDebezium},
	{"format: rows", spellRow},
	{"format: rows, absent: unchanged", spellRow},
	{"format: maxwell", func(op, row string, lsn int) string {
		kind := map[string]string{"c": "insert", "r": "bootstrap-insert", "u": "update", "d": "delete", "t": "delete"}[op]
		return fmt.Sprintf(`{"database":"shop","table":"t","type":%q,"data":{%s},"ts":%d}`, kind, row, lsn)
	}},
}

func spellDebezium(op, row string, lsn int) string {
	image := "after"
	if op == "d" {
		image = "before"
	}
	return fmt.Sprintf(`{"op":%q,%q:{%s},"source":{"connector":"postgresql","ts_ms":%d,"lsn":%[4]d}}`, op, image, row, lsn)
}

func spellRow(op, row string, _ int) string {
	return fmt.Sprintf(`{%s,"__deleted":"%t"}`, row, op == "d")
}

// A sent is a record, in which "" is no key or no value.
type sent struct{ key, value string }

func (s sent) String() string { return s.key + " " + s.value + "\n" }

func (s sent) dumped(offset int) string {
	text := func(s string) string {
		if s == "" {
			return "null"
		}
		return strconv.Quote(s)
	}
	return fmt.Sprintf(`{"topic":"t","partition":0,"offset":%d,"key":%s,"payload":%s}`+"\n", offset, text(s.key), text(s.value))
}

// drift returns settings, and events without a schema whose fields come, go and change type.
func drift(rng *rand.Rand) (settings string, events []sent) {
	format := pick(rng, driftingFormats)
	settings = format.settings
	for _, choices := range driftingSettings {
		choice := pick(rng, choices)
		if key, _, _ := strings.Cut(choice, ":"); rng.IntN(4) == 0 && !strings.Contains(settings, key) {
			settings += ", " + choice
		}
	}
	usual := [][]string{pick(rng, driftingValues), pick(rng, driftingValues), pick(rng, driftingValues)}
	if regexp.MustCompile(`filter|computed|order_by: \[`).MatchString(settings) { // whose columns must have had a value
		events = append(events, sent{value: format.spell("c", fmt.Sprintf(`"id":1,"a":%s,"c":%s`, usual[0][0], usual[2][0]), 1)})
	}
	for i := range 2 + rng.IntN(8) {
		id := fmt.Sprint(1 + rng.IntN(3))
		if rng.IntN(10) == 0 {
			id = pick(rng, []string{`"2"`, `"k"`, "2.0", "2.5", "null", "18446744073709551615"})
		}
		row := `"id":` + id
		for j, name := range []string{"a", "b", "c"} {
			switch n := rng.IntN(20); {
			case n < 1:
			case n < 4:
				row += fmt.Sprintf(",%q:null", name)
			case n < 6:
				row += fmt.Sprintf(",%q:%s", name, pick(rng, pick(rng, driftingValues)))
			default:
				row += fmt.Sprintf(",%q:%s", name, pick(rng, usual[j]))
			}
		}
		op, key := pick(rng, strings.Fields("c c c u u u u r d d t")), `{"id":`+id+`}`
		if rng.IntN(10) > 0 {
			events = append(events, sent{key, format.spell(op, row, i+2)})
		} else {
			events = append(events, sent{key: key})
		}
		if op == "d" && rng.IntN(2) == 0 {
			events = append(events, sent{key: key})
		}
	}
	return settings, events
}

// restarts, as a size of batch, loads each event in a run of its own.
const restarts = 0

// loadOutcome loads events into a new table, and spells all that a user could then see.
func loadOutcome(t *testing.T, settings string, events []sent, maxRows int) (lines []string) {
	path := filepath.Join(t.TempDir(), "silt.yaml")
	text := fmt.Sprintf("{warehouse: memory, cache_dir: %q, batch: {max_rows: %d}, tables: [{name: t, topic: t, key: [id], %s}]}",
		t.TempDir(), max(maxRows, 1), settings)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	cfg, err := config.Load(path)
	must(t, err)
	disk, quiet := bucket.NewMemory(), slog.New(slog.DiscardHandler)
	var dumped string
	for offset, event := range events {
		dumped += event.dumped(offset)
		if maxRows == restarts || offset == len(events)-1 {
			files, openErr := dump.Open(t.Context(), []string{"-"}, dump.Options{Stdin: strings.NewReader(dumped)})
			must(t, openErr)
			err = Load{Files: files}.Run(t.Context(), cfg, Options{Status: status.New(), Logger: quiet, Warehouse: warehouse.FromBucket(disk)})
			files.Close()
		}
	}
	if failure, ok := errors.AsType[*shape.Failure](err); ok {
		lines = append(lines, fmt.Sprint("stops at ", failure.Offset))
	} else {
		must(t, err)
	}
	folder := bucket.Sub(disk, "t")
	rejected, err := rejects.Open(t.Context(), folder, quiet)
	must(t, err)
	must(t, rejects.Each(t.Context(), rejected, func(page []rejects.Entry) error {
		for _, e := range page {
			lines = append(lines, fmt.Sprint("rejects ", e.Record.Offset))
		}
		return nil
	}))
	return slices.Sorted(slices.Values(append(lines, contents(t, folder)...)))
}

// contents spells a table's columns and rows.
func contents(t *testing.T, folder bucket.Bucket) (lines []string) {
	table, err := txn.Open(t.Context(), folder, txn.Options{})
	must(t, err)
	if table.Store().Snapshot().Schema == nil {
		return nil
	}
	var columns []string
	for _, f := range table.Store().Snapshot().Schema.Fields() {
		columns, lines = append(columns, f.Name), append(lines, f.Name+" "+types.Name(f.Type))
	}
	slices.Sort(columns)
	must(t, table.View(t.Context(), txn.Latest, func(tx *txn.Tx) error {
		for file := range tx.Files() {
			for part, err := range tx.Scan(t.Context(), file, columns) {
				must(t, err)
				for row := range part.Addrs {
					var cells []string
					for i, column := range part.Batch.Columns() {
						cells = append(cells, columns[i]+"="+vec.Format(column, row))
					}
					lines = append(lines, strings.Join(cells, " "))
				}
			}
		}
		return nil
	}))
	return lines
}

// No model says what each history should give. But small batches are decoded side
// by side, each guessing types by itself, and must give what one batch gives.
func TestDriftingTypesGiveOneOutcome(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			settings, events := drift(rand.New(rand.NewPCG(uint64(seed), 0)))
			whole := loadOutcome(t, settings, events, 100)
			for _, maxRows := range []int{restarts, 1, 2, 3} {
				if diff := cmp.Diff(whole, loadOutcome(t, settings, events, maxRows)); diff != "" {
					t.Fatalf("key: [id], %s\n%s\n(-in one batch +in batches of %d):\n%s", settings, events, maxRows, diff)
				}
			}
		})
	}
}

// The decoder finds a long, and only the commit of the first row makes the column text.
func TestARecordIsReadAgainBeforeItStopsItsTable(t *testing.T) {
	t.Parallel()
	got := loadOutcome(t, "format: rows, partition_by: [c]", []sent{{value: `{"id":1,"c":null}`}, {value: `{"id":2,"c":7}`}}, 100)
	if diff := cmp.Diff([]string{"c string", "c=7 id=2", "c=NULL id=1", "id long"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestBadRecordsOnTwoPartitionsStopTheirTable(t *testing.T) {
	table := upsert("a")
	table.OnError = config.OnErrorStop
	s := newSite(t, table)
	s.topics(2, "a")
	s.produce("a", 0, "1=a bad 3=c")
	s.produce("a", 1, "2=b bad 4=d")
	wantError(t, s.catchUp(), "table a stopped", "offset 1")
	if rows := s.rows("a"); rows == "" || strings.ContainsAny(rows, "34") {
		t.Errorf("the table has %q", rows)
	}
}
