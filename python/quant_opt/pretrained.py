"""Loads a quantized checkpoint as a transformers model."""

import logging
import os
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HFValidationError
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedConfig, PreTrainedModel

from .config import read_config
from .files import entry_files
from .quantizer import METHOD
from .validation import CheckpointError, check_shape
from .vetted import ADAPTER_CONFIG, vetted

_HUB_OPTIONS = ("revision", "token", "cache_dir", "local_files_only", "force_download")


def from_pretrained(
    checkpoint: str | os.PathLike[str],
    *,
    fuse: bool = True,
    quantize_activations: bool = True,
    dtype: Any = "auto",
    subfolder: str = "",
    trust_remote_code: bool = False,
    **options: Any,
) -> PreTrainedModel:
    """The model in a folder, or of that name on the Hugging Face hub, with our layers.

    It is on the CPU unless `device_map` names a device, and its parameters are frozen. With
    `fuse`, each Llama, Mistral, Qwen2 or Qwen3 block runs as three compiled functions around its
    attention. `quantize_activations` is as for `load_linears`. Other options are those of
    transformers' `from_pretrained`. None of the checkpoint's code runs without `trust_remote_code`.

    Raises `CheckpointError` for any weight that is absent, damaged or cannot be run.
    """
    hub_options = {key: options.pop(key) for key in _HUB_OPTIONS if key in options}
    folder = _find(os.fspath(checkpoint), subfolder, hub_options)
    settings = read_config(folder)
    older_name = options.pop("torch_dtype", None)
    dtype = older_name or "auto" if dtype in ("auto", None) else dtype
    with vetted(folder, _entry_file(folder)) as view:
        try:
            config, options = AutoConfig.from_pretrained(
                view, return_unused_kwargs=True, trust_remote_code=trust_remote_code, **options
            )
        except Exception as error:  # Each model's config checks its keys in its own way.
            message = str(error).replace(str(view), str(folder))
            raise CheckpointError(f"{folder / 'config.json'}: {message}") from error
        # Later releases of transformers would otherwise fetch kernels from the hub.
        options.setdefault("use_kernels", False)
        config.quantization_config = {
            "quant_method": METHOD,
            "folder": str(folder),
            "fuse": fuse,
            "quantize_activations": quantize_activations,
            "stored": getattr(config, "quantization_config", None) or dict(settings.values),
        }
        loaded: tuple[PreTrainedModel, Any] = _model_class(config).from_pretrained(
            view,
            config=config,
            dtype=dtype,
            trust_remote_code=trust_remote_code,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # They are refused below, by name.
            **options,
        )
    model, report = loaded
    for name, actual, expected in sorted(report["mismatched_keys"]):
        check_shape(name, actual, expected)
    if missing := sorted(report["missing_keys"]):
        others = f", as are {len(missing) - 1} more" if missing[1:] else ""
        raise CheckpointError(f"{missing[0]}: missing from the checkpoint{others}")
    if dtype == "auto" and model.dtype == torch.float32:
        logging.getLogger(__name__).warning(
            "%s is in float32, which a GPU runs slowly: pass dtype=torch.bfloat16", checkpoint
        )
    if (folder / ADAPTER_CONFIG).exists():
        model.load_adapter(str(folder))
    model.name_or_path = model.config.name_or_path = os.fspath(checkpoint)
    return model


def _find(name: str, subfolder: str, hub_options: dict[str, Any]) -> Path:
    if (local := Path(name).expanduser()).is_dir():
        return local / subfolder

    def download(*patterns: str) -> Path:
        wanted = [str(Path(subfolder, pattern)) for pattern in patterns]
        # Mistral's repositories hold the weights a second time, under other names.
        unwanted = [str(Path(subfolder, pattern)) for pattern in ("*/*", "consolidated*")]
        root = snapshot_download(
            name, allow_patterns=wanted, ignore_patterns=unwanted, **hub_options
        )
        return Path(root, subfolder)

    try:
        read_config(download("*.json", "*.py"))  # Spares an unquantized model's download.
    except HFValidationError:
        raise CheckpointError(f"{name}: no such folder, and not a name on the hub") from None
    return download("*.safetensors")


def _entry_file(folder: Path) -> Path:
    """The file from which transformers finds the same tensors as our readers."""
    files = entry_files(folder)
    if len(files) > 1:
        names = ", ".join(file.name for file in files)
        raise CheckpointError(f"{folder}: expected one index or one file of weights, got {names}")
    return files[0]


def _model_class(config: PreTrainedConfig) -> Any:
    name = next(iter(config.architectures or []), "")
    named = getattr(transformers, name, None)
    return named if getattr(named, "config_class", None) is type(config) else AutoModelForCausalLM
