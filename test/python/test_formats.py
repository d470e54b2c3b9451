"""Every format computes what the oracle does, on every back end."""

import itertools
import random
from dataclasses import replace

import numpy as np
import pytest
import torch

import oracle
import quant_opt
from formats import FORMATS, ROWS, run_each
from oracle import E4M3, E8M0, FloatLayer, assert_product, random_input, random_layer

HALVES = (torch.float16, torch.bfloat16)
SHAPES = [(200, 24), (256, 128), (576, 67), (300, 200), (1152, 136), (384, 577), (2200, 8)]


def assert_runs(linear, layer, backend):
    """Both types meet both families of kernels."""
    device, target = backend
    weight, dtypes = layer.weight, itertools.cycle(HALVES[::-1] if target else HALVES)
    inputs = [random_input((rows, len(weight)), next(dtypes), device, rows) for rows in ROWS]
    for x, y in zip(inputs, run_each(linear, inputs, target), strict=True):
        assert_product(y, x, weight, layer.bias)


@pytest.mark.parametrize("name", FORMATS)
def test_random_layers(load, name, backend):
    rng = random.Random(f"{name} {backend}")
    layer = FORMATS[name].make(
        *rng.choice(SHAPES), bias=rng.random() < 0.5, seed=rng.getrandbits(16)
    )
    assert_runs(load(layer, FORMATS[name].writer), layer, backend)


@pytest.mark.parametrize("seed", range(40))
def test_random_gptq_settings_on_the_cpu(load, seed):
    rng = random.Random(seed)
    bits = [2, 3, 4, 8][seed % 4]
    writer = rng.choice([oracle.gptq_v1, oracle.gptqmodel_v1, oracle.gptq_v2])
    words = ["int32"] if (writer, bits) == (oracle.gptqmodel_v1, 3) else ["int8", "int16", "int32"]
    group_size = rng.choice([16, 32, 64, 128, 256, 512, 1024, -1])
    layer = random_layer(
        k=rng.randint(2, 3 * max(group_size, 64)),
        n=rng.randint(1, 70),
        group_size=group_size,
        zeros=(int(writer is oracle.gptq_v1), 2**bits - 1),
        seed=seed,
        bits=bits,
        order=rng.choice([None, "shuffled", "negative", "uneven"]),
    )
    x = random_input((3, len(layer.codes)), rng.choice(HALVES))
    assert_product(load(layer, writer, word=rng.choice(words))(x), x, layer.weight)


@pytest.mark.parametrize("name", FORMATS)
def test_dequantize(load, name, device):
    layer = FORMATS[name].make(300, 150)
    actual = load(layer, FORMATS[name].writer).to(device).dequantize(torch.float32)
    np.testing.assert_allclose(oracle.to_float64(actual), layer.weight.T, rtol=2**-22)


@pytest.mark.parametrize("order", ["shuffled", "uneven"])
def test_the_compiler_wraps_negative_groups(load, order, backend):
    layer = random_layer(300, 40, 64, order=order)
    weight = load(layer).quantized
    assert weight.format.uneven == (order == "uneven")
    groups = weight.groups - len(weight.scales) * (torch.arange(300, dtype=torch.int32) % 2)
    assert_runs(quant_opt.Linear(replace(weight, groups=groups)), layer, backend)


def test_float_zero_points_from_tensors(backend):
    layer = random_layer(200, 40, 64, zeros="float", bits=2)
    arrays = oracle.pack(layer.codes.T, bits=2).T, layer.scales, layer.zeros
    g_idx = torch.from_numpy(layer.groups)
    weight = quant_opt.gptq_weight(*map(torch.tensor, arrays), group_size=64, bits=2, g_idx=g_idx)
    assert_runs(quant_opt.Linear(weight), layer, backend)


# In these layers of 32 inputs, each half of the inputs has every code under every scale.


def every_fp4(scale_values, count, block, factor=1.0):
    codes = np.add.outer(np.arange(count), np.arange(32)) % 16
    scales = np.arange(count, dtype=np.uint8)[:, None].repeat(32 // block, 1)
    return FloatLayer(codes, scales, (1, block), 4, scale_values, factor)


def every_byte(outputs):
    return np.add.outer(16 * np.arange(outputs), np.arange(32) % 16) % 256


def every_fp8(scales, scale_values=None):
    codes = every_byte(16 * len(scales))
    codes[np.isnan(E4M3[codes])] = 0
    return FloatLayer(codes, scales.repeat(16)[:, None], (1, -1), 8, scale_values)


def every_integer(bits):
    zeros = np.arange(2**bits).repeat(16)[None]
    codes = every_byte(zeros.size).T % 2**bits
    return oracle.Layer(codes, zeros, np.full(zeros.shape, 2**-4, np.float16), 32, bits=bits)


EXHAUSTIVE = {
    "nvfp4": (oracle.modelopt, lambda: every_fp4(E4M3, 127, 16, 2**-3)),
    "nvfp4-divided": (oracle.nvfp4_pack_quantized, lambda: every_fp4(E4M3, 127, 16, 2**4)),
    "mxfp4": (oracle.mxfp4_pack_quantized, lambda: every_fp4(E8M0, 255, 32)),
    "fp8": (oracle.float_quantized, lambda: every_fp8(np.float32([2**-28, 2**-9, 1, 2**20]))),
    "fp8-e8m0": (oracle.float_quantized, lambda: every_fp8(np.arange(255, dtype=np.uint8), E8M0)),
    **{f"ui{b}": (oracle.gptq_v2, lambda b=b: every_integer(b)) for b in (2, 3, 4, 8)},
}


@pytest.mark.parametrize("name", EXHAUSTIVE)
def test_every_value_dequantizes_exactly(load, name, dtype, device):
    writer, make = EXHAUSTIVE[name]
    layer = make()
    actual = load(layer, writer).to(device).dequantize(dtype).cpu()
    torch.testing.assert_close(actual, torch.from_numpy(layer.weight.T).to(dtype), rtol=0, atol=0)


@pytest.mark.parametrize("name", EXHAUSTIVE)
def test_every_value_passes_a_matmul_exactly(load, name, dtype, backend):
    device, target = backend
    writer, make = EXHAUSTIVE[name]
    layer = make()
    if isinstance(layer, FloatLayer):
        # What the type cannot hold becomes 0, under the same scale.
        exact = torch.from_numpy(layer.weight.T)
        layer.codes[(exact.to(dtype) != exact).numpy()] = 0
    weight = torch.from_numpy(layer.weight)
    picks = [torch.arange(rows) % 32 for rows in (16, 33)]
    inputs = [torch.eye(32, dtype=dtype)[pick].to(device) for pick in picks]
    for pick, y in zip(picks, run_each(load(layer, writer), inputs, target), strict=True):
        torch.testing.assert_close(y.cpu().double(), weight[pick], rtol=0, atol=0)


@pytest.mark.parametrize("name", ["nvfp4-modelopt", "nvfp4-compressed", "fp8-tensor"])
def test_sums_beyond_f16_are_scaled_before_they_narrow(load, name, backend):
    device, target = backend
    layer = FORMATS[name].make(512, 48)
    inputs = [1000 * random_input((rows, 512), torch.float16, device) for rows in (7, 130)]
    last_scale = layer.scales.item() if name == "fp8-tensor" else layer.factor
    for x, y in zip(
        inputs, run_each(load(layer, FORMATS[name].writer), inputs, target), strict=True
    ):
        assert np.median(np.abs(oracle.to_float64(x) @ layer.weight)) / last_scale > 65504
        assert_product(y, x, layer.weight)
