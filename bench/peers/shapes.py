"""Runs the cases that bench/merge left behind on one peer, and prints each one's seconds and table."""

import json
import os
import re
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

Json = dict[str, Any]
Runner = Callable[[Json, Path], float]
CLAUSE = re.compile(r"WHEN (?:NOT )?MATCHED(?: AND (.*?))? THEN (UPDATE|DELETE|INSERT)")


def without_vectors(folder: Path) -> None:
    """deltalake writes no deletion vectors, so it gets the same files under a log that allows none."""
    for path in sorted((folder / "_delta_log").iterdir()):
        lines = path.read_text().splitlines() if path.suffix == ".json" else []
        path.unlink()  # it is a hard link
        actions = [json.loads(line) for line in lines]
        for action in actions:
            if "protocol" in action:
                action["protocol"] = {"minReaderVersion": 1, "minWriterVersion": 2}
            if "metaData" in action:
                action["metaData"]["configuration"] = {}
        if actions:
            path.write_text("".join(json.dumps(action) + "\n" for action in actions))


def deltalake_runner(_: Json) -> Runner:
    from deltalake import DeltaTable

    def run(case: Json, folder: Path) -> float:
        without_vectors(folder)
        table, source = DeltaTable(folder), pq.read_table(case["source"])
        started = time.perf_counter()
        merge = table.merge(source, case["on"], source_alias="s", target_alias="t", streamed_exec=False)
        for condition, action in CLAUSE.findall(case["clauses"]):
            add: dict[str, Callable[[str | None], Any]] = {
                "UPDATE": merge.when_matched_update_all,
                "DELETE": merge.when_matched_delete,
                "INSERT": merge.when_not_matched_insert_all,
            }
            merge = add[action](condition or None)
        merge.execute()
        return time.perf_counter() - started

    return run


def spark_runner(task: Json) -> Runner:
    import spark_delta

    spark = spark_delta.start(Path(task["Jars"]), Path(task["Dir"]))

    def run(case: Json, folder: Path) -> float:
        spark.sql(f"describe detail delta.`{folder}`").collect()  # reading the log is not timed
        return spark_delta.merge(spark, folder, Path(case["source"]), f"on {case['on']} {case['clauses']}")

    return run


def main() -> None:
    task = json.loads(sys.argv[1])
    run = {"Spark": spark_runner, "deltalake": deltalake_runner}[task["Peer"]](task)
    cases = task["Cases"]
    warm_ups = [cases[0], cases[-3]]
    answers = []
    for n, case in enumerate(warm_ups + cases):
        folder = Path(task["Dir"]) / str(n)
        shutil.copytree(case["table"], folder, copy_function=os.link)
        answers.append({"Seconds": run(case, folder), "Table": str(folder)})
    print(json.dumps(answers[len(warm_ups) :]))


if __name__ == "__main__":
    main()
