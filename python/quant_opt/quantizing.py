"""The ops that make, read and rearrange codes and scales."""

import functools
from collections.abc import Sequence
from operator import index
from typing import Any

import torch

from . import ir
from .builder import Function, Type, Value, type_of
from .dispatch import load
from .library import constant, is_traced
from .rows import Rows, as_rows
from .scheme import Scheme
from .validation import FLOATS, check_input, check_matrix
from .weight import Format, Layout, Packing, QuantizedWeight

_BYTES = (torch.uint8, torch.int8)
_WORDS = (*_BYTES, torch.int16, torch.int32)
_SCALE_BYTES = (*_BYTES, torch.float8_e4m3fn, torch.float8_e8m0fnu)


def pack(
    codes: torch.Tensor,
    bits: int,
    *,
    axis: int = 1,
    order: Sequence[int] | None = None,
    dtype: torch.dtype = torch.int32,
) -> torch.Tensor:
    """A matrix of bytes as words of `dtype`, each `bits` bits of one stream along `axis`.

    With an `order`, lane i of each word holds that word's element `order[i]`. Unused bits are 0.
    """
    source = _packed_matrix("codes", codes, axis)
    function = load(_pack, codes.device, source, bits, axis, order and tuple(order), dtype)
    return _retyped(function(codes), dtype)


def _pack(
    f: Function, codes: Type, bits: int, axis: int, order: tuple[int, ...] | None, word: torch.dtype
) -> list[Value]:
    check_input(codes.dtype, _BYTES)
    packing = Packing(axis, order)
    return [ir.pack(f, f.argument("codes", codes), bits, packing, check_input(word, _WORDS))]


def unpack(
    words: torch.Tensor,
    bits: int,
    *,
    axis: int = 1,
    order: Sequence[int] | None = None,
    count: int | None = None,
) -> torch.Tensor:
    """The inverse of `pack`, as uint8. `count` codes lie along `axis`, by default all that fit."""
    source = _packed_matrix("words", words, axis)
    function = load(_unpack, words.device, source, bits, axis, order and tuple(order), count)
    return _retyped(function(words), torch.uint8)


def _unpack(
    f: Function, words: Type, bits: int, axis: int, order: tuple[int, ...] | None, count: int | None
) -> list[Value]:
    check_input(words.dtype, _WORDS)
    if count is None:
        # The verifier is the one to refuse a width of 0.
        count = 8 * words.dtype.itemsize * (words.shape[axis] or 0) // max(bits, 1)
    return [ir.unpack(f, f.argument("words", words), bits, Packing(axis, order), count)]


def quantize(
    x: torch.Tensor, scheme: Scheme, global_scale: torch.Tensor | None = None
) -> QuantizedWeight:
    """`x` as a [rows, K] tensor in `scheme`, which as a `Linear`'s weight has K inputs.

    NVFP4's global scale, one float32, is computed from all of `x` unless it is given. A scheme
    whose blocks span rows compiles for each row count.
    """
    matrix, rows = as_rows(x)
    if scheme.format.block[0] != 1:
        rows = rows._replace(height=index(matrix.shape[0]))
    given = () if global_scale is None else (global_scale,)
    scale = None if global_scale is None else type_of(global_scale)
    fmt, names = (_results if is_traced() else _known_results)(rows, scheme)
    results = load(_quantize, x.device, rows, scheme, scale)(matrix, *given)
    tensors: dict[str, Any] = dict(zip(names, results + given, strict=True))
    return QuantizedWeight(fmt, (matrix.shape[0], rows.width), **tensors, transposed=True)


@constant
def _results(rows: Rows, scheme: Scheme) -> tuple[Format, list[str]]:
    """The format and the names of what `quantize` makes."""
    layout = scheme.layout(rows.height, rows.width)
    return layout.format, [name for name, _ in layout.operands]


_known_results = functools.cache(_results)


def _quantize(f: Function, rows: Rows, scheme: Scheme, scale: Type | None) -> list[Value]:
    x = rows.emit(f, "x")
    if scale and not scheme.has_global_scale:
        raise ValueError("global_scale: expected none, as the scheme has none")
    given = scale and f.argument("global_scale", scale)
    return [value for value in ir.quantize(f, x, scheme, given).values() if value != given]


def dequantize(weight: QuantizedWeight, dtype: torch.dtype | None = None) -> torch.Tensor:
    """The values, in `weight.shape`. The default type is the scales', or bfloat16 for 8 bits."""
    dtype = dtype or (weight.scales.dtype if weight.scales.dtype in FLOATS else torch.bfloat16)
    function = load(_dequantize, weight.codes.device, weight.row_layout, dtype)
    values: torch.Tensor = function(*weight.operands.values())
    return values


def _dequantize(f: Function, layout: Layout, dtype: torch.dtype) -> list[Value]:
    return [emit_values(f, layout, dtype)]


def emit_values(f: Function, layout: Layout, dtype: torch.dtype) -> Value:
    """Adds a quantized tensor's operands as arguments, and returns its values."""
    operands = {name: f.argument(name, type) for name, type in layout.operands}
    return ir.dequantize(f, layout, operands, check_input(dtype))


def swizzle_scales(scales: torch.Tensor) -> torch.Tensor:
    """8-bit scales [M, C] in the 128x4 tiles that block-scaled matmuls of other libraries take.

    The result is [ceil(M / 128), ceil(C / 4), 512], padded with zeros.
    """
    matrix, rows = as_rows(scales)
    return _retyped(load(_swizzle_scales, scales.device, rows)(matrix), scales.dtype)


def _swizzle_scales(f: Function, rows: Rows) -> list[Value]:
    return [ir.swizzle_tiles(f, rows.emit(f, "scales", _SCALE_BYTES))]


def _packed_matrix(name: str, tensor: torch.Tensor, axis: int) -> Type:
    """The tensor's type, with the rows left open unless the packing runs along them."""
    check_matrix(name, tensor)
    if axis not in (0, 1):
        raise ValueError(f"axis: expected 0 or 1, got {axis}")
    return type_of(tensor, open_rows=axis == 1)


def _retyped(result: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Functions return bytes as int8."""
    return result if result.dtype == dtype else result.view(dtype)
