"""Random weights of any format, and the layouts that implementations ask for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from formats import WHOLE, Format
from narrow import rounded, rounded_like

AWQ_LANES = (0, 2, 4, 6, 1, 3, 5, 7)
E2M1_MAGNITUDES = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
E4M3_DEVIATION = 32.0
TRAINED_DEVIATION = 0.02


def pack(values: Tensor, bits: int, axis: int, lanes: Sequence[int] | None = None) -> Tensor:
    """Packs along `axis` into one bit stream over int32 words, element `lanes[i]` in lane i."""
    period = 32 // math.gcd(32, bits)  # After this many lanes, one starts a word again.
    elements = torch.unflatten(values.movedim(axis, 0), 0, (-1, period))
    shape = (len(elements), period * bits // 32, *elements.shape[2:])
    words = values.new_zeros(shape, dtype=torch.int32)
    for lane, element in enumerate(lanes or range(period)):
        word, shift = divmod(lane * bits, 32)
        value = elements[:, element].int()
        words[:, word] |= value << shift
        if shift + bits > 32:
            words[:, word + 1] |= value >> (32 - shift)
    return words.flatten(0, 1).movedim(0, axis).contiguous()


def decode_e2m1(codes: Tensor) -> Tensor:
    magnitudes = torch.tensor(E2M1_MAGNITUDES, device=codes.device)
    return torch.cat([magnitudes, -magnitudes])[codes.int()]


def transposed(matrix: Tensor) -> Tensor:
    return matrix.T.clone(memory_format=torch.contiguous_format)


@dataclass(frozen=True, eq=False)
class Weight:
    """A [K, N] matrix, unpacked."""

    format: Format
    codes: Tensor  # uint8 [K, N]; the bits of a float code
    scales: Tensor  # [blocks along K, blocks along N]
    zeros: Tensor | None = None  # uint8 or float, shaped like the scales
    global_scale: Tensor | None = None  # f32 [1]
    groups: Tensor | None = None  # int32 [K], for act-order: each input's group

    @property
    def k(self) -> int:
        return self.codes.shape[0]

    @property
    def n(self) -> int:
        return self.codes.shape[1]

    @property
    def packed_bytes(self) -> int:
        bits = self.format.bits
        zero_bits = {"packed": bits, "float": 16}.get(self.format.zeros or "", 0)
        unpacked = [self.scales, self.global_scale, self.groups]
        packed_bits = self.codes.numel() * bits + self.scales.numel() * zero_bits
        return packed_bits // 8 + sum(tensor.nbytes for tensor in unpacked if tensor is not None)

    @cached_property
    def dense(self) -> Tensor:
        """The values, as float32 [K, N]."""
        if self.format.code == "e2m1":
            values = decode_e2m1(self.codes)
        elif self.format.code == "e4m3":
            values = self.codes.view(torch.float8_e4m3fn).float()
        else:
            values = self.codes.float()
        if self.zeros is not None:
            values -= self._per_element(self.zeros)
        values *= self._per_element(self.scales)
        return values if self.global_scale is None else values * self.global_scale

    def product(self, x: Tensor) -> Tensor:
        """With `x` quantized, if the format says so."""
        return self.wide_product(rounded(x, self.format.inputs) if self.format.inputs else x)

    def wide_product(self, x: Tensor) -> Tensor:
        return x.float() @ self.dense

    def narrow_product(self, x: Tensor, codes: Tensor, scales: Tensor) -> Tensor:
        """With `x` as another library has quantized it."""
        assert self.format.inputs
        return self.wide_product(rounded_like(x, codes, scales, self.format.inputs))

    @cached_property
    def words(self) -> Tensor:
        """The codes packed along K, as int32 [K * bits / 32, N]."""
        return pack(self.codes, self.format.bits, 0)

    def row_bytes(self) -> Tensor:
        """A new copy of the packed codes, as uint8 [N, K * bits / 8]."""
        return transposed(self.words).view(torch.uint8)

    def stored_zeros(self) -> Tensor:
        """A new copy of the zero points: integers packed along N, and floats as they are."""
        assert self.zeros is not None
        if self.zeros.is_floating_point():
            return self.zeros.clone()
        return pack(self.zeros, self.format.bits, 1)

    def awq(self) -> tuple[Tensor, Tensor, Tensor]:
        """A new copy of a 4-bit weight as AWQ's qweight, scales and qzeros."""
        assert self.zeros is not None
        qweight, qzeros = (pack(values, 4, 1, AWQ_LANES) for values in (self.codes, self.zeros))
        return qweight, self.scales.clone(), qzeros

    @cached_property
    def sorted(self) -> tuple[Self, Tensor | None]:
        """The weight without act-order, and the int32 order in which it takes its inputs."""
        if self.groups is None:
            return replace(self), None
        order = self.groups.argsort().int()
        natural = replace(self.format, act_order=False)
        return replace(self, format=natural, codes=self.codes[order], groups=None), order

    def _per_element(self, blocks: Tensor) -> Tensor:
        columns = blocks.float().repeat_interleave(self.n // blocks.shape[1], 1)
        if self.groups is not None:
            return columns[self.groups]
        return columns.repeat_interleave(self.k // len(blocks), 0)


def count_blocks(axis: str, length: int, size: int) -> int:
    if size == WHOLE:
        return 1
    if size < 1 or length % size:
        raise ValueError(f"expected a block size that divides {axis} = {length}, got {size}")
    return length // size


def random_weight(format: Format, k: int, n: int, device: torch.device) -> Weight:
    """A weight about as large in magnitude as a trained one."""
    if k % 32 or (format.zeros and n % 32):
        raise ValueError(f"expected K and N to be multiples of 32, got {k}x{n}")
    blocks = (count_blocks("K", k, format.group_size), count_blocks("N", n, format.columns))
    levels = 2**format.bits

    def uniform(low: float, high: float) -> Tensor:
        return torch.empty(blocks, device=device).uniform_(low, high)

    if format.code == "e4m3":
        values = torch.empty(k, n, device=device).normal_(std=E4M3_DEVIATION)
        codes = values.to(torch.float8_e4m3fn).view(torch.uint8)
    else:
        codes = torch.randint(levels, (k, n), dtype=torch.uint8, device=device)

    deviation = {"uint": levels / 4, "e2m1": 3.0, "e4m3": E4M3_DEVIATION}[format.code]
    scales = uniform(0.4, 1.6) * TRAINED_DEVIATION / deviation
    global_scale = None
    if format.has_global_scale:
        global_scale = scales.max().reshape(1) / torch.finfo(torch.float8_e4m3fn).max
        scales /= global_scale
    scales = scales.to(format.scale_type or format.activations)

    zeros = None
    if format.zeros == "middle":
        zeros = torch.full(blocks, levels // 2, dtype=torch.uint8, device=device)
    elif format.zeros:
        zero_type = format.activations if format.zeros == "float" else torch.uint8
        zeros = uniform(levels / 4, 3 * levels / 4).to(zero_type)

    groups = None
    if format.act_order:
        groups = torch.randperm(k, device=device).int() // (k // blocks[0])
    return Weight(format, codes, scales, zeros, global_scale, groups)
