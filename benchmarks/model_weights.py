"""A Llama with random weights: as a checkpoint, on another library's kernels, and dense."""

import json
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor
from transformers import LlamaConfig, LlamaForCausalLM
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

from blocks import EPSILON, Mlp, NormedProjection, ResidualProjection, Run
from formats import FORMATS
from quant_opt.decoder import fuse_blocks
from weights import TRAINED_DEVIATION, Weight
from workloads import Problem, layer, projections

FORMAT = FORMATS["int4"]
LANES = 32 // FORMAT.bits


class RandomLlama:
    """Its blocks all have the same values, but each has its own copy wherever it is timed."""

    def __init__(self, sizes: dict[str, Any], device: torch.device) -> None:
        config: Any = LlamaConfig(**sizes, rms_norm_eps=EPSILON, dtype=FORMAT.activations)
        self.config = config
        self.device = device
        hidden, inner = self.config.hidden_size, self.config.intermediate_size
        key_values = self.config.num_key_value_heads * self.config.head_dim
        self.blocks = layer(Problem(projections(hidden, key_values, inner), FORMAT, device)).blocks
        qkv, output, mlp = self.blocks
        assert isinstance(qkv, NormedProjection)
        assert isinstance(output, ResidualProjection)
        assert isinstance(mlp, Mlp)
        # Random attention that is any sharper magnifies each rounding, block after block.
        qkv.norm.weight.mul_(0.5)

        self._qkv_widths = [hidden, key_values, key_values]
        self._outputs: dict[Weight, dict[str, int]] = {
            qkv.weight: {
                f"self_attn.{p}_proj": n for p, n in zip("qkv", self._qkv_widths, strict=True)
            },
            output.weight: {"self_attn.o_proj": hidden},
            mlp.gate_up: {"mlp.gate_proj": inner, "mlp.up_proj": inner},
            mlp.down: {"mlp.down_proj": hidden},
        }
        self._norms = {
            "input_layernorm.weight": qkv.norm.weight,
            "post_attention_layernorm.weight": mlp.norm.weight,
        }
        like = partial(torch.empty, dtype=FORMAT.activations, device=device)
        table = self.config.vocab_size, hidden
        self._ends = {
            "model.embed_tokens.weight": like(table).normal_(),
            "model.norm.weight": like(hidden).fill_(1),
            "lm_head.weight": like(table).normal_(std=TRAINED_DEVIATION),
        }

    def save(self, folder: Path) -> None:
        """As GPTQ, with a file for each block."""
        block = {name: tensor.cpu() for name, tensor in self._norms.items()}
        for weight, outputs in self._outputs.items():
            stored = {
                "qweight": weight.words,
                "scales": weight.scales,
                "qzeros": weight.stored_zeros(),
            }
            for field, tensor in stored.items():
                widths = [n // (LANES if field == "qzeros" else 1) for n in outputs.values()]
                for name, part in zip(outputs, torch.split(tensor, widths, 1), strict=True):
                    block[f"{name}.{field}"] = part.contiguous().cpu()
        parts = [{name: tensor} for name, tensor in self._ends.items()] + self._in_each_block(block)
        files = {f"model-{i}.safetensors": part for i, part in enumerate(parts)}

        settings = {"bits": FORMAT.bits, "group_size": FORMAT.group_size, "sym": False}
        self.config.save_pretrained(folder)
        (folder / "quantize_config.json").write_text(json.dumps(settings | {"format": "gptq_v2"}))
        index = {name: file for file, part in files.items() for name in part}
        (folder / "model.safetensors.index.json").write_text(
            json.dumps({"metadata": {}, "weight_map": index})
        )
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda file: save_file(files[file], folder / file), files))

    def dense(self) -> Any:
        """The model as transformers runs it, with one block's dequantized weights for all."""
        block = dict(self._norms)
        for weight, outputs in self._outputs.items():
            parts = torch.split(weight.dense.to(FORMAT.activations).T, list(outputs.values()))
            block |= {f"{name}.weight": part for name, part in zip(outputs, parts, strict=True)}
        return self._model({k: t for each in self._in_each_block(block) for k, t in each.items()})

    def on_kernels(self, runs_of_blocks: Sequence[Sequence[Run]]) -> Any:
        """The model with our attention, and another library's runs of `blocks` around it."""

        def last(run: Run, *inputs: Tensor) -> Tensor:
            steps = run(*(x.flatten(0, 1) for x in inputs))
            return torch.unflatten(steps[-1].output, 0, inputs[0].shape[:2])

        def split(run: Run, x: Tensor) -> Sequence[Tensor]:
            return torch.split(last(run, x), self._qkv_widths, -1)

        model = self._model({})
        fuse_blocks(model)
        for block, (qkv, output, mlp) in zip(model.model.layers, runs_of_blocks, strict=True):
            block.fused.functions.update(
                qkv=partial(split, qkv), output=partial(last, output), mlp=partial(last, mlp)
            )
        return model

    def _in_each_block(self, tensors: dict[str, Tensor]) -> list[dict[str, Tensor]]:
        return [
            {f"model.layers.{i}.{name}": tensor for name, tensor in tensors.items()}
            for i in range(self.config.num_hidden_layers)
        ]

    def _model(self, tensors: dict[str, Tensor]) -> Any:
        new_model: Callable[..., Any] = LlamaForCausalLM
        with torch.device("meta"):
            model = new_model(self.config)
        model.load_state_dict(self._ends | tensors, strict=False, assign=True)
        model.model.rotary_emb = LlamaRotaryEmbedding(self.config).to(self.device)
        return model.requires_grad_(False).eval()
