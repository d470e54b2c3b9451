"""Times quant-opt's kernels beside other libraries' on the current GPU.

Needs `tabulate`. The peers come from `humming-kernels` and `gptqmodel`; one that is missing or
fails is reported and skipped. The exit status is 1 if our own kernels fail at any point.
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import torch

from compare import Comparison
from floor import measure_rates
from peers import OURS, PEERS, Implementation, ours, reference
from report import Result, table, write_json
from workloads import MODELS, WORKLOADS, Problem

DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16}
ROW_COUNTS = [1, 8, 16, 32, 64, 128, 256, 512, 4096]


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got '{text}'")
    return int(text)


def shape(text: str) -> tuple[int, int]:
    k, n = text.split("x")
    return positive(k), positive(n)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--workload", choices=WORKLOADS, action="append", help="may be repeated (default: all)")
    add("--rows", type=positive, nargs="+", default=ROW_COUNTS, help="default: %(default)s")
    add(
        "--peers",
        choices=PEERS,
        nargs="*",
        default=list(PEERS),
        help="default: all; none if no name follows",
    )
    add("--reference", type=Path, metavar="DIR", help="also time the kernels of DIR/awq_gemm.py")
    add("--json", type=Path, metavar="FILE", help="write the results here too")
    add("--group-size", type=int, default=128, help="-1 for a whole column (default: %(default)s)")
    add(
        "--dtype",
        choices=DTYPES,
        default="f16",
        help="of activations and scales (default: %(default)s)",
    )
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


def variant(parser: argparse.ArgumentParser, options: argparse.Namespace) -> str:
    """What sets these workloads apart from the standard ones, as a suffix for their names."""
    words = [f"{k}x{n}" for k, n in options.shapes or []]
    for option, prefix in (("model", ""), ("group_size", "g"), ("dtype", "")):
        if (value := getattr(options, option)) != parser.get_default(option):
            words.append(f"{prefix}{value}")
    return "".join(f"/{word}" for word in words)


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    if options.reference and not (options.reference / "awq_gemm.py").is_file():
        parser.error(f"expected awq_gemm.py in '{options.reference}', found none")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"expected a folder at '{options.json.parent}', found none")
    if not torch.cuda.is_available():
        parser.error("expected a CUDA GPU, found none")

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
    torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False

    problem = Problem(
        options.shapes or MODELS[options.model],
        options.group_size,
        DTYPES[options.dtype],
        torch.device("cuda"),
    )
    implementations: dict[str, Implementation] = {OURS: ours} | {
        name: PEERS[name] for name in options.peers
    }
    if options.reference:
        implementations["reference"] = partial(reference, options.reference)

    device = torch.cuda.get_device_name()
    rates = measure_rates(problem.dtype, problem.device)
    print(f"{device}: {rates}", flush=True)

    suffix = variant(parser, options)
    results: list[Result] = []
    for name in options.workload or WORKLOADS:
        try:
            workload = WORKLOADS[name](problem)
        except ValueError as error:
            parser.error(str(error))
        comparison = Comparison(workload, implementations, options.rows)
        for rows in options.rows:
            times = comparison.measure(rows)
            floor_us = rates.floor_us(workload.weight_bytes, workload.operations(rows))
            ours_us = times.pop(OURS, None)
            results.append(Result(name + suffix, rows, device, ours_us, floor_us, times))
            if options.json:  # After every point, since a kernel that faults ends the process.
                write_json(results, options.json)
        print(f"\n{table(results[-len(options.rows) :])}\n", *comparison.failures, sep="\n")
    return int(any(result.ours_us is None for result in results))


if __name__ == "__main__":
    sys.exit(main())
