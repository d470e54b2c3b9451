"""SmolLM2, as auto-round and llmcompressor quantize it, loads whole and generates text.

The checkpoints are made once, under build/. To use ready ones, which may have fewer layers, a
smaller vocabulary and no tokenizer, set QUANT_OPT_MODELS to the folder that has one for each tool.
"""

import contextlib
import io
import os
import runpy
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file
from transformers import AutoConfig, AutoTokenizer, LlamaForCausalLM

import oracle
from quant_opt import from_pretrained
from test_smollm import GROUP_SIZE, MODEL
from tiny_models import IDS

READY = os.environ.get("QUANT_OPT_MODELS")
QUESTION = "What is the capital of France?"


def auto_round(folder):
    from auto_round import AutoRound

    options = {
        "iters": 0,
        "disable_opt_rtn": True,
        "model_free": True,
        "enable_torch_compile": False,
    }
    quantizer = AutoRound(MODEL, bits=4, group_size=GROUP_SIZE, device_map="cpu", **options)
    quantizer.quantize_and_save(str(folder), format="auto_round")


def llmcompressor(folder):
    from compressed_tensors.quantization import preset_name_to_scheme
    from llmcompressor import oneshot
    from llmcompressor.modifiers.quantization import QuantizationModifier

    scheme = preset_name_to_scheme("W4A16", ["Linear"])
    scheme.weights.group_size = GROUP_SIZE
    recipe = QuantizationModifier(config_groups={"group_0": scheme}, ignore=["lm_head"])
    oneshot(model=MODEL, recipe=recipe, pipeline="datafree", output_dir=str(folder))


@pytest.fixture(scope="module", params=[auto_round, llmcompressor], ids=lambda tool: tool.__name__)
def checkpoint(request):
    if READY:
        return Path(READY) / request.param.__name__
    folder = request.config.rootpath / "build" / "checkpoints" / f"whole-{request.param.__name__}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            with (
                tempfile.TemporaryDirectory(dir=folder.parent) as scratch,
                contextlib.chdir(scratch),
            ):
                request.param(Path(scratch) / "model")
                next(Path(scratch).rglob("config.json")).parent.rename(folder)
    return folder


def dequantize(tensors, module):
    """[K, N]"""

    def get(field):
        return tensors[f"{module}.{field}"]

    if f"{module}.qweight" in tensors:
        codes, zeros = (
            oracle.unpack(get("qweight").numpy().T).T,
            oracle.unpack(get("qzeros").numpy()),
        )
        return oracle.Layer(codes, zeros + 1, get("scales").numpy(), GROUP_SIZE).weight
    codes, scales = oracle.unpack(get("weight_packed").numpy()), get("weight_scale").float().numpy()
    return oracle.Layer(codes.T, np.full(scales.T.shape, 8), scales.T, GROUP_SIZE).weight


@pytest.fixture(scope="module")
def dense(checkpoint):
    """transformers' own model in f32, with the weights as the oracle dequantizes them."""
    tensors = {
        k: t for file in checkpoint.glob("*.safetensors") for k, t in load_file(file).items()
    }
    state = {name: tensor for name, tensor in tensors.items() if name.endswith(".weight")}
    for module in {name.rpartition(".")[0] for name in tensors if name not in state}:
        state[f"{module}.weight"] = torch.from_numpy(dequantize(tensors, module).T).float()
    config = AutoConfig.from_pretrained(checkpoint)
    del config.quantization_config
    model = LlamaForCausalLM.from_pretrained(
        None, config=config, state_dict=state, dtype=torch.float32
    )
    return model.requires_grad_(False)


def logits_error(model, expected):
    logits = model(IDS.to(model.device)).logits
    return oracle.relative_error(oracle.to_float64(logits), oracle.to_float64(expected))


def test_logits_in_f32(checkpoint, dense):
    model = from_pretrained(checkpoint, dtype=torch.float32)
    assert logits_error(model, dense(IDS).logits) < 1e-4


def test_logits_in_f16(checkpoint, dense, device):
    model = from_pretrained(checkpoint, dtype=torch.float16, device_map=device)
    assert logits_error(model, dense(IDS).logits) < 1e-2


@pytest.mark.skipif(bool(READY), reason="needs the whole model")
def test_generated_text(checkpoint, dense):
    tokenizer = AutoTokenizer.from_pretrained(checkpoint)
    messages = [{"role": "user", "content": QUESTION}]
    prompt = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    actual, expected = (
        tokenizer.decode(model.generate(**prompt, max_new_tokens=8)[0])
        for model in (from_pretrained(checkpoint, dtype=torch.float32), dense)
    )
    assert actual == expected
    assert "Paris" in actual


@pytest.mark.skipif(bool(READY), reason="needs the whole model")
@pytest.mark.parametrize("checkpoint", [llmcompressor], indirect=True)
def test_the_chat_example(checkpoint, monkeypatch, capsys):
    script = str(Path(__file__).parents[2] / "examples" / "chat.py")
    monkeypatch.setattr(sys, "argv", [script, str(checkpoint), "--max-new-tokens=8"])
    monkeypatch.setattr(sys, "stdin", io.StringIO(QUESTION))
    runpy.run_path(script, run_name="__main__")
    assert "Paris" in capsys.readouterr().out
