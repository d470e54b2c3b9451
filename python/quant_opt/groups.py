"""Gives a weight a group index, in the form that is cheapest to run."""

from dataclasses import replace

import torch

from .validation import check_values
from .weight import QuantizedWeight

INDICES = (torch.int32, torch.int64)


def with_groups(weight: QuantizedWeight, g_idx: torch.Tensor) -> QuantizedWeight:
    """`weight` with input i in group `g_idx[i]`, where negative indices count from the end.

    Any zero points must be packed along the outputs.
    """
    axis = weight.in_axis
    count = weight.scales.shape[axis]
    outside = (g_idx < -count) | (g_idx >= count)
    check_values("g_idx", g_idx, outside, f"groups from {-count} to {count - 1}")

    # A shard of the inputs may come with the scales of groups that it has no part in.
    used, groups, sizes = torch.unique(g_idx % count, return_inverse=True, return_counts=True)
    if len(used) < count:
        scales, zeros = weight.scales, weight.zeros
        weight = replace(
            weight,
            scales=scales.index_select(axis, used.to(scales.device)),
            zeros=None if zeros is None else zeros.index_select(axis, used.to(zeros.device)),
        )

    natural = torch.arange(len(groups), device=groups.device) // weight.format.block[axis]
    if torch.equal(groups, natural):
        return weight
    uneven = not torch.equal(sizes, natural.bincount())
    return replace(weight, format=weight.format._replace(uneven=uneven), groups=groups.int())
