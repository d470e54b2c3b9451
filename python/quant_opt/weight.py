"""A quantized weight, described in the terms of `#quant_ext.format`."""

from dataclasses import dataclass, replace
from typing import Self

import torch


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


@dataclass(frozen=True)
class Packing:
    """Words hold neighbours along `axis`. Lane i, from the lowest bit, has element `order[i]`."""

    axis: int
    order: tuple[int, ...] | None = None

    def unpack(self, words: torch.Tensor, bits: int, count: int) -> torch.Tensor:
        """The first `count` elements along the axis."""
        shifts = torch.arange(0, 8 * words.element_size(), bits).to(words)
        if self.order:
            shifts = shifts[torch.tensor(self.order).argsort()]
        lanes = (words.movedim(self.axis, -1)[..., None] >> shifts) & ((1 << bits) - 1)
        return lanes.flatten(-2)[..., :count].movedim(-1, self.axis)


@dataclass(frozen=True)
class Format:
    """Unsigned codes, with a scale and a zero point for each `block` of the weight.

    The zero point is `(stored + zero_offset) mod 2**bits`. Without `zero_packing` there
    is no tensor of zeros, and `stored` is 0.
    """

    bits: int
    packing: Packing
    block: tuple[int, int]
    zero_packing: Packing | None = None
    zero_offset: int = 0


@dataclass(frozen=True, eq=False)
class QuantizedWeight:
    """Tensors that dequantize to `shape`, which is [in, out], or [out, in] if `transposed`."""

    format: Format
    shape: tuple[int, int]
    codes: torch.Tensor
    scales: torch.Tensor
    zeros: torch.Tensor | None = None
    transposed: bool = False

    @property
    def in_features(self) -> int:
        return self.shape[1 if self.transposed else 0]

    @property
    def out_features(self) -> int:
        return self.shape[0 if self.transposed else 1]

    @property
    def operands(self) -> dict[str, torch.Tensor]:
        """The operands of `quant_ext.dequantize`, in order and by field name."""
        fields = {"codes": self.codes, "scales": self.scales, "zeros": self.zeros}
        return {name: tensor for name, tensor in fields.items() if tensor is not None}

    def to(self, device: torch.device | str) -> Self:
        """This weight with contiguous tensors on `device`."""
        moved = {name: tensor.to(device).contiguous() for name, tensor in self.operands.items()}
        return replace(self, **moved)  # type: ignore[arg-type]

    def with_zero_point(self, zero_point: int) -> Self:
        """This weight with one zero point for all blocks, in place of a tensor of them."""
        uniform = replace(self.format, zero_packing=None, zero_offset=zero_point)
        return replace(self, format=uniform, zeros=None)

    def fold_zeros(self) -> Self:
        """Drops the tensor of zeros if they are all equal, so that kernels need not read it."""
        packing, bits = self.format.zero_packing, self.format.bits
        if packing is None or self.zeros is None:
            return self
        low, high = packing.unpack(self.zeros, bits, self.scales.shape[packing.axis]).aminmax()
        if low != high:
            return self
        return self.with_zero_point((int(low) + self.format.zero_offset) % 2**bits)
