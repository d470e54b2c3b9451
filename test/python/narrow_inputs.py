"""The ways to quantize an input to 8 bits, and the weights that go with them."""

from functools import partial

import numpy as np
import torch

import oracle
import oracle_ops
from formats import Format, fp8, integers
from oracle import E4M3
from oracle_ops import F32
from quant_opt import Activations, Scheme

WHOLE = (-1, -1)
# Both saturate at about 2.7, which some of any Gaussian input exceeds.
FP8_SCALE, INT8_SCALE = F32(0.006), F32(0.021)


def round_fp8(x, block):
    return oracle_ops.quantize_fp8(x, block, torch.float32).weight.T


def round_integers(x, group_size, symmetric=True, bits=8):
    codes, scales, zeros = oracle_ops.quantize_integers(
        x, bits, group_size, torch.float32, symmetric
    )
    groups = np.arange(x.shape[1]) // (x.shape[1] if group_size == -1 else group_size)
    return (codes - np.float64(zeros[:, groups])) * scales[:, groups]


def round_static_fp8(x, scale=FP8_SCALE):
    return np.sign(x) * E4M3[oracle_ops.nearest(F32(x) / scale, E4M3)] * scale


def round_static_int8(x, zero_point=0):
    steps = np.rint(F32(x) / INT8_SCALE).clip(-128 - zero_point, 127 - zero_point)
    return np.float64(steps) * INT8_SCALE


# What a layer is told, and what that makes of an input.
INPUTS = {
    "fp8-token": (Scheme.fp8(), partial(round_fp8, block=(1, -1))),
    "fp8-group": (Scheme.fp8((1, 128)), partial(round_fp8, block=(1, 128))),
    "fp8-whole": (Scheme.fp8(WHOLE), partial(round_fp8, block=WHOLE)),
    "fp8-static": (Activations(Scheme.fp8(WHOLE), torch.tensor(FP8_SCALE)), round_static_fp8),
    "int8-token": (Scheme.int8(), partial(round_integers, group_size=-1)),
    "int8-group": (Scheme.int8((1, 128)), partial(round_integers, group_size=128)),
    "int8-static": (Activations(Scheme.int8(WHOLE), torch.tensor([INT8_SCALE])), round_static_int8),
}
WEIGHTS = {
    "int4-group": Format(oracle.gptq_v2, integers(4, 128, (8, 8))),
    "int4-group-zeros": Format(oracle.gptq_v2, integers(4, 128)),
    "int4-channel": Format(oracle.pack_quantized, integers(4, -1, (8, 8))),
    "int4-channel-zeros": Format(oracle.gptq_v2, integers(4, -1)),
    "int4-act-order": Format(oracle.gptq_v2, integers(4, 128, order="shuffled")),
    "int8-group": Format(oracle.pack_quantized, integers(8, 128, (128, 128))),
    "int8-channel": Format(oracle.int_quantized, integers(8, -1, (128, 128))),
    "int8-channel-zeros": Format(oracle.int_quantized, integers(8, -1)),
    "fp8-block": Format(oracle.block_fp8, fp8((128, 128), np.float32)),
    "fp8-channel": Format(oracle.float_quantized, fp8((1, -1), np.float32)),
    "fp8-tensor": Format(oracle.float_quantized, fp8(WHOLE, np.float32)),
}
