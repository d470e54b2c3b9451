"""Passes tensors to functions as matrices, and strided ones without a copy where that can be."""

from collections.abc import Callable
from operator import index
from typing import NamedTuple

import torch

from . import ir
from .builder import Function, Type, Value
from .library import is_traced
from .validation import FLOATS, check_input

# Each stride and start compiles a function of its own. Beyond this many widths, a stride is
# more likely to follow a sequence's length than a model's sizes.
_MAX_STRIDE = 16


class Rows(NamedTuple):
    """Where the `width` columns of a matrix lie in the rows of a contiguous argument."""

    dtype: torch.dtype
    width: int
    stride: int = 0
    """The length of the argument's rows, if they are longer."""
    start: int = 0
    run: int = 0
    """If the columns are not all adjacent, runs of this many start `step` apart."""
    step: int = 0
    height: int | None = None
    """The number of rows, if the function is to take no other."""

    def emit(self, f: Function, name: str, among: tuple[torch.dtype, ...] = FLOATS) -> Value:
        """Adds the argument, whose type must be `among` these, and returns the matrix."""
        dtype = check_input(self.dtype, among)
        if not self.stride:
            return f.argument(name, Type((self.height, self.width), dtype))
        if not self.run:
            parent = f.argument(name, Type((self.height, self.stride), dtype))
            return ir.extract(f, parent, [self.start], [self.width])
        parent = f.argument(name, Type((self.height, self.stride // self.step, self.step), dtype))
        sizes = self.width // self.run, self.run
        return ir.flatten(
            f, ir.extract(f, parent, divmod(self.start, self.step), sizes), self.width
        )


def as_rows(x: torch.Tensor) -> tuple[torch.Tensor, Rows]:
    """The argument for `x`, whose last axis gives the columns and the others the rows."""
    if x.dim() == 0:
        raise ValueError("expected a tensor with at least one axis, got a scalar")
    if x.shape[-1] == 0:
        raise ValueError(f"expected at least one column, got shape {list(x.shape)}")
    if x.dim() != 2:
        x = x.reshape(-1, x.shape[-1])
    rows, width = x.shape
    if is_traced():
        # It chooses the strides later, and would leave the width open unless asked for its value.
        return x, Rows(x.dtype, index(width))
    if not x.is_contiguous() and x.stride(1) == 1:
        stride = x.stride(0)
        if (start := _find_start(x, width, width)) is not None:
            parent = x.as_strided((rows, stride), (stride, 1), x.storage_offset() - start)
            return parent, Rows(x.dtype, width, stride, start)
    return x, Rows(x.dtype, width)


def heads_as_rows(x: torch.Tensor) -> tuple[torch.Tensor, Rows]:
    """The argument for [rows, heads, size], whose last two axes give the columns."""
    (rows, heads, run), (stride, step, unit) = x.shape, x.stride()
    width = heads * run
    if not is_traced() and unit == 1 and heads > 1 and step > run and stride % step == 0:
        start = _find_start(x, width, step * (heads - 1) + run)
        if start is not None and start % step + run <= step:
            shape = rows, stride // step, step
            parent = x.as_strided(shape, (stride, step, 1), x.storage_offset() - start)
            return parent, Rows(x.dtype, width, stride, start, run, step)
    return as_rows(x.reshape(rows, width))


def map_rows(
    function: Callable[..., torch.Tensor],
    x: torch.Tensor,
    width: int,
    out: torch.Tensor | None,
    *arguments: torch.Tensor,
) -> torch.Tensor:
    """Calls a function that returns `width` columns, and gives them the leading axes of `x`."""
    if x.dim() == 2:
        return function(*arguments, out=out)
    shape = (*x.shape[:-1], width)
    if out is None:
        return function(*arguments).view(shape)
    if out.shape != shape:
        raise ValueError(f"out: expected shape {list(shape)}, got {list(out.shape)}")
    matrix = out.reshape(-1, width)
    function(*arguments, out=matrix)
    return out if matrix.data_ptr() == out.data_ptr() else out.copy_(matrix.view(shape))


def _find_start(x: torch.Tensor, width: int, span: int) -> int | None:
    """Where the `span` elements of each row start in a whole stride, if the storage has those."""
    stride, offset = x.stride(0), int(x.storage_offset())
    if not 0 < stride <= _MAX_STRIDE * width:
        return None
    start = offset % stride
    end = (offset - start + x.shape[0] * stride) * x.element_size()
    return start if start + span <= stride and end <= x.untyped_storage().nbytes() else None
