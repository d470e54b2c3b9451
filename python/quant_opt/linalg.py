"""The text of what is written in upstream's ops, on the same terms as `ir`."""

from collections.abc import Sequence

import torch

from .builder import Function, Type, Value, element_type, literal, typed
from .scheme import Scheme

_E4M3_MAX = torch.finfo(torch.float8_e4m3fn).max
_F32 = torch.finfo(torch.float32)
_SCALAR = Type((), torch.float32)


def whole_scale(f: Function, x: Value, scheme: Scheme) -> Value:
    """The scale that `quantize` would give all of `x` as one block of 8-bit codes, but never 0.

    Only finite values count, so that any other spoils no row but its own.
    """
    body = [
        _widen("x", x),
        "%magnitude = math.absf %x32 : f32",
        f"%finite = arith.cmpf ole, %magnitude, {_constant(f, _F32.max)} : f32",
        f"%counted = arith.select %finite, %magnitude, {_constant(f, 0)} : f32",
        "%result = arith.maximumf %out, %counted : f32",
    ]
    amax = _generic(f, "amax", [(x, "m, k")], _zeros(f, _SCALAR), body, "")
    largest = _constant(f, _E4M3_MAX if scheme.format.floating else 127.5)
    least = _constant(f, _F32.tiny)
    body = [
        f"%scale32 = arith.divf %x_in, {largest} : f32",
        f"%result = arith.maximumf %scale32, {least} : f32",
    ]
    return _generic(f, "input_scale", [(amax, "")], empty(f, _SCALAR), body, "")


def quantize_with(f: Function, x: Value, scheme: Scheme, scale: Value) -> dict[str, Value]:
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
    codes = _generic(f, "codes", [(x, "m, n"), (scale, "")], empty(f, results["codes"]), body)
    copy = [_cast("%result", "%x_in", scale.dtype, scheme.scale)]
    scales = _generic(f, "scales", [(scale, "")], empty(f, results["scales"]), copy)
    return {"codes": codes, "scales": scales}


def add(f: Function, x: Value, y: Value, scale: float = 1.0) -> Value:
    """`x + scale * y` in f32, rounded once to the type of `x`."""
    body = [_widen("x", x), _widen("y", y)]
    if scale != 1:
        body.append(f"%scaled = arith.mulf %y32, {_constant(f, scale)} : f32")
    body.append(f"%total = arith.addf %x32, {'%y32' if scale == 1 else '%scaled'} : f32")
    body.append(_cast("%result", "%total", torch.float32, x.dtype))
    return _generic(f, "sum", [(x, "m, n"), (y, "m, n")], empty(f, x.type), body)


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


def empty(f: Function, type: Type) -> Value:
    return f.emit("empty", f"tensor.empty({f.rows if None in type.shape else ''}) : {type}", type)


def _zeros(f: Function, type: Type) -> Value:
    op = f"linalg.fill ins({_constant(f, 0)} : f32) outs({typed(empty(f, type))}) -> {type}"
    return f.emit("zeroed", op, type)


def _constant(f: Function, value: float) -> str:
    return f.scalar("constant", f"arith.constant {literal(value)} : f32")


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
