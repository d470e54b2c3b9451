"""A rotation as a layer of its own, with its gradient."""

import functools

import torch
from torch import Tensor

from . import ops
from .builder import Function, Value
from .layer import Layer
from .rotations import GivensRotation, Rotation

# No Hadamard matrix but Sylvester's has an order with a greater power of two in it.
_LARGEST_EVEN_FACTOR = 8


class Rotate(Layer):
    """Applies `rotation` to `width` inputs."""

    _scales: Tensor | None

    def __init__(self, rotation: Rotation, width: int, device: torch.device) -> None:
        super().__init__(width, [width], device, None)
        rotation.check(width)
        self.rotation = rotation

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self._run(x)
        return y

    def input_gradient(self, gradient: Tensor) -> Tensor:
        rotation = self.rotation
        if isinstance(rotation, GivensRotation):
            if self._scales is None:
                self._scales = rotation.scales.to(self.device)
            return ops.rotate_givens(gradient, rotation.rounds_undone).mul_(self._scales)
        return _undo_hadamard(gradient, rotation.block or self.in_features)

    def _emit(self, f: Function, x: Value) -> list[Value]:
        return [self.rotation.emit(f, x)]

    def _unbind(self) -> None:
        super()._unbind()
        self._scales = None


def _undo_hadamard(x: Tensor, block: int) -> Tensor:
    """A block's matrix is a small one times Sylvester's, and only the latter is symmetric."""
    power = block & -block
    if power == block:
        return ops.rotate_hadamard(x, block)
    run = max(power // _LARGEST_EVEN_FACTOR, 1)
    order = block // run
    columns = ops.rotate_hadamard(x, run).view(-1, order, run).mT
    mixed = ops.matmul(columns, _hadamard_matrix(order, x.dtype, x.device))
    return mixed.mT.reshape(x.shape).contiguous()


@functools.cache
def _hadamard_matrix(order: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return ops.rotate_hadamard(torch.eye(order, dtype=dtype, device=device))
