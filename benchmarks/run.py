"""Times quant-opt's kernels beside other libraries' on the current GPU.

Needs `tabulate`. The peers come from `humming-kernels` and `gptqmodel`; one that is missing or
fails is reported and skipped. The exit status is 1 if our own kernels fail at any point.
"""

import argparse
import gc
import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import torch

from command import add_common_options, positive, run_benchmark
from compare import Comparison
from floor import measure_rates
from formats import FORMATS, Format
from humming_peer import Humming
from implementation import OURS, Implementation
from journal import Journal
from ours import Ours
from peer import Kernel
from peers import Cublas, Int4Pack, Marlin
from reference import Reference, reference_function
from report import Result, summary_table, workload_table
from timing import TURN_US, open_device
from workloads import MODELS, WORKLOADS, Problem, Workload, stack

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16}
DEFAULT_MODEL = "llama-3-8b"
WORKLOAD_ROWS = [1, 8, 16, 32, 64, 128, 256, 512, 4096]
FORMAT_ROWS = [1, 16, 128, 2048]

PEERS: dict[str, Callable[[Kernel | None, argparse.Namespace], Implementation]] = {
    "humming": lambda swiglu, options: Humming(swiglu, options.quick),
    "marlin": lambda swiglu, options: Marlin(swiglu),
    "cublas": lambda swiglu, options: Cublas(swiglu),
    "int4pack": lambda swiglu, options: Int4Pack(swiglu),
}


class Job(NamedTuple):
    name: str
    work: Callable[[Problem], Workload]
    format: Format
    row_counts: Sequence[int]


def shape(text: str) -> tuple[int, int]:
    k, n = text.split("x")
    return positive(k), positive(n)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add_common_options(parser)
    add = parser.add_argument
    add(
        "--workload",
        choices=WORKLOADS,
        action="append",
        help="may be repeated (default: all, or none with --formats)",
    )
    add(
        "--formats",
        choices=FORMATS,
        nargs="*",
        metavar="NAME",
        help="time the matmuls of `stack` in these formats, or in all if no name follows: "
        + ", ".join(FORMATS),
    )
    add(
        "--rows",
        type=positive,
        nargs="+",
        help=f"default: {WORKLOAD_ROWS}, and {FORMAT_ROWS} for --formats",
    )
    add(
        "--peers",
        choices=PEERS,
        nargs="*",
        default=list(PEERS),
        help="default: all; none if no name follows",
    )
    add(
        "--quick",
        action="store_true",
        help="take turns of half the length, and give Humming only the setting that is likely "
        "to be its best, which halves its compiling",
    )
    add(
        "--reference-rows",
        type=positive,
        nargs="+",
        help="time --reference's matmuls at these row counts only",
    )
    add("--target", help="the chip to generate our code for, such as sm_80 (default: the GPU's)")
    add("--group-size", type=int, help="of integer formats; -1 for a whole column")
    add("--dtype", choices=DTYPES, help="of activations and 16-bit scales")
    shapes = parser.add_mutually_exclusive_group()
    shapes.add_argument(
        "--model",
        choices=MODELS,
        default=DEFAULT_MODEL,
        help="whose shapes to use (default: %(default)s)",
    )
    shapes.add_argument(
        "--shapes", type=shape, nargs="+", metavar="KxN", help="the matmuls of a layer"
    )
    return parser


def make_job(name: str, options: argparse.Namespace) -> Job:
    """The workload or format. Whatever sets it apart from the standard is added to its name."""
    work, format_name = WORKLOADS.get(name, (stack, name))
    format = FORMATS[format_name]
    words = [name, *(f"{k}x{n}" for k, n in options.shapes or [])]
    if options.model != DEFAULT_MODEL:
        words.append(options.model)
    if format.code == "uint" and options.group_size not in (None, format.group_size):
        format = replace(format, group_size=options.group_size)
        words.append(f"g{options.group_size}")
    if options.dtype and DTYPES[options.dtype] != format.activations:
        format = replace(format, activations=DTYPES[options.dtype])
        words.append(options.dtype)
    if options.target:
        words.append(options.target)
    row_counts = set(WORKLOAD_ROWS if name in options.workload else [])
    row_counts.update(FORMAT_ROWS if name in options.formats else [])
    return Job("/".join(words), work, format, options.rows or sorted(row_counts))


def make_implementations(
    options: argparse.Namespace, journal: Journal[Result]
) -> Iterator[tuple[str, Implementation]]:
    """One at a time, so that the first can compile while the later ones are imported."""
    yield OURS, Ours(options.target)
    swiglu = None
    if options.reference:
        load = partial(reference_function, "activations", "silu_and_mul")
        swiglu = journal.attempt("the reference activation", load)
    for name in options.peers:
        if peer := journal.attempt(name, partial(PEERS[name], swiglu, options)):
            yield name, peer
    if options.reference:
        yield "reference", Reference(swiglu, options.reference_rows)


def make_comparisons(
    options: argparse.Namespace, journal: Journal[Result], device: torch.device
) -> Iterator[Comparison]:
    """What is still to be measured. Row counts and workloads that have cost a process go last."""

    def is_suspect(word: object) -> bool:
        return any(str(word) in subject.split() for subject in journal.fatal)

    jobs = [make_job(name, options) for name in dict.fromkeys(options.workload + options.formats)]
    jobs.sort(key=lambda job: is_suspect(job.name))
    for suspect, job in product((False, True), jobs):
        row_counts = [
            rows
            for rows in job.row_counts
            if is_suspect(rows) == suspect and (job.name, rows) not in journal.results
        ]
        problem = Problem(options.shapes or MODELS[options.model], job.format, device)
        if row_counts and (workload := journal.attempt(job.name, partial(job.work, problem))):
            yield Comparison(job.name, workload, row_counts, journal)


def measure(options: argparse.Namespace, journal: Journal[Result]) -> None:
    device = open_device()
    comparisons = deque(make_comparisons(options, journal, device))
    implementations: dict[str, Implementation] = {}
    with ExitStack() as pools:
        for name, implementation in make_implementations(options, journal):
            implementations[name] = implementation
            pool = pools.enter_context(ThreadPoolExecutor(os.cpu_count()))
            for comparison in () if journal.is_compiled else comparisons:
                comparison.precompile(name, implementation, pool)
    journal.record_compiled()

    card = torch.cuda.get_device_name()
    rates = measure_rates(DTYPES[options.dtype or "f16"], device)
    print(f"{card}: {rates}", flush=True)

    turn_us = TURN_US / 2 if options.quick else TURN_US
    gc.collect()
    gc.freeze()  # Spares each point's collection the objects that the imports made.
    while comparisons:
        comparison = comparisons.popleft()  # This frees the last one's weights.
        comparison.load(implementations)
        workload = comparison.workload
        for rows in comparison.row_counts:
            times = comparison.measure(rows, turn_us)
            floor_us = rates.floor_us(workload.weight_bytes, workload.operations(rows))
            result = Result(comparison.name, rows, card, times.pop(OURS, None), floor_us, times)
            journal.record((comparison.name, rows), result)


def tables(options: argparse.Namespace, results: Sequence[Result]) -> Iterator[str]:
    def of(names: Sequence[str]) -> list[Result]:
        chosen = [result for result in results if result.workload.partition("/")[0] in names]
        return sorted(chosen, key=lambda result: result.rows)

    yield from (workload_table(of([name])) for name in options.workload if of([name]))
    if formats := [r for r in of(options.formats) if r.rows in (options.rows or FORMAT_ROWS)]:
        yield summary_table(formats)


def main() -> int:
    options = make_parser().parse_args()
    options.workload = options.workload or (list(WORKLOADS) if options.formats is None else [])
    options.formats = [] if options.formats is None else options.formats or list(FORMATS)
    results = run_benchmark(options, partial(measure, options), partial(tables, options))
    jobs = [make_job(name, options) for name in options.workload + options.formats]
    timed = {(result.workload, result.rows) for result in results if result.ours_us}
    return int(any((job.name, rows) not in timed for job in jobs for rows in job.row_counts))


if __name__ == "__main__":
    sys.exit(main())
