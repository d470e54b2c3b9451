"""Imports compressed-tensors layers."""

from collections.abc import Callable

import torch

from .activations import WHOLE_INPUT, ActivationReader, Activations
from .config import Config
from .floats import MXFP4_GROUP, NVFP4_GROUP, fp8_weight, mxfp4_weight, nvfp4_weight
from .groups import INDICES
from .patterns import Patterns
from .scheme import Scheme
from .signed import int8_weight, packed_weight
from .validation import (
    INTEGER_BITS,
    LayerTensors,
    Reader,
    TensorError,
    check_tensor,
    check_values,
    stored_as,
)
from .weight import QuantizedWeight

# Earlier releases leave out a tensor of zero points if all are 0.
_KEEPS_ZEROS_SINCE = (0, 10)


def compressed_reader(config: Config) -> Reader:
    if config.section("transform_config").values:
        raise config.error("transform_config", "nothing, as such layers are not supported")
    # A sparse model that is stored as a dense one is like any other.
    sparsity = config.section("sparsity_config")
    if sparsity.values and sparsity.values.get("format") != "dense":
        raise config.error("sparsity_config", 'nothing, or the format "dense"')
    group_of = _groups(config)
    keeps_zeros = config.version("version") >= _KEEPS_ZEROS_SINCE

    def read(module: str, tensors: LayerTensors) -> QuantizedWeight:
        group = group_of(module)
        build = _FORMATS[
            (group if group.has("format") else config).choice("format", among=_FORMATS)
        ]
        scheme = group.section("weights")
        symmetric = scheme.get("symmetric", kind=bool, default=True)
        if keeps_zeros and not symmetric and "weight_zero_point" not in tensors:
            raise TensorError("weight_zero_point: missing from the checkpoint")
        reordered = scheme.values.get("actorder") in (True, "group", "dynamic")
        if reordered and scheme.has("group_size") and "weight_g_idx" not in tensors:
            raise TensorError("weight_g_idx: missing from the checkpoint, though actorder needs it")
        with stored_as(
            codes="weight_packed" if "weight_packed" in tensors else "weight",
            scales="weight_scale",
            zero_point="weight_zero_point",
            g_idx="weight_g_idx",
            global_scale="weight_global_scale",
        ):
            weight = build(scheme, tensors)
        _check_all_applied(weight, tensors)
        return weight

    return read


def compressed_activations(config: Config) -> ActivationReader:
    group_of = _groups(config)

    def read(module: str, tensors: LayerTensors) -> Activations | None:
        inputs = group_of(module).section("input_activations")
        if not inputs.values:
            return None
        if _strategy(inputs) == "tensor_group":
            inputs.choice("group_size", among=[NVFP4_GROUP])
            with stored_as(input_scale="input_global_scale"):
                return Activations(Scheme.nvfp4(divide=True), tensors["input_global_scale"])
        if inputs.get("dynamic", kind=bool, default=False):
            return Activations(_dynamic_scheme(inputs))
        return Activations(_static_scheme(inputs, tensors), tensors["input_scale"])

    return read


def _strategy(scheme: Config) -> str:
    return scheme.get("strategy", kind=str, default="").lower()


def _is_float(scheme: Config) -> bool:
    return scheme.choice("type", among=["int", "float"], default="int") == "float"


def _dynamic_scheme(inputs: Config) -> Scheme:
    block = (1, -1) if _strategy(inputs) == "token" else _block(inputs)
    is_float, symmetric = _is_float(inputs), inputs.get("symmetric", kind=bool, default=True)
    bits = inputs.choice("num_bits", among=[4, 8] if is_float else INTEGER_BITS, default=8)
    if is_float or block[0] != 1:
        inputs.choice("symmetric", among=[True], default=True)
        inputs.choice("num_bits", among=[4, 8] if block == (1, MXFP4_GROUP) else [8], default=8)
    if is_float:
        powers = inputs.get("scale_dtype", kind=str, default="").endswith("uint8")
        scale = torch.float8_e8m0fnu if powers else torch.float32
        return Scheme.mxfp4() if bits == 4 else Scheme.fp8(block, scale)
    if symmetric and bits == 8:
        return Scheme.int8(block)
    return Scheme.integer(bits, block[1], symmetric=symmetric, scale_dtype=torch.float32)


def _static_scheme(inputs: Config, tensors: LayerTensors) -> Scheme:
    inputs.choice("strategy", among=["tensor"], default="tensor")
    inputs.choice("num_bits", among=[8], default=8)
    if _is_float(inputs):
        inputs.choice("symmetric", among=[True], default=True)
        return Scheme.fp8(WHOLE_INPUT)
    symmetric = inputs.get("symmetric", kind=bool, default=True)
    if symmetric and "input_zero_point" not in tensors:
        return Scheme.int8(WHOLE_INPUT)
    zero_point = tensors["input_zero_point"]
    check_tensor("input_zero_point", zero_point, [torch.int8], [1] * zero_point.dim())
    return Scheme.int8(WHOLE_INPUT, int(zero_point))


def _groups(config: Config) -> Callable[[str], Config]:
    """A target that is the module's name goes first, then patterns, then classes."""
    groups = config.section("config_groups")
    by_target = {
        target: group
        for group in map(groups.section, groups.values)
        if group.has("weights")
        for target in group.strings("targets")
    }
    texts = {target: target[3:] for target in sorted(by_target) if target.startswith("re:")}
    patterns = Patterns(f"{groups.source}: targets", texts)

    def find(module: str) -> Config:
        target = module if module in by_target else patterns.first(module)
        return _group_of_class(by_target, module) if target is None else by_target[target]

    return find


def _group_of_class(by_target: dict[str, Config], module: str) -> Config:
    # A checkpoint does not record a module's class, so the name has to tell.
    usual = "Embedding" if "embed" in module.rpartition(".")[2] else "Linear"
    classes = [target for target in by_target if target.isidentifier() and target[0].isupper()]
    if usual in classes:
        return by_target[usual]
    if classes and all(by_target[name] is by_target[classes[0]] for name in classes):
        return by_target[classes[0]]
    raise TensorError("weight_scale: present, but no single one of config_groups targets the layer")


def _block(scheme: Config) -> tuple[int, int]:
    size = scheme.get("group_size", kind=int, default=0)
    implied = "tensor" if size == 0 else "channel" if size == -1 else "group"
    strategies = ["tensor", "channel", "group", "block"]
    match scheme.choice("strategy", among=strategies, default=implied):
        case "tensor":
            return -1, -1
        case "channel":
            return 1, -1
        case "group":
            return 1, scheme.get("group_size", kind=int)
        case _:
            return scheme.sizes("block_structure")


def _group_index(tensors: LayerTensors) -> torch.Tensor | None:
    """Here -1 does not wrap: it marks an index that was never filled in."""
    if (g_idx := tensors.get("weight_g_idx")) is None:
        return None
    check_tensor("weight_g_idx", g_idx, INDICES, ["K"])
    if (g_idx == -1).all():
        return None
    check_values("weight_g_idx", g_idx, g_idx < 0, "groups from 0")
    return g_idx


def _check_all_applied(weight: QuantizedWeight, tensors: LayerTensors) -> None:
    """Refuses tensors that would change the values, but that the format has no place for."""
    if weight.global_scale is None and "weight_global_scale" in tensors:
        raise TensorError("weight_global_scale: expected only in NVFP4 layers")
    if weight.format.floating and _group_index(tensors) is not None:
        raise TensorError("weight_g_idx: expected only in layers of integers")
    if weight.format.floating and (zeros := tensors.get("weight_zero_point")) is not None:
        nonzero = zeros.flatten().view(torch.uint8) != 0
        if nonzero.any():
            raise TensorError("weight_zero_point: expected 0 with codes that are floats")


def _packed(scheme: Config, tensors: LayerTensors) -> QuantizedWeight:
    scheme.choice("type", among=["int"], default="int")
    outputs, group_size = _block(scheme)
    shape = tensors["weight_shape"]
    check_tensor("weight_shape", shape, [torch.int64, torch.int32], [2])
    check_values("weight_shape", shape, shape <= 0, "positive sizes")
    return packed_weight(
        tensors["weight_packed"],
        tensors["weight_scale"],
        tensors.get("weight_zero_point"),
        bits=scheme.choice("num_bits", among=[2, 4, 8], default=8),
        group_size=group_size,
        group_outputs=outputs,
        g_idx=_group_index(tensors),
        shape=(int(shape[0]), int(shape[1])),
    )


def _unpacked(scheme: Config, tensors: LayerTensors) -> QuantizedWeight:
    codes, scales, block = tensors["weight"], tensors["weight_scale"], _block(scheme)
    if not _is_float(scheme):
        zero_point = tensors.get("weight_zero_point")
        return int8_weight(codes, scales, zero_point, block=block, g_idx=_group_index(tensors))
    scheme.choice("num_bits", among=[8], default=8)
    return fp8_weight(codes, scales, block=block)


def _nvfp4(scheme: Config, tensors: LayerTensors) -> QuantizedWeight:
    scheme.choice("group_size", among=[NVFP4_GROUP])
    codes, scales = tensors["weight_packed"], tensors["weight_scale"]
    return nvfp4_weight(codes, scales, tensors["weight_global_scale"], divide=True)


def _mxfp4(scheme: Config, tensors: LayerTensors) -> QuantizedWeight:
    scheme.choice("group_size", among=[MXFP4_GROUP])
    return mxfp4_weight(tensors["weight_packed"], tensors["weight_scale"])


_FORMATS: dict[str, Callable[[Config, LayerTensors], QuantizedWeight]] = {
    "pack-quantized": _packed,
    "nvfp4-pack-quantized": _nvfp4,
    "mxfp4-pack-quantized": _mxfp4,
    "float-quantized": _unpacked,
    "mxfp8-quantized": _unpacked,
    "int-quantized": _unpacked,
    "naive-quantized": _unpacked,
}
