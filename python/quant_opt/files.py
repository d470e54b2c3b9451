"""Finds and reads a checkpoint's safetensors files."""

import re
from collections import defaultdict
from pathlib import Path, PurePath

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from .config import read_json
from .validation import CheckpointError, LayerTensors, Modules

MAX_NAME_LENGTH = 1024
_SINGLE = "model.safetensors"
_INDEX = ".index.json"
_PICKLES = (".bin", ".pt", ".pth", ".ckpt")


def entry_files(folder: Path) -> list[Path]:
    """The indices, or else the files of tensors, that make up the checkpoint.

    The standard names go first, as a folder may also hold an adapter or a second copy.
    """
    single, index = folder / _SINGLE, folder / f"{_SINGLE}{_INDEX}"
    # Tools that write one file may leave the index of the model that they started from.
    if single.exists() and not (index.exists() and any(map(Path.exists, _listed(index).values()))):
        return [single]
    for pattern in index.name, f"[!.]*.safetensors{_INDEX}", "[!.]*.safetensors":
        if found := sorted(folder.glob(pattern)):
            return found
    pickle = min((file.name for file in folder.iterdir() if file.suffix in _PICKLES), default=None)
    cause = f"; {pickle} is a pickle, which could run code and is never read" if pickle else ""
    raise CheckpointError(f"{folder}: expected .safetensors files, got none{cause}")


def read_modules(folder: Path) -> Modules:
    entries = entry_files(folder)
    indices = [entry for entry in entries if entry.name.endswith(_INDEX)]
    listed = {name: shard for index in indices for name, shard in _listed(index).items()}
    modules: Modules = defaultdict(LayerTensors)
    for shard in sorted(set(listed.values())) if indices else _without_gaps(entries):
        for name, tensor in _read(shard).items():
            if len(name) > MAX_NAME_LENGTH:
                raise CheckpointError(
                    f"{name[:80]}...: expected a name of at most {MAX_NAME_LENGTH} characters"
                )
            module, _, field = name.rpartition(".")
            if field in modules[module]:
                raise CheckpointError(f"{name}: stored twice, the second time in {shard}")
            modules[module][field] = tensor
            listed.pop(name, None)
    for name, shard in listed.items():
        raise CheckpointError(f"{name}: missing from {shard}, where the index has it")
    return modules


def _listed(index: Path) -> dict[str, Path]:
    """Each tensor's file. Links are followed, as the hub's cache consists of them."""
    contents = read_json(index)
    files = contents.section("weight_map")
    if not files.values:
        raise contents.error("weight_map", "a file for each tensor")
    names = {tensor: files.get(tensor, kind=str) for tensor in files.values}
    paths = {}
    for name, tensor in dict(zip(names.values(), names, strict=True)).items():
        path = PurePath(name)
        if path.is_absolute() or ".." in path.parts or path.suffix != ".safetensors":
            raise files.error(tensor, "a .safetensors file within the folder")
        paths[name] = index.parent / path
    return {tensor: paths[name] for tensor, name in names.items()}


def _without_gaps(shards: list[Path]) -> list[Path]:
    """Without an index, only their names tell that one of the shards is missing."""
    for shard in shards:
        if match := re.fullmatch(r".*-\d+(-of-(\d+)\.safetensors)", shard.name):
            count = sum(other.name.endswith(match[1]) for other in shards)
            if count < int(match[2]):
                raise CheckpointError(f"{shard}: expected {int(match[2])} such files, got {count}")
    return shards


def _read(shard: Path) -> dict[str, torch.Tensor]:
    try:
        if not shard.is_file():
            raise FileNotFoundError("no such file")
        return load_file(shard)
    except (OSError, SafetensorError) as error:
        raise CheckpointError(f"{shard}: cannot be read: {error}") from error
