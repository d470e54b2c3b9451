"""Shows transformers a checkpoint without what would make it run code or run out of memory."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from .config import Config, read_json
from .validation import FLOATS, CheckpointError, check_shape, check_tensor

ADAPTER_CONFIG = "adapter_config.json"
# By their keys, the counts that transformers loops over before it sees a tensor.
_LIMITS = {r"(num|n)_\w*layers?|(en|de)coder_layers|depth": 1 << 12, "num_labels": 1 << 20}
# How many more elements a model may have than its checkpoint, for tensors that are tied or made up.
_MAX_UNSTORED = 1 << 30


@contextmanager
def vetted(folder: Path, entry: Path) -> Iterator[Path]:
    """A folder of links to the files of `folder`, but for checked copies of its settings.

    It has no adapter, for whose sake transformers would drop its report on the model's tensors.
    """
    config = _vet(read_json(folder / "config.json"))
    copies = {"config.json": config | {"transformers_weights": entry.name}}
    if entry.suffix == ".json":
        copies[entry.name] = {"metadata": {}, "weight_map": read_json(entry).values["weight_map"]}
    if (folder / ADAPTER_CONFIG).exists() and not (folder / "adapter_model.safetensors").exists():
        raise CheckpointError(
            f"{folder / ADAPTER_CONFIG}: expected adapter_model.safetensors beside it, "
            "as a pickle is never read"
        )
    with TemporaryDirectory() as parent:
        view = Path(parent, folder.resolve().name)
        view.mkdir(exist_ok=True)
        for file in folder.iterdir():
            if file.name in copies:
                (view / file.name).write_text(json.dumps(copies[file.name]))
            elif file.name != ADAPTER_CONFIG:
                (view / file.name).symlink_to(file.absolute())
        yield view


def check_dense(model: Any, stored: dict[str, torch.Tensor], elements: int) -> None:
    """transformers would cast integers to floats, and allocate whatever the config asks for.

    `elements` counts all that is stored, of which several tensors may stack into one of `stored`.
    """
    wanted = dict(model.named_parameters())
    for name, tensor in stored.items():
        if name in wanted and wanted[name].is_floating_point():
            check_tensor(name, tensor, [*FLOATS, torch.float64], tensor.shape)
    own = {name: t for name, t in wanted.items() if name not in model.all_tied_weights_keys}
    if sum(map(torch.numel, own.values())) > 2 * elements + _MAX_UNSTORED:
        name = max(own, key=lambda key: own[key].numel() - (key in stored and stored[key].numel()))
        if name in stored:
            check_shape(name, stored[name].shape, own[name].shape)
        raise CheckpointError(f"{name}: missing from the checkpoint")


def _vet(config: Config) -> dict[str, Any]:
    """Leaves out the keys that name other configs, or kernels to fetch from the hub."""
    kept = {}
    for key, value in config.values.items():
        for pattern, limit in _LIMITS.items():
            if isinstance(value, int) and value > limit and re.fullmatch(pattern, key):
                raise config.error(key, f"at most {limit}")
        if key == "configuration_files" or ("_implementation" in key and "/" in str(value)):
            continue
        is_part = key.endswith("_config") and key != "quantization_config" and type(value) is dict
        kept[key] = _vet(config.section(key)) if is_part else value
    return kept
