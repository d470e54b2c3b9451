"""Weights whose codes are floats: NVFP4, MXFP4 and FP8."""

from dataclasses import replace

import torch

from .source import recorded
from .validation import (
    FLOATS,
    TensorError,
    block_shape,
    check_finite,
    check_tensor,
    check_values,
    per_block,
)
from .weight import Format, Packing, QuantizedWeight

NVFP4_GROUP = 16
MXFP4_GROUP = 32
_E4M3 = torch.float8_e4m3fn
_E8M0 = torch.float8_e8m0fnu
_E4M3_NAN = 0x7F
# The bytes from these on are NaN, or have the sign bit set.
_FIRST_BAD_SCALE = {_E4M3: _E4M3_NAN, _E8M0: 0xFF}
_MODELOPT = {"codes": "weight", "scales": "weight_scale", "global_scale": "weight_scale_2"}
_COMPRESSED = _MODELOPT | {"codes": "weight_packed", "global_scale": "weight_global_scale"}
_BLOCK_FP8 = _MODELOPT | {"scales": "weight_scale_inv"}


@recorded(lambda arguments: _COMPRESSED if arguments.get("divide") else _MODELOPT)
def nvfp4_weight(
    codes: torch.Tensor, scales: torch.Tensor, global_scale: torch.Tensor, *, divide: bool = False
) -> QuantizedWeight:
    """An NVFP4 weight with K inputs and N outputs: `code * scale * global_scale`.

    `codes` is uint8 [N, K/2], with even inputs in the low halves, `scales` float8_e4m3fn
    [N, K/16] and `global_scale` one float32, which is a divisor if `divide` is set.
    """
    weight = _fp4_weight(codes, scales, (_E4M3,), NVFP4_GROUP)
    check_global_scale("global_scale", global_scale, divide=divide)
    fmt = weight.format._replace(divides=divide)
    return replace(weight, format=fmt, global_scale=global_scale.reshape(1))


@recorded(_COMPRESSED)
def mxfp4_weight(codes: torch.Tensor, scales: torch.Tensor) -> QuantizedWeight:
    """An MXFP4 weight with K inputs and N outputs.

    `codes` is uint8 [N, K/2], with even inputs in the low halves. `scales` is [N, K/32], of
    float8_e8m0fnu or its bits in uint8.
    """
    return _fp4_weight(codes, scales, (_E8M0, torch.uint8), MXFP4_GROUP)


@recorded(lambda arguments: _BLOCK_FP8 if min(arguments["block"]) > 1 else _MODELOPT)
def fp8_weight(
    codes: torch.Tensor, scales: torch.Tensor, *, block: tuple[int, int]
) -> QuantizedWeight:
    """A weight of float8_e4m3fn `codes` [N, K], with one of `scales` for each `block`.

    A size of -1 is the whole axis, so (1, -1) scales each channel and (-1, -1) the tensor.
    Scales of uint8 hold the bits of float8_e8m0fnu.
    """
    check_tensor("codes", codes, [_E4M3], ["N", "K"])
    check_values("codes", codes, codes.view(torch.uint8) & _E4M3_NAN == _E4M3_NAN, "numbers")
    return _weight(8, codes, scales, (*FLOATS, _E8M0, torch.uint8), block)


def check_scales(scales: torch.Tensor) -> None:
    if scales.dtype in _FIRST_BAD_SCALE:
        bad = scales.view(torch.uint8) >= _FIRST_BAD_SCALE[scales.dtype]
        check_values("scales", scales, bad, "numbers that are not negative")
    else:
        check_finite("scales", scales)


def check_global_scale(name: str, scale: torch.Tensor, *, divide: bool) -> None:
    check_tensor(name, scale, [torch.float32], [1] if scale.dim() else [])
    factor = 1 / scale if divide else scale
    if not (factor.isfinite() and scale.isfinite()):
        expected = "a finite scale other than 0" if divide else "a finite scale"
        raise TensorError(f"{name}: expected {expected}, got {scale.item()}")


def check_fp4(name: str, fmt: Format) -> None:
    if not (fmt.floating and fmt.bits == 4):
        raise TensorError(f"{name}: expected NVFP4 or MXFP4, got codes of {fmt.code}")


def _fp4_weight(
    codes: torch.Tensor, scales: torch.Tensor, scale_types: tuple[torch.dtype, ...], group: int
) -> QuantizedWeight:
    check_tensor("codes", codes, [torch.uint8, torch.int8, torch.float4_e2m1fn_x2], ["N", "K/2"])
    return _weight(4, codes.view(torch.int8), scales, scale_types, (1, group))


def _weight(
    bits: int,
    codes: torch.Tensor,
    scales: torch.Tensor,
    scale_types: tuple[torch.dtype, ...],
    block: tuple[int, int],
) -> QuantizedWeight:
    shape = codes.shape[0], codes.shape[1] * 8 // bits
    block = block_shape(block, shape)
    scales = per_block("scales", scales, scale_types, shape, block)
    if scales.dtype == torch.uint8:
        scales = scales.view(_E8M0)
    check_scales(scales)
    fmt = Format(bits, Packing(1), block, floating=True)
    return QuantizedWeight(fmt, shape, codes, scales, transposed=True)
