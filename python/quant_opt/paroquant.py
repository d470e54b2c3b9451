"""Imports ParoQuant layers: AWQ's, each behind a rotation."""

import functools
import re

import torch

from .awq import awq_weight
from .config import Config
from .rotations import GivensRotation, RotationReader
from .validation import (
    CheckpointError,
    LayerTensors,
    Modules,
    Reader,
    TensorError,
    check_tensor,
    group_rows,
    stored_as,
)
from .weight import QuantizedWeight

_GROUP_SIZE = 128
_ROUNDS = 8
# The experts of a layer share two rotations, which their parent module holds.
_EXPERT = re.compile(r"(.+)\.\d+\.(gate|up|down)_proj")
_SHARED = {"gate": "gate_up_weight_", "up": "gate_up_weight_", "down": "down_weight_"}


def paroquant_reader(config: Config) -> Reader:
    config.choice("bits", among=[4], default=4)
    group_size = _group_size(config)

    def read(module: str, tensors: LayerTensors) -> QuantizedWeight:
        return awq_weight(
            tensors["qweight"], tensors["scales"], tensors["qzeros"], group_size=group_size
        )

    return read


def paroquant_rotations(config: Config, modules: Modules) -> RotationReader:
    rounds, group_size = config.get("krot", kind=int, default=_ROUNDS), _group_size(config)

    @functools.cache
    def load(owner: str, prefix: str, width: int) -> GivensRotation:
        pairs, angles, scales = (prefix + name for name in ("pairs", "theta", "channel_scales"))
        tensors, size = modules[owner], group_rows(group_size, width)
        check_tensor(pairs, tensors[pairs], [torch.int16], [rounds, width])
        with stored_as(pairs=pairs, angles=angles, scales=scales):
            return GivensRotation(tensors[pairs], tensors[angles], tensors[scales], size)

    def read(module: str, width: int) -> GivensRotation:
        expert = _EXPERT.fullmatch(module)
        if expert and expert[1] in modules and "pairs" not in modules[module]:
            try:
                return load(expert[1], _SHARED[expert[2]], width)
            except TensorError as error:
                raise CheckpointError(f"{expert[1]}.{error}") from None
        return load(module, "", width)

    return read


def _group_size(config: Config) -> int:
    return config.get("group_size", kind=int, default=_GROUP_SIZE)
