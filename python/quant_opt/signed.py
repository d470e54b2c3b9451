"""Weights of signed integers with K inputs and N outputs, as compressed-tensors stores them."""

import torch

from .groups import INDICES, with_groups
from .source import recorded
from .validation import (
    FLOATS,
    TensorError,
    block_shape,
    check_bits,
    check_finite,
    check_tensor,
    check_values,
    per_block,
)
from .weight import Format, Packing, QuantizedWeight, ceil_div

_NAMES = {"scales": "weight_scale", "zero_point": "weight_zero_point", "g_idx": "weight_g_idx"}
_ALONG_OUTPUTS = Packing(0)


@recorded(_NAMES | {"codes": "weight_packed"})
def packed_weight(
    codes: torch.Tensor,
    scales: torch.Tensor,
    zero_point: torch.Tensor | None = None,
    *,
    bits: int,
    group_size: int,
    group_outputs: int = 1,
    g_idx: torch.Tensor | None = None,
    shape: tuple[int, int] | None = None,
) -> QuantizedWeight:
    """A `pack-quantized` weight with G groups, whose lanes hold each value plus 2**(bits - 1).

    `codes` is int32 [N, K * bits / 32] and `scales` [N, G]. `zero_point` is int32
    [N * bits / 32, G] with the same bias, or int8 [N, G] without. Sizes round up, and `shape`
    gives N and K where words are not full. A scale covers `group_size` inputs of
    `group_outputs` outputs; -1 means all.
    """
    check_bits(bits)
    words = (shape[0], ceil_div(shape[1] * bits, 32)) if shape else ("N", "words")
    check_tensor("codes", codes, [torch.int32], words)
    shape = shape or (codes.shape[0], codes.shape[1] * 32 // bits)
    return _biased(bits, shape, codes, scales, zero_point, (group_outputs, group_size), g_idx)


@recorded(_NAMES | {"codes": "weight"})
def int8_weight(
    codes: torch.Tensor,
    scales: torch.Tensor,
    zero_point: torch.Tensor | None = None,
    *,
    block: tuple[int, int],
    g_idx: torch.Tensor | None = None,
) -> QuantizedWeight:
    """A weight of int8 `codes` [N, K], with a scale and any int8 zero point for each `block`.

    A size of -1 is the whole axis.
    """
    check_tensor("codes", codes, [torch.int8], ["N", "K"])
    shape = codes.shape[0], codes.shape[1]
    return _biased(8, shape, codes ^ -128, scales, zero_point, block, g_idx)


def _biased(
    bits: int,
    shape: tuple[int, int],
    codes: torch.Tensor,
    scales: torch.Tensor,
    zero_point: torch.Tensor | None,
    block: tuple[int, int],
    g_idx: torch.Tensor | None,
) -> QuantizedWeight:
    bias = 2 ** (bits - 1)
    block = block_shape(block, shape)
    if g_idx is not None and block[0] == 1:
        check_tensor("g_idx", g_idx, INDICES, [shape[1]])
        check_tensor("scales", scales, FLOATS, [shape[0], "G"])
    elif g_idx is not None:
        raise TensorError(f"g_idx: expected blocks of 1 output, got {block[0]}")
    else:
        scales = per_block("scales", scales, FLOATS, shape, block)
    check_finite("scales", scales)
    fmt = Format(bits, Packing(1), block, zero_offset=bias)

    if zero_point is not None:
        if zero_point.dtype == torch.int32:
            words = ceil_div(scales.shape[0] * bits, 32)
            check_tensor("zero_point", zero_point, [torch.int32], [words, scales.shape[1]])
        else:
            signed = per_block("zero_point", zero_point, [torch.int8], scales.shape, (1, 1)).int()
            outside = (signed < -bias) | (signed >= bias)
            check_values("zero_point", signed, outside, f"values from {-bias} to {bias - 1}")
            zero_point = _ALONG_OUTPUTS.pack((signed + bias).byte(), bits)
        fmt = fmt._replace(zero_packing=_ALONG_OUTPUTS, zero_offset=0)
    weight = QuantizedWeight(fmt, shape, codes, scales, zero_point, transposed=True)
    return (weight if g_idx is None else with_groups(weight, g_idx)).fold_zeros()
