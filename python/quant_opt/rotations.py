"""The rotations that a layer applies to its input."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import torch

from . import ir
from .builder import Function, Type, Value
from .compiler import CompileError, cause, compile
from .validation import FLOATS, TensorError, check_finite, check_tensor, check_values


@dataclass(frozen=True, eq=False)
class GivensRotation:
    """ParoQuant's transform of K inputs: a product with `scales`, then R rounds of rotations.

    `pairs` is int16 [R, K], `angles` [R, K/2] and `scales` [1, K]. In each round, entries 2t and
    2t + 1 of `pairs` name two inputs i and j of their group, which become
    `xi * cos + xj * sin` and `xj * cos - xi * sin` of angle t.
    """

    pairs: torch.Tensor
    angles: torch.Tensor
    scales: torch.Tensor
    group_size: int = 128

    precedes_lora: ClassVar[bool] = False

    def __post_init__(self) -> None:
        check_tensor("pairs", self.pairs, [torch.int16], ["rounds", "K"])
        rounds, width = self.pairs.shape
        size = self.group_size
        if size <= 0 or size % 2 or width % size:
            raise TensorError(
                f"pairs: expected whole groups of an even size, got {width} in groups of {size}"
            )
        check_tensor("angles", self.angles, FLOATS, [rounds, width // 2])
        check_tensor("scales", self.scales, FLOATS, [1, width])
        check_finite("angles", self.angles)
        check_finite("scales", self.scales)

        outside = (self.pairs < 0) | (self.pairs >= size)
        check_values("pairs", self.pairs, outside, f"places in a group, from 0 to {size - 1}")
        groups = self.pairs.reshape(-1, size).long()
        counts = torch.zeros_like(groups).scatter_add_(1, groups, torch.ones_like(groups))
        repeated = (counts.gather(1, groups) > 1).view(rounds, width)
        expected = f"a permutation of each group of {size}, with no place named twice"
        check_values("pairs", self.pairs, repeated, expected)

    def check(self, width: int) -> None:
        """Raises unless this can rotate `width` inputs."""
        check_tensor("pairs", self.pairs, [torch.int16], [len(self.pairs), width])

    @cached_property
    def rounds_undone(self) -> Self:
        """The inverse of the rounds, without the scales."""
        pairs, angles, ones = self.pairs.flip(0), -self.angles.flip(0), torch.ones_like(self.scales)
        return replace(self, pairs=pairs, angles=angles, scales=ones)

    def to(self, device: torch.device | str) -> Self:
        pairs, angles, scales = (t.to(device) for t in (self.pairs, self.angles, self.scales))
        return replace(self, pairs=pairs, angles=angles, scales=scales)

    def emit(self, f: Function, x: Value) -> Value:
        tables = [f.hold(name, getattr(self, name)) for name in ("pairs", "angles", "scales")]
        return ir.rotate_givens(f, x, tables, self.group_size)


@dataclass(frozen=True)
class HadamardRotation:
    """The orthonormal Hadamard transform of each `block` of inputs, by default of them all.

    A block that is no power of two takes the matrix that GPTQModel has for its size.
    """

    block: int | None = None

    precedes_lora: ClassVar[bool] = True

    def check(self, width: int) -> None:
        """Raises unless this can rotate `width` inputs."""
        f = Function("rotate")
        try:
            compile(f.text(self.emit(f, f.argument("x", Type((None, width), torch.float16)))))
        except CompileError as error:
            raise TensorError(f"rotation: cannot rotate {width} inputs: {cause(error)}") from None

    def emit(self, f: Function, x: Value) -> Value:
        return ir.rotate_hadamard(f, x, self.block)


Rotation = GivensRotation | HadamardRotation

RotationReader = Callable[[str, int], Rotation | None]
"""Finds the rotation of a module, given its name and the number of its inputs."""
