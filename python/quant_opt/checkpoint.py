"""Turns a folder of safetensors files into layers."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file

from .awq import awq_reader
from .config import Config, read_config, read_json
from .gptq import gptq_reader
from .linear import Linear
from .validation import CheckpointError, LayerTensors, TensorError
from .weight import QuantizedWeight


@dataclass(frozen=True)
class Importer:
    """A checkpoint format."""

    markers: tuple[str, ...]
    """A module with any of these tensors is quantized. That covers heads and skipped modules."""
    reader: Callable[[Config], Callable[[str, LayerTensors], QuantizedWeight]]
    """Checks the settings, and returns what makes a weight of a module's name and tensors."""


IMPORTERS = {
    "gptq": Importer(("qweight", "qzeros"), gptq_reader),
    "awq": Importer(("qweight", "qzeros"), awq_reader),
}


def load_linears(checkpoint_dir: str | os.PathLike[str]) -> dict[str, Linear]:
    """Loads a checkpoint's quantized layers on the CPU, by module name.

    Raises `CheckpointError`, which names the file, key or tensor, for a checkpoint that is
    damaged or that cannot be run.
    """
    folder = Path(checkpoint_dir).expanduser()
    if not folder.is_dir():
        raise CheckpointError(f"{folder}: no such folder")
    config = read_config(folder)
    importer = IMPORTERS[config.choice("quant_method", among=IMPORTERS)]
    if config.has("rotation"):
        raise config.error("rotation", "null, as rotated layers are not supported")
    read = importer.reader(config)

    layers = {}
    for module, tensors in _read_modules(folder).items():
        if any(marker in tensors for marker in importer.markers):
            try:
                layers[module] = Linear(read(module, tensors), tensors.get("bias"))
            except TensorError as error:
                raise CheckpointError(f"{module}.{error}") from None
    if not layers:
        raise CheckpointError(f"{folder}: expected tensors named {importer.markers[0]}, got none")
    return layers


def _shards(folder: Path) -> list[Path]:
    """The files that the folder's index lists or, without an index, all of them."""
    listed = set()
    for index in folder.glob("[!.]*.safetensors.index.json"):
        files = read_json(index).section("weight_map")
        listed |= {folder / files.get(tensor, kind=str) for tensor in files.values}
    shards = sorted(listed or folder.glob("[!.]*.safetensors"))
    if not shards:
        raise CheckpointError(f"{folder}: expected .safetensors files, got none")
    return shards


def _read_modules(folder: Path) -> dict[str, LayerTensors]:
    modules: dict[str, LayerTensors] = defaultdict(LayerTensors)
    for shard in _shards(folder):
        try:
            tensors = load_file(shard)
        except (OSError, SafetensorError) as error:
            raise CheckpointError(f"{shard}: cannot be read: {error}") from error
        for name, tensor in tensors.items():
            module, _, field = name.rpartition(".")
            if field in modules[module]:
                raise CheckpointError(f"{name}: stored twice, the second time in {shard}")
            modules[module][field] = tensor
    return modules
