"""The ops that multiply one tensor by an activation of another."""

import math
from operator import index

import torch

from . import ir
from .builder import Function, Type, Value
from .dispatch import load
from .rows import Rows, as_rows, heads_as_rows, map_rows
from .scheme import Scheme
from .validation import FLOATS, check_input, check_matrix

_GATES = (*FLOATS, torch.float8_e4m3fn)
_UE8M0 = Scheme.fp8((1, 128), torch.float8_e8m0fnu)._replace(round_scales_up=True, min_scale=1e-10)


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
    return map_rows(function, x, rows.width // 2, out, matrix)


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
    check_matrix("gate_up", gate_up)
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
    check_matrix("x", x)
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
    check_matrix("hidden_states", hidden_states)
    tensors = hidden_states, gate_weight, shared_output, final_hidden_states
    dtypes = hidden_states.dtype, gate_weight.dtype, shared_output.dtype, final_hidden_states.dtype
    function = load(_gate_and_add, hidden_states.device, index(hidden_states.shape[1]), dtypes)
    function(*tensors, out=final_hidden_states, in_place=3)
    return final_hidden_states


def _gate_and_add(f: Function, width: int, dtypes: tuple[torch.dtype, ...]) -> list[Value]:
    hidden = Rows(dtypes[0], width).emit(f, "hidden")
    weight = f.argument("weight", Type((width,), check_input(dtypes[1])))
    shared = Rows(dtypes[2], width).emit(f, "shared")
    final = Rows(dtypes[3], width).emit(f, "final")
    gated = ir.gate(f, "sigmoid", ir.dot(f, hidden, weight), shared, torch.float32)
    return [ir.add(f, final, gated)]
