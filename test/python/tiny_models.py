"""Small random transformers models, with quantized checkpoints that the oracle writes."""

import json
from dataclasses import dataclass
from functools import partial

import torch
from safetensors.torch import save_file
from transformers import AutoConfig, AutoModelForCausalLM
from transformers.pytorch_utils import Conv1D

import oracle
from formats import FORMATS

SIZES = {
    "vocab_size": 96,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": None,
}
IDS = torch.randint(2, 96, (2, 7), generator=torch.Generator().manual_seed(0))


@dataclass
class Tiny:
    dense: torch.nn.Module  # In f32, with the values that the checkpoint stands for.
    settings: dict
    tensors: dict

    def quantize(self, name, fmt="gptq4", writer=None, **options):
        """Stores a module as a random quantized layer, and returns that layer's settings."""
        module = self.dense.get_submodule(name)
        weight = module.weight.data if isinstance(module, Conv1D) else module.weight.data.T
        make, writer = partial(FORMATS[fmt].make, *weight.shape), writer or FORMATS[fmt].writer
        has_bias = getattr(module, "bias", None) is not None
        layer = make(bias=has_bias, seed=sum(name.encode()), **options)
        if not isinstance(layer, oracle.FloatLayer):
            layer.scales *= 4 / 2**layer.bits
        weight.copy_(torch.from_numpy(layer.weight))
        if has_bias:
            module.bias.data.copy_(torch.from_numpy(layer.bias))
        settings, tensors = oracle.export(writer, layer, name)
        del self.tensors[f"{name}.weight"]
        self.tensors |= tensors
        return settings

    def save(self, folder):
        folder.mkdir(exist_ok=True)
        config = self.dense.config.to_diff_dict() | {"quantization_config": self.settings}
        (folder / "config.json").write_text(json.dumps(config | {"dtype": "float32"}))
        save_file(self.tensors, folder / "model.safetensors")
        return folder


def tiny(architecture="llama", fmt="gptq4", skip=(), **config):
    """Every linear layer is quantized, but for the head and those whose names end as in `skip`."""
    torch.manual_seed(0)
    sizes = {key: value for key, value in (SIZES | config).items() if value != "default"}
    dense = AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **sizes)).eval()
    for parameter in dense.requires_grad_(False).parameters():
        if parameter.dim() == 1:
            parameter += torch.randn_like(parameter) / 4
    model = Tiny(dense, {}, {name: t.clone() for name, t in dense.named_parameters()})
    for name, module in dense.base_model.named_modules(prefix=dense.base_model_prefix):
        if isinstance(module, (torch.nn.Linear, Conv1D)) and not name.endswith(skip):
            model.settings = model.quantize(name, fmt)
    return model


def assert_same_logits(model, dense, ids=IDS, **inputs):
    """Allows for the rounding of each of the model's few ops, in its own type."""
    on_device = {name: tensor.to(model.device) for name, tensor in inputs.items()}
    actual = oracle.to_float64(model(ids.to(model.device), **on_device).logits.detach())
    expected = oracle.to_float64(dense(ids, **inputs).logits.detach())
    error = oracle.relative_error(actual, expected)
    assert error < 5 * oracle.TOLERANCES[model.dtype], f"relative error {error}"
