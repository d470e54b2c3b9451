"""The files in examples/ compute what they say."""

from pathlib import Path

import numpy as np
import pytest
import torch

import oracle
import oracle_ops
import quant_opt
from oracle import assert_close, random_input, to_float64

EXAMPLES = Path(__file__).parents[2] / "examples"
NARROW, HEADS, WIDE = 2048, 256, 5632


def load_example(name):
    return quant_opt.compile((EXAMPLES / f"{name}.mlir").read_text())


def random_gptq(k, n, seed):
    """The three tensors of a 4-bit weight, and its values."""
    rng = np.random.default_rng(seed)
    codes, zeros = (
        rng.integers(-(2**31), 2**31, shape, np.int32)
        for shape in [(k // 8, n), (k // 128, n // 8)]
    )
    scales = np.float16(rng.uniform(0.001, 0.004, (k // 128, n)))
    layer = oracle.Layer(oracle.unpack(codes.T).T, oracle.unpack(zeros), scales, 128)
    return [torch.from_numpy(array) for array in (codes, scales, zeros)], layer.weight


@pytest.fixture(scope="module")
def mlp():
    """The tensors of gate, up and down, and the function that they stand for."""
    (gate, g), (up, u) = (random_gptq(NARROW, WIDE, seed) for seed in (1, 2))
    down, d = random_gptq(WIDE, NARROW, 3)
    return gate + up + down, lambda x: oracle_ops.gated("silu", np.hstack([x @ g, x @ u])) @ d


def test_llama_mlp_on_the_cpu(mlp):
    (tensors, expected), x = mlp, random_input((2, NARROW), torch.float16)
    assert_close(load_example("llama_mlp")(x, *tensors), expected(to_float64(x)), chained=True)


def test_llama_layer(mlp, device):
    attention = [random_gptq(NARROW, n, i) for i, n in enumerate([NARROW, HEADS, HEADS, NARROW])]
    tensors = [tensor for own, _ in attention for tensor in own] + mlp[0]
    *qkv, o = (weight for _, weight in attention)
    layer = load_example("llama_layer").bind(*(tensor.to(device) for tensor in tensors))
    norms = [1 + random_input(NARROW, torch.float16, device, seed) / 4 for seed in (1, 2)]
    for rows in [2] if device == "cpu" else [1, 8, 16, 33, 130, 600]:
        inputs = [random_input((rows, NARROW), torch.float16, device, seed) for seed in (3, 4)]
        x, attended, first, second = map(to_float64, inputs + norms)
        h = x + attended @ o
        expected = [oracle_ops.rms_norm(x, first, 1e-5) @ weight for weight in qkv]
        expected.append(h + mlp[1](oracle_ops.rms_norm(h, second, 1e-5)))
        for y, values in zip(layer(*inputs, *norms), expected, strict=True):
            assert_close(y, values, chained=True)


def test_nvfp4_matmul(device):
    weight = oracle.random_nvfp4(1024, 512)
    tensors = oracle.export(oracle.modelopt, weight)[1].values()
    matmul = load_example("nvfp4_matmul").bind(*(tensor.to(device) for tensor in tensors))
    for rows in 1, 7, 130:
        x = random_input((rows, 1024), torch.bfloat16, device, rows)
        assert_close(matmul(x), oracle_ops.quantize_nvfp4(to_float64(x)).weight.T @ weight.weight)
