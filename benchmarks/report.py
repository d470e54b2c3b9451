"""The results, and their tables."""

import statistics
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

    @property
    def fastest_peer_us(self) -> float | None:
        return min(self.peers.values(), default=None)

    @property
    def speedup(self) -> float | None:
        """Our speed as a multiple of the fastest peer's."""
        return self.fastest_peer_us and self.ours_us and self.fastest_peer_us / self.ours_us


def floor_share(result: Result) -> str:
    return f"{result.floor_us / result.ours_us:.0%}" if result.ours_us else "-"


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
        ["vs fastest peer", *(ratio(r.fastest_peer_us, r.ours_us) for r in results)],
        *(
            [f"vs {name}", *(ratio(r.peers.get(name), r.ours_us) for r in results)]
            for name in peers
        ),
        ["share of the floor", *map(floor_share, results)],
    ]
    headers = [f"{results[0].workload}, us per layer at rows", *(str(r.rows) for r in results)]
    return markdown(headers, lines)


def mean_speedup(results: Sequence[Result]) -> str:
    speedups = [result.speedup for result in results if result.speedup]
    return f"{statistics.geometric_mean(speedups):.2f}x" if speedups else "-"


def summary_table(results: Sequence[Result]) -> str:
    """A line for each workload: at each row count, our time against the fastest peer's."""

    def cell(result: Result) -> str:
        text = time(result.ours_us)
        if result.peers:
            name, us = min(result.peers.items(), key=lambda peer: peer[1])
            text += f" / {time(us)} {name} {ratio(us, result.ours_us)}"
        return f"{text} {floor_share(result)}"

    cells = {(result.workload, result.rows): cell(result) for result in results}
    row_counts = dict.fromkeys(rows for _, rows in cells)
    lines = [
        [
            name,
            *(cells.get((name, rows), "-") for rows in row_counts),
            mean_speedup([result for result in results if result.workload == name]),
        ]
        for name in dict.fromkeys(name for name, _ in cells)
    ]
    means = [mean_speedup([r for r in results if r.rows == rows]) for rows in row_counts]
    lines.append(["geometric mean", *means, mean_speedup(results)])
    title = "us per layer: ours / fastest peer, ratio, share of the floor"
    return markdown([title, *map(str, row_counts), "mean"], lines)
