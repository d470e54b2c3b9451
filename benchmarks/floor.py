"""The least time that the card's measured rates allow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from formats import FORMATS
from timing import Turns, median_times
from weights import random_weight

REPEATS = 8  # In one graph, which hides the gap between two replays.
READ_BYTES = 2**31
MATMUL_SIZE = 8192
MATMUL_ROWS = (512, 2048, 8192)


@dataclass(frozen=True)
class Rates:
    bytes_per_us: float
    operations_per_us: float

    def __str__(self) -> str:
        return f"{self.bytes_per_us / 1e6:.2f} TB/s, {self.operations_per_us / 1e6:.0f} TFLOP/s"

    def floor_us(self, size: int, operations: int) -> float:
        return max(size / self.bytes_per_us, operations / self.operations_per_us)


def best_rate(probes: Sequence[tuple[int, Callable[[], Tensor]]]) -> float:
    """The most per microsecond that any probe reaches, given each one's amount of work."""

    def repeated(call: Callable[[], Tensor]) -> list[Tensor]:
        return [call() for _ in range(REPEATS)]

    turns = Turns()
    times = median_times([turns.capture(partial(repeated, call))[0] for _, call in probes])
    return max(REPEATS * amount / time for (amount, _), time in zip(probes, times, strict=True))


def measure_rates(dtype: torch.dtype, device: torch.device) -> Rates:
    data = torch.rand(READ_BYTES // 4, device=device)
    reads = [
        (data.nbytes, partial(torch.sum, data.view(-1, length), 1))
        for length in (2**12, 2**16, len(data))
    ]

    # A dequantized weight draws less power than a Gaussian one, which raises the rate.
    format = replace(FORMATS["int4"], activations=dtype)
    weight = random_weight(format, MATMUL_SIZE, MATMUL_SIZE, device).dense.to(dtype)
    inputs = [torch.randn(rows, MATMUL_SIZE, dtype=dtype, device=device) for rows in MATMUL_ROWS]
    matmuls = [(2 * len(x) * weight.numel(), partial(torch.mm, x, weight.T)) for x in inputs]
    return Rates(best_rate(reads), best_rate(matmuls))
