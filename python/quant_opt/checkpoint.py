"""Turns a folder of safetensors files into layers."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path

import torch

from .activations import ActivationReader
from .autoround import autoround_activations, autoround_reader
from .awq import awq_reader
from .compiler import CompileError, cause, compile
from .compressed import compressed_activations, compressed_reader
from .config import Config, read_config
from .files import read_modules
from .fp8 import fp8_activations, fp8_reader
from .gptq import gptq_reader, gptq_rotations
from .hqq import hqq_reader
from .linear import Linear
from .modelopt import modelopt_activations, modelopt_reader
from .paroquant import paroquant_reader, paroquant_rotations
from .rotations import RotationReader
from .source import Source, Tensors
from .validation import CheckpointError, LayerTensors, Modules, Reader, TensorError, check_finite


def _no_rotations(config: Config, modules: Modules) -> RotationReader:
    if config.has("rotation"):
        raise config.error("rotation", "null, as only GPTQ layers are rotated this way")
    return lambda module, width: None


def _no_activations(config: Config) -> ActivationReader:
    return lambda module, tensors: None


@dataclass(frozen=True)
class Importer:
    """A checkpoint format."""

    markers: tuple[str, ...]
    """A module with any of these tensors is quantized. That covers heads and skipped modules."""
    reader: Callable[[Config], Reader]
    """Checks the settings."""
    rotations: Callable[[Config, Modules], RotationReader] = _no_rotations
    activations: Callable[[Config], ActivationReader] = _no_activations

    def is_quantized(self, tensors: LayerTensors) -> bool:
        has_codes = "weight" in tensors and tensors["weight"].element_size() == 1
        return has_codes or any(marker in tensors for marker in self.markers)


IMPORTERS = {
    "gptq": Importer(("qweight", "qzeros"), gptq_reader, gptq_rotations),
    "awq": Importer(("qweight", "qzeros"), awq_reader),
    "paroquant": Importer(("qweight", "qzeros"), paroquant_reader, paroquant_rotations),
    "compressed-tensors": Importer(
        ("weight_scale", "weight_packed"), compressed_reader, activations=compressed_activations
    ),
    "modelopt": Importer(
        ("weight_scale", "weight_scale_2"), modelopt_reader, activations=modelopt_activations
    ),
    "fp8": Importer(("weight_scale_inv", "weight_scale"), fp8_reader, activations=fp8_activations),
    "hqq": Importer(("W_q", "zero"), hqq_reader),
    "auto-round": Importer(
        ("qweight", "qzeros", "weight_scale", "weight_packed", "weight_scale_inv"),
        autoround_reader,
        activations=autoround_activations,
    ),
}


def load_linears(
    checkpoint_dir: str | os.PathLike[str], *, quantize_activations: bool = True
) -> dict[str, Linear]:
    """Loads a checkpoint's quantized layers on the CPU, by module name.

    It reads GPTQ (rotated too), AWQ, ParoQuant, HQQ, compressed-tensors, Model Optimizer's NVFP4
    and FP8. Activations are quantized where the checkpoint says so, unless `quantize_activations`
    is false.

    Raises `CheckpointError`, which names the file, key or tensor, for a checkpoint that is
    damaged or that cannot be run.
    """
    folder = Path(checkpoint_dir).expanduser()
    if not folder.is_dir():
        raise CheckpointError(f"{folder}: no such folder")
    config, modules = read_config(folder), read_modules(folder)
    layers = dict(read_linears(config, modules, quantize_activations=quantize_activations))
    if not layers:
        marker = _importer(config).markers[0]
        raise CheckpointError(f"{folder}: expected tensors named {marker}, got none")
    return layers


def read_linears(
    config: Config, modules: Modules, *, quantize_activations: bool = True
) -> Iterator[tuple[str, Linear]]:
    """Each of the quantized `modules` as a layer, with its name."""
    _refuse_stacked_experts(modules)
    read = _linear_reader(config, modules, quantize_activations)
    for module, tensors in list(modules.items()):
        if _importer(config).is_quantized(tensors):
            try:
                linear = read(module, tensors)
            except TensorError as error:
                named = CheckpointError(f"{module}.{error}")
                # Where two tensors disagree, the one that is named may be the sound one.
                shapes = (f"{name} {list(t.shape)}" for name, t in sorted(tensors.items()))
                named.add_note(f"The layer has {', '.join(shapes)}; see also {config.source}")
                raise named from None
            except CompileError as error:
                raise CheckpointError(f"{module}: {cause(error)}") from None
            yield module, linear


def _linear_reader(
    config: Config, modules: Modules, quantize_activations: bool
) -> Callable[[str, LayerTensors], Linear]:
    importer = _importer(config)
    read_weight, read_rotation = importer.reader(config), importer.rotations(config, modules)
    read_activations = (importer.activations if quantize_activations else _no_activations)(config)

    def read(module: str, tensors: LayerTensors) -> Linear:
        weight = read_weight(module, tensors)
        linear = Linear(
            weight,
            tensors.get("bias"),
            rotation=read_rotation(module, weight.in_features),
            activations=read_activations(module, tensors),
        )
        if linear.bias is not None:
            check_finite("bias", linear.bias)
        compile(linear.ir(torch.float16))  # Only verifies, and once for all layers of a kind.
        # A module further up may hold a rotation that several layers share.
        names = accumulate(module.split(".")[:-1], lambda parent, name: f"{parent}.{name}")
        parents = {name: modules[name] for name in names if name in modules}
        again = partial(_read_again, config, parents, quantize_activations, module)
        linear.source = Source(dict(tensors), again)
        return linear

    return read


def _read_again(
    config: Config, parents: Modules, quantize_activations: bool, module: str, tensors: Tensors
) -> Linear:
    modules = parents | {module: LayerTensors(tensors)}
    return _linear_reader(config, modules, quantize_activations)(module, modules[module])


def _importer(config: Config) -> Importer:
    return IMPORTERS[config.choice("quant_method", among=IMPORTERS)]


def _refuse_stacked_experts(modules: Modules) -> None:
    """These are a module's own tensors, such as `experts.down_proj_blocks`, not layers."""
    for module, tensors in modules.items():
        for name, tensor in sorted(tensors.items()):
            if "_proj" in name and tensor.dim() > 2 and tensor.element_size() == 1:
                raise CheckpointError(
                    f"{module}.{name}: expected one layer's matrix, got shape "
                    f"{list(tensor.shape)}; stacked experts are not supported"
                )
