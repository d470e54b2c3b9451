"""Times a real model and single layers on the CPU, against the same in PyTorch's float32.

Set OMP_NUM_THREADS for fewer threads on both sides. Needs `transformers` and `tabulate`.
"""

import argparse
import json
import math
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor
from transformers import AutoModelForCausalLM

import quant_opt
from command import positive
from formats import FORMATS
from ours import quantized
from quant_opt import Linear, Scheme, ops
from report import markdown
from weights import random_weight

# The default model's 576 inputs are no multiple of 128.
GROUP = 64
PROMPTS = 128, 512
STEPS = 8
DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
LAYER_FORMATS = "int4", "int4-bf16", "int4-act-order", "int3", "nvfp4", "fp8-block"
# Rows, inputs and outputs.
LAYER_SIZES = (1, 512, 1536), (128, 512, 1536), (1, 4096, 4096), (128, 4096, 4096)
BASELINE = "torch, f32"


def least_seconds(runs: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """The runs take turns, so that other load on the machine falls on all of them."""
    least = dict.fromkeys(runs, math.inf)
    for _ in range(repeats):
        for name, run in runs.items():
            start = time.perf_counter()
            run()
            least[name] = min(least[name], time.perf_counter() - start)
    return least


def table(title: str, columns: Mapping[str, Mapping[str, float]]) -> str:
    def cell(seconds: Mapping[str, float], name: str) -> str:
        ratio = f" ({seconds[BASELINE] / seconds[name]:.2f}x)"
        milliseconds = float(f"{1e3 * seconds[name]:.3g}")
        return f"{milliseconds:g}{ratio * (name != BASELINE)}"

    names = next(iter(columns.values()))
    lines = [[name, *(cell(seconds, name) for seconds in columns.values())] for name in names]
    return markdown([f"{title}: ms (speed against torch)", *columns], lines)


def as_gptq(weight: quant_opt.QuantizedWeight) -> dict[str, Tensor]:
    scales = weight.scales.T
    eights = torch.full((len(scales), scales.shape[1] // 2), 0x88, dtype=torch.uint8)
    return {"qweight": weight.codes.T, "scales": scales, "qzeros": eights.view(torch.int32)}


def save_quantized(model: Any, folder: Path) -> None:
    """Rounds the blocks' weights to 4 bits, and leaves `model` with those values."""
    tensors = model.base_model.state_dict(prefix=f"{model.base_model_prefix}.")
    if not model.config.tie_word_embeddings:
        tensors = model.state_dict()
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Linear) and module is not model.get_output_embeddings():
            weight = ops.quantize(
                tensors.pop(f"{name}.weight"), Scheme.integer(4, GROUP, symmetric=True)
            )
            module.weight.copy_(ops.dequantize(weight, torch.float32))
            tensors |= {f"{name}.{field}": t.contiguous() for field, t in as_gptq(weight).items()}
    save_file(tensors, folder / "model.safetensors")
    model.config.save_pretrained(folder)
    settings = {"bits": 4, "group_size": GROUP, "sym": True, "format": "gptq_v2"}
    (folder / "quantize_config.json").write_text(json.dumps(settings))


def decoder(model: Any, tokens: Tensor) -> Callable[[], object]:
    """Each call takes one more step after `tokens`."""
    cache = model(tokens, logits_to_keep=1).past_key_values
    return partial(model, tokens[:, -1:], past_key_values=cache)


def time_models(name: str, repeats: int) -> str:
    dense: Any = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokens = torch.randint(dense.config.vocab_size, (1, max(PROMPTS)))
    with tempfile.TemporaryDirectory() as folder:
        save_quantized(dense, Path(folder))
        models = {BASELINE: dense} | {
            f"INT4, {label}": quant_opt.from_pretrained(folder, dtype=dtype)
            for label, dtype in DTYPES.items()
        }

    short = tokens[:, : min(PROMPTS)]
    expected = dense(short).logits
    for label, model in models.items():
        error = (model(short).logits - expected).norm() / expected.norm()
        if not error < 0.1:
            raise ValueError(f"{label}: expected the logits of torch, got an error of {error:.1%}")

    steps = {label: decoder(model, short) for label, model in models.items()}
    columns = {"one token": least_seconds(steps, STEPS * repeats)}
    for length in PROMPTS:
        prompts = {
            label: partial(model, tokens[:, :length], logits_to_keep=1)
            for label, model in models.items()
        }
        columns[f"prompt of {length}"] = least_seconds(prompts, repeats)
    return table(name, columns)


def layers(k: int, n: int) -> Iterator[tuple[str, torch.nn.Module, torch.dtype]]:
    yield BASELINE, torch.nn.Linear(k, n, bias=False), torch.float32
    for name in LAYER_FORMATS:
        weight = random_weight(FORMATS[name], k, n, torch.device("cpu"))
        yield name, Linear(quantized(weight)), weight.format.activations
        if name == "int4":
            awq = quant_opt.awq_weight(*weight.awq(), group_size=weight.format.group_size)
            yield "int4, AWQ's layout", Linear(awq), torch.float16
            rows = ops.quantize(weight.dense.T, Scheme.integer(4))
            yield "int4, packed along rows", Linear(rows), torch.float16


def time_layers(repeats: int) -> str:
    made = {(k, n): list(layers(k, n)) for k, n in {size[1:] for size in LAYER_SIZES}}
    columns = {}
    for rows, k, n in LAYER_SIZES:
        x = torch.randn(rows, k)
        runs = {name: partial(layer, x.to(dtype)) for name, layer, dtype in made[k, n]}
        columns[f"{rows}x{k}x{n}"] = least_seconds(runs, 3 * repeats)
    return table("one layer", columns)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a folder or a hub name")
    add("--only", choices=["model", "layers"])
    add("--repeats", type=positive, default=3, help="of each prompt (default: %(default)s)")
    options = parser.parse_args()

    torch.manual_seed(0)
    print(f"threads: {torch.get_num_threads()}")
    with torch.no_grad():
        if options.only != "layers":
            print(f"\n{time_models(options.model, options.repeats)}")
        if options.only != "model":
            print(f"\n{time_layers(options.repeats)}")


if __name__ == "__main__":
    main()
