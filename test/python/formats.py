"""The formats that the property tests run over, and how to run a layer on few kernels."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

import oracle
import quant_opt


@dataclass
class Format:
    writer: Callable
    random: Callable
    k_step: int = 1
    n_step: int = 1

    def make(self, k, n, **options):
        """A random layer of at least this size."""
        return self.random(k + -k % self.k_step, n + -n % self.n_step, **options)


def integers(bits, group_size, zeros=None, order=None):
    zeros = zeros or (0, 2**bits - 1)
    return partial(oracle.random_layer, bits=bits, group_size=group_size, zeros=zeros, order=order)


def fp8(block, scale):
    return partial(oracle.random_fp8, block=block, scale=scale)


FORMATS = {
    "gptq2": Format(oracle.gptqmodel_v1, integers(2, 16)),
    "gptq2-words8": Format(partial(oracle.gptq_v1, word="int8"), integers(2, 256, (1, 3))),
    "gptq3": Format(oracle.gptq_v1, integers(3, 128, (1, 7))),
    "gptq3-act-order": Format(oracle.gptqmodel_v1, integers(3, 32, order="shuffled")),
    "gptq4": Format(oracle.gptq_v1, integers(4, 64, (1, 15))),
    "gptq4-symmetric": Format(oracle.gptq_v2, integers(4, 16, (8, 8))),
    "gptq4-words16": Format(partial(oracle.gptqmodel_v1, word="int16"), integers(4, -1)),
    "gptq4-act-order": Format(oracle.gptq_v2, integers(4, 128, order="negative")),
    "gptq4-uneven": Format(oracle.gptq_v2, integers(4, 64, order="uneven")),
    "gptq8": Format(oracle.gptqmodel_v1, integers(8, 1024)),
    "gptq8-act-order": Format(
        partial(oracle.gptq_v2, word="int8"), integers(8, 32, None, "negative")
    ),
    "awq-gemm": Format(oracle.awq_gemm, integers(4, 128), n_step=8),
    "awq-gemv": Format(oracle.awq_gemv, integers(4, 32), k_step=8),
    "hqq3": Format(oracle.hqq, integers(3, 32, "float"), k_step=32),
    "hqq4": Format(oracle.hqq, integers(4, 64, "float"), k_step=64),
    "packed4-act-order": Format(oracle.pack_quantized, integers(4, 32, order="shuffled")),
    "packed8": Format(oracle.pack_quantized, integers(8, 128, (128, 128))),
    "int8-channel": Format(oracle.int_quantized, integers(8, -1)),
    "nvfp4-modelopt": Format(oracle.modelopt, oracle.random_nvfp4, k_step=16),
    "nvfp4-compressed": Format(oracle.nvfp4_pack_quantized, oracle.random_nvfp4, k_step=16),
    "mxfp4": Format(oracle.mxfp4_pack_quantized, oracle.random_mxfp4, k_step=32),
    "fp8-block": Format(oracle.block_fp8, fp8((128, 128), np.float32)),
    "fp8-block-e8m0": Format(oracle.block_fp8, fp8((128, 128), np.uint8)),
    "fp8-channel": Format(oracle.float_quantized, fp8((1, -1), np.float16)),
    "fp8-tensor": Format(oracle.float_quantized, fp8((-1, -1), np.float32)),
}

# The first three go to one family of kernels, and the last two to the other.
ROWS = (1, 7, 16, 33, 130)


def givens_rotation(givens):
    tables = (torch.from_numpy(table) for table in (givens.pairs, givens.angles, givens.scales))
    return quant_opt.GivensRotation(*tables, givens.group_size)


def run_each(layer, inputs, target=None):
    """The layer's output for each input, or each tuple of inputs.

    On a GPU each gets a function of fixed rows, which has one kernel where dynamic rows have
    many, and these compile side by side.
    """
    calls = [x if isinstance(x, tuple) else (x,) for x in inputs]
    layer = layer.to(calls[0][0].device)
    if layer.device.type == "cpu":
        return [layer(*call) for call in calls]
    layer.target = target

    def run(call):
        return layer.specialize(call[0].dtype, len(call[0]))(*call)

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))
