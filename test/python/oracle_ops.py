"""Quantization, layouts, rotations and activations in NumPy. Shares no code with quant_opt."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from oracle import E2M1, E4M3, E8M0, FloatLayer, to_float64

# Quantization is defined step by step in f32, so those steps are taken in f32 here.
F32 = np.float32


def to_bytes(tensor):
    return tensor.cpu().clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy()


def nearest(values, table, toward_zero=False):
    """The bits of the float in `table` that is nearest to each value's magnitude."""
    magnitudes = table[: len(table) // 2]
    magnitudes = magnitudes[~np.isnan(magnitudes)]
    middles = (magnitudes[1:] + magnitudes[:-1]) / 2
    down, up = (np.searchsorted(middles, np.abs(values), side) for side in ("left", "right"))
    return down if toward_zero else np.where(down % 2, up, down)


def _per_block(reduce, x, block):
    for axis, step in enumerate(block):
        x = reduce.reduceat(x, range(0, x.shape[axis], x.shape[axis] if step == -1 else step), axis)
    return x


def _spread(values, shape, block):
    steps = [size if step == -1 else step for size, step in zip(shape, block, strict=True)]
    return values[np.ix_(*(np.arange(size) // n for size, n in zip(shape, steps, strict=True)))]


def _divide(x, y):
    return np.divide(x, y, out=np.zeros_like(x), where=y != 0)


def _rounded(values, dtype):
    return F32(to_float64(torch.from_numpy(values).clamp(max=torch.finfo(dtype).max).to(dtype)))


def _float_layer(x, steps, scales, block, bits, toward_zero=False, **fields):
    table = E2M1 if bits == 4 else E4M3
    magnitudes = nearest(_divide(x, _spread(steps, x.shape, block)), table, toward_zero)
    return FloatLayer(magnitudes + (x < 0) * len(table) // 2, scales, block, bits, **fields)


def nvfp4_global_scale(x, divide=False):
    scale = max(F32(np.abs(x).max()) / F32(6 * 448), F32(1e-12))
    return 1 / scale if divide else scale


def quantize_nvfp4(x, global_scale=None, divide=False, toward_zero=False):
    x = F32(x)
    g = nvfp4_global_scale(x, divide) if global_scale is None else F32(global_scale)
    amax = _per_block(np.maximum, np.abs(x), (1, 16))
    scales = nearest(amax * g / 6 if divide else amax / (6 * g), E4M3)
    steps = F32(E4M3[scales]) / g if divide else F32(E4M3[scales]) * g
    factor = 1 / float(g) if divide else float(g)
    return _float_layer(x, steps, scales, (1, 16), 4, toward_zero, scale_values=E4M3, factor=factor)


def quantize_powers(x, bits, block, round_up=False, min_scale=0.0):
    """Floats of `bits` bits under scales in E8M0."""
    x, largest = F32(x), 6 if bits == 4 else 448
    amax = _per_block(np.maximum, np.abs(x), block)
    if round_up:
        scales = np.searchsorted(E8M0[:-1], np.maximum(amax / largest, F32(min_scale)))
    else:
        scales = np.searchsorted(E8M0[:-1], amax, "right") - 1 - int(math.log2(largest))
    scales = scales.clip(1, 254)
    return _float_layer(x, F32(E8M0[scales]), scales, block, bits, scale_values=E8M0)


def quantize_fp8(x, block, scale_dtype):
    x = F32(x)
    scales = _rounded(_per_block(np.maximum, np.abs(x), block) / 448, scale_dtype)
    return _float_layer(x, scales, scales, block, 8)


def quantize_integers(x, bits, group_size, scale_dtype, symmetric=False, float_zeros=False):
    """The codes [M, K], and the scales and zero points [M, G]."""
    x, top, block = F32(x), 2**bits - 1, (1, group_size)
    low = _per_block(np.minimum, x, block).clip(max=0)
    high = _per_block(np.maximum, x, block).clip(min=0)
    span = np.maximum(high, -low) / (top / 2) if symmetric else (high - low) / top
    scales = _rounded(span, scale_dtype)
    steps, zeros = _divide(x, _spread(scales, x.shape, block)), _divide(-low, scales)
    if float_zeros:
        zeros = _rounded(zeros, scale_dtype)
        codes = np.rint(steps + _spread(zeros, x.shape, block))
    else:
        zeros = np.full_like(zeros, 2 ** (bits - 1)) if symmetric else np.rint(zeros).clip(0, top)
        codes = np.rint(steps) + _spread(zeros, x.shape, block)
    return codes.clip(0, top).astype(int), scales, zeros


def swizzle(scales):
    """The bytes of the 128x4 layout."""
    tiles_down, tiles_across = -(-len(scales) // 128), -(-scales.shape[1] // 4)
    r, c = np.indices(scales.shape)
    places = 512 * (r // 128 * tiles_across + c // 4) + 16 * (r % 32) + 4 * (r // 32 % 4) + c % 4
    result = np.zeros(tiles_down * tiles_across * 512, np.uint8)
    result[places] = scales
    return result.reshape(tiles_down, tiles_across, 512)


@dataclass
class Givens:
    pairs: np.ndarray
    angles: np.ndarray
    scales: np.ndarray
    group_size: int

    def __call__(self, x):
        x = x * self.scales
        groups = np.arange(x.shape[-1]) // self.group_size * self.group_size
        for places, angles in zip(self.pairs + groups, np.float64(self.angles), strict=True):
            i, j, cos, sin = places[::2], places[1::2], np.cos(angles), np.sin(angles)
            x[..., i], x[..., j] = (
                x[..., i] * cos + x[..., j] * sin,
                x[..., j] * cos - x[..., i] * sin,
            )
        return x


def random_givens(k, group_size=128, rounds=8, seed=0):
    rng = np.random.default_rng(seed)
    pairs = rng.random((rounds, k // group_size, group_size)).argsort().reshape(rounds, k)
    angles, scales = rng.uniform(-3.2, 3.2, (rounds, k // 2)), rng.uniform(0.5, 2, (1, k))
    return Givens(np.int16(pairs), np.float16(angles), np.float16(scales), group_size)


def paley(order):
    """Paley's Hadamard matrix of order p + 1 or 2(p + 1), with the signs that GPTQModel's have."""
    p = order - 1 if order in (12, 20) else order // 2 - 1
    symbols = np.array([(pow(i, p // 2, p) + 1) % p - 1 for i in range(p)])
    c, eye = np.ones((p + 1, p + 1), int), np.eye(p + 1, dtype=int)
    c[0], c[1:, 1:] = symbols[-1], symbols[np.subtract.outer(range(p), range(p))]
    c[0, 0] = 0
    return c + eye if p == order - 1 else np.block([[c + eye, c - eye], [c - eye, -c - eye]])


def hadamard(x, block=None, factor=None):
    """Rotates each block by `factor` and Sylvester's matrix. A small factor may be left out."""
    block = block or x.shape[-1]
    if factor is None:
        factor = next((paley(m) for m in (36, 28, 20, 12) if block % m == 0), np.ones((1, 1)))
    y = factor @ x.reshape(-1, len(factor), block // len(factor))
    for step in 2 ** np.arange(int(math.log2(y.shape[-1]))):
        y = np.array([[1, 1], [1, -1]]) @ y.reshape(-1, 2, step)
    return y.reshape(x.shape) / math.sqrt(block)


def rms_norm(x, weight, epsilon):
    return x / np.sqrt(np.mean(x**2, -1, keepdims=True) + epsilon) * weight


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


ACTIVATIONS = {
    "silu": lambda x: x * sigmoid(x),
    "gelu": lambda x: x / 2 * np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2)),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
}


def gated(activation, x, limit=np.inf):
    gate, up = np.split(x, 2, axis=-1)
    return ACTIVATIONS[activation](gate.clip(max=limit)) * up.clip(-limit, limit)
