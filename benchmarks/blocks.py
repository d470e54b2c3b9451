"""The parts of a decoder layer, and what each computes in float32.

quant-opt runs a block as one module. A peer runs it as a kernel for each operation.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from steps import Step
from weights import Weight, count_blocks

EPSILON = 1e-5
ROTATION_ROUNDS = 8
ROTATION_GROUP = 128

# A block with its own copy of the weights. Its results are its last steps.
Run = Callable[..., list[Step]]


def exact_swiglu(gate_up: Tensor) -> Tensor:
    gate, up = gate_up.float().chunk(2, dim=1)
    return gate * gate.sigmoid() * up


def exact_sum(x: Tensor, y: Tensor) -> Tensor:
    return x.float() + y.float()


@dataclass(frozen=True, eq=False)
class Norm:
    """RMSNorm."""

    weight: Tensor

    @property
    def packed_bytes(self) -> int:
        return self.weight.nbytes

    def exact(self, x: Tensor) -> Tensor:
        x = x.float()
        return x * (x.square().mean(1, keepdim=True) + EPSILON).rsqrt() * self.weight


@dataclass(frozen=True, eq=False)
class Rotation:
    """ParoQuant's `pairs`, `theta` and `channel_scales`."""

    pairs: Tensor
    angles: Tensor
    scales: Tensor

    @property
    def packed_bytes(self) -> int:
        return self.pairs.nbytes + self.angles.nbytes + self.scales.nbytes

    def exact(self, x: Tensor) -> Tensor:
        x = x.float() * self.scales
        starts = torch.arange(x.shape[1], device=x.device) // ROTATION_GROUP * ROTATION_GROUP
        for columns, angles in zip(self.pairs + starts, self.angles.float(), strict=True):
            i, j = columns[0::2], columns[1::2]
            first, second = x[:, i], x[:, j]
            x[:, i] = first * angles.cos() + second * angles.sin()
            x[:, j] = second * angles.cos() - first * angles.sin()
        return x


def random_norm(k: int, dtype: torch.dtype, device: torch.device) -> Norm:
    return Norm(torch.empty(k, dtype=dtype, device=device).uniform_(0.5, 1.5))


def random_rotation(k: int, dtype: torch.dtype, device: torch.device) -> Rotation:
    groups = count_blocks("K", k, ROTATION_GROUP)
    pairs = torch.rand(ROTATION_ROUNDS, groups, ROTATION_GROUP, device=device).argsort()
    angles = torch.empty(ROTATION_ROUNDS, k // 2, dtype=dtype, device=device)
    scales = torch.empty(1, k, dtype=dtype, device=device)
    return Rotation(
        pairs.flatten(1).short(), angles.uniform_(-math.pi, math.pi), scales.uniform_(0.5, 1.5)
    )


@dataclass(frozen=True, eq=False)
class Projection:
    weight: Weight
    rotation: Rotation | None = None

    def exact(self, x: Tensor) -> Tensor:
        return self.weight.product(self.rotation.exact(x) if self.rotation else x)


@dataclass(frozen=True, eq=False)
class Fanout:
    """Projections of one input, with a result each."""

    projections: Sequence[Projection]

    @property
    def parts(self) -> list["Part"]:
        return [part for each in self.projections for part in (each.weight, each.rotation) if part]


@dataclass(frozen=True, eq=False)
class NormedProjection:
    norm: Norm
    weight: Weight

    @property
    def parts(self) -> list["Part"]:
        return [self.weight, self.norm]

    def exact(self, x: Tensor) -> Tensor:
        return self.weight.product(self.norm.exact(x))


@dataclass(frozen=True, eq=False)
class ResidualProjection:
    weight: Weight

    @property
    def parts(self) -> list["Part"]:
        return [self.weight]

    def exact(self, x: Tensor, residual: Tensor) -> Tensor:
        return self.weight.product(x) + residual


@dataclass(frozen=True, eq=False)
class Mlp:
    norm: Norm
    gate_up: Weight
    down: Weight

    @property
    def parts(self) -> list["Part"]:
        return [self.gate_up, self.down, self.norm]

    def exact(self, x: Tensor) -> Tensor:
        return self.down.product(exact_swiglu(self.gate_up.product(self.norm.exact(x)))) + x


Part = Weight | Norm | Rotation
Block = Fanout | NormedProjection | ResidualProjection | Mlp


def weights_of(blocks: Sequence[Block]) -> list[Weight]:
    return [part for block in blocks for part in block.parts if isinstance(part, Weight)]
