"""Reads Delta tables with other people's engines, for the Go tests to compare.

    read.py OUT_DIR READER[,READER...] LOCATION...

Writes OUT_DIR/<reader>-<n>.arrow, an Arrow IPC stream, for the nth location. An
s3:// location is reached as the AWS_* variables say.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa


def s3_options(location: str) -> dict[str, str] | None:
    if not location.startswith("s3://"):
        return None
    names = ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION")
    return {name: os.environ[name] for name in names} | {"AWS_ALLOW_HTTP": "true"}


# Each engine is imported only when it is asked for: that takes longer than most reads.
def read_deltalake(location: str) -> Any:
    from deltalake import DeltaTable, QueryBuilder

    table = DeltaTable(location, storage_options=s3_options(location))
    return QueryBuilder().register("t", table).execute("select * from t").read_all()


def read_polars(location: str) -> Any:
    import polars

    return polars.read_delta(location, storage_options=s3_options(location)).to_arrow()


def read_duckdb(location: str) -> Any:
    import duckdb

    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.execute("set enable_progress_bar = false; set TimeZone = 'UTC'; load delta")
    if s3 := s3_options(location):
        db.execute(
            "load httpfs; create secret (type s3, url_style 'path', use_ssl false,"
            " endpoint ?, key_id ?, secret ?, region ?)",
            [
                s3["AWS_ENDPOINT_URL"].removeprefix("http://"),
                s3["AWS_ACCESS_KEY_ID"],
                s3["AWS_SECRET_ACCESS_KEY"],
                s3["AWS_REGION"],
            ],
        )
    return db.execute("select * from delta_scan(?)", [location]).to_arrow_table()


READERS: dict[str, Callable[[str], Any]] = {
    "deltalake": read_deltalake,
    "polars": read_polars,
    "duckdb": read_duckdb,
}


def main(out_dir: str, readers: str, *locations: str) -> None:
    for reader in readers.split(","):
        for n, location in enumerate(locations):
            print(f"{reader} reads {location}", file=sys.stderr)
            table = pa.table(READERS[reader](location))
            path = Path(out_dir, f"{reader}-{n}.arrow")
            with pa.ipc.new_stream(str(path), table.schema) as stream:
                stream.write_table(table)


if __name__ == "__main__":
    main(*sys.argv[1:])
