"""The compiler's ops as functions on tensors, each one compiled function for any row count.

An op compiles at its first call with each device, type, width and stride, so make that call
before capturing a CUDA graph. Where an input is [..., K], all other axes count as rows, and a
slice of a wider tensor's columns is read where it lies. Arithmetic is in f32, rounded once.
A result goes to `out` if that is given, with a copy only if it is strided or overlaps an input.
"""

from .gates import (
    fused_gate_sigmoid_mul_add,
    fused_swiglu_fp8_ue8m0,
    gelu_and_mul,
    gelu_tanh_and_mul,
    sigmoid_mul,
    silu_and_mul,
)
from .matmuls import block_scaled_matmul, matmul
from .quantizing import dequantize, pack, quantize, swizzle_scales, unpack
from .transforms import rms_norm, rotate_givens, rotate_hadamard

__all__ = [
    "block_scaled_matmul",
    "dequantize",
    "fused_gate_sigmoid_mul_add",
    "fused_swiglu_fp8_ue8m0",
    "gelu_and_mul",
    "gelu_tanh_and_mul",
    "matmul",
    "pack",
    "quantize",
    "rms_norm",
    "rotate_givens",
    "rotate_hadamard",
    "sigmoid_mul",
    "silu_and_mul",
    "swizzle_scales",
    "unpack",
]
