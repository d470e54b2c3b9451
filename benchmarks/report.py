"""The results, and their tables."""

from collections.abc import Sequence
from dataclasses import dataclass

from tabulate import tabulate


@dataclass(frozen=True)
class Result:
    """Microseconds per layer. Whatever failed has no time."""

    workload: str
    rows: int
    device: str
    ours_us: float | None
    floor_us: float
    peers: dict[str, float]


def time(us: float | None) -> str:
    return f"{us:.1f}" if us else "-"


def ratio(theirs: float | None, ours: float | None) -> str:
    return f"{theirs / ours:.2f}x" if theirs and ours else "-"


def markdown(headers: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    alignments = ["left"] + ["right"] * (len(headers) - 1)
    return tabulate(lines, headers, "pipe", disable_numparse=True, colalign=alignments)


def workload_table(results: Sequence[Result]) -> str:
    """One workload's times by row count, and our speed as a multiple of the others'."""
    peers = dict.fromkeys(name for result in results for name in result.peers)
    lines = [
        ["ours", *(time(r.ours_us) for r in results)],
        *([name, *(time(r.peers.get(name)) for r in results)] for name in peers),
        ["floor", *(time(r.floor_us) for r in results)],
        [
            "vs fastest peer",
            *(ratio(min(r.peers.values(), default=None), r.ours_us) for r in results),
        ],
        *(
            [f"vs {name}", *(ratio(r.peers.get(name), r.ours_us) for r in results)]
            for name in peers
        ),
        ["vs floor", *(ratio(r.floor_us, r.ours_us) for r in results)],
    ]
    headers = [f"{results[0].workload}, us per layer at rows", *(str(r.rows) for r in results)]
    return markdown(headers, lines)


def summary_table(results: Sequence[Result]) -> str:
    """A line for each workload: at each row count, our time against the fastest peer's."""

    def cell(result: Result) -> str:
        if not result.peers:
            return time(result.ours_us)
        name, us = min(result.peers.items(), key=lambda peer: peer[1])
        return f"{time(result.ours_us)} / {time(us)} {name} {ratio(us, result.ours_us)}"

    cells = {(result.workload, result.rows): cell(result) for result in results}
    names = dict.fromkeys(name for name, _ in cells)
    row_counts = dict.fromkeys(rows for _, rows in cells)
    lines = [[name, *(cells.get((name, rows), "-") for rows in row_counts)] for name in names]
    return markdown(["us per layer, ours / fastest peer, at rows", *map(str, row_counts)], lines)
