"""A quantized weight, described in the terms of `#quant_ext.format`."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from operator import index
from typing import Any, NamedTuple, Self, TypeVar, cast

import numpy as np
import torch
from torch.compiler import is_dynamo_compiling

from .builder import Type, type_of
from .source import Picklable, Source, Tensors

T = TypeVar("T")


class _traceable_property(cached_property[T]):
    """`torch.compile` cannot trace the lock that Python 3.11 takes."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self.func(instance) if is_dynamo_compiling() else super().__get__(instance, owner)


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


class Packing(NamedTuple):
    """Neighbours along `axis` form one stream of bits over the words, from the lowest bit.

    With an `order`, lane i of each word holds that word's element `order[i]`.
    """

    axis: int
    order: tuple[int, ...] | None = None

    def words(self, shape: tuple[int | None, ...], bits: int, word: torch.dtype) -> Type:
        """The type of the words that hold a matrix of codes."""
        sizes = list(shape)
        count = sizes[self.axis]
        assert count is not None
        sizes[self.axis] = ceil_div(count * bits, 8 * word.itemsize)
        return Type(tuple(sizes), word)

    def unpack(self, words: torch.Tensor, bits: int, count: int) -> torch.Tensor:
        """The first `count` elements along the axis, as uint8 on the host."""
        rows = np.ascontiguousarray(words.movedim(self.axis, 1).cpu().numpy()).view(np.uint8)
        lanes = 8 * rows.shape[1] // bits
        stream = np.unpackbits(rows, axis=1, count=lanes * bits, bitorder="little")
        values = stream.reshape(-1, bits) @ (1 << np.arange(bits, dtype=np.uint8))
        if self.order:
            values = values.reshape(-1, len(self.order))[:, np.argsort(self.order)]
        return torch.from_numpy(values.reshape(-1, lanes)[:, :count]).movedim(1, self.axis)

    def pack(self, values: torch.Tensor, bits: int) -> torch.Tensor:
        """The low `bits` of uint8 `values` in int32 words, in natural order."""
        assert self.order is None
        rows = values.movedim(self.axis, 1).cpu().numpy()
        stream = np.unpackbits(rows[..., None], axis=2, count=bits, bitorder="little")
        octets = np.packbits(stream.reshape(len(rows), -1), axis=1, bitorder="little")
        words = np.ascontiguousarray(np.pad(octets, [(0, 0), (0, -octets.shape[1] % 4)]))
        return torch.from_numpy(words.view(np.int32)).movedim(1, self.axis).to(values.device)


class Format(NamedTuple):
    """Codes of `bits` bits, with a scale for each `block` of the weight."""

    bits: int
    packing: Packing
    block: tuple[int, int]
    zero_packing: Packing | None = None
    """How integer zero points are stored. Without it, any tensor of zeros holds floats."""
    zero_offset: int = 0
    """An integer zero point is `(stored + zero_offset) mod 2**bits`; nothing stored is 0."""
    floating: bool = False
    """The codes are E2M1 or E4M3 floats, not unsigned integers."""
    uneven: bool = False
    """The group index does not give each group the size of a block."""
    divides: bool = False
    """The global scale is a divisor."""

    @property
    def code(self) -> str:
        """The codes' type in the IR."""
        return {4: "f4E2M1FN", 8: "f8E4M3FN"}[self.bits] if self.floating else f"ui{self.bits}"


class Layout(NamedTuple):
    """All that the IR says of a quantized tensor."""

    format: Format
    shape: tuple[int | None, int]
    operands: tuple[tuple[str, Type], ...]


@dataclass(frozen=True, eq=False)
class QuantizedWeight(Picklable):
    """Tensors that dequantize to `shape`, which is [in, out], or [out, in] if `transposed`."""

    format: Format
    shape: tuple[int, int]
    codes: torch.Tensor
    scales: torch.Tensor
    zeros: torch.Tensor | None = None
    groups: torch.Tensor | None = None
    """Each input's group, unless that follows from its position."""
    global_scale: torch.Tensor | None = None
    transposed: bool = False
    source: "Source[QuantizedWeight] | None" = None
    """The arguments of the constructor that made this, such as `gptq_weight`."""

    @property
    def in_axis(self) -> int:
        return 1 if self.transposed else 0

    @property
    def in_features(self) -> int:
        return self.shape[self.in_axis]

    @property
    def out_features(self) -> int:
        return self.shape[1 - self.in_axis]

    @property
    def operands(self) -> dict[str, torch.Tensor]:
        """The operands of `quant_ext.dequantize`, in order and by field name."""
        names = ("codes", "scales", "zeros", "groups", "global_scale")
        return {name: tensor for name in names if (tensor := getattr(self, name)) is not None}

    @_traceable_property
    def layout(self) -> Layout:
        operands = tuple((name, type_of(t)) for name, t in self.operands.items())
        return Layout(self.format, (index(self.shape[0]), index(self.shape[1])), operands)

    @_traceable_property
    def row_layout(self) -> Layout:
        """`layout` with the number of rows left open, if each row is stored on its own."""
        fmt = self.format
        if fmt.block[0] > 1 or any(p and p.axis == 0 for p in (fmt.packing, fmt.zero_packing)):
            return cast(Layout, self.layout)
        operands = tuple(
            (name, type_of(t, open_rows=t.dim() == 2)) for name, t in self.operands.items()
        )
        return Layout(fmt, (None, index(self.shape[1])), operands)

    def to(self, device: torch.device | str) -> Self:
        """This weight with contiguous tensors on `device`. Its source moves only to the host."""

        @cache
        def move(tensor: torch.Tensor) -> torch.Tensor:
            return tensor.to(device).contiguous()

        source = self.source
        if source and torch.device(device).type == "cpu":
            source = replace(source, tensors={name: move(t) for name, t in source.tensors.items()})
        moved: dict[str, Any] = {name: move(tensor) for name, tensor in self.operands.items()}
        return replace(self, source=source, **moved)

    @property
    def stored(self) -> Tensors:
        """The tensors that this was made of, named as in their format, or else the operands."""
        return self.source.tensors if self.source else self.operands

    def restored(self, tensors: Tensors) -> "QuantizedWeight":
        """The same kind of weight, made of others in place of those `stored`."""
        if self.source:
            return self.source.read(tensors)
        if self.groups is not None and not torch.equal(self.groups, tensors["groups"]):
            raise ValueError("groups: expected the index that the weight has, got another")
        operands: dict[str, Any] = {name: tensors[name] for name in self.operands}
        return replace(self, **operands)

    def fold_zeros(self) -> Self:
        """Drops the tensor of zeros if they are all equal, so that kernels need not read it."""
        packing, bits = self.format.zero_packing, self.format.bits
        if packing is None or self.zeros is None:
            return self
        low, high = packing.unpack(self.zeros, bits, self.scales.shape[packing.axis]).aminmax()
        if low != high:
            return self
        zero_point = (int(low) + self.format.zero_offset) % 2**bits
        uniform = self.format._replace(zero_packing=None, zero_offset=zero_point)
        return replace(self, format=uniform, zeros=None)
