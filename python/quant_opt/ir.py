"""The text of each op. Every function here appends to `f`, and returns the results."""

import math
from collections.abc import Sequence

import torch

from .builder import Function, Type, Value, element_type, names, typed, types
from .scheme import Scheme
from .weight import Layout, Packing, ceil_div

Operands = dict[str, Value]
"""The operands of `quant_ext.dequantize`, in order and named as in `QuantizedWeight`."""

_E4M3_MAX = torch.finfo(torch.float8_e4m3fn).max
_SCALAR = Type((), torch.float32)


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
        scheme.min_scale and f"min_scale {_float(scheme.min_scale)}",
        f": {x.type} -> {', '.join(map(str, results.values()))}",
    )
    return f.emit_many(op, results) | ({"global_scale": global_scale} if global_scale else {})


def whole_scale(f: Function, x: Value, scheme: Scheme) -> Value:
    """The scale that `quantize` would give all of `x` as one block of 8-bit codes, but never 0."""
    body = [
        _widen("x", x),
        "%magnitude = math.absf %x32 : f32",
        "%result = arith.maximumf %out, %magnitude : f32",
    ]
    amax = _generic(f, "amax", [(x, "m, k")], _zeros(f, _SCALAR), body, "")
    largest = _constant(f, _E4M3_MAX if scheme.format.floating else 127.5)
    least = _constant(f, torch.finfo(torch.float32).tiny)
    body = [
        f"%scale32 = arith.divf %x_in, {largest} : f32",
        f"%result = arith.maximumf %scale32, {least} : f32",
    ]
    return _generic(f, "input_scale", [(amax, "")], _empty(f, _SCALAR), body, "")


def quantize_with(f: Function, x: Value, scheme: Scheme, scale: Value) -> Operands:
    """`x` over one given `scale`, as saturated codes of 8 bits with that scale for each row."""
    fmt, results = scheme.format, dict(scheme.layout(x.rows, x.width).operands)
    body = [_widen("x", x), "%steps = arith.divf %x32, %y_in : f32"]
    if fmt.floating:
        value, low, high, narrow = "%steps", -_E4M3_MAX, _E4M3_MAX, "truncf"
    else:
        value, low, high, narrow = "%biased", 0, 255, "fptoui"
        body.append("%whole = math.roundeven %steps : f32")
        body.append(f"%biased = arith.addf %whole, {_constant(f, fmt.zero_offset)} : f32")
    # An integer has no NaN to pass on, and converting one would be undefined.
    raise_to = "maximumf" if fmt.floating else "maxnumf"
    body += [
        f"%raised = arith.{raise_to} {value}, {_constant(f, low)} : f32",
        f"%clamped = arith.minimumf %raised, {_constant(f, high)} : f32",
        f"%result = arith.{narrow} %clamped : f32 to {element_type(scheme.word)}",
    ]
    codes = _generic(f, "codes", [(x, "m, n"), (scale, "")], _empty(f, results["codes"]), body)
    copy = [_cast("%result", "%x_in", scale.dtype, scheme.scale)]
    scales = _generic(f, "scales", [(scale, "")], _empty(f, results["scales"]), copy)
    return {"codes": codes, "scales": scales}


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
    init = _empty(f, Type((x.rows, weight.type.shape[0 if transposed else 1]), x.dtype))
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
    op = f"quant_ext.rms_norm {x}, {weight} epsilon {_float(epsilon)} : {types(x, weight)}"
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
        limit and f"limit {_float(limit)}",
        f": {types(gate, value)} -> {result}",
    )
    return f.emit("gated", op, result)


def add(f: Function, x: Value, y: Value, scale: float = 1.0) -> Value:
    """`x + scale * y` in f32, rounded once to the type of `x`."""
    body = [_widen("x", x), _widen("y", y)]
    if scale != 1:
        body.append(f"%scaled = arith.mulf %y32, {_constant(f, scale)} : f32")
    body.append(f"%total = arith.addf %x32, {'%y32' if scale == 1 else '%scaled'} : f32")
    body.append(_cast("%result", "%total", torch.float32, x.dtype))
    return _generic(f, "sum", [(x, "m, n"), (y, "m, n")], _empty(f, x.type), body)


def dot(f: Function, x: Value, vector: Value) -> Value:
    """Each row of `x` times `vector`, as one column of f32."""
    init = _zeros(f, Type((x.rows, 1), torch.float32))
    body = [
        _widen("x", x),
        _widen("y", vector),
        "%product = arith.mulf %x32, %y32 : f32",
        "%result = arith.addf %out, %product : f32",
    ]
    return _generic(f, "dot", [(x, "m, k"), (vector, "k")], init, body)


def extract(f: Function, x: Value, starts: Sequence[int], sizes: Sequence[int]) -> Value:
    """A box in the axes after the first, of every row."""
    result = Type((x.rows, *sizes), x.dtype)
    lists = [0, *starts], [f.rows if x.rows is None else x.rows, *sizes], [1] * len(result.shape)
    box = " ".join(f"[{', '.join(map(str, items))}]" for items in lists)
    return f.emit("slice", f"tensor.extract_slice {x}{box} : {x.type} to {result}", result)


def halves(f: Function, x: Value) -> tuple[Value, Value]:
    width = x.width // 2
    return extract(f, x, [0], [width]), extract(f, x, [width], [width])


def flatten(f: Function, x: Value, width: int) -> Value:
    """Joins the last two of three axes."""
    result = Type((x.rows, width), x.dtype)
    op = f"tensor.collapse_shape {x} [[0], [1, 2]] : {x.type} into {result}"
    return f.emit("flat", op, result)


def _empty(f: Function, type: Type) -> Value:
    return f.emit("empty", f"tensor.empty({f.rows if None in type.shape else ''}) : {type}", type)


def _zeros(f: Function, type: Type) -> Value:
    op = f"linalg.fill ins({_constant(f, 0)} : f32) outs({typed(_empty(f, type))}) -> {type}"
    return f.emit("zeroed", op, type)


def _constant(f: Function, value: float) -> str:
    return f.scalar("constant", f"arith.constant {_float(value)} : f32")


def _generic(
    f: Function,
    name: str,
    inputs: list[tuple[Value, str]],
    init: Value,
    body: list[str],
    kept: str = "m, n",
) -> Value:
    """Loops over those of `m`, `n` and `k` that are named. All but the `kept` are reduced.

    `body` makes `%result` of `%out`, and of the inputs' elements `%x_in` and any `%y_in`.
    """
    values, indices = zip(*inputs, (init, kept), strict=True)
    loops = [loop for loop in "mnk" if any(loop in index for index in indices)]
    maps = ", ".join(
        f.alias("map", f"affine_map<({', '.join(loops)}) -> ({index})>") for index in indices
    )
    kinds = ", ".join('"parallel"' if loop in kept else '"reduction"' for loop in loops)
    elements = zip([*["%x_in", "%y_in"][: len(inputs)], "%out"], values, strict=True)
    out = element_type(init.dtype)
    lines = [
        f"linalg.generic {{indexing_maps = [{maps}], iterator_types = [{kinds}]}}",
        f"    ins({typed(*values[:-1])}) outs({typed(init)}) {{",
        f"^bb0({', '.join(f'{n}: {element_type(value.dtype)}' for n, value in elements)}):",
        *(f"  {line}" for line in [*body, f"linalg.yield %result : {out}"]),
        f"}} -> {init.type}",
    ]
    return f.emit(name, "\n".join(lines), init.type)


def _widen(name: str, source: Value) -> str:
    return _cast(f"%{name}32", f"%{name}_in", source.dtype, torch.float32)


def _cast(result: str, operand: str, source: torch.dtype, target: torch.dtype) -> str:
    """A conversion to or from f32. A bitcast to the same type folds away."""
    op = "bitcast" if source == target else "extf" if target == torch.float32 else "truncf"
    return f"{result} = arith.{op} {operand} : {element_type(source)} to {element_type(target)}"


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


def _float(value: float) -> str:
    """Enough digits for any f32, and always with the point that MLIR requires."""
    if not math.isfinite(value):
        raise ValueError(f"expected a finite number, got {value}")
    return f"{value:.8e}"


def _clause(keyword: str, value: Value | None) -> str:
    return f"{keyword}({typed(value)})" if value else ""


def _join(*parts: object) -> str:
    return " ".join(str(part) for part in parts if part)
