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
from pathlib import Path

import torch

from compare import Comparison, log, noting_failure
from floor import measure_rates
from formats import FORMATS, Format
from humming_peer import Humming
from implementation import OURS, Implementation
from ours import Ours
from peers import Cublas, Int4Pack, Marlin, Reference
from report import Result, summary_table, workload_table, write_json
from timing import TURN_US
from workloads import MODELS, WORKLOADS, Problem, Stack, Workload

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16}
WORKLOAD_ROWS = [1, 8, 16, 32, 64, 128, 256, 512, 4096]
FORMAT_ROWS = [1, 16, 128, 2048]

PEERS: dict[str, Callable[[argparse.Namespace], Implementation]] = {
    "humming": lambda options: Humming(options.rows, options.quick),
    "marlin": lambda options: Marlin(),
    "cublas": lambda options: Cublas(),
    "int4pack": lambda options: Int4Pack(),
}


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got '{text}'")
    return int(text)


def shape(text: str) -> tuple[int, int]:
    k, n = text.split("x")
    return positive(k), positive(n)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    work = parser.add_mutually_exclusive_group()
    work.add_argument(
        "--workload", choices=WORKLOADS, action="append", help="may be repeated (default: all)"
    )
    work.add_argument(
        "--formats",
        choices=FORMATS,
        nargs="*",
        metavar="NAME",
        help="time the matmuls of `stack` in these formats, or in all if no name follows: "
        + ", ".join(FORMATS),
    )
    add = parser.add_argument
    add(
        "--rows",
        type=positive,
        nargs="+",
        help=f"default: {WORKLOAD_ROWS}, or {FORMAT_ROWS} with --formats",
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
    add("--reference", type=Path, metavar="DIR", help="also time awq_gemm.py and nvfp4.py of DIR")
    add("--reference-rows", type=positive, nargs="+", help="time those at these row counts only")
    add("--json", type=Path, metavar="FILE", help="write the results here too")
    add("--target", help="the chip to generate our code for, such as sm_80 (default: the GPU's)")
    add("--group-size", type=int, help="of integer formats; -1 for a whole column")
    add("--dtype", choices=DTYPES, help="of activations and 16-bit scales")
    shapes = parser.add_mutually_exclusive_group()
    shapes.add_argument(
        "--model",
        choices=MODELS,
        default="llama-3-8b",
        help="whose shapes to use (default: %(default)s)",
    )
    shapes.add_argument(
        "--shapes", type=shape, nargs="+", metavar="KxN", help="the matmuls of a layer"
    )
    return parser


def make_workloads(
    parser: argparse.ArgumentParser, options: argparse.Namespace
) -> Iterator[tuple[str, Workload]]:
    """The chosen workloads. Whatever sets one apart from the standard is added to its name."""
    chosen: dict[str, tuple[Callable[[Problem], Workload], str]]
    if options.formats is None:
        chosen = {name: WORKLOADS[name] for name in options.workload or WORKLOADS}
    else:
        chosen = {name: (Stack, name) for name in options.formats or FORMATS}

    for name, (work, format_name) in chosen.items():
        format: Format = FORMATS[format_name]
        words = [name, *(f"{k}x{n}" for k, n in options.shapes or [])]
        if options.model != parser.get_default("model"):
            words.append(options.model)
        if format.code == "uint" and options.group_size not in (None, format.group_size):
            format = replace(format, group_size=options.group_size)
            words.append(f"g{options.group_size}")
        if options.dtype and DTYPES[options.dtype] != format.activations:
            format = replace(format, activations=DTYPES[options.dtype])
            words.append(options.dtype)
        if options.target:
            words.append(options.target)
        problem = Problem(options.shapes or MODELS[options.model], format, torch.device("cuda"))
        try:
            yield "/".join(words), work(problem)
        except ValueError as error:
            parser.error(f"{name}: {error}")


def make_implementations(
    options: argparse.Namespace, failures: list[str]
) -> dict[str, Implementation]:
    implementations: dict[str, Implementation] = {OURS: Ours(options.target)}
    for name in options.peers:
        with noting_failure(name, failures):
            implementations[name] = PEERS[name](options)
    if options.reference:
        row_counts = options.reference_rows or options.rows
        implementations["reference"] = Reference(options.reference, row_counts)
    return implementations


def measure(comparisons: deque[Comparison], options: argparse.Namespace) -> Iterator[Result]:
    """Empties `comparisons` as it goes, which frees their weights."""
    with ThreadPoolExecutor(2 * (os.cpu_count() or 1)) as pool:
        for comparison in comparisons:
            comparison.precompile(pool)
    log("compiled our layers")

    device = torch.cuda.get_device_name()
    rates = measure_rates(DTYPES[options.dtype or "f16"], torch.device("cuda"))
    print(f"{device}: {rates}", flush=True)

    turn_us = TURN_US / 2 if options.quick else TURN_US
    while comparisons:
        comparison = comparisons.popleft()
        comparison.load()
        workload = comparison.workload
        for rows in options.rows:
            times = comparison.measure(rows, turn_us)
            floor_us = rates.floor_us(workload.weight_bytes, workload.operations(rows))
            ours_us = times.pop(OURS, None)
            yield Result(comparison.name, rows, device, ours_us, floor_us, times)


def print_report(results: Sequence[Result], failures: Sequence[str], summarize: bool) -> None:
    names = dict.fromkeys(result.workload for result in results)
    if summarize and results:
        tables = [summary_table(results)]
    else:
        tables = [workload_table([r for r in results if r.workload == name]) for name in names]
    print(*(f"\n{table}\n" for table in tables), *failures, sep="\n", flush=True)


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    options.rows = options.rows or (WORKLOAD_ROWS if options.formats is None else FORMAT_ROWS)
    for file in ("awq_gemm.py", "nvfp4.py"):
        if options.reference and not (options.reference / file).is_file():
            parser.error(f"expected {file} in '{options.reference}', found none")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"expected a folder at '{options.json.parent}', found none")
    if not torch.cuda.is_available():
        parser.error("expected a CUDA GPU, found none")

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False

    failures: list[str] = []
    results: list[Result] = []
    implementations = make_implementations(options, failures)
    gc.freeze()  # Spares each point's collection the objects that the imports made.
    comparisons = deque(
        Comparison(name, workload, implementations, failures)
        for name, workload in make_workloads(parser, options)
    )
    # A kernel that faults ends the run, but what was measured until then is kept.
    with ExitStack() as cleanup:
        for implementation in implementations.values():
            cleanup.callback(implementation.close)
        cleanup.callback(print_report, results, failures, options.formats is not None)
        for result in measure(comparisons, options):
            results.append(result)
            if options.json:
                write_json(results, options.json)
    return int(any(result.ours_us is None for result in results))


if __name__ == "__main__":
    sys.exit(main())
