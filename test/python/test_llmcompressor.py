"""A real model, quantized by llmcompressor, loads as compressed-tensors itself decompresses it.

The checkpoints hold the first decoder layer, and are made once, under build/. To use ready
ones, set QUANT_OPT_SMOLLM to the folder that has one for each scheme; of the projections, they
need hold only k_proj.
"""

import json
import os
import tempfile
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file, save_file

import oracle
from formats import run_each
from quant_opt import load_linears

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
READY = os.environ.get("QUANT_OPT_SMOLLM")
# The presets' groups of 128 do not divide the model's 576 inputs.
SCHEMES = {
    "NVFP4A16": {},
    "MXFP4": {},
    "FP8_DYNAMIC": {},
    "FP8_BLOCK": {},
    "W4A16": {"group_size": 64},
    "W4A16_ASYM": {"group_size": 64},
    "W8A16": {"group_size": 64, "strategy": "group"},
    "W8A8": {},
}
EXPECTED = "decompressed/weights.safetensors"


def quantize(name, folder):
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.quantization import QuantizationConfig, preset_name_to_scheme
    from llmcompressor import oneshot
    from llmcompressor.modifiers.quantization import QuantizationModifier
    from transformers import AutoConfig, AutoModelForCausalLM

    scheme = preset_name_to_scheme(name, ["Linear"])
    scheme.weights = scheme.weights.model_copy(update=SCHEMES[name])
    model = AutoModelForCausalLM.from_pretrained(MODEL, num_hidden_layers=1)
    recipe = QuantizationModifier(config_groups={"group_0": scheme}, ignore=["lm_head"])
    oneshot(model=model, recipe=recipe, pipeline="datafree")
    model.save_pretrained(folder, save_compressed=True)

    config = QuantizationConfig.model_validate(
        AutoConfig.from_pretrained(folder).quantization_config
    )
    compressor = BaseCompressor.get_value_from_registry(config.format)
    tensors, expected = load_file(folder / "model.safetensors"), {}
    for module in [key.rpartition(".")[0] for key in tensors if key.endswith(".weight_scale")]:
        own = {k.rpartition(".")[2]: t for k, t in tensors.items() if k.startswith(f"{module}.")}
        expected[module] = compressor.decompress(own, config.config_groups["group_0"])["weight"]
    (folder / EXPECTED).parent.mkdir()
    save_file({module: t.contiguous() for module, t in expected.items()}, folder / EXPECTED)


@pytest.fixture(scope="module", params=SCHEMES)
def checkpoint(request):
    if READY:
        return Path(READY) / request.param
    folder = request.config.rootpath / "build" / "checkpoints" / request.param
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                quantize(request.param, Path(scratch) / "model")
                (Path(scratch) / "model").rename(folder)
    return folder


def test_weights_are_those_of_compressed_tensors(checkpoint, device):
    linears, weights = load_linears(checkpoint), load_file(checkpoint / EXPECTED)
    assert weights
    assert linears.keys() == weights.keys()
    for module, expected in weights.items():
        actual = linears[module].to(device).dequantize(expected.dtype).cpu()
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_layers_run(checkpoint, device):
    module = "model.layers.0.self_attn.k_proj"
    linear = load_linears(checkpoint, quantize_activations=False)[module]
    weight = load_file(checkpoint / EXPECTED)[module]
    inputs = [oracle.random_input((rows, 576), torch.bfloat16, device) for rows in (7, 130)]
    for x, y in zip(inputs, run_each(linear, inputs), strict=True):
        oracle.assert_product(y, x, oracle.to_float64(weight).T)


@pytest.mark.parametrize("checkpoint", ["FP8_DYNAMIC", "W8A8"], indirect=True)
def test_inputs_are_rounded_as_compressed_tensors_rounds_them(checkpoint):
    quantization = pytest.importorskip("compressed_tensors.quantization")
    config = json.loads((checkpoint / "config.json").read_text())["quantization_config"]
    settings = config["config_groups"]["group_0"]["input_activations"]
    inputs = quantization.QuantizationArgs.model_validate(settings)
    x = oracle.random_input((1, 7, 576), torch.float32)
    scale, zero_point = quantization.utils.compute_dynamic_scales_and_zp(x, inputs, None)
    rounded = quantization.fake_quantize(x, scale, zero_point, inputs)

    linear = load_linears(checkpoint)["model.layers.0.self_attn.k_proj"]
    oracle.assert_product(linear(x), rounded, oracle.to_float64(linear.dequantize(x.dtype)).T)
