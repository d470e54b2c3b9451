"""Imports NVFP4 layers as NVIDIA's Model Optimizer writes them."""

from .activations import ActivationReader, Activations
from .config import Config
from .floats import NVFP4_GROUP, nvfp4_weight
from .scheme import Scheme
from .validation import LayerTensors, Reader, TensorError, stored_as
from .weight import QuantizedWeight


def modelopt_reader(config: Config) -> Reader:
    config.choice("quant_algo", among=["NVFP4", "W4A16_NVFP4"])
    config.choice("group_size", among=[NVFP4_GROUP], default=NVFP4_GROUP)

    def read(module: str, tensors: LayerTensors) -> QuantizedWeight:
        if "pre_quant_scale" in tensors:
            raise TensorError("pre_quant_scale: present, but smoothed inputs are not supported")
        with stored_as(codes="weight", scales="weight_scale", global_scale="weight_scale_2"):
            return nvfp4_weight(
                tensors["weight"], tensors["weight_scale"], tensors["weight_scale_2"]
            )

    return read


def modelopt_activations(config: Config) -> ActivationReader:
    """A layer whose input is quantized has a scale for it."""
    weights_only = config.get("quant_algo", kind=str).upper().startswith("W4A16")

    def read(module: str, tensors: LayerTensors) -> Activations | None:
        if weights_only or "input_scale" not in tensors:
            return None
        return Activations(Scheme.nvfp4(), tensors["input_scale"])

    return read
