"""Imports AWQ layers."""

import torch

from .config import Config
from .source import recorded
from .validation import (
    FLOATS,
    LayerTensors,
    Reader,
    TensorError,
    check_finite,
    check_tensor,
    group_rows,
)
from .weight import Format, Packing, QuantizedWeight, ceil_div

_NAMES = {name: name for name in ("qweight", "scales", "qzeros")}
_BITS = 4
_LANES = 8
# `gemv` pads each output's words of zeros to a multiple of at most this.
_GEMV_ALIGNMENT = 4
_INTERLEAVED = Packing(1, (0, 2, 4, 6, 1, 3, 5, 7))


@recorded(_NAMES)
def awq_weight(
    qweight: torch.Tensor, scales: torch.Tensor, qzeros: torch.Tensor, *, group_size: int
) -> QuantizedWeight:
    """The weight of an AWQ `gemm` layer with K inputs, N outputs and G groups.

    `qweight` is [K, N/8], `scales` [G, N] and `qzeros` [G, N/8].
    """
    check_tensor("qweight", qweight, [torch.int32], ["K", "N/8"])
    k, words = qweight.shape
    rows = group_rows(group_size, k)
    check_tensor("scales", scales, FLOATS, [ceil_div(k, rows), _LANES * words])
    check_tensor("qzeros", qzeros, [torch.int32], [ceil_div(k, rows), words])
    check_finite("scales", scales)
    fmt = Format(_BITS, _INTERLEAVED, (rows, 1), _INTERLEAVED)
    return QuantizedWeight(fmt, (k, _LANES * words), qweight, scales, qzeros).fold_zeros()


@recorded(_NAMES)
def awq_gemv_weight(
    qweight: torch.Tensor, scales: torch.Tensor, qzeros: torch.Tensor, *, group_size: int
) -> QuantizedWeight:
    """The weight of an AWQ `gemv` layer.

    `qweight` is [N, K/8], `scales` [N, 8Z] and `qzeros` [N, Z]. Groups past G are padding.
    """
    check_tensor("qweight", qweight, [torch.int32], ["N", "K/8"])
    n, k = qweight.shape[0], _LANES * qweight.shape[1]
    rows = group_rows(group_size, k)
    groups = ceil_div(k, rows)
    words = ceil_div(groups, _LANES)
    check_tensor("qzeros", qzeros, [torch.int32], [n, "Z"])
    check_tensor("scales", scales, FLOATS, [n, _LANES * qzeros.shape[1]])
    if not 0 <= qzeros.shape[1] - words < _GEMV_ALIGNMENT:
        raise TensorError(f"qzeros: expected {words} words for each output, got {qzeros.shape[1]}")
    check_finite("scales", scales)
    # The padding would hide a wrong group size from the shapes.
    if scales[:, groups:].any() or not scales[:, groups - 1].any():
        raise TensorError(f"scales: expected {groups} groups of {rows} inputs, and then zeros")
    fmt = Format(_BITS, Packing(1), (1, rows), Packing(1))
    return QuantizedWeight(
        fmt, (n, k), qweight, scales[:, :groups], qzeros[:, :words], transposed=True
    ).fold_zeros()


_VERSIONS = {"gemm": awq_weight, "gemv": awq_gemv_weight}


def awq_reader(config: Config) -> Reader:
    config.choice("bits", "w_bit", among=[_BITS])
    if config.get("backend", kind=str, default="").lower() == "llm-awq":
        raise config.error("backend", "a backend with AutoAWQ's layout")
    build = _VERSIONS[config.choice("version", "format", among=_VERSIONS, default="gemm")]
    group_size = config.get("group_size", "q_group_size", kind=int)

    def read(module: str, tensors: LayerTensors) -> QuantizedWeight:
        return build(
            tensors["qweight"], tensors["scales"], tensors["qzeros"], group_size=group_size
        )

    return read
