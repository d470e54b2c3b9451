"""A real model, quantized by auto-round, loads and runs.

The checkpoints hold the first decoder layers, and are made once, under build/. To use ready
ones, which need hold only layer 0, set QUANT_OPT_SMOLLM to the folder that has auto-gptq/ and
auto-awq/.
"""

import contextlib
import os
import tempfile
from pathlib import Path

import pytest
from filelock import FileLock
from safetensors import safe_open

import oracle
from quant_opt import load_linears

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEPTH = 2
GROUP_SIZE = 64
READY = os.environ.get("QUANT_OPT_SMOLLM")
PROJECTIONS = [f"self_attn.{p}_proj" for p in "qkvo"] + [
    f"mlp.{p}_proj" for p in ["gate", "up", "down"]
]
FIRST_LAYER = [f"model.layers.0.{projection}" for projection in PROJECTIONS]


def quantize(folder):
    from auto_round import AutoRound
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(MODEL, num_hidden_layers=DEPTH)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch, contextlib.chdir(scratch):
        quantizer = AutoRound(
            model,
            tokenizer,
            bits=4,
            group_size=GROUP_SIZE,
            iters=0,
            disable_opt_rtn=True,
            device_map="cpu",
        )
        _, outputs = quantizer.quantize_and_save(scratch, format="auto_gptq,auto_awq")
        Path(outputs[0]).parent.rename(folder)


@pytest.fixture(scope="module", params=["auto-gptq", "auto-awq"])
def checkpoint(request):
    if READY:
        return Path(READY) / request.param
    folder = request.config.rootpath / "build" / "checkpoints" / "smollm"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            quantize(folder)
    return folder / request.param


@pytest.fixture(scope="module")
def linears(checkpoint):
    return load_linears(checkpoint)


def stored_weight(checkpoint, module):
    with safe_open(checkpoint / "model.safetensors", "np") as file:
        qweight, qzeros, scales = (
            file.get_tensor(f"{module}.{name}") for name in ["qweight", "qzeros", "scales"]
        )
    if checkpoint.name == "auto-gptq":
        codes, zeros = oracle.unpack(qweight.T).T, oracle.unpack(qzeros) + 1
    else:
        codes, zeros = (oracle.unpack(words, oracle.AWQ_ORDER) for words in [qweight, qzeros])
    return oracle.Layer(codes, zeros, scales, GROUP_SIZE).weight


def test_every_projection_loads(linears):
    depth = len(linears) // len(PROJECTIONS) if READY else DEPTH
    assert linears.keys() == {f"model.layers.{i}.{p}" for i in range(depth) for p in PROJECTIONS}


def test_layers_run(checkpoint, linears, device, dtype):
    for module in FIRST_LAYER:
        linear, weight = linears[module].to(device), stored_weight(checkpoint, module)
        for rows in 1, 7, 33, 500:
            x = oracle.random_input((rows, len(weight)), dtype, device)
            oracle.assert_product(linear(x), x, weight)


def test_weights_are_close_to_the_original(linears):
    hub = pytest.importorskip("huggingface_hub")
    find = hub.try_to_load_from_cache if READY else hub.hf_hub_download
    original = find(MODEL, "model.safetensors")
    if not isinstance(original, str):
        pytest.skip(f"needs {MODEL} in the Hugging Face cache")
    with safe_open(original, "pt") as file:
        for module, linear in linears.items():
            actual = oracle.to_float64(linear.cpu().dequantize())
            expected = oracle.to_float64(file.get_tensor(f"{module}.weight"))
            # Rounding to 4 bits costs about 10%. A zero point that is off by one, over 30%.
            assert oracle.relative_error(actual, expected) < 0.15, module
