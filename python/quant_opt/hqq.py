"""Imports HQQ layers, whose zero points are floats."""

import torch

from .config import Config
from .validation import (
    FLOATS,
    INTEGER_BITS,
    LayerTensors,
    Reader,
    TensorError,
    check_finite,
    check_tensor,
    check_values,
)
from .weight import Format, Packing, QuantizedWeight, ceil_div

_INTEGERS = (torch.int64, torch.int32)


def hqq_reader(config: Config) -> Reader:
    """Each layer stores its own settings, as tensors."""
    return _read


def _read(module: str, tensors: LayerTensors) -> QuantizedWeight:
    bits = _setting(tensors, "nbits", INTEGER_BITS)
    _setting(tensors, "axis", (1,))
    shape = tensors["shape"]
    check_tensor("shape", shape, _INTEGERS, [2])
    check_values("shape", shape, shape <= 0, "positive sizes")
    n, k = shape.tolist()

    # The weight is cut into rows of one group each.
    scales, zeros = tensors["scale"], tensors["zero"]
    check_tensor("scale", scales, FLOATS, ["groups", 1])
    check_tensor("zero", zeros, FLOATS, scales.shape)
    check_finite("scale", scales)
    check_finite("zero", zeros)
    groups = len(scales)
    if groups % n or k % (groups // n):
        raise TensorError(f"scale: expected whole groups for each of {n} outputs, got {groups}")
    group_size = n * k // groups

    # Those rows are cut into as many runs as a word has lanes, the first in the highest lane.
    word = torch.int32 if bits == 3 else torch.uint8
    lanes = 8 * word.itemsize // bits
    words = tensors["W_q"]
    check_tensor("W_q", words, [word], [ceil_div(groups, lanes), group_size])
    runs = [(words >> bits * lane).byte() for lane in reversed(range(lanes))]
    codes = Packing(1).pack(torch.cat(runs)[:groups].view(n, k), bits)
    fmt = Format(bits, Packing(1), (1, group_size))
    return QuantizedWeight(
        fmt, (n, k), codes, scales.view(n, -1), zeros.view(n, -1), transposed=True
    )


def _setting(tensors: LayerTensors, name: str, among: tuple[int, ...]) -> int:
    check_tensor(name, tensors[name], _INTEGERS, [1] if tensors[name].dim() else [])
    value = tensors[name].item()
    if value not in among:
        raise TensorError(f"{name}: expected {' or '.join(map(str, among))}, got {value}")
    return int(value)
