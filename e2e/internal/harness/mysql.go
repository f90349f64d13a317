package harness

import (
	"database/sql"
	"strings"
	"testing"
	"time"
)

// A MySQLDatabase is one test's own, on the shared MySQL server.
type MySQLDatabase struct {
	Name string
	DB   *sql.DB
	t    testing.TB
}

// NewMySQLDatabase creates an empty database.
func NewMySQLDatabase(t testing.TB) *MySQLDatabase {
	t.Helper()
	db, err := MySQL(t).Open("")
	Check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	db.SetMaxOpenConns(1) // so that USE and SET last
	d := &MySQLDatabase{Name: Name(t), DB: db, t: t}
	d.Exec("create database " + d.Name + "; use " + d.Name)
	return d
}

// Exec runs statements that must succeed. Without args there may be several.
func (d *MySQLDatabase) Exec(statements string, args ...any) {
	d.t.Helper()
	if _, err := d.DB.ExecContext(d.t.Context(), statements, args...); err != nil {
		d.t.Fatalf("%.200s: %v", statements, err)
	}
}

// Query returns a query's rows.
func (d *MySQLDatabase) Query(query string) Rows {
	d.t.Helper()
	// A prepared statement's rows come in binary, with every digit of a float.
	statement, err := d.DB.PrepareContext(d.t.Context(), query)
	Check(d.t, err)
	defer func() { _ = statement.Close() }()
	result, err := statement.QueryContext(d.t.Context())
	Check(d.t, err)
	defer func() { _ = result.Close() }()
	types, err := result.ColumnTypes()
	Check(d.t, err)

	var rows Rows
	values, targets := make([]any, len(types)), make([]any, len(types))
	for c, column := range types {
		rows.Columns, targets[c] = append(rows.Columns, column.Name()), &values[c]
	}
	for result.Next() {
		Check(d.t, result.Scan(targets...))
		for c, value := range values {
			values[c] = mysqlValue(value, types[c].DatabaseTypeName())
		}
		rows.Add(values...)
	}
	Check(d.t, result.Err())
	return rows
}

func mysqlValue(value any, typeName string) any {
	switch v := value.(type) {
	case []byte:
		switch {
		case typeName == "DECIMAL" || strings.HasSuffix(typeName, "INT"):
			return Decimal(string(v))
		case !strings.HasSuffix(typeName, "BLOB") && !strings.HasSuffix(typeName, "BINARY"):
			return string(v)
		}
	case time.Time:
		switch typeName {
		case "DATE":
			return Date(v)
		case "DATETIME":
			return Zoneless(v)
		}
	}
	return value
}
