package decode_test

import (
	"bytes"
	"encoding/hex"
	"testing"

	"github.com/silt/silt/config"
	"github.com/silt/silt/internal/change"
	"github.com/silt/silt/internal/decode"
)

// sourcesOf decodes updates that have the given source blocks, with one decoder.
func sourcesOf(t *testing.T, blocks ...string) (sources []change.Source) {
	t.Helper()
	var records []change.Record
	for _, block := range blocks {
		r := record("", `{"after":{"id":1},"source":{`+block+`},"op":"u"}`)
		r.Timestamp = 77
		records = append(records, r)
	}
	for _, c := range run(t, decode.Options{Sources: true}, records...).chunks {
		for _, s := range c.Sources.All {
			sources = append(sources, s)
		}
	}
	if len(sources) != len(blocks) {
		t.Fatalf("%d of %d were decoded", len(sources), len(blocks))
	}
	return sources
}

func TestPositionsAscend(t *testing.T) {
	for name, blocks := range map[string][]string{
		"postgres": {`"lsn":255,"snapshot":"true"`, `"lsn":255`, `"lsn":null,"sequence":"[\"255\",\"200\"]","snapshot":"incremental"`, `"lsn":256`, `"lsn":-1`},
		"mysql":    {`"file":"b.999999","pos":980,"row":0`, `"file":"b.999999","pos":1040,"row":0`, `"file":"b.999999","pos":1040,"row":2`, `"file":"b.1000000","pos":4,"row":0`},
		"sqlserver": {
			`"commit_lsn":"00000027:00000758:0005","change_lsn":null`,
			`"commit_lsn":"00000027:00000758:0005","change_lsn":"00000027:00000758:0003","event_serial_no":1`,
			`"commit_lsn":"00000027:00000758:0005","change_lsn":"00000027:00000758:0003","event_serial_no":2`,
			`"commit_lsn":"00000027:00000ac0:0001","change_lsn":"00000026:00000001:0001","event_serial_no":1`,
		},
		"oracle":  {`"scn":"90","commit_scn":null`, `"scn":"95","commit_scn":"99"`, `"scn":"80","commit_scn":"100"`, `"scn":"81","commit_scn":"100"`},
		"mongodb": {`"ts_ms":1000,"ord":9`, `"ts_ms":1000,"ord":10`, `"ts_ms":2000,"ord":1`},
		"other":   {`"ts_ms":-1`, `"ts_ms":1`, `"ts_ms":1,"ts_us":1001`},
	} {
		sources := sourcesOf(t, blocks...)
		for i := 1; i < len(sources); i++ {
			if a, b := sources[i-1].Position, sources[i].Position; len(a) == 0 || a[0] != b[0] || bytes.Compare(a, b) >= 0 {
				t.Errorf("%s: %s gives %x, then %s gives %x", name, blocks[i-1], a, blocks[i], b)
			}
		}
	}
}

// Positions are stored in tables, so these bytes must never change.
func TestPositionLayout(t *testing.T) {
	for block, want := range map[string]string{
		`"ts_ms":1`:                                 "01" + "80000000000003e8" + "01",
		`"lsn":24000200`:                            "02" + "00000000016e36c8" + "01",
		`"lsn":24000200,"snapshot":"last"`:          "02" + "00000000016e36c8" + "00",
		`"file":"binlog.000007","pos":1040,"row":2`: "03" + "00000007" + "0000000000000410" + "00000002" + "01",
		`"commit_lsn":"00000027:00000758:0005","change_lsn":"00000027:00000758:0003","event_serial_no":2`: "04" + "00000027000007580005" + "00000027000007580003" + "00000002" + "01",
		`"scn":"1","commit_scn":"2"`:                    "05" + "0000000000000002" + "0000000000000001" + "01",
		`"ts_ms":3000,"ord":4,"snapshot":"incremental"`: "06" + "0000000000000003" + "00000004" + "02",
		`"db":"shop"`: "",
	} {
		if got := hex.EncodeToString(sourcesOf(t, block)[0].Position); got != want {
			t.Errorf("%s: got %s, want %s", block, got, want)
		}
	}
}

func TestSupersedes(t *testing.T) {
	const snapshot = `,"snapshot":"true"`
	for _, c := range []struct {
		stored, incoming string
		want             bool
	}{
		{`"lsn":2`, `"lsn":1`, false}, {`"lsn":2`, `"lsn":2`, true}, {`"lsn":2`, `"lsn":3`, true},
		{`"lsn":9` + snapshot, `"lsn":1`, true}, {`"lsn":2`, `"lsn":2` + snapshot, false}, {`"lsn":2`, `"lsn":3` + snapshot, true},
		{`"lsn":9` + snapshot, `"lsn":1` + snapshot, false}, {`"lsn":2`, `"sequence":"[null,\"2\"]","snapshot":"incremental"`, true},
		{`"lsn":2`, ``, true}, {``, `"lsn":2`, true}, {`"lsn":2`, `"ts_ms":1`, true},
	} {
		if s := sourcesOf(t, c.stored, c.incoming); decode.Supersedes(s[1].Position, s[0].Position) != c.want {
			t.Errorf("%+v", c)
		}
	}
}

func TestTimesMarksAndTransactions(t *testing.T) {
	s := sourcesOf(t, `"ts_ms":5,"snapshot":"first_in_data_collection","txId":7`, `"ts_ms":5,"ts_us":5001,"snapshot":true,"gtid":"a:1"`,
		`"ts_ms":0,"snapshot":"last","gtid":"a:1"`, `"snapshot":null,"gtid":"a:2"`, `"gtid":null`)
	if s[0].Time != 5000 || s[1].Time != 5001 || s[2].Time != 77000 {
		t.Errorf("times: %+v", s)
	}
	if s[0].Snapshot != change.SnapshotFirst || s[1].Snapshot != change.SnapshotMiddle || s[2].Snapshot != change.SnapshotLast || s[3].Snapshot != change.Streamed {
		t.Errorf("marks: %+v", s)
	}
	if s[0].Transaction != 7 || s[1].Transaction != s[2].Transaction || s[2].Transaction == s[3].Transaction || s[4].Transaction != 0 {
		t.Errorf("transactions: %+v", s)
	}
}

func TestOtherFormatsHaveDebeziumsPositions(t *testing.T) {
	for _, c := range [][3]string{
		{config.FormatRows, `{"id":1,"__lsn":5,"__ts_ms":9}`, `"lsn":5`},
		{config.FormatRows, `{"id":1,"__source_file":"b.2","__source_pos":3}`, `"file":"b.2","pos":3`},
		{config.FormatRows, `{"id":1,"__ts_ms":9}`, ``},
		{config.FormatMaxwell, `{"type":"insert","data":{"id":1},"ts":1,"position":"b.2:3"}`, `"file":"b.2","pos":3`},
		{config.FormatMaxwell, `{"type":"insert","data":{"id":1},"ts":1}`, `"ts_ms":1000`},
		{config.FormatCanal, `{"type":"INSERT","data":[{"id":"1"}],"es":1000}`, `"ts_ms":1000`},
	} {
		got := run(t, decode.Options{Format: c[0], Sources: true}, record("", c[1])).chunks[0].Sources.At(0).Position
		if want := sourcesOf(t, c[2])[0].Position; !bytes.Equal(got, want) {
			t.Errorf("%s: got %x, want %x", c[1], got, want)
		}
	}
}
