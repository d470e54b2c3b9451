"""A Llama MLP with 4-bit weights, in plain PyTorch."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

GROUP = 128

Matmul = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]


def group_matmul(x: Tensor, codes: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
    """`x` times the transposed weight. A byte holds two codes, the first in its low half."""
    unpacked = torch.stack([codes & 15, codes >> 4], dim=-1).flatten(-2)
    weight = (unpacked.half() - zeros[..., None]) * scales[..., None]
    return (x.float() @ weight.flatten(1).float().T).half()


class Linear(nn.Module):
    """Its weights are random, and about keep the variance of the input."""

    def __init__(self, inputs: int, outputs: int, matmul: Matmul) -> None:
        super().__init__()
        groups = (outputs, inputs // GROUP)
        codes = torch.randint(256, (*groups, GROUP // 2), dtype=torch.uint8)
        scales = (0.5 + torch.rand(groups)) / (5 * inputs**0.5)
        self.codes = nn.Parameter(codes, requires_grad=False)
        self.scales = nn.Parameter(scales.half(), requires_grad=False)
        self.zeros = nn.Parameter(torch.randint(7, 9, groups).half(), requires_grad=False)
        self.matmul = matmul

    def forward(self, x: Tensor) -> Tensor:
        return self.matmul(x, self.codes, self.scales, self.zeros)


class Mlp(nn.Module):
    def __init__(self, hidden: int, intermediate: int, matmul: Matmul = group_matmul) -> None:
        super().__init__()
        self.gate = Linear(hidden, intermediate, matmul)
        self.up = Linear(hidden, intermediate, matmul)
        self.down = Linear(intermediate, hidden, matmul)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.down(nn.functional.silu(self.gate(x)) * self.up(x))
        return y
