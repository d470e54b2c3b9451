"""The work that is timed. A new workload is a function like `stack`, listed in `WORKLOADS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from blocks import (
    Block,
    Fanout,
    Mlp,
    NormedProjection,
    Projection,
    ResidualProjection,
    Run,
    random_norm,
    random_rotation,
    weights_of,
)
from formats import Format
from steps import Step
from weights import Weight, random_weight

Shapes = Sequence[tuple[int, int]]


def projections(hidden: int, key_values: int, intermediate: int) -> Shapes:
    """(K, N) of a decoder layer's QKV, output, gate-and-up and down projections."""
    return [
        (hidden, hidden + 2 * key_values),
        (hidden, hidden),
        (hidden, 2 * intermediate),
        (intermediate, hidden),
    ]


def shard(shapes: Shapes, ways: int) -> Shapes:
    """One GPU's share of `projections`, which are split by outputs and by inputs in turn."""
    return [(k // ways, n) if i % 2 else (k, n // ways) for i, (k, n) in enumerate(shapes)]


MODELS = {
    "llama-3-8b": projections(4096, 1024, 14336),
    "llama-3-70b": projections(8192, 1024, 28672),
    "llama-3-70b-tp8": shard(projections(8192, 1024, 28672), 8),
    "qwen2.5-0.5b": projections(896, 128, 4864),
    "qwen2.5-7b": projections(3584, 512, 18944),
}
DEFAULT_MODEL = "llama-3-8b"
# The cost model is fitted to none of these.
OTHER_MODELS = [name for name in MODELS if name != DEFAULT_MODEL]
MODEL_ROWS = [1, 3, 24, 48, 100, 300, 2000]


@dataclass(frozen=True)
class Problem:
    shapes: Shapes
    format: Format
    device: torch.device

    def weight(self, k: int, n: int) -> Weight:
        return random_weight(self.format, k, n, self.device)

    def decoder_widths(self) -> tuple[int, int, int]:
        """The arguments of `projections` that give these shapes."""
        if len(self.shapes) == 4:
            (hidden, qkv), _, _, (intermediate, _) = self.shapes
            widths = hidden, (qkv - hidden) // 2, intermediate
            if qkv > hidden and list(self.shapes) == projections(*widths):
                return widths
        raise ValueError(
            f"expected the QKV, output, gate-and-up and down shapes of a layer, got {self.shapes}"
        )


def side_by_side(runs: Sequence[Run], inputs: Sequence[Tensor]) -> list[Step]:
    return [step for run, x in zip(runs, inputs, strict=True) for step in run(x)]


def chained(runs: Sequence[Run], inputs: Sequence[Tensor]) -> list[Step]:
    """Attention is left out, so its output is an input."""
    (qkv, output, mlp), (x, attention) = runs, inputs
    steps = qkv(x) + output(attention, x)
    return steps + mlp(steps[-1].output)


@dataclass(frozen=True)
class Workload:
    """One decoder layer's blocks, and how they are connected to inputs of these widths."""

    problem: Problem
    blocks: Sequence[Block]
    widths: Sequence[int]
    connect: Callable[[Sequence[Run], Sequence[Tensor]], list[Step]] = side_by_side

    @property
    def weight_bytes(self) -> int:
        return sum(part.packed_bytes for block in self.blocks for part in block.parts)

    def operations(self, rows: int) -> int:
        """The multiplications and additions of the matmuls."""
        return sum(2 * rows * weight.k * weight.n for weight in weights_of(self.blocks))

    def random_inputs(self, rows: int) -> list[Tensor]:
        dtype, device = self.problem.format.activations, self.problem.device
        return [torch.randn(rows, width, dtype=dtype, device=device) for width in self.widths]


def stack(problem: Problem) -> Workload:
    """The matmuls alone, each on an input of its own."""
    blocks = [Fanout([Projection(problem.weight(k, n))]) for k, n in problem.shapes]
    return Workload(problem, blocks, [k for k, _ in problem.shapes])


def layer(problem: Problem) -> Workload:
    """The matmuls with two norms, SwiGLU and two residual additions."""
    hidden, _, _ = problem.decoder_widths()
    qkv, output, gate_up, down = (problem.weight(k, n) for k, n in problem.shapes)
    norms = [random_norm(hidden, problem.format.activations, problem.device) for _ in range(2)]
    blocks: list[Block] = [
        NormedProjection(norms[0], qkv),
        ResidualProjection(output),
        Mlp(norms[1], gate_up, down),
    ]
    return Workload(problem, blocks, [hidden, hidden], chained)


def paro(problem: Problem) -> Workload:
    """Seven projections with a rotation each. Q, K and V share an input, as do gate and up."""

    def rotated(k: int, n: int) -> Projection:
        rotation = random_rotation(k, problem.format.activations, problem.device)
        return Projection(problem.weight(k, n), rotation)

    hidden, key_values, intermediate = problem.decoder_widths()
    fanouts = [
        (hidden, [hidden, key_values, key_values]),
        (hidden, [hidden]),
        (hidden, [intermediate, intermediate]),
        (intermediate, [hidden]),
    ]
    blocks = [Fanout([rotated(k, n) for n in outputs]) for k, outputs in fanouts]
    return Workload(problem, blocks, [k for k, _ in fanouts])


# Each workload's work, and the name of its format.
WORKLOADS: dict[str, tuple[Callable[[Problem], Workload], str]] = {
    "stack": (stack, "int4"),
    "layer": (layer, "int4"),
    "paro": (paro, "int4"),
    "nvfp4": (stack, "nvfp4"),
    "w4a8": (stack, "w4a8-fp8"),
}
