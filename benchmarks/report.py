"""The results, as JSON and as a table."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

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


def write_json(results: Sequence[Result], path: Path) -> None:
    path.write_text(json.dumps([asdict(result) for result in results], indent=2) + "\n")


def table(results: Sequence[Result]) -> str:
    """One workload's times by row count, and our speed as a multiple of the others'."""

    def time(us: float | None) -> str:
        return f"{us:.1f}" if us else "-"

    def ratio(theirs: float | None, ours: float | None) -> str:
        return f"{theirs / ours:.2f}x" if theirs and ours else "-"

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
    return tabulate(
        lines, headers, "pipe", disable_numparse=True, colalign=["left"] + ["right"] * len(results)
    )
