"""Checks and times the implementations of one workload against each other."""

import gc
import math
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor
from torch.cuda import CUDAGraph

from implementation import Implementation
from timing import Turns, median_times
from workloads import Layer, Workload

# The error's norm over that of the float32 result.
TOLERANCES = {torch.float16: 1e-3, torch.bfloat16: 8e-3}

START = time.monotonic()


def log(message: str) -> None:
    print(f"[{time.monotonic() - START:5.1f} s] {message}", file=sys.stderr, flush=True)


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


@contextmanager
def noting_failure(subject: str, failures: list[str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log(f"skipped {subject}: {type(error).__name__}: {error}")
        summary = str(error).partition("\n")[0][:200]
        failures.append(f"skipped {subject}: {type(error).__name__}: {summary}")


class Comparison:
    """Leaves out whatever fails, at that row count or altogether, and notes it in `failures`."""

    def __init__(
        self,
        name: str,
        workload: Workload,
        implementations: Mapping[str, Implementation],
        failures: list[str],
    ) -> None:
        self.name = name
        self.workload = workload
        self._implementations = {
            name: implementation
            for name, implementation in implementations.items()
            if implementation.takes_format(workload.weights[0].format)
        }
        self._failures = failures
        self._copies = copies_beyond_l2(workload.weight_bytes)
        self._compiling: dict[str, list[Future[None]]] = {}
        self._layers: dict[tuple[str, str], list[Layer]] = {}

    def precompile(self, pool: Executor) -> None:
        """Nothing may be captured or timed until the pool is done, as its tasks use the GPU."""
        self._compiling = {
            name: [pool.submit(each.precompile, weight) for weight in self.workload.weights]
            for name, each in self._implementations.items()
        }

    def load(self) -> None:
        for name, implementation in self._implementations.items():
            with noting_failure(f"{name} on {self.name}", self._failures):
                for task in self._compiling.pop(name, []):
                    task.result()
                settings = self.workload.layers(implementation, self._copies)
                self._layers |= {(name, setting): layers for setting, layers in settings.items()}
                log(f"{self.name}: loaded {self._copies} layers of {name}")

    def measure(self, rows: int, turn_us: float) -> dict[str, float]:
        """The microseconds per layer of each correct implementation, at its best setting."""
        gc.collect()  # Destroying an earlier graph during a capture would spoil it.
        inputs = self.workload.inputs(rows)
        expected = self.workload.expected(inputs) * self._copies
        tolerance = TOLERANCES[inputs[0].dtype]
        turns = Turns()
        captured: list[tuple[str, str, CUDAGraph, float]] = []
        for (name, setting), layers in self._layers.items():
            if not self._implementations[name].takes_rows(rows):
                continue
            label = f"{name} ({setting})" if setting else name
            with noting_failure(f"{label} on {self.name} at {rows} rows", self._failures):
                graph, outputs = turns.capture(partial(run_layers, layers, inputs))
                captured.append((name, label, graph, worst_error(outputs, expected)))
                del outputs

        best: dict[str, float] = {}
        totals = median_times([graph for _, _, graph, _ in captured], turn_us)
        for (name, label, _, error), total in zip(captured, totals, strict=True):
            per_layer = total / self._copies
            log(f"{self.name} {rows:5} rows {label:22}{per_layer:9.1f} us, error {error:.1e}")
            with noting_failure(f"{label} on {self.name} at {rows} rows", self._failures):
                if not error <= tolerance:
                    raise ValueError(f"expected an error within {tolerance:.0e}, got {error:.2e}")
                best[name] = min(per_layer, best.get(name, math.inf))
        return best
