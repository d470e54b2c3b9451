"""The compiler's ops as functions on tensors, each one compiled function for any row count.

An op compiles at its first call with each device, type, width and stride, so make that call
before capturing a CUDA graph. Where an input is [..., K], all other axes count as rows, and a
slice of a wider tensor's columns is read where it lies. Arithmetic is in f32, rounded once.
A result goes to `out` if that is given, with a copy only if it is strided or overlaps an input.
"""

import functools
import math
from collections.abc import Callable, Sequence
from operator import index
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.compiler import is_dynamo_compiling

from . import ir
from .builder import Function, Type, Value, type_of
from .dispatch import bind_held, build, load
from .floats import check_fp4
from .library import constant
from .rotations import GivensRotation
from .rows import Rows, as_rows, heads_as_rows
from .scheme import Scheme
from .validation import FLOATS, check_input
from .weight import Format, Layout, Packing, QuantizedWeight

__all__ = [
    "block_scaled_matmul",
    "dequantize",
    "fused_gate_sigmoid_mul_add",
    "fused_swiglu_fp8_ue8m0",
    "gelu_and_mul",
    "gelu_tanh_and_mul",
    "matmul",
    "pack",
    "quantize",
    "rms_norm",
    "rotate_givens",
    "rotate_hadamard",
    "sigmoid_mul",
    "silu_and_mul",
    "swizzle_scales",
    "unpack",
]

_BYTES = (torch.uint8, torch.int8)
_WORDS = (*_BYTES, torch.int16, torch.int32)
_SCALE_BYTES = (*_BYTES, torch.float8_e4m3fn, torch.float8_e8m0fnu)
_GATES = (*FLOATS, torch.float8_e4m3fn)
_UE8M0 = Scheme.fp8((1, 128), torch.float8_e8m0fnu)._replace(round_scales_up=True, min_scale=1e-10)

_bound_rotations: WeakKeyDictionary[
    GivensRotation, dict[tuple[torch.device, Rows], Callable[..., Any]]
] = WeakKeyDictionary()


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
    fmt, names = (_results if is_dynamo_compiling() else _known_results)(rows, scheme)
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
    operands = {name: f.argument(name, type) for name, type in layout.operands}
    return [ir.dequantize(f, layout, operands, check_input(dtype))]


def swizzle_scales(scales: torch.Tensor) -> torch.Tensor:
    """8-bit scales [M, C] in the 128x4 tiles that block-scaled matmuls of other libraries take.

    The result is [ceil(M / 128), ceil(C / 4), 512], padded with zeros.
    """
    matrix, rows = as_rows(scales)
    return _retyped(load(_swizzle_scales, scales.device, rows)(matrix), scales.dtype)


def _swizzle_scales(f: Function, rows: Rows) -> list[Value]:
    return [ir.swizzle_tiles(f, rows.emit(f, "scales", _SCALE_BYTES))]


def matmul(x: torch.Tensor, weight: torch.Tensor, *, transposed: bool = True) -> torch.Tensor:
    """`x @ weight.T` for a dense weight, or `x @ weight`. A GPU repacks it on each call."""
    _check_matrix("weight", weight)
    matrix, rows = as_rows(x)
    function = load(_matmul, x.device, rows, type_of(weight), transposed)
    return _map_rows(function, x, weight.shape[0 if transposed else 1], None, matrix, weight)


def _matmul(f: Function, rows: Rows, weight: Type, transposed: bool) -> list[Value]:
    return [ir.matmul(f, rows.emit(f, "x"), f.argument("weight", weight), transposed=transposed)]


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
    return [ir.matmul(f, *_dequantize(f, a, dtype), *_dequantize(f, b, dtype), transposed=True)]


def rotate_givens(
    x: torch.Tensor, rotation: GivensRotation, out: torch.Tensor | None = None
) -> torch.Tensor:
    """Rotates `x` [..., K]. The rotation's tensors are prepared at its first use on a device.

    Under `torch.compile` they are prepared by each call.
    """
    matrix, rows = as_rows(x)
    if is_dynamo_compiling():
        tables = [t.to(x.device) for t in (rotation.pairs, rotation.angles, rotation.scales)]
        unbound = load(_rotate_by, x.device, rows, rotation.group_size, *map(type_of, tables))
        return _map_rows(unbound, x, rows.width, out, matrix, *tables)
    bound, key = _bound_rotations.setdefault(rotation, {}), (x.device, rows)
    if (function := bound.get(key)) is None:
        compiled, f = build(_rotate_givens, rows, rotation)
        function = bound[key] = bind_held(compiled, f.held, x.device)
    return _map_rows(function, x, rows.width, out, matrix)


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
    return _map_rows(load(_rotate_hadamard, x.device, rows, block), x, rows.width, out, matrix)


def _rotate_hadamard(f: Function, rows: Rows, block: int | None) -> list[Value]:
    return [ir.rotate_hadamard(f, rows.emit(f, "x"), block)]


def rms_norm(
    x: torch.Tensor, weight: torch.Tensor, epsilon: float = 1e-5, out: torch.Tensor | None = None
) -> torch.Tensor:
    """`x * rsqrt(mean(x**2) + epsilon) * weight` for `x` [..., K] and `weight` [K]."""
    matrix, rows = as_rows(x)
    function = load(_rms_norm, x.device, rows, weight.dtype, epsilon)
    return _map_rows(function, x, rows.width, out, matrix, weight)


def _rms_norm(f: Function, rows: Rows, weight: torch.dtype, epsilon: float) -> list[Value]:
    return [ir.rms_norm(f, rows.emit(f, "x"), _vector(f, "weight", rows.width, weight), epsilon)]


def silu_and_mul(x: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
    """SwiGLU: `silu(x[..., :D]) * x[..., D:]` for `x` [..., 2D], in the type of `out` or `x`."""
    return _activate("silu", x, out)


def gelu_and_mul(x: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
    """GeGLU: as `silu_and_mul`, with the exact GELU."""
    return _activate("gelu", x, out)


def gelu_tanh_and_mul(x: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
    """GeGLU: as `silu_and_mul`, with GELU's approximation by tanh."""
    return _activate("gelu_tanh", x, out)


def _activate(activation: str, x: torch.Tensor, out: torch.Tensor | None) -> torch.Tensor:
    matrix, rows = as_rows(x)
    function = load(_gated, x.device, rows, activation, (x if out is None else out).dtype)
    return _map_rows(function, x, rows.width // 2, out, matrix)


def _gated(
    f: Function, rows: Rows, activation: str, dtype: torch.dtype, limit: float | None = None
) -> list[Value]:
    if rows.width % 2:
        raise ValueError(f"expected a last axis of even size, got {rows.width}")
    gate, up = ir.halves(f, rows.emit(f, "x", _GATES))
    return [ir.gate(f, activation, gate, up, check_input(dtype), limit)]


def fused_swiglu_fp8_ue8m0(
    gate_up: torch.Tensor, swiglu_limit: float | None = 0.0
) -> tuple[torch.Tensor, torch.Tensor]:
    """SwiGLU of `gate_up` [M, 2N] as float8_e4m3fn [M, N], and a power of two for each 128.

    A positive limit caps the gate, and clamps the other half on both sides. The scales are int32
    [M, ceil(N / 512)] with strides (1, 4 * ceil(M / 4)): the exponent of group j, plus 127, is
    byte j % 4 of column j // 4. Padding is 0.
    """
    _check_matrix("gate_up", gate_up)
    matrix, rows = as_rows(gate_up)
    codes, scales = load(_swiglu_fp8, gate_up.device, rows, swiglu_limit)(matrix)
    columns, tiles, _ = scales.shape
    return codes, scales.view(torch.int32).as_strided((matrix.shape[0], columns), (1, 4 * tiles))


def _swiglu_fp8(f: Function, rows: Rows, limit: float | None) -> list[Value]:
    if rows.width % (step := 2 * _UE8M0.format.block[1]):
        raise ValueError(f"gate_up: expected a multiple of {step} columns, got {rows.width}")
    (gated,) = _gated(
        f, rows, "silu", torch.float32, limit if 0 < (limit or 0) < math.inf else None
    )
    codes, scales = ir.quantize(f, gated, _UE8M0, None).values()
    return [codes, ir.swizzle_columns(f, scales)]


def sigmoid_mul(x: torch.Tensor, gate: torch.Tensor) -> torch.Tensor:
    """`x *= sigmoid(gate)` for `x` [M, K], in place. Returns `x`.

    `gate` is [M, K] or [M, heads, K / heads], such as a chunk of [M, heads, 2K / heads].
    """
    _check_matrix("x", x)
    if gate.dim() not in (2, 3):
        raise ValueError(f"gate: expected 2 or 3 axes, got shape {list(gate.shape)}")
    matrix, rows = heads_as_rows(gate) if gate.dim() == 3 else as_rows(gate)
    load(_sigmoid_mul, x.device, x.dtype, index(x.shape[1]), rows)(x, matrix, out=x, in_place=0)
    return x


def _sigmoid_mul(f: Function, dtype: torch.dtype, width: int, gate: Rows) -> list[Value]:
    if gate.width != width:
        raise ValueError(f"gate: expected {width} elements in each row, got {gate.width}")
    x = Rows(dtype, width).emit(f, "x")
    return [ir.gate(f, "sigmoid", gate.emit(f, "gate", _GATES), x, dtype)]


def fused_gate_sigmoid_mul_add(
    hidden_states: torch.Tensor,
    gate_weight: torch.Tensor,
    shared_output: torch.Tensor,
    final_hidden_states: torch.Tensor,
) -> torch.Tensor:
    """`final_hidden_states += sigmoid(hidden_states @ gate_weight) * shared_output`, in place.

    `gate_weight` is [K], and the others are [M, K]. Returns `final_hidden_states`.
    """
    _check_matrix("hidden_states", hidden_states)
    tensors = hidden_states, gate_weight, shared_output, final_hidden_states
    dtypes = hidden_states.dtype, gate_weight.dtype, shared_output.dtype, final_hidden_states.dtype
    function = load(_gate_and_add, hidden_states.device, index(hidden_states.shape[1]), dtypes)
    function(*tensors, out=final_hidden_states, in_place=3)
    return final_hidden_states


def _gate_and_add(f: Function, width: int, dtypes: tuple[torch.dtype, ...]) -> list[Value]:
    hidden = Rows(dtypes[0], width).emit(f, "hidden")
    weight = _vector(f, "weight", width, dtypes[1])
    shared = Rows(dtypes[2], width).emit(f, "shared")
    final = Rows(dtypes[3], width).emit(f, "final")
    gated = ir.gate(f, "sigmoid", ir.dot(f, hidden, weight), shared, torch.float32)
    return [ir.add(f, final, gated)]


def _vector(f: Function, name: str, width: int, dtype: torch.dtype) -> Value:
    return f.argument(name, Type((width,), check_input(dtype)))


def _check_matrix(name: str, tensor: torch.Tensor) -> None:
    if tensor.dim() != 2:
        raise ValueError(f"{name}: expected 2 axes, got shape {list(tensor.shape)}")


def _packed_matrix(name: str, tensor: torch.Tensor, axis: int) -> Type:
    """The tensor's type, with the rows left open unless the packing runs along them."""
    _check_matrix(name, tensor)
    if axis not in (0, 1):
        raise ValueError(f"axis: expected 0 or 1, got {axis}")
    return type_of(tensor, open_rows=axis == 1)


def _retyped(result: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Functions return bytes as int8."""
    return result if result.dtype == dtype else result.view(dtype)


def _map_rows(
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
