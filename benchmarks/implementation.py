"""What the benchmark asks of each implementation of the matmul."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from torch import Tensor

from formats import Format
from weights import Weight

Matmul = Callable[[Tensor], Tensor]

# For each setting that an implementation has, one matmul per weight.
Settings = dict[str, list[Matmul]]

OURS = "ours"
ONLY_SETTING = ""


class Implementation(ABC):
    """Its constructor imports its package, so that a missing one costs only its own column."""

    def takes_format(self, format: Format) -> bool:
        return True

    def takes_rows(self, rows: int) -> bool:
        return True

    def precompile(self, weight: Weight) -> None:
        """Starts on the weight's kernels. Many threads call this, before anything is timed."""
        return

    @abstractmethod
    def load(self, weights: Sequence[Weight]) -> Settings:
        """Takes weights that `precompile` has seen. One that is listed twice is stored twice."""

    def close(self) -> None:
        """Ends any work in the background."""
        return
