"""What the ops should compute, in plain float32 torch.

Each check takes an op's results, and returns pairs of an actual and an expected tensor.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from weights import E2M1_MAGNITUDES, decode_e2m1

Pair = tuple[Tensor, Tensor]

E2M1_MAX = E2M1_MAGNITUDES[-1]
E4M3_MAX = torch.finfo(torch.float8_e4m3fn).max
E8M0_BIAS = 127


def nibbles(words: Tensor) -> Tensor:
    octets = words.view(torch.uint8)
    return torch.stack([octets & 15, octets >> 4], dim=2).flatten(1)


def in_blocks(matrix: Tensor, size: int) -> Tensor:
    return torch.unflatten(matrix.float(), 1, (-1, size))


def to_e2m1(values: Tensor) -> Tensor:
    magnitudes = values.new_tensor(E2M1_MAGNITUDES)
    midpoints = (magnitudes[1:] + magnitudes[:-1]) / 2
    return magnitudes[torch.bucketize(values.abs(), midpoints)].copysign(values)


def to_e4m3(values: Tensor) -> Tensor:
    return values.clamp(-E4M3_MAX, E4M3_MAX).to(torch.float8_e4m3fn).float()


def to_uint4(values: Tensor) -> Tensor:
    return values.round().clamp(0, 15)


def nearest(actual: Tensor, ideal: Tensor, rounding: Callable[[Tensor], Tensor]) -> Pair:
    """Equal if `actual` is as near to `ideal` as can be, whichever way it takes a tie."""
    actual = actual.float().view_as(ideal)
    return ideal + (actual - ideal).abs(), ideal + (rounding(ideal) - ideal).abs()


def e2m1_codes(blocks: Tensor, codes: Tensor, steps: Tensor) -> Pair:
    return nearest(decode_e2m1(nibbles(codes)), blocks / steps[..., None], to_e2m1)


def check_nvfp4(x: Tensor, codes: Tensor, scales: Tensor, global_scale: Tensor) -> list[Pair]:
    blocks = in_blocks(x, 16)
    return [
        (global_scale.reshape(()), nvfp4_global_scale(x)),
        nearest(scales, blocks.abs().amax(2) / (E2M1_MAX * global_scale), to_e4m3),
        e2m1_codes(blocks, codes, scales.float() * global_scale),
    ]


def nvfp4_global_scale(x: Tensor) -> Tensor:
    return x.abs().max().float() / (E2M1_MAX * E4M3_MAX)


def check_mxfp4(x: Tensor, codes: Tensor, scales: Tensor) -> list[Pair]:
    blocks = in_blocks(x, 32)
    biased = scales.view(torch.uint8)
    # `frexp` gives 3 for E2M1's largest.
    expected = blocks.abs().amax(2).frexp().exponent - 3 + E8M0_BIAS
    return [(biased, expected), e2m1_codes(blocks, codes, 2 ** (biased.float() - E8M0_BIAS))]


def check_fp8(x: Tensor, codes: Tensor, scales: Tensor) -> list[Pair]:
    blocks = in_blocks(x, x.shape[1] // scales.shape[1])
    expected = blocks.abs().amax(2) / E4M3_MAX
    return [(scales, expected), nearest(codes, blocks / scales[..., None], to_e4m3)]


def check_int4(x: Tensor, codes: Tensor, scales: Tensor, zeros: Tensor) -> list[Pair]:
    blocks = in_blocks(x, x.shape[1] // scales.shape[1])
    low, high = blocks.amin(2).clamp(max=0), blocks.amax(2).clamp(min=0)
    points = nibbles(zeros)
    return [
        (scales, (high - low) / 15),
        nearest(points, -low / scales, to_uint4),
        nearest(nibbles(codes), blocks / scales[..., None] + points[..., None], to_uint4),
    ]


def check_swiglu_fp8(gate_up: Tensor, limit: float, codes: Tensor, scales: Tensor) -> list[Pair]:
    gate, up = gate_up.float().chunk(2, dim=1)
    gate = gate.clamp(max=limit)
    blocks = in_blocks(gate * gate.sigmoid() * up.clamp(-limit, limit), 128)
    biased = torch.stack([scales >> shift & 255 for shift in (0, 8, 16, 24)], dim=2).flatten(1)
    expected = (blocks.abs().amax(2) / E4M3_MAX).log2().ceil() + E8M0_BIAS
    steps = 2 ** (biased.float() - E8M0_BIAS)
    # These exponents are not held to equality, as a block can lie just at a power of two.
    return [(biased, expected), nearest(codes, blocks / steps[..., None], to_e4m3)]


def swizzled(scales: Tensor) -> Tensor:
    """The bytes of the 128x4 layout, for a multiple of 4 columns."""
    rows, columns = scales.shape
    r = torch.arange(rows, device=scales.device)[:, None]
    c = torch.arange(columns, device=scales.device)
    tile = r // 128 * (columns // 4) + c // 4
    result = scales.new_zeros(math.ceil(rows / 128) * 128 * columns, dtype=torch.uint8)
    result[512 * tile + 16 * (r % 32) + 4 * (r // 32 % 4) + c % 4] = scales.view(torch.uint8)
    return result


def exact_hadamard(x: Tensor, block: int, signs: Tensor) -> Tensor:
    """`signs` is the matrix for the factor of `block` that is no power of two."""
    order = len(signs)
    if not torch.equal(signs @ signs.T, order * torch.eye(order, device=x.device)):
        raise ValueError(f"expected a Hadamard matrix of order {order}")
    values = signs @ x.float().view(-1, order, block // order)
    for power in range((block // order).bit_length() - 1):
        low, high = values.view(-1, 2, 2**power).unbind(1)
        values = torch.stack([low + high, low - high], dim=1)
    return values.view_as(x) / math.sqrt(block)
