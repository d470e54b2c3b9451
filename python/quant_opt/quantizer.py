"""The quantizer through which transformers builds a model with our layers.

transformers loads the dense tensors. The quantized ones are hidden from it, since it would cast
them and copy them to the GPU as they are stored.
"""

import copy
import os
import re
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn
from transformers.quantizers.auto import register_quantization_config, register_quantizer
from transformers.quantizers.base import HfQuantizer
from transformers.utils import logging
from transformers.utils.quantization_config import QuantizationConfigMixin

from .checkpoint import read_linears
from .config import SETTING_FILES, read_config, read_json
from .decoder import fuse_blocks
from .files import read_modules
from .linear import Linear
from .names import Names
from .saving import staged_checkpoint
from .scaled import scale_activations
from .validation import CheckpointError, check_shape
from .vetted import check_dense

METHOD = "quant-opt"
# transformers' own spellings of a linear layer. Conv1D holds its weight as [in, out].
_OTHER_LINEARS = ("Conv1D", "FalconLinear")
_KEPT_FILES = (*SETTING_FILES, "quantization_config.json")


@register_quantization_config(METHOD)
class QuantOptConfig(QuantizationConfigMixin):
    """Selects our quantizer, but is saved as the settings that the checkpoint had `stored`."""

    def __init__(
        self,
        quant_method: Any,
        folder: str,
        fuse: bool,
        quantize_activations: bool,
        stored: dict[str, Any],
    ) -> None:
        self.quant_method = quant_method
        self.folder = Path(folder)
        self.fuse = fuse
        self.quantize_activations = quantize_activations
        self.stored = stored

    def to_dict(self) -> dict[str, Any]:
        return copy.deepcopy(self.stored)


@register_quantizer(METHOD)
class QuantOptQuantizer(HfQuantizer):
    """All names here are the model's, which transformers may have changed from the stored ones."""

    quantization_config: QuantOptConfig
    requires_calibration = True
    is_trainable = True
    is_compileable = True

    def is_serializable(self) -> bool:
        return True

    def update_device_map(self, device_map: Any) -> Any:
        if isinstance(device_map, str):
            return {"": torch.cuda.current_device() if torch.cuda.is_available() else "cpu"}
        if device_map and (len(set(device_map.values())) > 1 or "disk" in device_map.values()):
            raise ValueError(f"device_map: expected a single device, got {device_map}")
        return device_map

    def validate_environment(self, *args: Any, **options: Any) -> None:
        """Reads the checkpoint, before transformers changes torch's default device and type."""
        config, folder = self.quantization_config, self.quantization_config.folder
        files = filter(Path.exists, (folder / name for name in _KEPT_FILES))
        self._setting_files = {file.name: file.read_bytes() for file in files if read_json(file)}
        self._modules = read_modules(folder)
        linears = read_linears(
            read_config(folder), self._modules, quantize_activations=config.quantize_activations
        )
        self._stored_linears = dict(iter(logging.tqdm(linears, desc="Reading quantized layers")))
        if not self._stored_linears:
            raise CheckpointError(f"{folder}: expected quantized layers, got none")

    def _process_model_before_weight_loading(self, model: Any, **options: Any) -> None:
        modules = self._modules
        scale_activations(model, modules)
        expected = model.state_dict()
        names = Names(model, expected)
        self._linears: dict[str, Linear] = {}
        # What the model does not hold as a parameter, but is to be saved with it.
        self._unloaded: dict[str, torch.Tensor] = {}
        # The modules whose own tensors are not to be saved.
        self._derived: set[str] = set()
        for stored, linear in self._stored_linears.items():
            if name := names.of_matrix(stored):
                module, tensors = model.get_submodule(name), modules.pop(stored)
                _check_fits(stored, linear, module)
                self._linears[name] = linear
                if not _is_linear(module):
                    self._unloaded |= {f"{name}.{field}": t for field, t in tensors.items()}
                    self._derived.add(name)

        others = {
            names.of_tensor(f"{module}.{field}".lstrip(".")): tensor
            for module, tensors in modules.items()
            for field, tensor in tensors.items()
        }
        self._unloaded |= {name: tensor for name, tensor in others.items() if name not in expected}
        del self._modules, self._stored_linears
        self._untie(model, others)
        for name in self._linears:
            _hide_parameters(model.get_submodule(name))
        self._shapes = {name: tensor.shape for name, tensor in model.state_dict().items()}
        elements = sum(t.numel() for tensors in modules.values() for t in tensors.values())
        check_dense(model, others, elements)
        # A key that is no parameter's has the base model's prefix only if it was stored so.
        tails = [name.removeprefix(f"{model.base_model_prefix}.") for name in self._linears]
        model._keys_to_ignore_on_load_unexpected = {
            *(model._keys_to_ignore_on_load_unexpected or ()),
            *(rf"{re.escape(tail)}\.\w+$" for tail in tails),
        }

    def _untie(self, model: Any, stored: dict[str, torch.Tensor]) -> None:
        """A weight that is tied to a quantized one, and not stored itself, gets the same layer."""
        for pair in list(model.all_tied_weights_keys.items()):
            first, second = (key.removesuffix(".weight") for key in pair)
            for name, other in (first, second), (second, first):
                if other not in self._linears:
                    continue
                model.all_tied_weights_keys.pop(pair[0], None)
                model._tied_weights_keys = dict(model.all_tied_weights_keys)
                has_bias = getattr(model.get_submodule(name), "bias", None) is not None
                if not (name in self._linears or f"{name}.weight" in stored or has_bias):
                    self._linears[name] = self._linears[other]
                    self._derived.add(name)

    def _process_model_after_weight_loading(self, model: Any, **options: Any) -> Any:
        # Given a quantizer, earlier releases of transformers take a tensor of any shape.
        for name, tensor in model.state_dict().items():
            check_shape(name, tensor.shape, self._shapes[name])

        device = next((parameter.device for parameter in model.parameters()), "cpu")
        for name, linear in self._linears.items():
            module = model.get_submodule(name)
            if _is_linear(module):
                model.set_submodule(name, linear.to(device, module.weight.dtype))
            else:
                _dequantize_into(module, linear.to(device))
        model.requires_grad_(False).eval()
        if self.quantization_config.fuse:
            fuse_blocks(model)
        model.save_pretrained = partial(self._save, model)
        return model

    def get_state_dict_and_metadata(self, model: Any) -> Any:
        state = model.state_dict()
        kept = {key: t for key, t in state.items() if key.rpartition(".")[0] not in self._derived}
        return kept | self._unloaded, {}

    def _save(
        self, model: Any, save_directory: str | os.PathLike[str], *args: Any, **options: Any
    ) -> None:
        """transformers does not know that some formats keep their settings in a file apart."""
        with staged_checkpoint(Path(save_directory)) as stage:
            type(model).save_pretrained(model, stage, *args, **options)
            # Not so for an adapter alone, or in the processes that leave saving to another.
            if (stage / "config.json").exists():
                for name, contents in self._setting_files.items():
                    (stage / name).write_bytes(contents)


def _is_linear(module: nn.Module) -> bool:
    return type(module).forward is nn.Linear.forward or type(module).__name__ in _OTHER_LINEARS


def _check_fits(name: str, linear: Linear, module: Any) -> None:
    expected = list(module.weight.shape)[:: -1 if type(module).__name__ == "Conv1D" else 1]
    if (actual := [linear.out_features, linear.in_features]) != expected:
        raise CheckpointError(f"{name}: expected a weight of shape {expected}, got {actual}")
    if getattr(module, "bias", None) is not None and linear.bias is None:
        raise CheckpointError(f"{name}.bias: missing from the checkpoint")
    if linear.rotation and not _is_linear(module):
        raise CheckpointError(f"{name}: a {type(module).__name__} cannot rotate its input")


def _hide_parameters(module: nn.Module) -> None:
    """As plain meta tensors they are not loaded, but a model's initializer still finds them."""
    for name, parameter in list(module.named_parameters(recurse=False)):
        if name in ("weight", "bias"):
            delattr(module, name)
            setattr(module, name, parameter.data)


def _dequantize_into(module: Any, linear: Linear) -> None:
    """For a module that does more than multiply, such as an embedding or a router."""
    dtype = module.weight.dtype
    module.weight = nn.Parameter(linear.dequantize(dtype))
    if linear.bias is not None and getattr(module, "bias", None) is not None:
        module.bias = nn.Parameter(linear.bias.to(linear.device, dtype))
