"""Every implementation of the 4-bit matmul that is timed: ours and the peers'.

Each imports its package when it is called, so that a missing one costs only its own column.
"""

import operator
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from weights import Weight

Matmul = Callable[[Tensor], Tensor]

# For each setting that an implementation has, one matmul per weight.
Settings = dict[str, list[Matmul]]

# Takes the weights and the row counts to come. A weight that is listed twice is stored twice.
Implementation = Callable[[Sequence[Weight], Sequence[int]], Settings]

OURS = "ours"
ONLY_SETTING = ""


def ours(weights: Sequence[Weight], row_counts: Sequence[int]) -> Settings:
    from quant_opt import Linear, gptq_weight

    layers: list[Matmul] = [
        Linear(gptq_weight(*weight.gptq(), group_size=weight.group_size)) for weight in weights
    ]
    # A layer compiles at its first call, outside the interpreter's lock.
    first_calls = {
        (weight.k, weight.n): partial(layer, weight.scales.new_zeros(1, weight.k))
        for weight, layer in zip(weights, layers, strict=True)
    }
    with ThreadPoolExecutor() as pool:
        list(pool.map(operator.call, first_calls.values()))
    return {ONLY_SETTING: layers}


def humming(weights: Sequence[Weight], row_counts: Sequence[int]) -> Settings:
    from humming.kernel.humming import HummingKernel
    from humming.layer import HummingLayer
    from humming.tune import get_heuristics_config

    def load(weight: Weight) -> Any:
        group_size = weight.group_size if weight.group_size < weight.k else -1
        layer = HummingLayer(
            shape_n=weight.n,
            shape_k=weight.k,
            weight_config={"quant_method": "awq", "bits": 4, "group_size": group_size},
            pad_n_to_multiple=128,
            pad_k_to_multiple=128,
            torch_dtype=weight.dtype,
        ).to(weight.codes.device)
        qweight, scales, qzeros = weight.awq()
        layer.load_from_tensors({"qweight": qweight, "scales": scales, "qzeros": qzeros})
        layer.transform()
        return layer

    # Left to itself, a layer compiles a kernel for every range of rows, timed or not.
    def tunings(layer: Any, use_pdl: bool) -> dict[int, dict[str, Any]]:
        return {
            rows: {**get_heuristics_config(layer.humming_config, rows), "use_pdl": use_pdl}
            for rows in row_counts
        }

    def matmul(layer: Any, use_pdl: bool) -> Matmul:
        by_rows = tunings(layer, use_pdl)
        return lambda x: layer(x, tuning_config=by_rows[len(x)])

    layers = [load(weight) for weight in weights]
    settings = {"no pdl": False, "pdl": True}
    # Given a list of row ranges, Humming fills its cache from parallel compiler processes.
    for config, layer in {layer.humming_config.to_str(): layer for layer in layers}.items():
        ranges = [
            [rows - 1, rows, tuning]
            for use_pdl in settings.values()
            for rows, tuning in tunings(layer, use_pdl).items()
        ]
        HummingKernel.prepare_kernels(config, tuning_config=ranges)
    return {
        name: [matmul(layer, use_pdl) for layer in layers] for name, use_pdl in settings.items()
    }


def marlin(weights: Sequence[Weight], row_counts: Sequence[int]) -> Settings:
    from gptqmodel.utils import marlin as ops
    from gptqmodel.utils.marlin_scalar_type import scalar_types

    def load(weight: Weight) -> Matmul:
        qweight, scales, qzeros = weight.awq()
        no_act_order = qweight.new_empty(0)
        return partial(
            ops.apply_awq_marlin_linear,
            weight=ops.awq_marlin_repack(qweight, weight.k, weight.n, 4, dtype=weight.dtype),
            weight_scale=ops.marlin_permute_scales(scales, weight.k, weight.n, weight.group_size),
            weight_zp=ops.awq_to_marlin_zero_points(qzeros, len(qzeros), weight.n, 4),
            g_idx=no_act_order,
            g_idx_sort_indices=no_act_order,
            workspace=ops.marlin_make_workspace_new(qweight.device),
            quant_type=scalar_types.uint4,
            output_size_per_partition=weight.n,
            input_size_per_partition=weight.k,
        )

    return {ONLY_SETTING: [load(weight) for weight in weights]}


def cublas(weights: Sequence[Weight], row_counts: Sequence[int]) -> Settings:
    def load(weight: Weight) -> Matmul:
        transposed = weight.dense.to(weight.dtype).T.contiguous()
        return partial(torch.nn.functional.linear, weight=transposed)

    return {ONLY_SETTING: [load(weight) for weight in weights]}


def int4pack(weights: Sequence[Weight], row_counts: Sequence[int]) -> Settings:
    def load(weight: Weight) -> Matmul:
        if weight.dtype != torch.bfloat16:
            raise ValueError(f"expected torch.bfloat16 activations, got {weight.dtype}")
        pairs = (weight.codes[0::2] << 4 | weight.codes[1::2]).T.contiguous()
        inner_k_tiles = max(tiles for tiles in (2, 4, 8) if weight.k % (16 * tiles) == 0)
        packed = torch._convert_weight_to_int4pack(pairs, inner_k_tiles)
        # The kernel computes (code - 8) * scale + offset.
        offsets = (8 - weight.zeros.to(weight.dtype)) * weight.scales
        parameters = torch.stack([weight.scales, offsets], dim=2)
        return lambda x: torch._weight_int4pack_mm(x, packed, weight.group_size, parameters)

    return {ONLY_SETTING: [load(weight) for weight in weights]}


def reference(folder: Path, weights: Sequence[Weight], row_counts: Sequence[int]) -> Settings:
    """The plans of `awq_gemm.py` in `folder`, which imports gptqmodel."""
    sys.path.append(str(folder))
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
    return {name: [matmul(plan, tensors) for tensors in copies] for name, plan in plans.items()}


PEERS: dict[str, Implementation] = {
    "humming": humming,
    "marlin": marlin,
    "cublas": cublas,
    "int4pack": int4pack,
}
