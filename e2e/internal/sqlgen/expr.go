package sqlgen

import (
	"fmt"
	"strings"
)

// A kind is a family of types whose values mix in one expression.
type kind int

const (
	integer kind = iota
	decimal
	float
	text
	boolean
	date
	timestamp
	instant
	bytes
	kinds
)

// typesOf spells types so that they mean the same to both engines.
var typesOf = [kinds][]string{
	integer: {"smallint", "integer", "bigint"}, decimal: {"numeric(8,2)", "numeric(30,12)"}, float: {"double precision"},
	text: {"text"}, boolean: {"boolean"}, date: {"date"}, timestamp: {"timestamp without time zone"},
	instant: {"timestamptz"}, bytes: {"bytea"},
}

// valuesOf holds few values, so that keys meet often.
var valuesOf = [kinds][]string{
	integer:   {"0", "1", "2", "3", "4", "5", "6", "(-1)", "(-7)", "40"},
	decimal:   {"0.0", "1.00", "2.5", "(-2.50)", "0.125", "3.335", "19.99"},
	float:     {"0", "1", "0.5", "(-2.25)", "2.5", "0.1", "40"},
	text:      {"''", "'a'", "'A'", "'ab'", "'b c'", "' é%'", "'it''s'", "'a_b'"},
	boolean:   {"true", "false"},
	date:      {"'2024-01-31'", "'2024-02-29'", "'1969-12-31'", "'2000-01-01'", "'2024-03-01'"},
	timestamp: {"'2024-01-31 00:00:00'", "'2024-02-29 23:59:59.999999'", "'1969-12-31 12:30:00.5'", "'2024-02-29 23:59:59.9991'"},
	instant:   {"'2024-01-31 00:00:00+00'", "'2024-01-31 02:00:00+02'", "'1969-12-31T23:59:59.25Z'", "'2024-03-01 01:15:00-05:30'"},
	bytes:     {`'\x'`, `'\x00'`, `'\x00ff'`, `'\x61'`},
}

// forms are the ways to build a value of each kind from others, none of which
// can fail on small operands. $k stands for an operand of kind k, and $ for the
// form's own kind.
var forms = [kinds][]string{
	integer: {"$ + $", "$ - $", "$ * 3", "$ / 2", "$ % 3", "- $", "abs($)", "length($t)", "strpos($t, $t)", "($d)::bigint", "($f)::bigint",
		"($b)::integer", "($D - $D) % 100", "extract(month FROM $D)::integer", "extract(hour FROM $T)::integer", "octet_length($B)"},
	decimal: {"$ + $", "$ - $i", "$ * 1.5", "$ / 3", "$i / 0.7", "$ % 2", "round($, 1)", "trunc($, 1)", "floor($)", "ceil($)", "abs($)", "- $",
		"($)::numeric(20,1)", "extract(second FROM $T)"},
	float: {"$ + $", "$ - $i", "$ * 1.5", "$ / 4", "$d + $", "abs($)", "floor($)", "round($)", "sqrt(abs($))"},
	text: {"$ || $", "$ || $i", "upper($)", "lower($)", "trim($)", "left($, ($i)::integer)", "right($, ($i)::integer)", "reverse($)", "replace($, $, $)",
		"substring($ FROM ($i)::integer FOR 2)", "concat($, $i, $b)", "concat_ws($, $, $D)", "lpad($, 4, $)", "split_part($, $, 2)", "md5($)", "($d)::text",
		"($f)::text", "($T)::text", "($I)::text", "($B)::text", "($T - $T)::text", "to_char($T, 'YYYY/MM/DD HH24:MI:SS.US')",
		"to_char($T, 'Month MON day Dy am FMMonth FMDD FMMI FMMS FMYY FMDDD FMHH12')"},
	boolean: {"$ AND $", "$ OR $", "$ AND $", "$ OR $", "NOT $", "$ IS TRUE", "$ IS NOT FALSE", "$t LIKE $t", "$t NOT LIKE 'a%'", "$t ILIKE '_B%'",
		"$i < $d", "$i = $f", "$D <= $T", "$T = $I", "starts_with($t, $t)"},
	date:      {"$ + ($i)::integer", "$ - 1", "($T)::date", "($I)::date"},
	timestamp: {"$ + INTERVAL '1 month'", "$ - INTERVAL '1 day 02:30:00'", "$D + INTERVAL '90 minutes'", "$ + $i * INTERVAL '1 hour'", "date_trunc('hour', $)", "date_trunc('week', $)"},
	instant:   {"$ + INTERVAL '1 year 1 second'", "($T)::timestamptz", "date_trunc('quarter', $)"},
	bytes:     {"$ || $"},
}

const kindLetters = "idftbDTIB"

// literal returns a value that is not null, with no type of its own.
func (g *generator) literal(k kind) string { return pick(g, valuesOf[k]) }

// constant returns a typed value, which may be null.
func (g *generator) constant(k kind) string {
	switch {
	case g.oneIn(10):
		return "NULL::" + pick(g, typesOf[k])
	case k <= decimal || k == boolean:
		return g.literal(k)
	}
	return g.literal(k) + "::" + typesOf[k][0]
}

// expression returns one of the given kind that cannot fail.
func (g *generator) expression(k kind, columns []column, depth int) string {
	if depth == 0 || g.oneIn(4) {
		if own := ofKind(columns, k); len(own) > 0 && !g.oneIn(4) {
			return pick(g, own).name
		}
		return g.constant(k)
	}
	form := pick(g, forms[k])
	switch n := g.IntN(10); {
	case k == boolean && n < 6 && len(columns) > 0:
		return g.test(pick(g, columns), columns, depth-1)
	case n == 9:
		form = pick(g, []string{"CASE WHEN $b THEN $ ELSE $ END", "CASE $i WHEN 1 THEN $ WHEN $i THEN $ END", "coalesce($, $)", "nullif($, $)", "greatest($, $)", "least($, $, $)"})
	}
	parts := strings.Split(form, "$")
	for i, part := range parts[1:] {
		operand := k
		if at := strings.IndexAny(kindLetters, part[:min(len(part), 1)]); at >= 0 {
			operand, part = kind(at), part[1:]
		}
		parts[i+1] = g.expression(operand, columns, depth-1) + part
	}
	return "(" + strings.Join(parts, "") + ")"
}

// test returns a condition on one column, often of a shape that an index or a
// file's statistics can answer.
func (g *generator) test(c column, columns []column, depth int) string {
	value := func() string {
		switch g.IntN(4) {
		case 0:
			return g.expression(c.kind, columns, depth)
		case 1:
			return g.constant(c.kind)
		}
		return g.literal(c.kind)
	}
	not := pick(g, []string{"", "", "NOT "})
	switch g.IntN(8) {
	case 0:
		return fmt.Sprintf("(%s IS %sNULL)", c.name, not)
	case 1:
		return fmt.Sprintf("(%s %sIN (%s, %s, %s))", c.name, not, value(), value(), value())
	case 2:
		return fmt.Sprintf("(%s %sBETWEEN %s AND %s)", c.name, not, value(), value())
	case 3:
		return fmt.Sprintf("(%s IS %sDISTINCT FROM %s)", c.name, not, value())
	}
	return fmt.Sprintf("(%s %s %s)", c.name, pick(g, []string{"=", "=", "=", "<>", "<", "<=", ">", ">="}), value())
}

func (g *generator) condition(columns []column) string {
	return g.expression(boolean, columns, 1+g.IntN(3))
}

// stored returns a value for column c. It stays small, so that no later expression overflows.
func (g *generator) stored(c column, columns []column) string {
	k := c.kind
	if k <= float && g.oneIn(4) {
		k = kind(g.IntN(3)) // to be cast on assignment
	}
	e := g.expression(k, columns, g.IntN(3))
	switch {
	case k <= float && strings.HasPrefix(e, "("):
		e = fmt.Sprintf("CASE WHEN abs(%s) > 50 THEN 1 ELSE %s END", e, e)
	case k == text:
		e = "left(" + e + ", 6)"
	}
	if c.notNull {
		e = fmt.Sprintf("coalesce(%s, %s)", e, g.literal(k))
	}
	return e
}

// hazard returns a value for column c that fails for some rows, in one way.
func (g *generator) hazard(c column, columns []column) string {
	numbers := ofKind(columns, integer)
	if c.kind > float || len(numbers) == 0 || g.oneIn(3) {
		return "NULL"
	}
	n := "coalesce(" + pick(g, numbers).name + ", 1)"
	return pick(g, []string{"12 / " + n, n + " * 4611686018427387904 % 7", "(" + n + " * 20000)::smallint % 7"})
}

// extremes are constants at the edges of their types.
var extremes = []string{
	"0", "1", "(-1)", "2", "32767::smallint", "(-32768)::smallint", "2147483647", "(-2147483648)", "9223372036854775807", "(-9223372036854775808)",
	"0.5", "(-1.5)", "0.000001", "99999999999999999999.99", "123456.789", "0.00", "1e10", "7e-12",
	"1e308::float8", "1e-308::float8", "2.5::float8", "0::float8", "0.1::real", "3e38::real", "1234567::real", "NULL::integer",
}

// edge returns an expression over constants that may overflow or fail to convert.
func (g *generator) edge() string {
	e := fmt.Sprintf("(%s %s %s)", pick(g, extremes), pick(g, []string{"+", "-", "*", "/", "%"}), pick(g, extremes))
	switch g.IntN(5) {
	case 0:
		return fmt.Sprintf("(%s %s %s)", e, pick(g, []string{"=", "<", ">="}), pick(g, extremes))
	case 1:
		e = fmt.Sprintf("%s(%s)", pick(g, []string{"abs", "-"}), pick(g, extremes))
	case 2:
		return pick(g, []string{"' 12 '", "'1.5'", "'x'", "''", "'70000'", "'1e3'", "'-0.005'", "'99999999999999999999'", "'t'"}) +
			"::text::" + pick(g, typesOf[pick(g, []kind{integer, decimal, float, boolean})])
	case 3:
		return pick(g, []string{"'2023-02-29'", "'2024-13-01'", "'2024-1-2 3:04'", "'never'", "'2024-01-01 24:00:00'", "'2024-01-01 25:00:00'", "'2024-06-01T10:00:00.1234567+01'"}) +
			"::text::" + pick(g, typesOf[date+kind(g.IntN(3))])
	}
	return e + "::" + pick(g, []string{"text", "text", "smallint", "integer", "bigint", "numeric(12,3)", "real", "float8"})
}
