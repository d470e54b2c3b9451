"""The peers that need no compiling ahead: Marlin, torch's own kernels and the reference ones."""

import importlib
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from formats import Format
from implementation import ONLY_SETTING, Implementation, Matmul, Settings
from weights import Weight, transposed


def fits_awq(format: Format) -> bool:
    return format.bits == 4 and format.zeros == "packed"


class Marlin(Implementation):
    """Its kernels for 4 bits with zero points."""

    def __init__(self) -> None:
        self._ops = importlib.import_module("gptqmodel.utils.marlin")
        self._types = importlib.import_module("gptqmodel.utils.marlin_scalar_type").scalar_types

    def takes_format(self, format: Format) -> bool:
        return fits_awq(format)

    def load(self, weights: Sequence[Weight]) -> Settings:
        return {ONLY_SETTING: [self._matmul(weight) for weight in weights]}

    def _matmul(self, weight: Weight) -> Matmul:
        ops, k, n = self._ops, weight.k, weight.n
        natural, order = weight.sorted
        qweight, scales, qzeros = natural.awq()
        no_act_order = qweight.new_empty(0)
        return partial(
            ops.apply_awq_marlin_linear,
            weight=ops.awq_marlin_repack(qweight, k, n, 4, dtype=weight.format.activations),
            weight_scale=ops.marlin_permute_scales(scales, k, n, weight.format.group_size),
            weight_zp=ops.awq_to_marlin_zero_points(qzeros, len(qzeros), n, 4),
            g_idx=no_act_order if weight.groups is None else weight.groups[order],
            g_idx_sort_indices=no_act_order if order is None else order,
            workspace=ops.marlin_make_workspace_new(qweight.device),
            quant_type=self._types.uint4,
            output_size_per_partition=n,
            input_size_per_partition=k,
        )


class Cublas(Implementation):
    """The weights are dequantized beforehand."""

    def load(self, weights: Sequence[Weight]) -> Settings:
        copies = [transposed(weight.dense.to(weight.format.activations)) for weight in weights]
        return {ONLY_SETTING: [partial(torch.nn.functional.linear, weight=w) for w in copies]}


class Int4Pack(Implementation):
    def takes_format(self, format: Format) -> bool:
        is_int4 = format.code == "uint" and format.bits == 4
        return is_int4 and format.activations == torch.bfloat16 and not format.act_order

    def load(self, weights: Sequence[Weight]) -> Settings:
        return {ONLY_SETTING: [self._matmul(weight) for weight in weights]}

    def _matmul(self, weight: Weight) -> Matmul:
        assert weight.zeros is not None
        pairs = transposed(weight.codes[0::2] << 4 | weight.codes[1::2])
        inner_k_tiles = max(tiles for tiles in (2, 4, 8) if weight.k % (16 * tiles) == 0)
        packed = torch._convert_weight_to_int4pack(pairs, inner_k_tiles)
        # The kernel computes (code - 8) * scale + offset.
        offsets = (8 - weight.zeros.to(torch.bfloat16)) * weight.scales
        parameters = torch.stack([weight.scales, offsets], dim=2)
        group_size = weight.k // len(weight.scales)
        return lambda x: torch._weight_int4pack_mm(x, packed, group_size, parameters)


class Reference(Implementation):
    """From `folder`: the plans of `awq_gemm.py`, and the fallback of `nvfp4.py`."""

    def __init__(self, folder: Path, row_counts: Sequence[int]) -> None:
        sys.path.append(str(folder))
        self._row_counts = row_counts

    def takes_format(self, format: Format) -> bool:
        return format.has_global_scale or (fits_awq(format) and not format.act_order)

    def takes_rows(self, rows: int) -> bool:
        return rows in self._row_counts

    def load(self, weights: Sequence[Weight]) -> Settings:
        return self._nvfp4(weights) if weights[0].format.has_global_scale else self._awq(weights)

    def _awq(self, weights: Sequence[Weight]) -> Settings:
        import awq_gemm

        def dense(x: Tensor, *tensors: Tensor) -> Tensor:
            return torch.matmul(x, awq_gemm.paroquant_dequantize_triton(*tensors))

        def matmul(plan: Callable[..., Tensor], tensors: Sequence[Tensor]) -> Matmul:
            return lambda x: plan(x, *tensors)

        plans = {
            "decode": awq_gemm.paroquant_gemm_triton_decode,
            "prefill": awq_gemm.paroquant_gemm_triton_prefill,
            "dense": dense,
        }
        copies = [weight.awq() for weight in weights]
        return {name: [matmul(plan, copy) for copy in copies] for name, plan in plans.items()}

    def _nvfp4(self, weights: Sequence[Weight]) -> Settings:
        dequantize = importlib.import_module("nvfp4").dequantize_nvfp4

        # Its own fallback makes these two calls, but in bf16 only.
        def matmul(weight: Weight) -> Matmul:
            tensors = weight.row_bytes(), transposed(weight.scales), weight.global_scale
            return lambda x: torch.matmul(x, dequantize(*tensors, x.dtype).T)

        return {"fallback": [matmul(weight) for weight in weights]}
