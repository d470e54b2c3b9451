"""The text of each op. Every function appends to `f`, and returns the results.

Those of `quant_ext` are written here, and those made of upstream's ops in `linalg`.
"""

from collections.abc import Sequence

import torch

from .builder import Function, Type, Value, element_type, literal, names, typed, types
from .linalg import add, dot, empty, extract, flatten, halves, quantize_with, whole_scale
from .scheme import Scheme
from .weight import Layout, Packing, ceil_div

__all__ = [
    "add",
    "dequantize",
    "dot",
    "extract",
    "flatten",
    "gate",
    "halves",
    "matmul",
    "pack",
    "quantize",
    "quantize_with",
    "rms_norm",
    "rotate_givens",
    "rotate_hadamard",
    "swizzle_columns",
    "swizzle_tiles",
    "unpack",
    "whole_scale",
]

Operands = dict[str, Value]
"""The operands of `quant_ext.dequantize`, in order and named as in `QuantizedWeight`."""


def pack(f: Function, codes: Value, bits: int, packing: Packing, word: torch.dtype) -> Value:
    result = packing.words(codes.type.shape, bits, word)
    op = f"quant_ext.pack {codes} bits {bits} packing {_packing(packing)}"
    return f.emit("words", f"{op} : {codes.type} -> {result}", result)


def unpack(f: Function, words: Value, bits: int, packing: Packing, count: int) -> Value:
    shape = (words.rows, count) if packing.axis else (count, words.width)
    result = Type(shape, torch.uint8)
    op = f"quant_ext.unpack {words} bits {bits} packing {_packing(packing)}"
    return f.emit("codes", f"{op} : {words.type} -> {result}", result)


def quantize(f: Function, x: Value, scheme: Scheme, global_scale: Value | None) -> Operands:
    """If the scheme has a global scale and none is given, it is computed from `x`."""
    layout = scheme.layout(x.rows, x.width)
    results = dict(layout.operands)
    if (scalar := results.pop("global_scale", None)) and global_scale is None:
        op = f"quant_ext.global_scale {x} {_format(f, layout)} : {x.type} -> {scalar}"
        global_scale = f.emit("global_scale", op, scalar)
    op = _join(
        f"quant_ext.quantize {x}",
        _clause("global", global_scale),
        _format(f, layout),
        scheme.ties_toward_zero and "ties toward_zero",
        scheme.round_scales_up and "round_scales_up",
        scheme.min_scale and f"min_scale {literal(scheme.min_scale)}",
        f": {x.type} -> {', '.join(map(str, results.values()))}",
    )
    return f.emit_many(op, results) | ({"global_scale": global_scale} if global_scale else {})


def dequantize(f: Function, layout: Layout, operands: Operands, dtype: torch.dtype) -> Value:
    result = Type(layout.shape, dtype)
    blocks = [operands[name] for name in ("codes", "scales", "zeros") if name in operands]
    op = _join(
        f"quant_ext.dequantize {names(*blocks)}",
        _clause("groups", operands.get("groups")),
        _clause("global", operands.get("global_scale")),
        _format(f, layout),
        f": {types(*blocks)} -> {result}",
    )
    return f.emit("values", op, result)


def swizzle_tiles(f: Function, scales: Value) -> Value:
    shape = scales.rows and ceil_div(scales.rows, 128), ceil_div(scales.width, 4), 512
    return _swizzle(f, "tiles", scales, Type(shape, scales.dtype, 128))


def swizzle_columns(f: Function, scales: Value) -> Value:
    shape = ceil_div(scales.width, 4), scales.rows and ceil_div(scales.rows, 4), 16
    return _swizzle(f, "columns", scales, Type(shape, scales.dtype, 4))


def matmul(
    f: Function,
    x: Value,
    weight: Value,
    *,
    transposed: bool,
    bias: Value | None = None,
    schedule: str | None = None,
) -> Value:
    init = empty(f, Type((x.rows, weight.type.shape[0 if transposed else 1]), x.dtype))
    op = _join(
        "quant_ext.matmul",
        transposed and "transposed",
        schedule and f"{{schedule = {schedule}}}",
        f"ins({typed(x, weight)})",
        _clause("bias", bias),
        f"outs({typed(init)}) -> {init.type}",
    )
    return f.emit("y", op, init.type)


def rotate_givens(f: Function, x: Value, tables: Sequence[Value], group_size: int) -> Value:
    """`tables` are the pairs, the angles and the scales."""
    op = f"quant_ext.rotate_givens {names(x, *tables)} group {group_size} : {types(x, *tables)}"
    return f.emit("rotated", op, x.type)


def rotate_hadamard(f: Function, x: Value, block: int | None) -> Value:
    size = x.width if block is None else block
    return f.emit("rotated", f"quant_ext.rotate_hadamard {x} block {size} : {x.type}", x.type)


def rms_norm(f: Function, x: Value, weight: Value, epsilon: float) -> Value:
    if epsilon < 0:
        raise ValueError(f"epsilon: expected 0 or more, got {epsilon}")
    op = f"quant_ext.rms_norm {x}, {weight} epsilon {literal(epsilon)} : {types(x, weight)}"
    return f.emit("normed", op, x.type)


def gate(
    f: Function,
    activation: str,
    gate: Value,
    value: Value,
    dtype: torch.dtype,
    limit: float | None = None,
) -> Value:
    result = Type(value.type.shape, dtype)
    op = _join(
        f"quant_ext.gate {activation} {gate}, {value}",
        limit and f"limit {literal(limit)}",
        f": {types(gate, value)} -> {result}",
    )
    return f.emit("gated", op, result)


def _swizzle(f: Function, kind: str, scales: Value, result: Type) -> Value:
    op = f"quant_ext.swizzle_scales {kind} {scales} : {scales.type} -> {result}"
    return f.emit("swizzled", op, result)


def _format(f: Function, layout: Layout) -> str:
    return f"format({f.alias('format', _format_attribute(layout))})"


def _format_attribute(layout: Layout) -> str:
    fmt, operands = layout.format, dict(layout.operands)
    fields = [
        f"code = {fmt.code}",
        f"packing = {_packing(fmt.packing)}",
        f"block = {list(fmt.block)}",
        f"scale = {element_type(operands['scales'].dtype)}",
    ]
    if fmt.zero_packing:
        fields.append(f"zero_packing = {_packing(fmt.zero_packing)}")
    if fmt.zero_offset:
        fields.append(f"zero_offset = {fmt.zero_offset}")
    if "zeros" in operands and not fmt.zero_packing:
        fields.append(f"zero = {element_type(operands['zeros'].dtype)}")
    if "groups" in operands:
        fields.append(f"groups = {'uneven' if fmt.uneven else 'even'}")
    if "global_scale" in operands:
        fields.append(f"global = {'divide' if fmt.divides else 'multiply'}")
    return f"#quant_ext.format<{', '.join(fields)}>"


def _packing(packing: Packing) -> str:
    order = f", order = {list(packing.order)}" if packing.order else ""
    return f"<axis = {packing.axis}{order}>"


def _clause(keyword: str, value: Value | None) -> str:
    return f"{keyword}({typed(value)})" if value else ""


def _join(*parts: object) -> str:
    return " ".join(str(part) for part in parts if part)
