"""The least time that the card's measured rates allow."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import torch
from torch import Tensor

from formats import FORMATS, FP8
from timing import Turns, median_times
from weights import random_weight
from workloads import Workload

REPEATS = 8  # In one graph, which hides the gap between two replays.
READ_BYTES = 2**31
MATMUL_SIZE = 8192
MATMUL_ROWS = (512, 2048, 8192)


def best_rate(probes: Sequence[tuple[int, Callable[[], Tensor]]]) -> float:
    """The most per microsecond that any probe reaches, given each one's amount of work."""

    def repeated(call: Callable[[], Tensor]) -> list[Tensor]:
        return [call() for _ in range(REPEATS)]

    turns = Turns()
    times = median_times([turns.capture(partial(repeated, call))[0] for _, call in probes])
    return max(REPEATS * amount / time for (amount, _), time in zip(probes, times, strict=True))


@cache
def read_rate(device: torch.device) -> float:
    """Bytes per microsecond."""
    data = torch.rand(READ_BYTES // 4, device=device)
    lengths = 2**12, 2**16, len(data)
    rate = best_rate([(data.nbytes, partial(torch.sum, data.view(-1, n), 1)) for n in lengths])
    print(f"reads: {rate / 1e6:.2f} TB/s", flush=True)
    return rate


@cache
def matmul_rate(dtype: torch.dtype, device: torch.device) -> float:
    """cuBLAS's operations per microsecond."""
    # A dequantized weight draws less power than a Gaussian one, which raises the rate.
    weight = random_weight(
        FORMATS["int4-symmetric" if dtype == FP8 else "int4"], MATMUL_SIZE, MATMUL_SIZE, device
    )
    inputs = [torch.randn(rows, MATMUL_SIZE, device=device).to(dtype) for rows in MATMUL_ROWS]
    matmul: Callable[[Tensor, Tensor], Tensor] = torch.mm
    if dtype == FP8:
        # The 8-bit tensor cores see the codes themselves, and the scales come afterwards.
        values, one = weight.codes.float() - 8, torch.ones((), device=device)
        matmul = partial(
            torch._scaled_mm, scale_a=one, scale_b=one, out_dtype=torch.float16, use_fast_accum=True
        )
    else:
        values = weight.dense
    columns = values.to(dtype).T
    rate = best_rate([(2 * len(x) * values.numel(), partial(matmul, x, columns)) for x in inputs])
    print(f"cuBLAS in {dtype}: {rate / 1e6:.0f} TFLOP/s", flush=True)
    return rate


def floor_us(workload: Workload, rows: int) -> float:
    """INT8 inputs are held to the rate of FP8, which their tensor cores share."""
    format, device = workload.problem.format, workload.problem.device
    operations_per_us = matmul_rate(FP8 if format.inputs else format.activations, device)
    return max(
        workload.weight_bytes / read_rate(device), workload.operations(rows) / operations_per_us
    )
