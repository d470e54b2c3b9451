"""The ops that multiply two tensors of one call."""

import torch

from . import ir
from .builder import Function, Type, Value, type_of
from .dispatch import load
from .floats import check_fp4
from .quantizing import emit_values
from .rows import Rows, as_rows, map_rows
from .validation import check_matrix
from .weight import Layout, QuantizedWeight


def matmul(x: torch.Tensor, weight: torch.Tensor, *, transposed: bool = True) -> torch.Tensor:
    """`x @ weight.T` for a dense weight, or `x @ weight`. A GPU repacks it on each call."""
    check_matrix("weight", weight)
    matrix, rows = as_rows(x)
    function = load(_matmul, x.device, rows, type_of(weight), transposed)
    return map_rows(function, x, weight.shape[0 if transposed else 1], None, matrix, weight)


def _matmul(f: Function, rows: Rows, weight: Type, transposed: bool) -> list[Value]:
    return [ir.matmul(f, rows.emit(f, "x"), f.argument("weight", weight), transposed=transposed)]


def matmul_backward(gradient: torch.Tensor, weight: QuantizedWeight) -> torch.Tensor:
    """[rows, out] times the weight as [out, in]. A GPU decodes it for the length of the call."""
    matrix, rows = as_rows(gradient)
    function = load(_matmul_backward, gradient.device, rows, weight.layout, weight.transposed)
    result: torch.Tensor = function(matrix, *weight.operands.values())
    return result


def _matmul_backward(f: Function, rows: Rows, weight: Layout, transposed: bool) -> list[Value]:
    gradient = rows.emit(f, "gradient")
    return [ir.matmul(f, gradient, emit_values(f, weight, rows.dtype), transposed=not transposed)]


def block_scaled_matmul(
    a: QuantizedWeight, b: QuantizedWeight, dtype: torch.dtype = torch.bfloat16
) -> torch.Tensor:
    """`a @ b.T` for `a` [M, K] and `b` [N, K] in NVFP4 or MXFP4, with both global scales.

    A GPU repacks `b` on each call; a `Linear` with `activations` does so once.
    """
    function = load(_block_scaled_matmul, a.codes.device, a.row_layout, b.layout, dtype)
    y: torch.Tensor = function(*a.operands.values(), *b.operands.values())
    return y


def _block_scaled_matmul(f: Function, a: Layout, b: Layout, dtype: torch.dtype) -> list[Value]:
    check_fp4("a", a.format)
    check_fp4("b", b.format)
    if a.shape[1] != b.shape[1]:
        raise ValueError(f"b: expected {a.shape[1]} columns as in a, got {b.shape[1]}")
    return [ir.matmul(f, emit_values(f, a, dtype), emit_values(f, b, dtype), transposed=True)]
