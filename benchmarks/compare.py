"""Checks and times the implementations of one workload against each other."""

import gc
import math
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor
from torch.cuda import CUDAGraph

from peers import Implementation
from timing import Turns, median_times
from workloads import Layer, Workload

# The error's norm over that of the float32 result.
TOLERANCES = {torch.float16: 1e-3, torch.bfloat16: 8e-3}


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def copies_beyond_l2(weight_bytes: int) -> int:
    """How many copies of a layer it takes for none to be read from the L2 cache."""
    l2_bytes: int = torch.cuda.get_device_properties().L2_cache_size
    return max(8, math.ceil(8 * l2_bytes / weight_bytes))


def worst_error(outputs: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    """The largest relative error of any output, and NaN if one holds a NaN."""
    pairs = list(zip(outputs, expected, strict=True))
    for output, exact in pairs:
        if output.shape != exact.shape:
            raise ValueError(f"expected shape {list(exact.shape)}, got {list(output.shape)}")
    errors = [(output - exact).norm() / exact.norm() for output, exact in pairs]
    return torch.stack(errors).max().item()


def run_layers(layers: Sequence[Layer], inputs: Sequence[Tensor]) -> list[Tensor]:
    return [output for layer in layers for output in layer(inputs)]


class Comparison:
    """Leaves out whatever fails, at that row count or altogether, and notes it in `failures`."""

    def __init__(
        self,
        workload: Workload,
        implementations: Mapping[str, Implementation],
        row_counts: Sequence[int],
    ) -> None:
        self.workload = workload
        self.copies = copies_beyond_l2(workload.weight_bytes)
        self.failures: list[str] = []
        self.layers: dict[tuple[str, str], list[Layer]] = {}
        for name, implementation in implementations.items():
            start = time.monotonic()
            with self._noting_failure(name):
                settings = workload.layers(implementation, self.copies, row_counts)
                self.layers |= {(name, setting): layers for setting, layers in settings.items()}
                log(f"{name}: {self.copies} layers loaded in {time.monotonic() - start:.1f} s")

    def measure(self, rows: int) -> dict[str, float]:
        """The microseconds per layer of each correct implementation, at its best setting."""
        gc.collect()  # Destroying an earlier graph during a capture would spoil it.
        inputs = self.workload.inputs(rows)
        expected = self.workload.expected(inputs) * self.copies
        tolerance = TOLERANCES[inputs[0].dtype]
        turns = Turns()
        checked: list[tuple[str, str, CUDAGraph, float]] = []
        for (name, setting), layers in self.layers.items():
            label = f"{name} ({setting})" if setting else name
            with self._noting_failure(f"{label} at {rows} rows"):
                graph, outputs = turns.capture(partial(run_layers, layers, inputs))
                error = worst_error(outputs, expected)
                del outputs
                if not error <= tolerance:
                    raise ValueError(f"expected an error within {tolerance:.0e}, got {error:.2e}")
                checked.append((name, label, graph, error))

        best: dict[str, float] = {}
        totals = median_times([graph for _, _, graph, _ in checked])
        for (name, label, _, error), total in zip(checked, totals, strict=True):
            per_layer = total / self.copies
            log(f"{rows:5} rows {label:20}{per_layer:9.1f} us, error {error:.1e}")
            best[name] = min(per_layer, best.get(name, math.inf))
        return best

    @contextmanager
    def _noting_failure(self, subject: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failures.append(f"skipped {subject}: {type(error).__name__}: {error}")
            log(self.failures[-1])
