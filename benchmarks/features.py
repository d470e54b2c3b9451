"""Times one layer's features through Python, the C API and quant-run, from small to very large.

Needs a GPU, `tabulate` and the build. Every result is first checked against an f32 product.
"""

import argparse
import math
import re
import statistics
import subprocess
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import torch
from torch import Tensor

import quant_opt
from c_api import Library
from quant_opt import ops
from report import markdown, time
from steps import TOLERANCES, relative_error, require_within
from timing import ROUNDS, Turns, median_times, open_device

BUILD = Path(__file__).resolve().parents[1] / "build"
F16, GROUP = torch.float16, 128
# Rows, K and N. The last two have ten times the usual rows, and ten times the usual weight.
POINTS = [(1, 896, 4864), (1, 4096, 14336), (512, 4096, 14336)]
POINTS += [(5120, 4096, 14336), (16, 16384, 36864)]
CALLS, TURN_US = 8, 5000

UPSTREAM = """
!x = tensor<{rows}x{g}x128xf16>
!codes = tensor<{n}x{g}x128xi4>
!groups = tensor<{n}x{g}xf16>
!w = tensor<{n}x{g}x128xf16>
!y = tensor<{rows}x{n}xf16>
#each = affine_map<(n, g, k) -> (n, g, k)>
#group = affine_map<(n, g, k) -> (n, g)>
func.func @f(%x: !x, %codes: !codes, %scales: !groups, %zeros: !groups) -> !y {{
  %empty = tensor.empty() : !w
  %w = linalg.generic {{indexing_maps = [#each, #group, #group, #each],
                       iterator_types = ["parallel", "parallel", "parallel"]}}
      ins(%codes, %scales, %zeros : !codes, !groups, !groups) outs(%empty : !w) {{
  ^bb0(%code: i4, %scale: f16, %zero: f16, %out: f16):
    %value = arith.uitofp %code : i4 to f16
    %centered = arith.subf %value, %zero : f16
    %scaled = arith.mulf %centered, %scale : f16
    linalg.yield %scaled : f16
  }} -> !w
  %zero = arith.constant dense<0.0> : !y
  %y = linalg.contract indexing_maps = [affine_map<(m, n, g, k) -> (m, g, k)>,
      affine_map<(m, n, g, k) -> (n, g, k)>, affine_map<(m, n, g, k) -> (m, n)>]
      ins(%x, %w : !x, !w) outs(%zero : !y) -> !y
  return %y : !y
}}
"""


class Function(NamedTuple):
    ir: str
    arguments: list[Tensor]
    expected: Tensor

    def bind(self) -> Callable[[], Tensor]:
        compiled = quant_opt.compile(self.ir)
        weights = compiled.weight_arguments
        bound = compiled.bind(*(self.arguments[i] for i in weights))
        return partial(bound, *(x for i, x in enumerate(self.arguments) if i not in weights))


def check(result: Tensor, expected: Tensor) -> None:
    require_within([relative_error(result, expected)], TOLERANCES[F16])


def wall_times(works: Sequence[Callable[[], object]]) -> list[float]:
    """The microseconds for each of many calls in a row, whether the host or the GPU bounds it.

    The works take turns, since the card's clock follows its recent load.
    """

    def measure(work: Callable[[], object], count: int) -> float:
        start = perf_counter()
        call_often(work, count)
        torch.cuda.synchronize()
        return 1e6 * (perf_counter() - start) / count

    counts = [math.ceil(TURN_US / min(measure(work, 1), measure(work, 3))) for work in works]
    rounds = [list(map(measure, works, counts)) for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def graph_times(works: list[Callable[[], object]]) -> list[float]:
    turns = Turns()
    graphs = [turns.capture(partial(call_often, work))[0] for work in works]
    return [total / CALLS for total in median_times(graphs, TURN_US)]


def call_often(work: Callable[[], object], count: int = CALLS) -> None:
    for _ in range(count):
        work()


def tool_time(tool: Path, ir: str) -> float:
    command = [str(tool), "-", "--device=cuda", "--bench"]
    done = subprocess.run(command, input=ir, text=True, stdout=subprocess.PIPE, check=True)
    return float(re.findall(r"median time: (\S+) us", done.stdout)[0])


class Point:
    def __init__(self, rows: int, k: int, n: int, device: torch.device) -> None:
        self.random = partial(torch.randn, dtype=F16, device=device)
        self.name, self.x = f"{rows}, {k}x{n}", self.random(rows, k)
        scheme = quant_opt.Scheme.integer(4, GROUP, float_zeros=True)
        self.weight = ops.quantize(self.random(n, k) / k**0.5, scheme)
        self.linear = quant_opt.Linear(self.weight)
        self.dense = self.linear.dequantize(F16)
        self.product = self.x.float() @ self.dense.float().T

    def adapter(self, rank: int) -> quant_opt.Lora:
        n, k = self.dense.shape
        return quant_opt.Lora(self.random(rank, k) / k**0.5, self.random(n, rank) / rank**0.5)

    def functions(self) -> dict[str, Function]:
        (n, k), rows, stored = self.dense.shape, len(self.x), list(self.weight.operands.values())
        grouped = [self.x.view(rows, -1, GROUP), stored[0].view(torch.int8).view(n, -1, GROUP // 2)]
        upstream = UPSTREAM.format(rows=rows, n=n, g=k // GROUP)
        functions = {
            "Linear": Function(self.linear.ir(F16, rows), [self.x, *stored], self.product),
            "Raised from `linalg`": Function(upstream, [*grouped, *stored[1:]], self.product),
        }
        for rank in 16, 128:
            lora = self.adapter(rank)
            functions[f"With LoRA of rank {rank}"] = Function(
                self.linear.with_parts(lora=lora).ir(F16, rows),
                [self.x, *stored, lora.a, lora.b],
                lora.add_to(self.product, self.x.float()),
            )
        return functions

    def forward_lines(self, library: Library, tool: Path) -> Iterator[list[str]]:
        functions = self.functions()
        with ThreadPoolExecutor() as pool:
            calls = list(pool.map(Function.bind, functions.values()))
        dense = partial(torch.nn.functional.linear, self.x, self.dense)
        from_c = []
        for f, call in zip(functions.values(), calls, strict=True):
            result = torch.full_like(f.expected, torch.nan, dtype=F16)
            from_c.append(library.bind(f.ir, f.arguments, result))
            check(result, f.expected)
            check(call(), f.expected)
        graphs, walls = graph_times([*calls, dense]), wall_times([*calls, dense, *from_c])
        for i, (name, f) in enumerate(functions.items()):
            figures = graphs[i], walls[i], walls[len(graphs) + i], tool_time(tool, f.ir)
            yield [self.name, name, *map(time, figures)]
        yield [self.name, "torch, 16-bit weight", time(graphs[-1]), time(walls[len(calls)]), "", ""]

    def other_line(self) -> list[str]:
        """Repacking, the backward pass and a step of training, each beside torch's in 16 bits."""
        gradient, stored = self.random(self.product.shape), list(self.weight.operands.values())
        check(self.linear.input_gradient(gradient), gradient.float() @ self.dense.float())
        lora = self.adapter(16)
        lora = quant_opt.Lora(torch.nn.Parameter(lora.a), torch.nn.Parameter(lora.b))
        trained, x = self.linear.with_parts(lora=lora), self.x.clone().requires_grad_()

        def step(forward: Callable[[Tensor], Tensor]) -> None:
            torch.autograd.grad(forward(x), [x, lora.a, lora.b], gradient)

        compiled = quant_opt.compile(self.linear.ir(F16, len(x)))
        times = graph_times(
            [
                partial(compiled.bind, *stored),
                lambda: [tensor.clone() for tensor in stored],
                partial(self.linear.input_gradient, gradient),
                partial(torch.matmul, gradient, self.dense),
            ]
        )
        steps = partial(step, trained), partial(step, lambda x: lora.add_to(x @ self.dense.T, x))
        times += wall_times(steps)
        return [self.name, *map(time, times)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=BUILD, help="default: %(default)s")
    build = parser.parse_args().build
    device, library = open_device(), Library(build / "lib/libQuantOpt.so")
    forward, others = [], []
    for sizes in POINTS:
        point = Point(*sizes, device)
        forward += list(point.forward_lines(library, build / "bin/quant-run"))
        others.append(point.other_line())
    first = f"{torch.cuda.get_device_name()}: rows, KxN"
    print(markdown([first, "", "Python, graph", "Python", "C", "`quant-run`"], forward), end="\n\n")
    print(markdown([first, "Repack", "Copy", "Backward", "torch", "LoRA step", "torch"], others))


if __name__ == "__main__":
    main()
