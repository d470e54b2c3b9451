"""The parts of a decoder layer, each made of `Linear`s and compiled as one function.

Each starts on the device, and takes the target, of its first `Linear`. It repacks the weights
for itself, so a `Linear` that is never called on its own takes no GPU memory.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import torch

from . import ir
from .builder import Function, Type, Value
from .layer import Layer
from .linear import Linear
from .validation import FLOATS, check_tensor

ACTIVATIONS = ("silu", "gelu", "gelu_tanh")


@dataclass(frozen=True, eq=False)
class RMSNorm:
    """`x * rsqrt(mean(x**2) + epsilon) * weight` along each row, in f32 and rounded once."""

    weight: torch.Tensor
    epsilon: float = 1e-5

    def emit(self, f: Function, x: Value) -> Value:
        return ir.rms_norm(f, x, f.hold("norm_weight", self.weight), self.epsilon)


class Projections(Layer):
    """Several layers on one input, such as q, k and v, after an optional norm."""

    def __init__(self, linears: Iterable[Linear], *, norm: RMSNorm | None = None) -> None:
        parts = list(linears)
        if not parts:
            raise ValueError("expected at least one Linear, got none")
        super().__init__(parts[0].in_features, parts[0].device, parts[0].target)
        for i, linear in enumerate(parts):
            _check_size(f"linear {i}", "inputs", self.in_features, linear.in_features)
        if norm:
            check_tensor("norm.weight", norm.weight, FLOATS, [self.in_features])
        self.linears = parts
        self.norm = norm

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results = self._run(x)
        return results if isinstance(results, tuple) else (results,)

    def _emit(self, f: Function, x: Value) -> list[Value]:
        normed = self.norm.emit(f, x) if self.norm else x
        return [linear.emit(f, normed) for linear in self.linears]


class ResidualLinear(Layer):
    """Computes `linear(x) + residual`."""

    def __init__(self, linear: Linear) -> None:
        super().__init__(linear.in_features, linear.device, linear.target)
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


class GatedMLP(Layer):
    """Computes `down(activation(gate(h)) * up(h))`, where `h` is `x` after an optional norm.

    If `up` is None, its outputs are the second half of those of `gate`. With `residual`, `x`
    is added to the result.
    """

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
        super().__init__(gate.in_features, gate.device, gate.target)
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


def _check_size(name: str, what: str, expected: int, actual: int) -> None:
    if actual != expected:
        raise ValueError(f"{name}: expected {expected} {what}, got {actual}")
