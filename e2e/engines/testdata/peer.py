"""Works on Delta tables with deltalake, Polars, DuckDB or Spark, as a Go test asks.

Each line of input is a JSON list: the name of a function here, then its arguments.
Each line of output is {"Result": ...} or {"Error": "..."}.
"""

import functools
import json
import os
import sys
from typing import Any

Rows = list[dict[str, Any]]


def table(location: str) -> Any:
    from deltalake import DeltaTable

    return DeltaTable(location)


def arrow(rows: Rows, location: str) -> Any:
    import pyarrow as pa

    return pa.Table.from_pylist(rows, schema=pa.schema(table(location).schema().to_arrow()))


def select(location: str, query: str) -> Any:
    """Runs a query on the table t with deltalake."""
    import pyarrow as pa
    from deltalake import QueryBuilder

    return pa.table(QueryBuilder().register("t", table(location)).execute(query).read_all()).to_pylist()


def plain_read(location: str) -> Any:
    """Reads as to_pandas does, by the path that refuses deletion vectors."""
    return table(location).to_pyarrow_table().to_pylist()


def changes(location: str) -> Any:
    import pyarrow as pa

    feed = pa.table(table(location).load_cdf(starting_version=0).read_all())
    return feed.drop_columns(["_commit_version", "_commit_timestamp"]).to_pylist()


def write(location: str, rows: Rows, mode: str) -> None:
    from deltalake import write_deltalake

    write_deltalake(location, arrow(rows, location), mode="overwrite" if mode == "overwrite" else "append")


def create(location: str, rows: Rows) -> None:
    import pyarrow as pa
    from deltalake import write_deltalake

    write_deltalake(location, pa.Table.from_pylist(rows))


def delete(location: str, predicate: str) -> None:
    table(location).delete(predicate)


def upsert(location: str, rows: Rows) -> None:
    merger = table(location).merge(arrow(rows, location), "t.id = s.id", source_alias="s", target_alias="t")
    merger.when_matched_update_all().when_not_matched_insert_all().execute()


def add_column(location: str, name: str) -> None:
    from deltalake.schema import Field, PrimitiveType

    table(location).alter.add_columns(Field(name, PrimitiveType("string")))


def add_constraint(location: str, predicate: str) -> None:
    table(location).alter.add_constraint({"rule": predicate})


def checkpoint(location: str) -> None:
    table(location).create_checkpoint()


def compact(location: str) -> None:
    table(location).optimize.compact()


def vacuum(location: str, full: bool) -> None:
    table(location).vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=full)


def restore(location: str, back: int) -> None:
    table(location).restore(table(location).version() - back)


def lost_by_skipping(location: str) -> list[str]:
    """Looks each value up in each engine, and names those that its file's statistics hid."""
    import duckdb
    import polars

    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.execute("set TimeZone = 'UTC'; load delta")
    frame = polars.read_delta(location)
    lost = []
    for name, kind in frame.schema.items():
        if kind.is_nested() or name == "id":
            continue
        texts = db.execute(
            f"select id, {name}::varchar, typeof({name}) from delta_scan(?) where {name} is not null",
            [location],
        ).fetchall()
        for row, text, sql_type in texts:
            literal = "'" + text.replace("'", "''") + "'"
            value = frame.filter(polars.col("id") == row)[name]
            found = {
                "duckdb": [
                    r[0]
                    for r in db.execute(
                        f"select id from delta_scan(?) where {name} = {literal}::{sql_type}", [location]
                    ).fetchall()
                ],
                "polars": polars.scan_delta(location)
                .filter(polars.col(name) == polars.lit(value[0], kind))
                .collect()["id"]
                .to_list(),
            }
            lost += [f"{engine}: {name} = {literal}" for engine, ids in found.items() if row not in ids]
    return lost


@functools.cache
def session() -> Any:
    from pyspark.sql import SparkSession

    scratch = os.environ["SPARK_SCRATCH"]
    settings: dict[str, bool | float | int | str] = {
        "spark.driver.memory": "1500m",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraClassPath": os.environ["SPARK_JARS"],
        "spark.driver.extraJavaOptions": "-XX:+UseSerialGC -XX:TieredStopAtLevel=1",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.local.dir": scratch,
        "spark.sql.warehouse.dir": scratch,
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": 1,
        "spark.sql.sources.parallelPartitionDiscovery.parallelism": 1,
        "spark.sql.codegen.wholeStage": False,
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": 1,
        "spark.databricks.delta.retentionDurationCheck.enabled": False,
    }
    spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    return spark


def spark(statement: str) -> Rows:
    result = session().sql(statement)
    if not statement.startswith("SELECT"):
        return []
    return [json.loads(row[0]) for row in result.selectExpr("to_json(struct(*))").collect()]


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # engines print to standard output
    for line in sys.stdin:
        name, *args = json.loads(line)
        try:
            answer = {"Result": globals()[name](*args)}
        except Exception as error:  # noqa: BLE001 - the test decides what an error means
            answer = {"Error": f"{type(error).__name__}: {error}"[:2000]}
        print(json.dumps(answer, default=str), file=answers, flush=True)


if __name__ == "__main__":
    main()
