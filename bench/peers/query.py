"""Prints the one row of a DuckDB query as JSON. It is the judge of every benchmark's table."""

import json
import sys

import duckdb
from duckdb_extensions import import_extension

import_extension("delta")
db = duckdb.connect(config={"memory_limit": "4GB", "autoinstall_known_extensions": False})
db.execute("load delta; set enable_progress_bar = false")
print(json.dumps(db.execute(sys.argv[1]).fetchone()))
