"""Random 4-bit weights, in each form that an implementation may ask for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

AWQ_LANES = (0, 2, 4, 6, 1, 3, 5, 7)


def pack(values: Tensor, axis: int, lanes: Sequence[int] = range(8)) -> Tensor:
    """Packs 4-bit values along `axis` into int32 words, element `lanes[i]` in nibble i."""
    elements = torch.unflatten(values, axis, (-1, 8)).unbind(axis + 1)
    words = torch.zeros(elements[0].shape, dtype=torch.int32, device=values.device)
    for nibble, element in enumerate(lanes):
        words |= elements[element].int() << 4 * nibble
    return words


@dataclass(frozen=True, eq=False)
class Weight:
    """A [K, N] matrix whose values are `(codes - zeros) * scales`, in groups along K."""

    codes: Tensor  # uint8 [K, N]
    zeros: Tensor  # uint8 [groups, N]
    scales: Tensor  # f16 or bf16 [groups, N]

    @property
    def k(self) -> int:
        return self.codes.shape[0]

    @property
    def n(self) -> int:
        return self.codes.shape[1]

    @property
    def group_size(self) -> int:
        return self.k // len(self.scales)

    @property
    def dtype(self) -> torch.dtype:
        return self.scales.dtype

    @property
    def packed_bytes(self) -> int:
        return (self.codes.numel() + self.zeros.numel()) // 2 + self.scales.nbytes

    @cached_property
    def dense(self) -> Tensor:
        """The exact values, as float32 [K, N]."""
        groups = self.codes.view(-1, self.group_size, self.n).float()
        return ((groups - self.zeros[:, None]) * self.scales[:, None]).flatten(0, 1)

    def gptq(self) -> tuple[Tensor, Tensor, Tensor]:
        """A new copy of the weight as GPTQ v2's qweight, scales and qzeros."""
        return pack(self.codes, 0), self.scales.clone(), pack(self.zeros, 1)

    def awq(self) -> tuple[Tensor, Tensor, Tensor]:
        """A new copy of the weight as AWQ's qweight, scales and qzeros."""
        return pack(self.codes, 1, AWQ_LANES), self.scales.clone(), pack(self.zeros, 1, AWQ_LANES)


def random_weight(
    k: int, n: int, group_size: int, dtype: torch.dtype, device: torch.device
) -> Weight:
    """A weight about as large in magnitude as a trained one. A group size of -1 means K."""
    if group_size == -1:
        group_size = k
    if k % 8 or n % 8:
        raise ValueError(f"expected K and N to be multiples of 8, got {k}x{n}")
    if group_size < 1 or k % group_size:
        raise ValueError(f"expected a group size that divides K = {k}, got {group_size}")
    groups = (k // group_size, n)
    return Weight(
        codes=torch.randint(16, (k, n), dtype=torch.uint8, device=device),
        zeros=torch.randint(4, 12, groups, dtype=torch.uint8, device=device),
        scales=torch.empty(groups, device=device).uniform_(0.002, 0.008).to(dtype),
    )
