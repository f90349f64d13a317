//go:build e2e

package e2e

const postgresSetup = `
	create extension hstore; create extension ltree; create extension citext;
	create type mood as enum ('sad', 'so so', 'glad');
	create domain percent as int check (value between 0 and 100);`

// An infinite time is stored as the first or last that every engine can read.
const postgresFinite = "case when not isfinite(@) then least(greatest(@, '0001-01-01'), '9999-12-31 23:59:59.999999') else @ end"

// The want of a column says in SQL what docs/ promises for its type.
var postgresColumns = []column{
	{"boolean", "", v("false", "true")},
	{"smallint", "", v("-32768", "32767", "0")},
	{"integer", "", v("-2147483648", "2147483647", "0")},
	{"bigint", "", v("-9223372036854775808", "9223372036854775807", "9007199254740993")},
	{"oid", "", v("0", "4294967295")},
	{"real", "", v("'-3.4028235e38'", "'1e-45'", "0.1", "'NaN'", "'Infinity'", "'-Infinity'")},
	{"double precision", "", v("'-1.7976931348623157e308'", "'5e-324'", "0.1", "'NaN'", "'Infinity'", "'-Infinity'")},
	{"numeric(12,2)", "", v("-9999999999.99", "9999999999.99", "-0.01", "0", "1.28", "-1.29")},
	{"numeric(38,10)", "", v("-9999999999999999999999999999.9999999999", "9999999999999999999999999999.9999999999", "922337203.6854775808")},
	{"numeric(5,0)", "", v("-99999", "99999")},
	{"numeric(50,2)", "@::text", v("-999999999999999999999999999999999999999999999999.99", "0.01")},
	{"numeric", "", v("-99999999999999999999.999999999999999999", "0.000000000000000001", "1000000", "1.50", "0")},
	{"money", "@::numeric", v("'-1234567.89'", "'0.01'")},
	{"char(5)", "rpad(@, 5)", v("''", "'ab'", "'ééééé'")},
	{"varchar(40)", "", v("''", "' padded '", "'NULL'", "'null'")},
	{"text", "", v("''", `E'quote " slash \\ tab \t line \n bell \007'`, "'Zürich 東京 🦀'", "repeat('é', 3000)")},
	{"text default 'fallback'", "", v("'given'", "null", "default")},
	{"citext", "", v("'MiXeD'")},
	{"bytea", "", v("''", `'\x00ff80'`, `'\x00'`)},
	{"bit(1)", "@ = '1'", v("'0'", "'1'")},
	{"bit(16)", "decode(lpad(to_hex(@::int), 4, '0'), 'hex')", v("x'8001'", "x'ffff'", "x'1234'")},
	{"date", postgresFinite, v("'infinity'", "'-infinity'", "'0001-01-01'", "'9999-12-31'", "'1969-12-31'", "'2024-02-29'", "'1582-10-10'")},
	{"timestamp(3)", "", v("'0001-01-01'", "'9999-12-31 23:59:59.999'", "'1969-12-31 23:59:59.999'")},
	{"timestamp", postgresFinite, v("'infinity'", "'-infinity'", "'0001-01-01'", "'9999-12-31 23:59:59.999999'", "'1969-12-31 23:59:59.999999'", "'2024-03-31 02:30:00.000001'")},
	{"timestamptz", postgresFinite, v("'infinity'", "'-infinity'", "'1900-01-01 00:00+00'", "'9999-12-31 23:59:59.999999+00'", "'1969-12-31 23:59:59.999999+00'", "'2024-06-01 12:00:00.5+05:45'")},
	{"time(3)", "@::text", v("'00:00'", "'23:59:59.999'")},
	{"time", "@::text", v("'00:00'", "'23:59:59.999999'", "'24:00'")},
	{"timetz", "(@ at time zone 'UTC')::time::text || 'Z'", v("'12:34:56.789123+02'", "'01:02:03-08'")},
	{"interval", "(extract(epoch from @) * 1e6)::bigint", v("'0'", "'3 days 04:05:06.789'", "'-1 second'")},
	{"uuid", "@::text", v("'00000000-0000-0000-0000-000000000000'", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'")},
	{"json", "@::text", v(`'{"a":  [1, 2.50, 12345678901234567890123]}'`, "'null'", `'"é"'`)},
	{"jsonb", "@::text", v(`'{"b": {"c": null}, "a": 1e2}'`, "'null'", "'[]'")},
	{"xml", "@::text", v(`'<a b="1">é &amp; c</a>'`)},
	{"mood", "@::text", v("'sad'", "'so so'")},
	{"percent", "@::int", v("0", "100")},
	{"inet", "abbrev(@)", v("'192.0.2.1'", "'2001:db8::1/64'")},
	{"cidr", "@::text", v("'192.0.2.0/24'")},
	{"macaddr", "@::text", v("'08:00:2b:01:02:03'")},
	{"macaddr8", "@::text", v("'08:00:2b:01:02:03:04:05'")},
	{"int4range", "@::text", v("'[1,10)'", "'empty'", "'(,5]'")},
	{"numrange", "@::text", v("'[1.5,2.5]'")},
	{"daterange", "@::text", v("'[2024-01-01,2024-02-01)'")},
	{"tsrange", "@::text", v("'[2024-01-01 10:00,)'")},
	{"ltree", "@::text", v("'top.science.astronomy'")},
	{"tsvector", "@::text", v("'a fat cat'")},
	{"hstore", "replace(hstore_to_json(@)::text, ': ', ':')", v("'k=>v'", "'k=>NULL'", "''")},
	{"point", "", v("'(1.5,-2)'")},
	{"boolean[]", "", v("'{}'", "'{t,NULL,f}'")},
	{"smallint[]", "", v("'{}'", "'{-32768,NULL}'")},
	{"integer[]", "", v("'{}'", "'{1,NULL,-2147483648}'", "'{95}'")},
	{"bigint[]", "", v("'{}'", "'{9223372036854775807,NULL}'")},
	{"double precision[]", "", v("'{}'", "'{0.1,NULL,1e300}'")},
	{"numeric(10,2)[]", "", v("'{}'", "'{-1.25,NULL,99999999.99}'")},
	{"text[]", "", v("'{}'", `'{"",NULL,"NULL","a,b",é}'`)},
	{"uuid[]", "@::text[]", v("'{}'", "'{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}'")},
	{"jsonb[]", "@::text[]", v(`array['{"a": 1}', '2']::jsonb[]`)},
	{"date[]", "", v("'{}'", "'{1969-12-31,2024-02-29}'")},
	{"timestamp[]", "", v("'{}'", `'{"2024-01-02 03:04:05.678901"}'`)},
	{"timestamptz[]", "", v("'{}'", `'{"2024-01-02 03:04:05.678901+02"}'`)},
}

// Postgres leaves a value that is stored out of line out of an update that does
// not change it, and Debezium sends a placeholder of the column's type instead.
var postgresLargeColumns = []column{
	{"text storage external", "", v("repeat(md5(random()::text), 200)")},
	{"bytea storage external", "", v("decode(repeat(md5(random()::text), 300), 'hex')")},
	{"jsonb storage external", "@::text", v("jsonb_build_array(repeat(md5(random()::text), 200))")},
	{"text[] storage external", "", v("array_fill(md5(random()::text), '{100}')")},
	{"integer[] storage external", "", v("array_fill((random() * 1e6)::int, '{800}')")},
	{"bigint[] storage external", "", v("array_fill((random() * 1e15)::bigint, '{400}')")},
	{"date[] storage external", "", v("array_fill('2024-01-01'::date + (random() * 99)::int, '{800}')")},
	{"uuid[] storage external", "@::text[]", v("array_fill(gen_random_uuid(), '{200}')")},
	{"hstore storage external", "replace(hstore_to_json(@)::text, ': ', ':')", v("hstore('k', repeat(md5(random()::text), 100))")},
}

var postgresDialect = dialect{
	columns: postgresColumns,
	large:   postgresLargeColumns,
	widen:   "alter table altered alter whole type bigint, alter exact type numeric(20,4), alter approximate type double precision",
	single:  "real",
}
