"""Imports auto-round's own format, each of whose layers is stored as another format would."""

import re
from collections.abc import Callable
from typing import Any

from .activations import ActivationReader, Activations
from .awq import awq_reader
from .compressed import compressed_activations, compressed_reader
from .config import Config
from .fp8 import fp8_activations, fp8_reader
from .gptq import gptq_reader
from .patterns import Patterns
from .validation import LayerTensors, Reader
from .weight import QuantizedWeight

_READERS = {
    "gptq": gptq_reader,
    "awq": awq_reader,
    "fp8": fp8_reader,
    "compressed-tensors": compressed_reader,
}
_ACTIVATIONS = {"fp8": fp8_activations, "compressed-tensors": compressed_activations}

_GPTQ_V1 = {"quant_method": "gptq", "format": "gptq"}
_GPTQ_V2 = {"quant_method": "gptq", "format": "gptq_v2"}
_AWQ = {"quant_method": "awq", "version": "gemm"}
_INTEGER_PACKINGS = {
    "auto_round": _GPTQ_V2,
    "auto_round:gptqmodel": _GPTQ_V2,
    "auto_round:auto_gptq": _GPTQ_V1,
    "auto_round:gptq": _GPTQ_V1,
    "auto": _GPTQ_V1,
    "auto_round:auto_awq": _AWQ,
    "auto_round:awq": _AWQ,
}
_UNQUANTIZED_BITS = 16


def autoround_reader(config: Config) -> Reader:
    settings = _settings(config)

    def read(module: str, tensors: LayerTensors) -> QuantizedWeight:
        layer = _translate(settings(module))
        return _READERS[layer.values["quant_method"]](layer)(module, tensors)

    return read


def autoround_activations(config: Config) -> ActivationReader:
    settings = _settings(config)

    def read(module: str, tensors: LayerTensors) -> Activations | None:
        layer = _translate(settings(module))
        if _act_bits(layer) >= _UNQUANTIZED_BITS:
            return None
        if not (reader := _ACTIVATIONS.get(layer.values["quant_method"])):
            raise layer.error("act_bits", "16 with weights that are integers")
        return reader(layer)(module, tensors)

    return read


def _translate(layer: Config) -> Config:
    """A module's settings, with the keys of the format that it is stored in."""
    for key in layer.values:
        if key.endswith(("rotation_config", "spinquant_config")) and layer.values[key]:
            raise layer.error(key, "nothing, as auto-round's rotations are not supported")
    kind = layer.choice("data_type", among=["int", "fp", "mx_fp", "nv_fp"], default="int")
    keys: dict[str, Any]
    if kind == "int":
        packing = layer.choice("packing_format", "backend", among=_INTEGER_PACKINGS, default="auto")
        keys = _INTEGER_PACKINGS[packing]
    elif kind == "fp":
        layer.choice("bits", among=[8])
        block = layer.values.get("group_size")
        keys = {"quant_method": "fp8", "weight_block_size": block if type(block) is list else None}
    else:
        keys = _block_floats(layer, kind)
    return layer.updated(keys)


def _settings(config: Config) -> Callable[[str], Config]:
    """An entry of `extra_config` that is the module's name goes first, then patterns."""
    extra = config.section("extra_config")
    texts = {key: key for key in extra.values if _is_pattern(key)}
    patterns = Patterns(extra.source, texts, anywhere=True)

    def find(module: str) -> Config:
        key = module if module in extra.values else patterns.first(module)
        if key is None:
            return config
        own = extra.section(key)
        given = {name: value for name, value in own.values.items() if own.has(name)}
        return Config(own.source, {**config.values, **given})

    return find


def _is_pattern(key: str) -> bool:
    """A whole name, such as `layers.1.mlp.gate`, must not match `layers.1.mlp.gate_proj`."""
    return not (re.fullmatch(r"[\w.]*", key) and re.search(r"\.\d+\.", key))


def _act_bits(layer: Config) -> int:
    return layer.get("act_bits", kind=int, default=_UNQUANTIZED_BITS)


def _block_floats(layer: Config, kind: str) -> dict[str, Any]:
    """NVFP4, MXFP4 or MXFP8, in the terms of compressed-tensors."""
    is_mx = kind == "mx_fp"
    bits = layer.choice("bits", among=[4, 8] if is_mx else [4])
    weights = {
        "type": "float",
        "num_bits": bits,
        "strategy": "group" if is_mx else "tensor_group",
        "group_size": layer.get("group_size", kind=int),
        "scale_dtype": "uint8" if is_mx else None,
    }
    inputs = weights | {"num_bits": _act_bits(layer), "dynamic": True}
    fp4 = "mxfp4-pack-quantized" if is_mx else "nvfp4-pack-quantized"
    group = {"targets": ["Linear"], "weights": weights, "input_activations": inputs}
    return {
        "quant_method": "compressed-tensors",
        "format": fp4 if bits == 4 else "mxfp8-quantized",
        "config_groups": {"group_0": group},
    }
