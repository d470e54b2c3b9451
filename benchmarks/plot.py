"""Draws the results that `run.py --json` wrote. Needs `matplotlib`, and no GPU."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from report import Result

MARKERS = "osD^v<>p"


def draw_line(axes: Axes, points: Sequence[tuple[int, float]], name: str, index: int) -> None:
    rows, values = [rows for rows, _ in points], [value for _, value in points]
    axes.plot(rows, values, marker=MARKERS[index % len(MARKERS)], markersize=4, label=name)


def draw(results: Sequence[Result]) -> Figure:
    """A line for each workload, beside the fastest peer and beside the floor."""
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    speedups, shares = figure.subplots(1, 2, sharex=True)
    for index, name in enumerate(dict.fromkeys(result.workload for result in results)):
        own = sorted((r for r in results if r.workload == name), key=lambda r: r.rows)
        draw_line(speedups, [(r.rows, r.speedup) for r in own if r.speedup], name, index)
        draw_line(shares, [(r.rows, r.floor_us / r.ours_us) for r in own if r.ours_us], name, index)

    row_counts = sorted({result.rows for result in results})
    speedups.set_title("Times the fastest peer's speed")
    shares.set_title("Share of the floor")
    speedups.yaxis.set_major_formatter("{x:.2f}x")
    shares.yaxis.set_major_formatter(PercentFormatter(1))
    for axes in speedups, shares:
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set_xscale("log", base=2)
        axes.set_xticks(row_counts, map(str, row_counts))
        axes.minorticks_off()
        axes.set_xlabel("Rows")
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
    figure.legend(*speedups.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.suptitle(", ".join(dict.fromkeys(result.device for result in results)))
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", metavar="JSON", help="later files win")
    parser.add_argument("--workloads", nargs="+", metavar="NAME", help="default: all")
    parser.add_argument("-o", "--output", type=Path, required=True, help="such as plot.svg")
    options = parser.parse_args()

    results = [Result(**each) for file in options.results for each in json.loads(file.read_text())]
    latest = {
        (result.workload, result.rows): result
        for result in results
        if not options.workloads or result.workload in options.workloads
    }
    if not latest:
        parser.error("expected some results of those workloads, found none")
    # The same results give the same file, whose text stays text.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "quant-opt"}):
        draw(list(latest.values())).savefig(options.output, metadata={"Date": None})


if __name__ == "__main__":
    main()
