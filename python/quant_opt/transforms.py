"""The ops that mix the elements of each row: rotations and norms."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import torch

from . import ir
from .builder import Function, Type, Value, type_of
from .dispatch import bind_held, build, load
from .library import is_traced
from .rotations import GivensRotation
from .rows import Rows, as_rows, map_rows
from .validation import check_input

_bound_rotations: WeakKeyDictionary[
    GivensRotation, dict[tuple[torch.device, Rows], Callable[..., Any]]
] = WeakKeyDictionary()


def rotate_givens(
    x: torch.Tensor, rotation: GivensRotation, out: torch.Tensor | None = None
) -> torch.Tensor:
    """Rotates `x` [..., K]. The rotation's tensors are prepared at its first use on a device.

    Under `torch.compile` they are prepared by each call.
    """
    matrix, rows = as_rows(x)
    if is_traced():
        tables = [t.to(x.device) for t in (rotation.pairs, rotation.angles, rotation.scales)]
        unbound = load(_rotate_by, x.device, rows, rotation.group_size, *map(type_of, tables))
        return map_rows(unbound, x, rows.width, out, matrix, *tables)
    bound, key = _bound_rotations.setdefault(rotation, {}), (x.device, rows)
    if (function := bound.get(key)) is None:
        compiled, f = build(_rotate_givens, rows, rotation)
        function = bound[key] = bind_held(compiled, f.held, x.device)
    return map_rows(function, x, rows.width, out, matrix)


def _rotate_givens(f: Function, rows: Rows, rotation: GivensRotation) -> list[Value]:
    rotation.check(rows.width)
    return [rotation.emit(f, rows.emit(f, "x"))]


def _rotate_by(f: Function, rows: Rows, group_size: int, *tables: Type) -> list[Value]:
    x = rows.emit(f, "x")
    return [ir.rotate_givens(f, x, [f.argument("table", each) for each in tables], group_size)]


def rotate_hadamard(
    x: torch.Tensor, block: int | None = None, out: torch.Tensor | None = None
) -> torch.Tensor:
    """Applies `HadamardRotation(block)` to `x` [..., K]."""
    matrix, rows = as_rows(x)
    return map_rows(load(_rotate_hadamard, x.device, rows, block), x, rows.width, out, matrix)


def _rotate_hadamard(f: Function, rows: Rows, block: int | None) -> list[Value]:
    return [ir.rotate_hadamard(f, rows.emit(f, "x"), block)]


def rms_norm(
    x: torch.Tensor, weight: torch.Tensor, epsilon: float = 1e-5, out: torch.Tensor | None = None
) -> torch.Tensor:
    """`x * rsqrt(mean(x**2) + epsilon) * weight` for `x` [..., K] and `weight` [K]."""
    matrix, rows = as_rows(x)
    function = load(_rms_norm, x.device, rows, weight.dtype, epsilon)
    return map_rows(function, x, rows.width, out, matrix, weight)


def _rms_norm(f: Function, rows: Rows, weight: torch.dtype, epsilon: float) -> list[Value]:
    x, type = rows.emit(f, "x"), Type((rows.width,), check_input(weight))
    return [ir.rms_norm(f, x, f.argument("weight", type), epsilon)]
