package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A loadedTable is a table called t, in a warehouse of its own, that dumps feed.
type loadedTable struct {
	t       *testing.T
	dir     string
	records []string
}

func (l *loadedTable) write(name, text string) string {
	path := filepath.Join(l.dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		l.t.Fatal(err)
	}
	return path
}

func (l *loadedTable) configure(settings string) {
	l.write("silt.yaml", fmt.Sprintf("warehouse: %q\ntables: [{name: t, topic: items, format: rows, %s}]", filepath.Join(l.dir, "lake"), settings))
}

// load takes pairs of key and value.
func (l *loadedTable) load(pairs ...string) {
	for i := 0; i < len(pairs); i += 2 {
		l.records = append(l.records, fmt.Sprintf(`{"topic":"items","partition":0,"offset":%d,"ts":1,"key":%q,"payload":%q}`, len(l.records), pairs[i], pairs[i+1]))
	}
	l.expect(exitOK, "", "load", l.write("dump.jsonl", strings.Join(l.records, "\n")))
}

// expect runs a command, and looks for words in its output, with all spacing made single.
func (l *loadedTable) expect(code int, words string, args ...string) {
	l.t.Helper()
	var out bytes.Buffer
	var log strings.Builder
	got := execute(l.t.Context(), append(args, "-c", filepath.Join(l.dir, "silt.yaml")), nil, &out, &log)
	if text := strings.Join(strings.Fields(out.String()+log.String()), " "); got != code || !strings.Contains(text, words) {
		l.t.Fatalf("silt %v: exit %d with %q; want exit %d with %q", args, got, text, code, words)
	}
}

func TestRejectsAreListedReplayedAndDropped(t *testing.T) {
	l := &loadedTable{t: t, dir: t.TempDir()}
	l.configure("columns: {v: integer}")
	l.expect(exitOK, "no rejects", "rejects")
	l.load(`{"id":1}`, `{"id":1,"v":5000000000}`, `{"id":2}`, `{"id":2,"v":2}`, `{"id":3}`, `{"id":`)
	l.expect(exitOK, "t items 0 0 type", "rejects")
	l.expect(exitOK, `"value":"{\"id\":"}`, "rejects", "list", "t", "--json", "--kind", "syntax")
	l.expect(exitUsage, "other", "rejects", "other")

	l.configure("columns: {v: long}")
	l.expect(exitOK, "1 of 1 would be applied", "rejects", "replay", "--dry-run", "--offset", "0")
	l.expect(exitFailure, "t items 0 0 applied t items 0 2 still bad", "rejects", "replay", "t")
	l.expect(exitOK, "1,5000000000 2,2", "sql", "--format", "csv", "SELECT id, v FROM t ORDER BY id")
	l.expect(exitOK, "dropped 1", "rejects", "drop", "t")
	l.expect(exitOK, "no rejects", "rejects")
}

func TestResnapshotRemovesWhatWasNotSentAgain(t *testing.T) {
	l := &loadedTable{t: t, dir: t.TempDir()}
	l.configure("key: [id]")
	l.load(`{"id":1}`, `{"id":1}`, `{"id":2}`, `{"id":2}`)
	l.expect(exitOK, "take the snapshot", "resnapshot", "begin", "t")
	l.load(`{"id":2}`, `{"id":2}`)
	l.expect(exitFailure, "--force", "resnapshot", "finish", "t")
	l.expect(exitOK, "would delete 1 rows", "resnapshot", "finish", "t", "--force", "--dry-run")
	l.expect(exitOK, "deleted 1 rows", "resnapshot", "finish", "t", "--force")
	l.expect(exitOK, "id 2", "sql", "--format", "csv", "SELECT id FROM t ORDER BY id")
	l.expect(exitFailure, "no re-snapshot", "resnapshot", "cancel", "t")
}
