"""Imports FP8 layers, with a scale for each block, channel or tensor."""

from .config import Config
from .floats import fp8_weight
from .validation import LayerTensors, Reader, stored_as
from .weight import QuantizedWeight

# All of these multiply.
_SCALES = ("weight_scale_inv", "weight_scale", "scale")


def fp8_reader(config: Config) -> Reader:
    config.choice("fmt", among=["e4m3"], default="e4m3")
    block = config.sizes("weight_block_size") if config.has("weight_block_size") else None

    def read(module: str, tensors: LayerTensors) -> QuantizedWeight:
        name = next((name for name in _SCALES if name in tensors), _SCALES[0])
        scales = tensors[name]
        whole_rows = (-1 if scales.numel() == 1 else 1, -1)
        with stored_as(codes="weight", scales=name):
            return fp8_weight(tensors["weight"], scales, block=block or whole_rows)

    return read
