"""Imports GPTQ layers."""

import re
from collections.abc import Callable
from enum import Enum, auto

import torch

from .config import Config
from .validation import FLOATS, CheckpointError, LayerTensors, TensorError, check_tensor, group_rows
from .weight import Format, Packing, QuantizedWeight, ceil_div

_BITS = 4
_WORDS = {"int8": torch.int8, "int16": torch.int16, "int32": torch.int32}


class Zeros(Enum):
    """What `qzeros` holds."""

    V2 = auto()
    """The zero points."""
    V1_PER_LANE = auto()
    """Each zero point less one."""
    V1_PER_WORD = auto()
    """Each word of zero points less 0x11...1, so a zero point of 0 borrows from the next."""


def gptq_weight(
    qweight: torch.Tensor,
    scales: torch.Tensor,
    qzeros: torch.Tensor,
    *,
    group_size: int,
    g_idx: torch.Tensor | None = None,
    zeros: Zeros = Zeros.V2,
) -> QuantizedWeight:
    """The weight of a 4-bit GPTQ layer with K inputs, N outputs and G groups.

    With L codes to a word, `qweight` is [K/L, N], `scales` [G, N] and `qzeros` [G, N/L],
    all rounded up. K is the length of `g_idx`; without it, the words are taken to be full.
    """
    check_tensor("qweight", qweight, list(_WORDS.values()), ["words", "N"])
    lanes = 8 * qweight.element_size() // _BITS
    k, n = lanes * qweight.shape[0], qweight.shape[1]
    if g_idx is not None:
        check_tensor("g_idx", g_idx, [torch.int32, torch.int64], ["K"])
        if not k - lanes < len(g_idx) <= k:
            raise TensorError(f"g_idx: expected shape [{k}] to match qweight, got [{len(g_idx)}]")
        k = len(g_idx)
    rows = group_rows(group_size, k)
    check_tensor("scales", scales, FLOATS, [ceil_div(k, rows), n])
    check_tensor("qzeros", qzeros, [qweight.dtype], [ceil_div(k, rows), ceil_div(n, lanes)])
    if g_idx is not None:
        _check_natural_order(g_idx, rows)

    if zeros is Zeros.V1_PER_WORD:
        qzeros = qzeros + int("1" * lanes, 16)
    if zeros is Zeros.V1_PER_LANE:
        _check_not_overwritten(qzeros, lanes, n)
    fmt = Format(_BITS, Packing(0), (rows, 1), Packing(1), int(zeros is Zeros.V1_PER_LANE))
    return QuantizedWeight(fmt, (k, n), qweight, scales, qzeros).fold_zeros()


def gptq_reader(config: Config) -> Callable[[str, LayerTensors], QuantizedWeight]:
    zeros = _zeros_convention(config)
    dynamic = config.section("dynamic")

    def read(module: str, tensors: LayerTensors) -> QuantizedWeight:
        overrides = _overrides(dynamic, module)

        def owner(key: str) -> Config:
            return overrides if overrides.has(key) else config

        owner("bits").choice("bits", among=[_BITS])
        word = owner("pack_dtype").choice("pack_dtype", among=_WORDS, default="int32")
        check_tensor("qweight", tensors["qweight"], [_WORDS[word]], ["words", "N"])
        reordered = owner("desc_act").get("desc_act", kind=bool, default=False)
        weight = gptq_weight(
            tensors["qweight"],
            tensors["scales"],
            tensors["qzeros"],
            group_size=owner("group_size").get("group_size", kind=int),
            g_idx=tensors["g_idx"] if reordered else tensors.get("g_idx"),
            zeros=zeros,
        )
        if owner("sym").get("sym", kind=bool, default=True):
            # Early checkpoints leave the key out even when they are asymmetric.
            return _centred(weight, zeros, strict=owner("sym").has("sym"))
        return weight

    return read


def _zeros_convention(config: Config) -> Zeros:
    label = config.choice("format", "checkpoint_format", among=["gptq", "gptq_v2"], default="gptq")
    if label == "gptq_v2":
        return Zeros.V2
    writers = str(config.section("meta").values.get("quantizer"))
    return Zeros.V1_PER_WORD if "gptqmodel:" in writers.lower() else Zeros.V1_PER_LANE


def _overrides(dynamic: Config, module: str) -> Config:
    """The entry of `dynamic` for a module that has quantized tensors."""
    for key in sorted(dynamic.values, key=lambda key: not key.startswith("-:")):
        try:
            matches = re.match(key[2:] if key.startswith(("-:", "+:")) else key, module)
        except re.error as error:
            raise CheckpointError(f"{dynamic.source}: {key}: bad pattern: {error}") from error
        if matches and key.startswith("-:"):
            raise TensorError(f"qweight: present, but dynamic marks the layer unquantized ({key})")
        if matches:
            return dynamic.section(key)
    return Config(dynamic.source, {})


def _check_natural_order(g_idx: torch.Tensor, rows: int) -> None:
    moved = (g_idx != torch.arange(len(g_idx), device=g_idx.device) // rows).nonzero()
    if len(moved):
        i = int(moved[0])
        raise TensorError(
            f"g_idx: expected group {i // rows} for input {i}, got {int(g_idx[i])}; "
            "act-order (desc_act) is not supported"
        )


def _check_not_overwritten(qzeros: torch.Tensor, lanes: int, n: int) -> None:
    """Refuses words in which a zero point of 0, stored as -1, set all the bits above it.

    That loses nothing in a word's last lane, so the sign is a run of ones that starts in
    the lane before it or lower.
    """
    used = (n - lanes * torch.arange(qzeros.shape[1], device=qzeros.device)).clamp(max=lanes)
    damaged = ((qzeros >> _BITS * (used - 2).clamp(min=0) == -1) & (used > 1)).nonzero()
    if len(damaged):
        raise TensorError(
            f"qzeros: word {damaged[0].tolist()} is damaged: a zero point of 0, which GPTQ v1 "
            "stores as -1, overwrote its neighbours; quantize the model again as gptq_v2"
        )


def _centred(weight: QuantizedWeight, zeros: Zeros, *, strict: bool) -> QuantizedWeight:
    """A symmetric weight with its true zero point, even if v1 and v2 were mixed up."""
    centre = 2 ** (_BITS - 1)
    mislabelled = centre - 1 if zeros is Zeros.V2 else centre + 1
    if weight.zeros is None and weight.format.zero_offset in (centre, mislabelled):
        return weight.with_zero_point(centre)
    if not strict:
        return weight
    actual = weight.format.zero_offset if weight.zeros is None else "several values"
    raise TensorError(f"qzeros: expected zero points of {centre} as sym is true, got {actual}")
