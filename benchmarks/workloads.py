"""The work that is timed. A new workload is a class like `Stack` and an entry in `WORKLOADS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import torch
from torch import Tensor

from formats import Format
from implementation import Implementation, Matmul
from weights import Weight, random_weight

Shapes = Sequence[tuple[int, int]]

# One decoder layer with its own copy of the weights: all its inputs to all its outputs.
Layer = Callable[[Sequence[Tensor]], list[Tensor]]


def projections(hidden: int, key_values: int, intermediate: int) -> Shapes:
    """(K, N) of a decoder layer's QKV, output, gate-and-up and down projections."""
    return [
        (hidden, hidden + 2 * key_values),
        (hidden, hidden),
        (hidden, 2 * intermediate),
        (intermediate, hidden),
    ]


MODELS = {
    "llama-3-8b": projections(4096, 1024, 14336),
    "llama-3-70b": projections(8192, 1024, 28672),
    "qwen2.5-0.5b": projections(896, 128, 4864),
    "qwen2.5-7b": projections(3584, 512, 18944),
}


@dataclass(frozen=True)
class Problem:
    shapes: Shapes
    format: Format
    device: torch.device


class Workload(Protocol):
    weights: list[Weight]

    @property
    def weight_bytes(self) -> int:
        """The size of one layer's packed weights."""

    def operations(self, rows: int) -> int:
        """The multiplications and additions of one layer's matmuls."""

    def inputs(self, rows: int) -> list[Tensor]:
        """New random inputs to a layer."""

    def expected(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """A layer's outputs, computed in float32."""

    def layers(self, implementation: Implementation, copies: int) -> dict[str, list[Layer]]:
        """For each setting, `copies` equal layers that share no memory."""


class Stack:
    """A layer's matmuls alone, each on an input of its own."""

    def __init__(self, problem: Problem) -> None:
        self._activations = problem.format.activations
        self.weights = [
            random_weight(problem.format, k, n, problem.device) for k, n in problem.shapes
        ]

    @property
    def weight_bytes(self) -> int:
        return sum(weight.packed_bytes for weight in self.weights)

    def operations(self, rows: int) -> int:
        return sum(2 * rows * weight.k * weight.n for weight in self.weights)

    def inputs(self, rows: int) -> list[Tensor]:
        return [
            weight.codes.new_empty(rows, weight.k, dtype=self._activations).normal_()
            for weight in self.weights
        ]

    def expected(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [x.float() @ weight.dense for x, weight in zip(inputs, self.weights, strict=True)]

    def layers(self, implementation: Implementation, copies: int) -> dict[str, list[Layer]]:
        def layer(matmuls: Sequence[Matmul], inputs: Sequence[Tensor]) -> list[Tensor]:
            return [matmul(x) for matmul, x in zip(matmuls, inputs, strict=True)]

        size = len(self.weights)
        return {
            setting: [
                partial(layer, matmuls[start : start + size])
                for start in range(0, len(matmuls), size)
            ]
            for setting, matmuls in implementation.load(self.weights * copies).items()
        }


# Each workload's work, and the name of its format.
WORKLOADS: dict[str, tuple[Callable[[Problem], Workload], str]] = {
    "stack": (Stack, "int4"),
    "nvfp4": (Stack, "nvfp4"),
}
