"""Imports FP8 layers, with a scale for each block, channel or tensor."""

import torch

from .activations import WHOLE_INPUT, ActivationReader, Activations
from .config import Config
from .floats import fp8_weight
from .scheme import Scheme
from .validation import LayerTensors, Reader, stored_as
from .weight import QuantizedWeight

# All of these multiply.
_SCALES = ("weight_scale_inv", "weight_scale", "scale")
_INPUT_SCALES = ("input_scale", "activation_scale")


def fp8_reader(config: Config) -> Reader:
    config.choice("fmt", among=["e4m3"], default="e4m3")
    block = _block(config)

    def read(module: str, tensors: LayerTensors) -> QuantizedWeight:
        name = next((name for name in _SCALES if name in tensors), _SCALES[0])
        scales = tensors[name]
        whole_rows = (-1 if scales.numel() == 1 else 1, -1)
        with stored_as(codes="weight", scales=name):
            return fp8_weight(tensors["weight"], scales, block=block or whole_rows)

    return read


def fp8_activations(config: Config) -> ActivationReader:
    """Dynamic scales cover as many inputs as a block of the weight does."""
    kind = config.choice("activation_scheme", among=["dynamic", "static", "none"], default="none")
    scheme = Scheme.fp8((1, (_block(config) or WHOLE_INPUT)[1]))
    if config.get("scale_fmt", kind=str, default="").lower() == "ue8m0":
        scheme = scheme._replace(scale=torch.float8_e8m0fnu, round_scales_up=True)

    def read(module: str, tensors: LayerTensors) -> Activations | None:
        if kind != "static":
            return Activations(scheme) if kind == "dynamic" else None
        name = next((name for name in _INPUT_SCALES if name in tensors), _INPUT_SCALES[0])
        with stored_as(input_scale=name):
            return Activations(Scheme.fp8(WHOLE_INPUT), tensors[name])

    return read


def _block(config: Config) -> tuple[int, int] | None:
    return config.sizes("weight_block_size") if config.has("weight_block_size") else None
