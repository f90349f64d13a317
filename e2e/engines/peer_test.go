//go:build e2e

// Package engines tests silt's tables beside other engines that read and write them.
package engines

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/silt/silt/e2e/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A row leaves out its nulls.
type row = map[string]any

// A peer is testdata/peer.py.
type peer struct {
	t         *testing.T
	questions *json.Encoder
	answers   *json.Decoder
}

func startPeer(t *testing.T, python string, env ...string) *peer {
	cmd := exec.Command(python, "testdata/peer.py")
	var log bytes.Buffer
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), &log
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	harness.Check(t, errors.Join(inErr, outErr, cmd.Start()))
	t.Cleanup(func() {
		if err := errors.Join(in.Close(), cmd.Wait()); t.Failed() {
			t.Logf("peer.py: %v\n%s", err, log.Bytes()[max(0, log.Len()-3000):])
		}
	})
	p := &peer{t, json.NewEncoder(in), json.NewDecoder(out)}
	p.answers.UseNumber()
	return p
}

func (p *peer) try(result any, call ...any) error {
	p.t.Helper()
	answer := struct {
		Result any
		Error  string
	}{Result: result}
	harness.Check(p.t, errors.Join(p.questions.Encode(call), p.answers.Decode(&answer)))
	if answer.Error != "" {
		return fmt.Errorf("%.200v: %s", call, answer.Error)
	}
	return nil
}

func (p *peer) call(call ...any) (rows []row) {
	p.t.Helper()
	harness.Check(p.t, p.try(&rows, call...))
	return rows
}

func canonical(t *testing.T, rows []row) (lines []string) {
	for _, r := range rows {
		r = maps.Clone(r)
		maps.DeleteFunc(r, func(name string, value any) bool { return value == nil || name == "_position" })
		line, err := json.Marshal(r)
		harness.Check(t, err)
		lines = append(lines, string(line))
	}
	slices.Sort(lines)
	return lines
}

func wantRows(t *testing.T, who string, want, got []row) {
	t.Helper()
	if diff := cmp.Diff(canonical(t, want), canonical(t, got)); diff != "" {
		t.Fatalf("%s finds other rows (-want +got):\n%.3000s", who, diff)
	}
}

// A lake is a warehouse with one table, "t", and the rows that it should hold.
type lake struct {
	*harness.Silt
	t        *testing.T
	location string
	model    map[int]row
	loads    int
}

// newLake takes more lines for the config, and more keys for the table.
func newLake(t *testing.T, config, table string) *lake {
	l := &lake{Silt: harness.NewSilt(t), t: t, model: map[int]row{}}
	l.location = filepath.Join(l.Dir, "lake", "t")
	l.Write("silt.yaml", fmt.Sprintf("warehouse: lake\n%s\ntables:\n  - {name: t, key: [id], on_error: stop, %s}\n", config, table))
	return l
}

func (l *lake) rows() []row { return slices.Collect(maps.Values(l.model)) }

// put changes the model, and returns the rows.
func (l *lake) put(from, to int, value string) (rows []row) {
	for id := from; id < to; id++ {
		l.model[id] = row{"id": id, "value": value}
		rows = append(rows, l.model[id])
	}
	return rows
}

func (l *lake) forget(from, to int) {
	maps.DeleteFunc(l.model, func(id int, _ row) bool { return id >= from && id < to })
}

// event is a Debezium update, or with no row a delete that gives only the key.
func event(t *testing.T, id any, after row) []byte {
	envelope := row{"op": "u", "after": after}
	if after == nil {
		envelope = row{"op": "d", "before": row{"id": id}}
	}
	data, err := json.Marshal(envelope)
	harness.Check(t, err)
	return data
}

func (l *lake) tryLoad(rows []row, deletes ...int) harness.Result {
	var dump bytes.Buffer
	for _, r := range rows {
		fmt.Fprintf(&dump, "%s\n", event(l.t, r["id"], r))
	}
	for _, id := range deletes {
		l.forget(id, id+1)
		fmt.Fprintf(&dump, "%s\n", event(l.t, id, nil))
	}
	l.loads++
	return l.Try("load", l.Write(fmt.Sprint(l.loads, ".json"), dump.String()))
}

func (l *lake) load(rows []row, deletes ...int) {
	l.t.Helper()
	if r := l.tryLoad(rows, deletes...); r.Code != 0 {
		l.t.Fatalf("silt load: %+v", r)
	}
}

func (l *lake) query(statement string) (rows []row) {
	l.t.Helper()
	d := json.NewDecoder(strings.NewReader(l.Run("sql", "--format", "json", statement)))
	for d.UseNumber(); d.More(); {
		rows = append(rows, nil)
		harness.Check(l.t, d.Decode(&rows[len(rows)-1]))
	}
	return rows
}

func wantFailure(t *testing.T, r harness.Result, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if r.Code != 1 || !strings.Contains(r.Stderr, text) {
			t.Fatalf("want exit 1 with %q, got %+v", text, r)
		}
	}
}
