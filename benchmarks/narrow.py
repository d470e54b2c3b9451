"""What activations of 8 bits stand for, in float32."""

import torch
from torch import Tensor

from formats import WHOLE, Inputs

# Some libraries divide by 127 where others divide by 127.5.
SCALE_FREEDOM = 1.005
# Of the distance between two codes.
TIE_WIDTH = 1e-3


def _grouped(x: Tensor, inputs: Inputs) -> Tensor:
    size = x.shape[1] if inputs.group_size == WHOLE else inputs.group_size
    return x.float().reshape(len(x), -1, size)


def _scales(groups: Tensor, inputs: Inputs) -> Tensor:
    amax = groups.abs().amax(2, keepdim=True)
    # To divide by a number, torch would multiply by its reciprocal, which rounds twice.
    return amax / torch.full_like(amax, 448 if inputs.dtype.is_floating_point else 127.5)


def _nearest(steps: Tensor, inputs: Inputs) -> Tensor:
    if inputs.dtype.is_floating_point:
        return steps.clamp(-448, 448).to(inputs.dtype).float()
    return steps.round().clamp(-128, 127)


def rounded(x: Tensor, inputs: Inputs) -> Tensor:
    """`x` as `quant_ext.quantize` defines it."""
    groups = _grouped(x, inputs)
    scales = _scales(groups, inputs)
    return (_nearest(groups / scales, inputs) * scales).flatten(1)


def rounded_like(x: Tensor, codes: Tensor, scales: Tensor, inputs: Inputs) -> Tensor:
    """The values of another library's codes and scales, corrected where they are not `x`'s.

    It may break a tie either way. Inputs of 16 bits have so many ties that this matters.
    """
    groups, theirs = _grouped(x, inputs), _grouped(codes.view(inputs.dtype), inputs)
    ours = _scales(groups, inputs)
    scales = scales.reshape(ours.shape).clamp(ours / SCALE_FREEDOM, ours * SCALE_FREEDOM)
    steps = groups / scales
    nearest = _nearest(steps, inputs)
    is_near = (theirs - steps).abs() <= (nearest - steps).abs() * (1 + 4 * TIE_WIDTH)
    return (theirs.where(is_near, nearest) * scales).flatten(1)
