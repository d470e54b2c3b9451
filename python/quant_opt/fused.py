"""The parts of a decoder layer, each made of `Linear`s and compiled as one function.

Each starts on the device, and takes the target, of its first `Linear`. It repacks the weights
for itself, so a `Linear` that is never called on its own takes no GPU memory. Where gradients are
needed, it does call each on its own, with PyTorch's ops between them.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import torch
from torch.nn import functional

from . import ir
from .builder import Function, Type, Value
from .layer import Layer
from .linear import Linear
from .source import Tensors
from .validation import FLOATS, check_tensor

ACTIVATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
}


@dataclass(frozen=True, eq=False)
class RMSNorm:
    """`x * rsqrt(mean(x**2) + epsilon) * weight` along each row, in f32 and rounded once."""

    weight: torch.Tensor
    epsilon: float = 1e-5

    def emit(self, f: Function, x: Value) -> Value:
        return ir.rms_norm(f, x, f.hold("norm_weight", self.weight), self.epsilon)

    def compose(self, x: torch.Tensor) -> torch.Tensor:
        weight = self.weight.to(x.device, torch.float32)
        return functional.rms_norm(x.float(), weight.shape, weight, self.epsilon).to(x.dtype)


class Projections(Layer):
    """Several layers on one input, such as q, k and v, after an optional norm."""

    _settings = (*Layer._settings, "linears", "norm")
    _norm_address: int | None = None

    def __init__(self, linears: Iterable[Linear], *, norm: RMSNorm | None = None) -> None:
        parts = list(linears)
        if not parts:
            raise ValueError("expected at least one Linear, got none")
        widths = [linear.out_features for linear in parts]
        super().__init__(parts[0].in_features, widths, parts[0].device, parts[0].target)
        for i, linear in enumerate(parts):
            _check_size(f"linear {i}", "inputs", self.in_features, linear.in_features)
        if norm:
            check_tensor("norm.weight", norm.weight, FLOATS, [self.in_features])
        self.linears: Any = torch.nn.ModuleList(parts)
        self.norm = norm

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results = self._run(x)
        return results if isinstance(results, tuple) else (results,)

    def _emit(self, f: Function, x: Value) -> list[Value]:
        self._norm_address = self.norm.weight.data_ptr() if self.norm else None
        normed = self.norm.emit(f, x) if self.norm else x
        return [linear.emit(f, normed) for linear in self.linears]

    def _compose(self, *inputs: torch.Tensor) -> Any:
        normed = self.norm.compose(*inputs) if self.norm else inputs[0]
        return tuple(linear(normed) for linear in self.linears)

    def _needs_gradient(self, inputs: Sequence[torch.Tensor]) -> bool:
        return inputs[0].requires_grad or (self.norm is not None and self.norm.weight.requires_grad)

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        # A model's cast gives its parameters new memory, which the bound function does not read.
        if self.norm and self.norm.weight.data_ptr() != self._norm_address:
            self._changed()
        return super()._apply(fn, recurse)

    def _stored(self) -> Tensors:
        return {"norm_weight": self.norm.weight} if self.norm else {}

    def _restore(self, tensors: Tensors) -> None:
        self._stored()["norm_weight"].detach().copy_(tensors["norm_weight"])


class ResidualLinear(Layer):
    """Computes `linear(x) + residual`."""

    _settings = (*Layer._settings, "linear")

    def __init__(self, linear: Linear) -> None:
        super().__init__(linear.in_features, linear.widths, linear.device, linear.target)
        self.linear = linear

    def forward(self, x: torch.Tensor, residual: torch.Tensor) -> torch.Tensor:
        # The compiled function checks matrices, but cannot see the axes that became its rows.
        if x.dim() != 2 and x.shape[:-1] != residual.shape[:-1]:
            expected = [*x.shape[:-1], self.linear.out_features]
            raise ValueError(f"residual: expected shape {expected}, got {list(residual.shape)}")
        y: torch.Tensor = self._run(x, residual)
        return y

    def _emit(self, f: Function, x: Value) -> list[Value]:
        residual = f.argument("residual", Type((x.rows, self.linear.out_features), x.dtype))
        return [ir.add(f, self.linear.emit(f, x), residual)]

    def _compose(self, *inputs: torch.Tensor) -> Any:
        x, residual = inputs
        y = self.linear(x)
        check_tensor("residual", residual, FLOATS, y.shape)
        return y + residual


class GatedMLP(Layer):
    """Computes `down(activation(gate(h)) * up(h))`, where `h` is `x` after an optional norm.

    If `up` is None, its outputs are the second half of those of `gate`. With `residual`, `x`
    is added to the result.
    """

    _settings = (*Layer._settings, "gate_up", "down", "activation", "residual")

    def __init__(
        self,
        gate: Linear,
        up: Linear | None,
        down: Linear,
        *,
        activation: str = "silu",
        norm: RMSNorm | None = None,
        residual: bool = False,
    ) -> None:
        super().__init__(gate.in_features, down.widths, gate.device, gate.target)
        if activation not in ACTIVATIONS:
            raise ValueError(f"activation: expected {' or '.join(ACTIVATIONS)}, got {activation!r}")
        _check_size("gate", "outputs", down.in_features * (1 if up else 2), gate.out_features)
        if up:
            _check_size("up", "inputs", gate.in_features, up.in_features)
            _check_size("up", "outputs", down.in_features, up.out_features)
        if residual:
            _check_size("down", "outputs", gate.in_features, down.out_features)
        self.gate_up = Projections([gate, up] if up else [gate], norm=norm)
        self.down = down
        self.activation = activation
        self.residual = residual

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self._run(x)
        return y

    def _emit(self, f: Function, x: Value) -> list[Value]:
        outputs = self.gate_up._emit(f, x)
        gate, up = outputs if len(outputs) == 2 else ir.halves(f, outputs[0])
        y = self.down.emit(f, ir.gate(f, self.activation, gate, up, x.dtype))
        return [ir.add(f, y, x) if self.residual else y]

    def _compose(self, *inputs: torch.Tensor) -> Any:
        outputs = self.gate_up._compose(*inputs)
        gate, up = outputs if len(outputs) == 2 else outputs[0].chunk(2, -1)
        y = self.down(ACTIVATIONS[self.activation](gate) * up)
        return y + inputs[0] if self.residual else y

    def _needs_gradient(self, inputs: Sequence[torch.Tensor]) -> bool:
        return self.gate_up._needs_gradient(inputs)


def _check_size(name: str, what: str, expected: int, actual: int) -> None:
    if actual != expected:
        raise ValueError(f"{name}: expected {expected} {what}, got {actual}")
