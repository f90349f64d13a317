//go:build e2e

package e2e

var mysqlColumns = []column{
	{"tinyint", "", v("-128", "127")},
	{"tinyint unsigned", "", v("0", "255")},
	{"smallint", "", v("-32768", "32767")},
	{"smallint unsigned", "", v("0", "65535")},
	{"mediumint", "", v("-8388608", "8388607")},
	{"mediumint unsigned", "", v("0", "16777215")},
	{"int", "", v("-2147483648", "2147483647")},
	{"int unsigned", "", v("0", "4294967295")},
	{"bigint", "", v("-9223372036854775808", "9223372036854775807", "9007199254740993")},
	{"bigint unsigned", "", v("0", "18446744073709551615", "9223372036854775808")},
	{"tinyint(1)", "", v("0", "1")},
	{"float", "", v("-1.5", "0.25", "1024")}, // a snapshot reads only six digits
	{"double", "", v("-1.7976931348623157e308", "2.2250738585072014e-308", "0.1")},
	{"decimal(12,2)", "", v("-9999999999.99", "9999999999.99", "-0.01", "0", "1.28")},
	{"decimal(38,10)", "", v("-9999999999999999999999999999.9999999999", "9999999999999999999999999999.9999999999", "922337203.6854775808")},
	{"decimal(65,30)", "cast(@ as char)", v("-99999999999999999999999999999999999.999999999999999999999999999999", "1e-30")},
	{"char(5)", "", v("''", "'ab'", "'ééééé'")},
	{"varchar(40)", "", v("''", "' padded '", "'NULL'")},
	{"varchar(40) character set latin1", "", v("'Zürich'")},
	{"varchar(40) default 'fallback'", "", v("'given'", "null", "default")},
	{"tinytext", "", v("''", "'a'")},
	{"text", "", v(`'quote " slash \\ tab \t line \n nul \0'`, "'Zürich 東京 🦀'")},
	{"mediumtext", "", v("repeat('é', 3000)")},
	{"longtext", "", v("repeat('x', 70000)")},
	{"binary(4)", "", v("x'00ff8001'", "x'0100'")},
	{"varbinary(16)", "", v("''", "x'00ff80'", "x'00'")},
	{"tinyblob", "", v("''", "x'ff'")},
	{"blob", "", v("x'c328'")},
	{"mediumblob", "", v("repeat(x'00', 3000)")},
	{"longblob", "", v("repeat(x'fe', 70000)")},
	{"bit(16)", "unhex(lpad(hex(@), 4, '0'))", v("x'8001'", "x'ffff'", "x'1234'", "0")},
	{"enum('sad','so so','glad')", "", v("'sad'", "'so so'")},
	{"set('a','b','c')", "", v("''", "'a,c'")},
	{"json", "", v(`'[1]'`, `'"é"'`, "'12345678901234567890'")}, // spacing differs between snapshot and stream
	{"year", "", v("1901", "2155")},
	{"date", "", v("'1583-01-01'", "'9999-12-31'", "'1969-12-31'", "'2024-02-29'")},
	{"datetime", "", v("'1583-01-01'", "'9999-12-31 23:59:59'", "'1969-12-31 23:59:59'")},
	{"datetime(3)", "", v("'2024-03-31 02:30:00.001'")},
	{"datetime(6)", "", v("'9999-12-31 23:59:59.999999'", "'1969-12-31 23:59:59.999999'")},
	{"timestamp null", "", v("'1970-01-01 00:00:01'", "'2038-01-19 03:14:07'")},
	{"timestamp(6) null", "", v("'2024-06-01 12:00:00.000001'")},
	{"time", "", v("'00:00'", "'838:59:59'", "'-838:59:59'")},
	{"time(6)", "trim(trailing '0' from cast(@ as char))", v("'23:59:59.999999'", "'100:00:00.5'")},
}

var mysqlDialect = dialect{
	columns: mysqlColumns,
	large: []column{
		{"mediumtext", "", v("repeat(uuid(), 200)")},
		{"mediumblob", "", v("random_bytes(1024)")},
	},
	widen:  "alter table altered modify whole bigint, modify exact decimal(20,4), modify approximate double",
	single: "float",
}
