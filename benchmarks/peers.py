"""The peers that need no compiling ahead: Marlin, and torch's own kernels."""

import importlib
from functools import partial

import torch

from formats import Format
from implementation import ONLY_SETTING
from peer import Kernel, Peer
from weights import Weight, transposed


def fits_awq(format: Format) -> bool:
    return format.bits == 4 and format.zeros == "packed"


class Marlin(Peer):
    """Its kernels for 4 bits with zero points."""

    def __init__(self, swiglu: Kernel | None) -> None:
        super().__init__(swiglu)
        self._ops = importlib.import_module("gptqmodel.utils.marlin")
        self._types = importlib.import_module("gptqmodel.utils.marlin_scalar_type").scalar_types

    def takes_format(self, format: Format) -> bool:
        return fits_awq(format) or (format.bits == 4 and format.inputs is not None)

    def matmuls(self, weight: Weight) -> dict[str, Kernel]:
        ops, k, n = self._ops, weight.k, weight.n
        natural, order = weight.sorted
        qweight, scales, qzeros = natural.awq()
        no_act_order = qweight.new_empty(0)
        matmul = partial(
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
        return {ONLY_SETTING: matmul}


class Cublas(Peer):
    """The weights are dequantized beforehand."""

    def matmuls(self, weight: Weight) -> dict[str, Kernel]:
        dense = transposed(weight.dense.to(weight.format.activations))
        return {ONLY_SETTING: partial(torch.nn.functional.linear, weight=dense)}


class Int4Pack(Peer):
    def takes_format(self, format: Format) -> bool:
        is_int4 = format.code == "uint" and format.bits == 4
        return is_int4 and format.activations == torch.bfloat16 and not format.act_order

    def matmuls(self, weight: Weight) -> dict[str, Kernel]:
        assert weight.zeros is not None
        pairs = transposed(weight.codes[0::2] << 4 | weight.codes[1::2])
        inner_k_tiles = max(tiles for tiles in (2, 4, 8) if weight.k % (16 * tiles) == 0)
        packed = torch._convert_weight_to_int4pack(pairs, inner_k_tiles)
        # The kernel computes (code - 8) * scale + offset.
        offsets = (8 - weight.zeros.to(torch.bfloat16)) * weight.scales
        parameters = torch.stack([weight.scales, offsets], dim=2)
        group_size = weight.k // len(weight.scales)
        return {
            ONLY_SETTING: lambda x: torch._weight_int4pack_mm(x, packed, group_size, parameters)
        }
