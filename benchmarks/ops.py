"""Times each op of `quant_opt.ops` alone on the current GPU, beside a copy of as many bytes.

Needs `tabulate`. The exit status is 1 if one of our ops fails.
"""

import argparse
import gc
import importlib
import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.cuda import CUDAGraph
from torch.overrides import TorchFunctionMode

from command import add_common_options, positive, run_benchmark
from journal import Journal, log
from op_cases import CASES, GPTQ_DEQUANT, Case, Op
from report import markdown, ratio
from steps import TOLERANCES, relative_error, require_within
from timing import Turns, bits, l2_bytes, median_times, open_device, poison

ROWS = [1, 16384]
TURN_US = 3000
# Where this many copies fit in the L2 cache, it is emptied before each replay.
MOST_COPIES = 64
LEAST_COPIES = 4


@dataclass(frozen=True)
class Result:
    """Microseconds per call. `bytes` are those that must be read and written."""

    op: str
    rows: int
    device: str
    bytes: int
    ours_us: float
    copy_us: float
    reference_us: float | None


class KeptConstants(TorchFunctionMode):
    """Makes each `torch.tensor` of a list once, since a graph cannot copy it from the host."""

    def __init__(self) -> None:
        self._tensors: dict[str, Tensor] = {}

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> Any:
        call = partial(func, *args, **(kwargs or {}))
        if func is not torch.tensor:
            return call()
        if (key := repr((args, kwargs))) not in self._tensors:
            self._tensors[key] = call()
        return self._tensors[key]


def results_of(op: Op, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
    results = op(*inputs)
    return [results] if isinstance(results, Tensor) else results


class Point:
    """One case at one size, and the graphs that are timed against each other."""

    def __init__(self, case: Case) -> None:
        gc.collect()  # Destroying an earlier graph during a capture would spoil it.
        self._case = case
        self._turns = Turns()
        self._constants = KeptConstants()
        results = results_of(case.ours, [x.clone() for x in case.inputs])
        self.bytes = sum(tensor.nbytes for tensor in (*case.inputs, *results)) + case.extra_bytes
        wanted = math.ceil(8 * l2_bytes() / self.bytes)
        self._copies = [
            [x.clone() for x in case.inputs]
            for _ in range(min(max(wanted, LEAST_COPIES), MOST_COPIES))
        ]
        self._fits_l2 = wanted > MOST_COPIES

    def checked_graph(self, op: Op) -> CUDAGraph:
        with self._constants:
            graph, results = self._turns.capture(lambda: [results_of(op, x) for x in self._copies])
        poison(result for each in results for result in each)
        for inputs in self._copies:
            for x, original in zip(inputs, self._case.inputs, strict=True):
                x.copy_(original)
        graph.replay()

        for actual, expected in self._case.check(*results[0]):
            error = relative_error(actual.float(), expected.float())
            if not expected.is_floating_point() and not torch.equal(
                actual, expected.type_as(actual)
            ):
                raise ValueError(f"expected equal integers, got an error of {error:.2e}")
            require_within([error], TOLERANCES[torch.float16])
        for each in results[1:]:
            if not all(map(torch.equal, map(bits, each), map(bits, results[0]))):
                raise ValueError("expected equal results from equal inputs")
        return graph

    def times(self, graphs: Sequence[CUDAGraph]) -> list[float]:
        """The microseconds per call of the faster way to copy, and then of each graph."""
        new = self._case.inputs[0].new_empty
        sources = [
            new(math.ceil(self.bytes / 8), dtype=torch.int32).random_() for _ in self._copies
        ]

        def copy_all(copy: Callable[[Tensor], Tensor]) -> CUDAGraph:
            return self._turns.capture(lambda: [copy(source) for source in sources])[0]

        # The driver makes the first copy, and an elementwise kernel the second.
        copies = [copy_all(torch.clone), copy_all(torch.bitwise_not)]
        other_data = new(l2_bytes(), dtype=torch.float32).zero_()
        flushes = [self._turns.capture(other_data.sum)[0]] if self._fits_l2 else []
        totals = median_times([*copies, *graphs], TURN_US, flushes)
        return [total / len(self._copies) for total in (min(totals[:2]), *totals[2:])]


def points(options: argparse.Namespace) -> list[tuple[str, int]]:
    """The chosen ops at each row count, rounded up to what the op allows."""
    multiples = {name: CASES[name][1] for name in options.ops}
    chosen = ((name, rows + -rows % n) for name, n in multiples.items() for rows in options.rows)
    return list(dict.fromkeys(chosen))


def precompile(options: argparse.Namespace, journal: Journal[Result], device: torch.device) -> None:
    def call_once(name: str, rows: int, is_ours: bool) -> None:
        case = CASES[name][0](rows, device)
        if is_ours:
            case.ours(*case.inputs)
        elif case.reference and not case.reference_tunes:
            case.reference(*case.inputs)

    with ThreadPoolExecutor(os.cpu_count()) as pool:

        def submit(is_ours: bool) -> None:
            # The sizes of an op mostly share their code, so they are kept apart.
            for name, rows in sorted(points(options), key=lambda point: point[1]):
                subject = f"compiling {'ours' if is_ours else 'reference'} on {name} at {rows} rows"
                pool.submit(journal.spare, subject, partial(call_once, name, rows, is_ours))

        submit(is_ours=True)
        if options.reference:
            # Threads that import the same package at once may find it half loaded.
            for module in ("activations", "awq_gemm", "nvfp4", GPTQ_DEQUANT):
                journal.spare(f"importing {module}", partial(importlib.import_module, module))
            submit(is_ours=False)
    journal.record_compiled()


def measure_point(
    name: str, rows: int, device: torch.device, journal: Journal[Result], has_reference: bool
) -> None:
    def begin() -> tuple[Point, CUDAGraph, Op | None]:
        torch.manual_seed(0)
        case = CASES[name][0](rows, device)
        point = Point(case)
        return point, point.checked_graph(case.ours), case.reference

    subject = f"{name} at {rows} rows"
    if not (begun := journal.attempt(f"ours on {subject}", begin)):
        return
    point, ours, reference = begun
    graphs = [ours]
    if reference and has_reference:
        graph = journal.attempt(f"reference on {subject}", partial(point.checked_graph, reference))
        graphs += [graph] if graph else []
    if times := journal.attempt(f"timing {subject}", partial(point.times, graphs)):
        copy_us, ours_us, *others = times
        card, reference_us = torch.cuda.get_device_name(), min(others, default=None)
        log(f"{subject}: {ours_us:.2f} us, {copy_us / ours_us:.0%} of a copy's speed")
        result = Result(name, rows, card, point.bytes, ours_us, copy_us, reference_us)
        journal.record((name, rows), result)


def measure(options: argparse.Namespace, journal: Journal[Result]) -> None:
    device = open_device()
    if not journal.is_compiled:
        precompile(options, journal, device)
    gc.collect()
    gc.freeze()  # Spares each point's collection the objects that the imports made.
    for name, rows in points(options):
        if (name, rows) not in journal.results:
            measure_point(name, rows, device, journal, options.reference is not None)


def tables(results: Sequence[Result]) -> Iterator[str]:
    lines = [
        [
            r.op,
            str(r.rows),
            f"{r.bytes / 1e6:.2f}",
            f"{r.ours_us:.2f}",
            f"{r.copy_us / r.ours_us:.0%}",
            f"{r.reference_us:.2f}" if r.reference_us else "-",
            ratio(r.reference_us, r.ours_us),
        ]
        for r in results
    ]
    if results:
        headers = [results[0].device, "rows", "MB", "us", "of copy", "reference us", "vs reference"]
        yield markdown(headers, lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_options(parser)
    parser.add_argument(
        "--ops",
        choices=CASES,
        nargs="+",
        default=list(CASES),
        metavar="NAME",
        help="default: all of " + ", ".join(CASES),
    )
    parser.add_argument(
        "--rows", type=positive, nargs="+", default=ROWS, help="default: %(default)s"
    )
    options = parser.parse_args()
    results = run_benchmark(options, partial(measure, options), tables)
    return int(len(results) < len(points(options)))


if __name__ == "__main__":
    sys.exit(main())
