"""Times DuckDB's full scans of a table and of its fresh copy, and prints JSON.

scan.py DIGEST_SELECT_LIST TABLE FRESH_TABLE
"""

import json
import sys
import time
from statistics import median

import duckdb

ROUNDS = 15


def typical(db: duckdb.DuckDBPyConnection, select: str, tables: list[str]) -> list[float]:
    """Returns medians. The tables take turns, so that a busy spell slows both alike."""
    seconds: list[list[float]] = [[] for _ in tables]
    for _ in range(ROUNDS):
        for table, times in zip(tables, seconds, strict=True):
            started = time.perf_counter()
            db.execute(f"select {select} from delta_scan(?)", [table]).to_arrow_table()
            times.append(time.perf_counter() - started)
    return [median(times) for times in seconds]


def main(digest: str, *tables: str) -> None:
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.execute("set enable_progress_bar = false; load delta")
    found = db.execute(f"select {digest} from delta_scan(?)", [tables[0]]).fetchone()
    fetch, aggregate = (typical(db, select, list(tables)) for select in ("*", "sum(hash(columns(*)))"))
    print(json.dumps({"Digest": found, "Fetch": fetch, "Sum": aggregate}))


if __name__ == "__main__":
    main(*sys.argv[1:])
