"""Measures what activations of 8 bits cost a real model, on the CPU or a GPU.

Each line compares the model's logits with those of the same quantized weights under activations
of 16 bits. Weights are rounded to the nearest code, with no calibration and no smoothing, and
the head stays in bf16. Needs `transformers` and `tabulate`.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer

from command import positive
from quant_opt import Linear, Scheme, ops
from report import markdown

# The default model's 576 inputs are no multiple of 128.
WEIGHT_GROUP = 64
INPUT_GROUP = 128
FP8_INPUTS = {"FP8, token": Scheme.fp8(), "FP8, group": Scheme.fp8((1, INPUT_GROUP))}
INT8_INPUTS = {"INT8, token": Scheme.int8(), "INT8, group": Scheme.int8((1, INPUT_GROUP))}
CASES = {
    "INT4, group": (Scheme.integer(4, WEIGHT_GROUP, symmetric=True), FP8_INPUTS | INT8_INPUTS),
    "FP8, channel": (Scheme.fp8(), FP8_INPUTS),
    "INT8, channel": (Scheme.int8(), INT8_INPUTS),
}
TOPICS = "objects", "execmodel", "exceptions", "assignment", "import", "calls", "specialnames"
HEADERS = ["weights", "activations", "logit error", "KL", "same top token", "perplexity"]


def log_probabilities(logits: Tensor) -> Tensor:
    return logits.float().log_softmax(-1)


def describe(logits: Tensor, baseline: Tensor, tokens: Tensor) -> list[str]:
    """A constant added to a position's logits changes nothing, so the error leaves that out."""
    actual, expected = log_probabilities(logits), log_probabilities(baseline)
    centred, target = (each - each.mean(-1, keepdim=True) for each in (actual, expected))
    error = (centred - target).norm() / target.norm()
    divergence = (expected.exp() * (expected - actual)).sum(-1).mean()
    agreement = (actual.argmax(-1) == expected.argmax(-1)).float().mean()
    perplexity = actual[:, :-1].gather(-1, tokens[:, 1:, None]).mean().neg().exp()
    return [f"{error:.1%}", f"{divergence:.4f}", f"{agreement:.1%}", f"{perplexity:.2f}"]


def measure(model: Any, tokens: Tensor) -> Iterator[list[str]]:
    def run() -> Tensor:
        logits: Tensor = model(tokens, use_cache=False).logits
        return logits

    def alone(logits: Tensor) -> list[str]:
        return ["", "", "", describe(logits, logits, tokens)[-1]]

    yield ["16 bits", "16 bits", *alone(run())]
    dense = {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear) and module is not model.get_output_embeddings()
    }
    for weights, (scheme, inputs) in CASES.items():
        for name, module in dense.items():
            model.set_submodule(name, Linear(ops.quantize(module.weight, scheme), module.bias))
        baseline = run()
        yield [weights, "16 bits", *alone(baseline)]
        for activations, input_scheme in inputs.items():
            for name in dense:
                model.get_submodule(name).activations = input_scheme
            yield [weights, activations, *describe(run(), baseline, tokens)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a folder or a hub name")
    add("--text", type=Path, help="default: parts of the language reference that Python ships")
    add("--tokens", type=positive, default=1024, help="of the text (default: %(default)s)")
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()

    text = options.text.read_text() if options.text else "\n".join(topics[t] for t in TOPICS)
    tokenizer: Any = AutoTokenizer.from_pretrained(options.model)
    tokens = tokenizer(text, return_tensors="pt", truncation=True, max_length=options.tokens)
    model: Any = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.bfloat16)
    with torch.inference_mode():
        lines = list(measure(model.to(options.device), tokens.input_ids.to(options.device)))
    print(f"{options.model}, {tokens.input_ids.numel()} tokens\n\n{markdown(HEADERS, lines)}")


if __name__ == "__main__":
    main()
