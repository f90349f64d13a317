package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type sqlResult struct {
	code           int
	stdout, stderr string
}

func runSQL(t *testing.T, stdin string, args ...string) sqlResult {
	t.Helper()
	var stdout, stderr strings.Builder
	code := execute(t.Context(), append([]string{"sql"}, args...), strings.NewReader(stdin), &stdout, &stderr)
	return sqlResult{code, stdout.String(), stderr.String()}
}

func TestSQLFormats(t *testing.T) {
	query := `SELECT * FROM (VALUES (1.50, E'a,"b"\n', '[1]'::int[], 'NaN'::double), (NULL, '', NULL, 2)) v (n, "é", list, f)`
	for format, want := range map[string]string{
		"table": "   n  é        list    f\n----  -------  ----  ---\n1.50  a,\"b\"\\n  [1]   NaN\nNULL           NULL    2\n(2 rows)\n",
		"csv":   "n,é,list,f\n1.50,\"a,\"\"b\"\"\n\",[1],NaN\n,\"\",,2\n",
		"json":  `{"n":1.50,"é":"a,\"b\"\n","list":[1],"f":"NaN"}` + "\n" + `{"n":null,"é":"","list":null,"f":2}` + "\n",
	} {
		if got := runSQL(t, "", "--warehouse", t.TempDir(), "--format", format, query); got != (sqlResult{stdout: want}) {
			t.Errorf("%s: got %+v, want\n%s", format, got, want)
		}
	}
}

func TestCSVHoldsNoFormulaUnlessExact(t *testing.T) {
	query := `SELECT '=1+1' AS "@a", ' +x' AS b, '-5' AS c, -5 AS d, '-' AS e`
	for format, want := range map[string]sqlResult{
		"exact-csv": {stdout: "@a,b,c,d,e\n=1+1,\" +x\",-5,-5,-\n"},
		"csv": {0, "'@a,b,c,d,e\n'=1+1,' +x,-5,-5,-\n",
			"an apostrophe was put before 3 texts that a spreadsheet would run as a formula; --format exact-csv adds none\n"},
	} {
		if got := runSQL(t, "", "--warehouse", t.TempDir(), "--format", format, query); got != want {
			t.Errorf("%s: got %+v, want %+v", format, got, want)
		}
	}
}

func TestSQLInputs(t *testing.T) {
	dir := t.TempDir()
	lake, script, config := filepath.Join(dir, "lake"), filepath.Join(dir, "a.sql"), filepath.Join(dir, "silt.yaml")
	for path, text := range map[string]string{
		script: "\uFEFF-- set up\r\nCREATE TABLE t (id int PRIMARY KEY);\r\n\r\nINSERT INTO t VALUES (1);\r\n",
		config: "warehouse: " + lake,
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	inserted := "INSERT t: 1 inserted, 0 updated, 0 deleted\n"
	for _, c := range []struct {
		stdin string
		args  []string
		want  sqlResult
	}{
		{"", []string{"-w", lake, "--file", script}, sqlResult{stderr: "CREATE TABLE t\n" + inserted}},
		{"INSERT INTO t VALUES (2)", []string{"-c", config}, sqlResult{stderr: inserted}},
		{`{"id": 3}`, []string{"-w", lake, "-c", "INSERT INTO t SELECT * FROM read_json('-')"}, sqlResult{stderr: inserted}},
		{"INSERT INTO t VALUES (4);\n SELECT 1 / 0; INSERT INTO t VALUES (5)", []string{"-w", lake},
			sqlResult{1, "", inserted + "silt: the statement at line 2, column 2: division by zero\n"}},
		{"SELECT * FROM read_csv('-')", []string{"-w", lake}, sqlResult{1, "", "silt: standard input holds the statements, or has been read already\n"}},
		{"", []string{"-w", lake, "SELECT a, FROM t"},
			sqlResult{1, "", "silt: syntax error at line 1, column 11: expected an expression, found \"FROM\"\nSELECT a, FROM t\n          ^\n"}},
		{"", []string{"-w", lake, "--format", "csv", "SELECT sum(id), count(*) FROM t"}, sqlResult{stdout: "sum,count\n10,4\n"}},
	} {
		if got := runSQL(t, c.stdin, c.args...); got != c.want {
			t.Errorf("%q:\n got %+v\nwant %+v", c.args, got, c.want)
		}
	}
	if saved, err := os.ReadDir(filepath.Join(lake, "t", "_silt", "index")); err != nil || len(saved) == 0 {
		t.Errorf("the index was not saved: %v", err)
	}
	for _, args := range [][]string{{"--format", "xml", "SELECT 1"}, {"--file", script, "SELECT 1"}, {"--file", script + ".gone"}} {
		if got := runSQL(t, "", append(args, "-w", lake)...); got.code != exitUsage {
			t.Errorf("%q: got %+v, want a usage error", args, got)
		}
	}
}

func TestSQLStaysInTheWarehouse(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{`"../out"`, `".."`, `"a/b"`} {
		if got := runSQL(t, "", "-w", filepath.Join(dir, "lake"), "CREATE TABLE "+name+" (a int)"); got.code != exitFailure {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	if written, err := os.ReadDir(dir); err != nil || len(written) > 0 {
		t.Errorf("written: %v, %v", written, err)
	}
}

func TestSQLLeavesOtherFilesAlone(t *testing.T) {
	lake := t.TempDir()
	file := filepath.Join(lake, "notes", "todo.txt")
	if err := errors.Join(os.Mkdir(filepath.Dir(file), 0o700), os.WriteFile(file, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	for statement, want := range map[string]string{"CREATE TABLE notes (a int)": "todo.txt", "DROP TABLE notes": "does not exist"} {
		if got := runSQL(t, "", "-w", lake, statement); got.code != exitFailure || !strings.Contains(got.stderr, want) {
			t.Errorf("%s: got %+v", statement, got)
		}
	}
	if _, err := os.Stat(file); err != nil {
		t.Error(err)
	}
}
