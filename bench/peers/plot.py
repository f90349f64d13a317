"""Draws the plots of the performance page from the results beside it."""

import json
import sys
from pathlib import Path
from statistics import median
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

Table = dict[str, Any]


def amount(text: str) -> float:
    """Reads the count that a label starts with, such as 10M or 50K."""
    word = text.split(maxsplit=1)[0]
    return float(word[:-1]) * {"K": 1e3, "M": 1e6}[word[-1]]


def merge_time(axes: Axes, table: Table) -> None:
    for row in table["Rows"]:
        points = [(amount(size), median(samples)) for size, samples in row["Samples"].items()]
        axes.plot(*zip(*sorted(points), strict=True), marker="o", label=row["Name"])
    axes.set(xscale="log", yscale="log", xlabel="Rows in the table", ylabel="Milliseconds to upsert 10K rows")


def freshness(axes: Axes, table: Table) -> None:
    lines: dict[str, list[tuple[float, float]]] = {}
    for row in table["Rows"]:
        rate, setting = row["Name"].split(", ")
        lines.setdefault(setting, []).append((amount(rate), median(row["Samples"]["99th percentile, ms"])))
    for setting, points in lines.items():
        axes.plot(*zip(*sorted(points), strict=True), marker="o", label=setting)
    axes.set(yscale="log", xlabel="Events per second", ylabel="Produce to readable, 99th percentile, ms")


def main() -> None:
    docs = Path(sys.argv[1])
    tables = json.loads((docs / "performance.json").read_text())
    mpl.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "silt"})
    drawn = []
    for name, draw, file in (
        ("upsert", merge_time, "merge-time.svg"),
        ("latency", freshness, "freshness.svg"),
    ):
        if name not in tables:
            continue
        figure = Figure(figsize=(7, 4), layout="constrained")
        axes = figure.subplots()
        draw(axes, tables[name])
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
        figure.legend(loc="outside right upper", frameon=False)
        figure.savefig(docs / file, metadata={"Date": None, "Creator": None})
        drawn.append(file)
    print(json.dumps(drawn))


if __name__ == "__main__":
    main()
