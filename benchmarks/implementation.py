"""What the benchmark asks of each implementation of a workload."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence

from blocks import Block, Run
from formats import Format

OURS = "ours"
ONLY_SETTING = ""


class Implementation(ABC):
    """Its constructor imports its package, so that a missing one costs only its own column."""

    def takes_format(self, format: Format) -> bool:
        return True

    def takes_rows(self, setting: str, rows: int) -> bool:
        return True

    def compilations(
        self, blocks: Sequence[Block], row_counts: Sequence[int]
    ) -> Iterable[Callable[[], object]]:
        """Tasks for many threads to run before anything is timed. They only save time."""
        return []

    @abstractmethod
    def load(self, blocks: Sequence[Block]) -> dict[str, list[Run]]:
        """For each setting that it has, the blocks with a new copy of their weights."""
