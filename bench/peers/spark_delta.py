"""Spark with Delta Lake, on this machine's cores, with deletion vectors on."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from consumer import BATCH_ROWS
from engines import equal_keys
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f
from pyspark.sql.types import StructField, StructType

WARM_UP_ROWS = 200_000


def start(jars: Path, scratch: Path) -> SparkSession:
    cores = len(os.sched_getaffinity(0))
    settings: dict[str, bool | float | int | str] = {
        "spark.driver.memory": "8g",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraClassPath": f"{jars}/*",
        "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.local.dir": str(scratch / "spark"),
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.properties.defaults.enableDeletionVectors": True,
        # The defaults of 200 and 50 are for clusters.
        "spark.sql.shuffle.partitions": cores,
        "spark.databricks.delta.snapshotPartitions": cores,
    }
    session = SparkSession.builder.master(f"local[{cores}]").config(map=settings).getOrCreate()
    session.sparkContext.setLogLevel("ERROR")
    return session


def load(spark: SparkSession, base: Path, folder: Path) -> None:
    spark.read.parquet(str(base)).write.format("delta").save(str(folder))


def merge(spark: SparkSession, folder: Path, source: Path, clauses: str) -> float:
    """Merges a Parquet file, which is read into memory first, and returns the seconds."""
    rows = spark.read.parquet(str(source)).cache()
    rows.count()
    rows.createOrReplaceTempView("source")
    started = time.perf_counter()
    spark.sql(f"merge into delta.`{folder}` t using source s {clauses}").collect()
    seconds = time.perf_counter() - started
    rows.unpersist()
    return seconds


def stream(spark: SparkSession, base: Path, folder: Path, key: Sequence[str], kafka: dict[str, str]) -> float:
    """Applies a topic to its end with foreachBatch and MERGE, and returns the seconds."""
    schema = spark.read.parquet(str(base)).schema
    envelope = StructType([StructField("before", schema), StructField("after", schema)])
    changes = ", ".join(f"{name} = s.after.{name}" for name in schema.names)
    inserts = f"({', '.join(schema.names)}) values ({', '.join(f's.after.{name}' for name in schema.names)})"

    def apply(records: DataFrame, table: Path) -> None:
        events = records.where("value is not null").select(
            "offset", f.from_json(f.col("value").cast("string"), envelope).alias("e")
        )
        keys = [f.coalesce(f"e.after.{name}", f"e.before.{name}").alias(name) for name in key]
        events.groupBy(*keys).agg(f.max_by("e.after", "offset").alias("after")).createOrReplaceTempView(
            "changes"
        )
        records.sparkSession.sql(
            f"merge into delta.`{table}` t using changes s on {equal_keys(key)} "
            f"when matched and s.after is null then delete when matched then update set {changes} "
            f"when not matched and s.after is not null then insert {inserts}"
        ).collect()

    warm = folder.with_name("warm-up")
    spark.read.parquet(str(base)).limit(WARM_UP_ROWS).write.format("delta").save(str(warm))
    for _ in range(3):
        apply(spark.read.format("kafka").options(**kafka).load().limit(WARM_UP_ROWS), warm)

    load(spark, base, folder)
    records = (
        spark.readStream.format("kafka").options(**kafka).option("maxOffsetsPerTrigger", BATCH_ROWS).load()
    )
    query = records.writeStream.foreachBatch(lambda batch, _: apply(batch, folder)).trigger(availableNow=True)
    started = time.perf_counter()
    query.option("checkpointLocation", str(folder.with_name("checkpoint"))).start().awaitTermination()
    return time.perf_counter() - started
