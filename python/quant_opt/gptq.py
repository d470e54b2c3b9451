"""Imports GPTQ layers."""

from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from functools import partial

import torch

from .config import Config
from .groups import INDICES, with_groups
from .patterns import Patterns
from .rotations import HadamardRotation, RotationReader
from .source import recorded
from .validation import (
    FLOATS,
    INTEGER_BITS,
    CheckpointError,
    LayerTensors,
    Modules,
    Reader,
    TensorError,
    check_bits,
    check_finite,
    check_tensor,
    group_rows,
    stored_as,
)
from .weight import Format, Packing, QuantizedWeight, ceil_div

_THREE_BIT_ADDENDS = (0x24924924, 0x92492492, 0x49249249)
_WORDS = {"int8": torch.int8, "int16": torch.int16, "int32": torch.int32}


class Zeros(Enum):
    """What `qzeros` holds."""

    V2 = auto()
    """The zero points."""
    V1_PER_LANE = auto()
    """Each zero point less one, where -1 overwrites the word's higher lanes."""
    V1_MODULAR = auto()
    """Each zero point less one, modulo the codes' range."""
    V1_PER_WORD = auto()
    """Each word of zero points less a constant, such as 0x11...1, so that lanes borrow."""


@recorded({name: name for name in ("qweight", "scales", "qzeros", "g_idx")})
def gptq_weight(
    qweight: torch.Tensor,
    scales: torch.Tensor,
    qzeros: torch.Tensor,
    *,
    group_size: int,
    bits: int = 4,
    g_idx: torch.Tensor | None = None,
    zeros: Zeros = Zeros.V2,
) -> QuantizedWeight:
    """The weight of a GPTQ layer with K inputs, N outputs and G groups.

    With L codes to a word, `qweight` is [K/L, N], `scales` [G, N] and `qzeros` [G, N/L], all
    rounded up. A `qzeros` of floats is [G, N] and holds the zero points themselves.

    `g_idx` gives each input's group, counting from the end if negative. Groups may then have
    any sizes. K is its length; without it, the words are taken to be full.
    """
    check_bits(bits)
    check_tensor("qweight", qweight, list(_WORDS.values()), ["words", "N"])
    width = 8 * qweight.element_size()
    k, n = qweight.shape[0] * width // bits, qweight.shape[1]
    if g_idx is not None:
        check_tensor("g_idx", g_idx, INDICES, ["K"])
        if ceil_div(len(g_idx) * bits, width) != len(qweight):
            raise TensorError(f"g_idx: expected shape [{k}] to match qweight, got [{len(g_idx)}]")
        k = len(g_idx)
    rows = group_rows(group_size, k)
    check_tensor("scales", scales, FLOATS, [ceil_div(k, rows) if g_idx is None else "G", n])
    check_finite("scales", scales)

    fmt = Format(bits, Packing(0), (rows, 1))
    if qzeros.is_floating_point():
        check_tensor("qzeros", qzeros, FLOATS, scales.shape)
        check_finite("qzeros", qzeros)
    else:
        check_tensor("qzeros", qzeros, [qweight.dtype], [len(scales), ceil_div(n * bits, width)])
        if zeros is Zeros.V1_PER_WORD:
            qzeros = _add_to_words(qzeros, bits)
        if zeros is Zeros.V1_PER_LANE:
            _check_not_overwritten(qzeros, bits, n)
        offset = int(zeros in (Zeros.V1_PER_LANE, Zeros.V1_MODULAR))
        fmt = fmt._replace(zero_packing=Packing(1), zero_offset=offset)
    weight = QuantizedWeight(fmt, (k, n), qweight, scales, qzeros)
    return (weight if g_idx is None else with_groups(weight, g_idx)).fold_zeros()


def gptq_reader(config: Config) -> Reader:
    label = config.choice("format", "checkpoint_format", among=["gptq", "gptq_v2"], default="gptq")
    config.choice("is_marlin_format", among=[False], default=False)
    gptqmodel = config.section("meta").version("quantizer", "gptqmodel:")
    overrides_of = _overrides(config.section("dynamic"))
    # A symmetric layer that shows the label to be wrong, and a layer that has only the label.
    witnesses: dict[str, str] = {}

    def read(module: str, tensors: LayerTensors) -> QuantizedWeight:
        overrides = overrides_of(module)

        def owner(key: str) -> Config:
            return overrides if overrides.has(key) else config

        bits = owner("bits").choice("bits", "wbits", among=INTEGER_BITS)
        word = owner("pack_dtype").choice("pack_dtype", among=_WORDS, default="int32")
        check_tensor("qweight", tensors["qweight"], [_WORDS[word]], ["words", "N"])
        check_tensor("qzeros", tensors["qzeros"], [_WORDS[word]], ["G", "words"])
        reordered = owner("desc_act").get("desc_act", kind=bool, default=False)
        build = partial(
            gptq_weight,
            tensors["qweight"],
            tensors["scales"],
            tensors["qzeros"],
            group_size=owner("group_size").get("group_size", kind=int),
            bits=bits,
            g_idx=tensors["g_idx"] if reordered else tensors.get("g_idx"),
        )
        v1 = _v1_convention(gptqmodel, bits)
        labelled, other = (Zeros.V2, v1) if label == "gptq_v2" else (v1, Zeros.V2)
        weight = build(zeros=labelled)
        symmetric = owner("sym").get("sym", kind=bool, default=True)
        if symmetric and _is_centred(weight):
            return weight
        if symmetric and (centred := _if_centred(partial(build, zeros=other))):
            witnesses["symmetric"], weight = module, centred
        elif symmetric and owner("sym").has("sym"):
            # Early checkpoints leave the key out even when they are asymmetric.
            actual = weight.format.zero_offset if weight.zeros is None else "several values"
            raise TensorError(
                f"qzeros: expected zero points of {2 ** (bits - 1)} as sym is true, got {actual}"
            )
        else:
            witnesses["asymmetric"] = module
        if len(witnesses) == 2:
            raise CheckpointError(
                f"{config.source}: checkpoint_format: {witnesses['symmetric']} shows that "
                f'"{label}" is wrong, so the zero points of {witnesses["asymmetric"]} may be off '
                "by one; correct the label"
            )
        return weight

    return read


def gptq_rotations(config: Config, modules: Modules) -> RotationReader:
    """GPTQModel folds its rotations into the weights, but for one after each MLP's activation."""
    rotated = config.has("rotation") and config.choice("rotation", among=["hadamard", "random"])

    def read(module: str, width: int) -> HadamardRotation | None:
        if not rotated or not module.endswith("mlp.down_proj"):
            return None
        rotation = HadamardRotation()
        with stored_as(rotation="qweight"):
            rotation.check(width)
        return rotation

    return read


def _v1_convention(gptqmodel: tuple[int, ...], bits: int) -> Zeros:
    """`gptqmodel` is the version of that writer, or empty for any other."""
    if not gptqmodel:
        return Zeros.V1_PER_LANE
    return Zeros.V1_MODULAR if bits == 3 and gptqmodel >= (7,) else Zeros.V1_PER_WORD


def _overrides(dynamic: Config) -> Callable[[str], Config]:
    """Finds the entry of `dynamic` for a module that has quantized tensors."""
    keys = sorted(dynamic.values, key=lambda key: not key.startswith("-:"))
    texts = {key: key[2:] if key.startswith(("-:", "+:")) else key for key in keys}
    patterns = Patterns(dynamic.source, texts)

    def find(module: str) -> Config:
        if (key := patterns.first(module)) is None:
            return Config(dynamic.source, {})
        if key.startswith("-:"):
            raise TensorError(f"qweight: present, but dynamic marks the layer unquantized ({key})")
        return dynamic.section(key)

    return find


def _add_to_words(qzeros: torch.Tensor, bits: int) -> torch.Tensor:
    if bits != 3:
        return qzeros + sum(1 << bit for bit in range(0, 8 * qzeros.element_size(), bits))
    if qzeros.dtype != torch.int32:
        raise TensorError(f"qzeros: expected torch.int32 for 3 bits in v1, got {qzeros.dtype}")
    addends = torch.tensor(_THREE_BIT_ADDENDS)[torch.arange(qzeros.shape[1]) % 3]
    return qzeros + addends.to(qzeros)


def _check_not_overwritten(qzeros: torch.Tensor, bits: int, n: int) -> None:
    """Refuses words in which a zero point of 0, stored as -1, set all the bits above it.

    That loses nothing in the last lane that starts in a word, so the sign is a run of ones
    that starts in the lane before it or lower.
    """
    width = 8 * qzeros.element_size()
    first_bit = width * torch.arange(qzeros.shape[1], device=qzeros.device)
    last_lane = ((first_bit + width - 1) // bits).clamp(max=n - 1)
    start = (last_lane - 1) * bits - first_bit
    damaged = ((qzeros >> start.clamp(min=0) == -1) & (start >= 0)).nonzero()
    if len(damaged):
        raise TensorError(
            f"qzeros: word {damaged[0].tolist()} is damaged: a zero point of 0, which GPTQ v1 "
            "stores as -1, overwrote its neighbours; quantize the model again as gptq_v2"
        )


def _is_centred(weight: QuantizedWeight) -> bool:
    return weight.zeros is None and weight.format.zero_offset == 2 ** (weight.format.bits - 1)


def _if_centred(build: Callable[[], QuantizedWeight]) -> QuantizedWeight | None:
    with suppress(TensorError):
        if _is_centred(weight := build()):
            return weight
    return None
