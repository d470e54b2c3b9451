"""Cuts a layer along its inputs or outputs, at any place, and without changing a value."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from .groups import with_groups
from .linear import Linear
from .rotations import GivensRotation, Rotation
from .weight import Packing, QuantizedWeight, ceil_div

# The tensor cores take groups that are multiples of this, or else a group index.
_FAST_GROUP = 16


def select_outputs(linear: Linear, part: range) -> Linear:
    """The layer that computes `part` of the outputs."""
    weight, bias, lora = linear.quantized, linear.bias, linear.lora
    return linear.with_parts(
        weight=_select(weight, 1 - weight.in_axis, part),
        bias=None if bias is None else _cut(bias, 0, part),
        lora=lora and replace(lora, b=_cut(lora.b, 0, part)),
        schedule=None,
    )


def select_inputs(linear: Linear, part: range) -> Linear:
    """The layer that computes the share of `part` of the inputs. The first part has the bias.

    It lacks any rotation for which `select_rotation` finds no such part.
    """
    weight, lora = linear.quantized, linear.lora
    return linear.with_parts(
        weight=_select(weight, weight.in_axis, part),
        bias=linear.bias if part.start == 0 else None,
        lora=lora and replace(lora, a=_cut(lora.a, 1, part)),
        rotation=linear.rotation and select_rotation(linear.rotation, part),
        schedule=None,
    )


def select_rotation(rotation: Rotation, part: range) -> Rotation | None:
    """The rotation of `part` of the inputs, unless it mixes those with others."""
    size = rotation.group_size if isinstance(rotation, GivensRotation) else rotation.block
    if size is None or part.start % size or part.stop % size:
        return None
    if not isinstance(rotation, GivensRotation):
        return rotation
    pairs, scales = _cut(rotation.pairs, 1, part), _cut(rotation.scales, 1, part)
    angles = _cut(rotation.angles, 1, range(part.start // 2, part.stop // 2))
    return GivensRotation(pairs, angles, scales, size)


def _select(weight: QuantizedWeight, axis: int, part: range) -> QuantizedWeight:
    fmt = weight.format
    codes, packing = _take(weight.codes, axis, part, fmt.packing, fmt.bits)
    shape = (weight.shape[0], len(part)) if axis else (len(part), weight.shape[1])
    cut = replace(
        weight, format=fmt._replace(packing=packing), shape=shape, codes=codes, source=None
    )
    is_inputs = axis == weight.in_axis
    if is_inputs and weight.groups is not None:
        return with_groups(replace(cut, groups=None), _cut(weight.groups, 0, part))

    # Blocks shrink until none of the new ones lies across two of the old.
    old = fmt.block[axis]
    first = -part.start % old or old
    size = len(part) if first >= len(part) else math.gcd(old, first)
    can_index = is_inputs and not fmt.floating and fmt.block[1 - axis] == 1
    if can_index and size % _FAST_GROUP and size < min(old, len(part)):
        covered = range(part.start // old, ceil_div(part.stop, old))
        index = torch.arange(part.start, part.stop) // old - covered.start
        return with_groups(_with_blocks(cut, axis, covered, old), index)
    return _with_blocks(cut, axis, [start // old for start in part[::size]], size)


def _with_blocks(
    weight: QuantizedWeight, axis: int, blocks: range | list[int], size: int
) -> QuantizedWeight:
    """`weight` with the scales and zero points of these `blocks`, each now of this `size`."""
    fmt, zeros, zero_packing = weight.format, weight.zeros, weight.format.zero_packing
    if zeros is not None and zero_packing:
        zeros, zero_packing = _take(zeros, axis, blocks, zero_packing, fmt.bits)
    elif zeros is not None:
        zeros = _cut(zeros, axis, blocks)
    block = (fmt.block[0], size) if axis else (size, fmt.block[1])
    fmt = fmt._replace(block=block, zero_packing=zero_packing)
    return replace(weight, format=fmt, scales=_cut(weight.scales, axis, blocks), zeros=zeros)


def _take(
    words: Tensor, axis: int, places: range | list[int], packing: Packing, bits: int
) -> tuple[Tensor, Packing]:
    """The elements at `places` along `axis`, which ascend, and how they are now packed."""
    if packing.axis != axis:
        return _cut(words, axis, places), packing
    width = 8 * words.element_size()
    start, stop = places[0], places[-1] + 1
    if list(places) == list(range(start, stop)) and start * bits % width == 0:
        return _cut(
            words, axis, range(start * bits // width, ceil_div(stop * bits, width))
        ), packing
    natural = Packing(axis)
    return natural.pack(_cut(packing.unpack(words, bits, stop), axis, places), bits), natural


def _cut(tensor: Tensor, axis: int, places: range | list[int]) -> Tensor:
    """A copy, which lets the whole tensor go."""
    return tensor.index_select(axis, torch.tensor(places, device=tensor.device))
