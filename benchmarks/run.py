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
from floor import floor_us
from formats import FORMATS, Format
from humming_peer import Humming
from implementation import OURS, Implementation
from journal import Journal, log
from ours import Ours
from peer import Kernel
from peers import Cublas, Int4Pack, Marlin
from reference import Reference, reference_function
from report import Result, summary_table, workload_table
from timing import TURN_US, open_device
from workloads import (
    DEFAULT_MODEL,
    MODEL_ROWS,
    MODELS,
    OTHER_MODELS,
    WORKLOADS,
    Problem,
    Shapes,
    Workload,
    stack,
)

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16}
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
    shapes: Shapes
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
        help="may be repeated (default: all, or none with --formats or --models)",
    )
    add_names = partial(add, nargs="*", metavar="NAME")
    stack_help = "time `stack` {}, or all of these if no name follows: {}".format
    add_names("--formats", choices=FORMATS, help=stack_help("in some formats", ", ".join(FORMATS)))
    add_names(
        "--models", choices=MODELS, help=stack_help("on some models", ", ".join(OTHER_MODELS))
    )
    add(
        "--rows",
        type=positive,
        nargs="+",
        help=f"default: {WORKLOAD_ROWS}, {FORMAT_ROWS} for --formats and {MODEL_ROWS} for --models",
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
    """The workload, format or model. Its name gains whatever sets it apart from the standard."""
    work, format_name = WORKLOADS.get("stack" if name in MODELS else name, (stack, name))
    format, words = FORMATS[format_name], [name]
    shapes = MODELS.get(name) or options.shapes or MODELS[options.model]
    if name not in MODELS and shapes != MODELS[DEFAULT_MODEL]:
        words += [f"{k}x{n}" for k, n in shapes] if options.shapes else [options.model]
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
    row_counts.update(MODEL_ROWS if name in options.models else [])
    return Job("/".join(words), work, format, shapes, options.rows or sorted(row_counts))


def make_jobs(options: argparse.Namespace) -> list[Job]:
    names = dict.fromkeys(options.workload + options.formats + options.models)
    return [make_job(name, options) for name in names]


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

    jobs = sorted(make_jobs(options), key=lambda job: is_suspect(job.name))
    for suspect, job in product((False, True), jobs):
        row_counts = [
            rows
            for rows in job.row_counts
            if is_suspect(rows) == suspect and (job.name, rows) not in journal.results
        ]
        problem = Problem(job.shapes, job.format, device)
        if row_counts and (workload := journal.attempt(job.name, partial(job.work, problem))):
            yield Comparison(job.name, workload, row_counts, journal)


def measure(options: argparse.Namespace, journal: Journal[Result]) -> None:
    device = open_device()
    comparisons = deque(make_comparisons(options, journal, device))
    log("made the weights")
    implementations: dict[str, Implementation] = {}
    with ExitStack() as pools:
        for name, implementation in make_implementations(options, journal):
            implementations[name] = implementation
            pool = pools.enter_context(ThreadPoolExecutor(os.cpu_count()))
            for comparison in () if journal.is_compiled else comparisons:
                comparison.precompile(name, implementation, pool)
            log(f"started to compile {name}")
    journal.record_compiled()

    card = torch.cuda.get_device_name()
    print(card, flush=True)

    turn_us = TURN_US / 2 if options.quick else TURN_US
    gc.collect()
    gc.freeze()  # Spares each point's collection the objects that the imports made.
    while comparisons:
        comparison = comparisons.popleft()  # This frees the last one's weights.
        floors = {rows: floor_us(comparison.workload, rows) for rows in comparison.row_counts}
        comparison.load(implementations)
        for rows, floor in floors.items():
            times = comparison.measure(rows, turn_us)
            result = Result(comparison.name, rows, card, times.pop(OURS, None), floor, times)
            journal.record((comparison.name, rows), result)


def tables(options: argparse.Namespace, results: Sequence[Result]) -> Iterator[str]:
    def of(names: Sequence[str]) -> list[Result]:
        chosen = [result for result in results if result.workload.partition("/")[0] in names]
        return sorted(chosen, key=lambda result: result.rows)

    yield from (workload_table(of([name])) for name in options.workload if of([name]))
    if formats := [r for r in of(options.formats) if r.rows in (options.rows or FORMAT_ROWS)]:
        yield summary_table(formats)
    if models := of(options.models):
        yield summary_table(models)


def main() -> int:
    options = make_parser().parse_args()
    is_default = options.formats is None and options.models is None
    options.workload = options.workload or (list(WORKLOADS) if is_default else [])
    options.models = [] if options.models is None else options.models or OTHER_MODELS
    options.formats = [] if options.formats is None else options.formats or list(FORMATS)
    results = run_benchmark(options, partial(measure, options), partial(tables, options))
    jobs = make_jobs(options)
    timed = {(result.workload, result.rows) for result in results if result.ours_us}
    return int(any((job.name, rows) not in timed for job in jobs for rows in job.row_counts))


if __name__ == "__main__":
    sys.exit(main())
