"""Layers whose inputs are quantized to 8 bits.

The oracle multiplies the exact codes and scales, as the 8-bit tensor cores do. A kernel that
first rounds their products to 16 bits is within the same tolerance.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

import oracle
import oracle_ops
import quant_opt
from formats import Format, run_each
from narrow_inputs import (
    FP8_SCALE,
    INPUTS,
    INT8_SCALE,
    WEIGHTS,
    round_integers,
    round_static_fp8,
    round_static_int8,
)
from oracle import assert_close, random_input, to_float64
from oracle_ops import F32
from quant_opt import Activations, CheckpointError, Scheme

F16, BF16 = torch.float16, torch.bfloat16
ROWS = (1, 7, 17, 33, 130, 500)


@pytest.fixture
def make(load):
    """Makes one of the oracle's layers, and its `Linear`."""

    def make(inputs, weights, k, n, **options):
        layer = WEIGHTS[weights].make(k, n, **options)
        linear = load(layer, WEIGHTS[weights].writer)
        linear.activations = INPUTS[inputs][0] if inputs else None
        return layer, linear

    return make


def uneven_input(rows, k, dtype, device):
    """Rows and groups differ in size, so that a scale in the wrong place shows. One row is 0."""
    rng = np.random.default_rng(rows)
    sizes = rng.uniform(0.3, 1.5, (rows, 1)) * rng.uniform(0.5, 1.5, k)[np.arange(k) // 128]
    sizes[3:4] = 0
    return torch.from_numpy(sizes * rng.standard_normal((rows, k))).to(dtype).to(device)


def product(inputs, x, layer):
    return INPUTS[inputs][1](x) @ layer.weight + (0 if layer.bias is None else layer.bias)


@pytest.mark.parametrize(
    ("inputs", "weights", "dtype"),
    [("fp8-token", "int4-group", F16), ("int8-group", "int4-group-zeros", BF16)],
    ids=str,
)
def test_one_function_takes_any_rows(make, inputs, weights, dtype, device):
    layer, linear = make(inputs, weights, 640, 136, bias=True)
    for rows in (0, *ROWS):
        x = uneven_input(rows, 640, dtype, device)
        expected = product(inputs, to_float64(x), layer) if rows else np.zeros((0, 136))
        assert_close(linear.to(device)(x), expected)


@pytest.mark.parametrize(
    ("inputs", "weights", "dtype", "k", "n", "row_counts"),
    [
        ("fp8-token", "int4-group-zeros", BF16, 1152, 200, (7, 130)),
        ("fp8-token", "int4-channel", F16, 576, 67, (33,)),
        ("fp8-token", "int4-act-order", F16, 512, 72, (17,)),
        ("fp8-token", "fp8-channel", F16, 4224, 40, (1, 130)),
        ("fp8-token", "int8-channel", F16, 256, 72, (7,)),
        ("fp8-group", "int4-group", F16, 576, 264, (1, 500)),
        ("fp8-group", "fp8-block", BF16, 1088, 200, (17, 130)),
        ("fp8-static", "fp8-tensor", F16, 200, 136, (7, 500)),
        ("fp8-whole", "int4-group", BF16, 384, 24, (33,)),
        ("int8-token", "int4-group", F16, 1152, 67, (1, 130)),
        ("int8-token", "int8-channel", BF16, 1000, 136, (7, 500)),
        ("int8-token", "int8-channel-zeros", F16, 384, 200, (33,)),
        ("int8-group", "int8-group", F16, 576, 72, (17,)),
        ("int8-static", "int4-channel-zeros", BF16, 328, 264, (130,)),
    ],
    ids=str,
)
def test_formats(make, inputs, weights, dtype, k, n, row_counts, device):
    layer, linear = make(inputs, weights, k, n, bias=n != 200)
    xs = [uneven_input(rows, k, dtype, device) for rows in row_counts]
    for x, y in zip(xs, run_each(linear, xs), strict=True):
        assert y.dtype == dtype
        assert_close(y, product(inputs, to_float64(x), layer))


def test_a_residual_is_added(make, device):
    layer, linear = make("int8-token", "int4-group", 384, 200, bias=True)
    x, residual = uneven_input(130, 384, F16, device), random_input((130, 200), F16, device)
    (y,) = run_each(quant_opt.ResidualLinear(linear), [(x, residual)])
    assert_close(y, product("int8-token", to_float64(x), layer) + to_float64(residual))


@pytest.mark.parametrize(("inputs", "rows"), [("fp8-token", 7), ("int8-static", 33)])
def test_projections_quantize_their_normed_input_once(make, inputs, rows, device):
    layers, linears = zip(
        *(make(inputs, "int4-group", 384, n, seed=n) for n in (136, 40, 24)), strict=True
    )
    weight = random_input(384, F16).abs() + 0.5
    module = quant_opt.Projections(linears, norm=quant_opt.RMSNorm(weight))
    assert module.ir(F16).count("quant_ext.dequantize") == 1 + len(linears)

    x = uneven_input(rows, 384, F16, device)
    normed = np.float16(oracle_ops.rms_norm(to_float64(x), to_float64(weight), 1e-5))
    for y, layer in zip(run_each(module, [x])[0], layers, strict=True):
        assert_close(y, product(inputs, normed, layer))


def test_projections_keep_their_own_scales(make):
    (layer, first), (_, second), (_, third) = (
        make("fp8-static", "fp8-tensor", 64, 8) for _ in "abc"
    )
    second.activations = replace(first.activations, scale=torch.tensor(0.002))
    third.activations = None
    x = random_input((5, 64), F16)
    values = to_float64(x)
    rounded = round_static_fp8(values), round_static_fp8(values, F32(0.002)), values
    for y, each in zip(quant_opt.Projections([first, second, third])(x), rounded, strict=True):
        assert_close(y, each @ layer.weight)


@pytest.mark.parametrize(("inputs", "rows"), [("fp8-group", 7), ("fp8-token", 130)])
def test_an_mlp_quantizes_both_inputs(make, load, inputs, rows, device):
    """The least error in the hidden values can change their codes. So the last layer is the
    identity, and what it passes on must be codes that are as near as any to the true values.
    """
    (gate, first), (up, second) = (make(inputs, "int4-group", 384, 256, seed=i) for i in (1, 2))
    ones = np.ones((2, 256), np.float16)
    down = load(oracle.Layer(8 + np.eye(256, dtype=int), np.full((2, 256), 8), ones, 128))
    down.activations = INPUTS[inputs][0]
    x = uneven_input(rows, 384, F16, device)
    y = to_float64(run_each(quant_opt.GatedMLP(first, second, down), [x])[0])

    halves = [product(inputs, to_float64(x), layer) for layer in (gate, up)]
    hidden, rounded = oracle_ops.gated("silu", np.hstack(halves)), INPUTS[inputs][1]
    # Each half errs by a share of its row's size, which the other half then multiplies.
    sizes = [np.abs(half) + half.std(1, keepdims=True) for half in halves]
    slack = 4 * oracle.TOLERANCES[F16] * sizes[0] * sizes[1]
    assert (np.abs(y - hidden) <= np.abs(rounded(hidden) - hidden) + slack).all()
    assert oracle.relative_error(y, rounded(y)) < oracle.TOLERANCES[F16]


def compressed(**inputs):
    def edit(config):
        config["config_groups"]["group_0"]["input_activations"] = {"num_bits": 8} | inputs

    return edit


def keys(**values):
    return lambda config: config.update(values)


def round_powers(x, bits, size, **options):
    return oracle_ops.quantize_powers(x, bits, (1, size), **options).weight.T


def round_nvfp4(x, scale, divide=False):
    return oracle_ops.quantize_nvfp4(x, scale, divide).weight.T


NVFP4 = Format(oracle.nvfp4_pack_quantized, oracle.random_nvfp4)
MODELOPT = Format(oracle.modelopt, oracle.random_nvfp4)
STATIC = {"input_scale": np.array([FP8_SCALE])}
# The weights, what the config gains, what the tensors gain, and what becomes of an input.
CHECKPOINTS = {
    "w4a8": (
        WEIGHTS["int4-channel"],
        compressed(type="float", strategy="token", dynamic=True),
        {},
        INPUTS["fp8-token"][1],
    ),
    "w8a8": (
        WEIGHTS["int8-channel"],
        compressed(type="int", strategy="group", group_size=128, dynamic=True),
        {},
        INPUTS["int8-group"][1],
    ),
    "asymmetric": (
        WEIGHTS["int8-channel"],
        compressed(strategy="token", dynamic=True, symmetric=False),
        {},
        partial(round_integers, group_size=-1, symmetric=False),
    ),
    "static": (
        WEIGHTS["fp8-tensor"],
        compressed(type="float", strategy="tensor", dynamic=False),
        STATIC,
        round_static_fp8,
    ),
    "static-asymmetric": (
        WEIGHTS["int8-channel"],
        compressed(strategy="tensor", symmetric=False),
        {"input_scale": np.array([INT8_SCALE]), "input_zero_point": np.int8([-40])},
        partial(round_static_int8, zero_point=-40),
    ),
    "nvfp4": (
        NVFP4,
        compressed(
            type="float", num_bits=4, strategy="tensor_group", group_size=16, dynamic="local"
        ),
        {"input_global_scale": F32([900])},
        partial(round_nvfp4, scale=900, divide=True),
    ),
    "modelopt": (MODELOPT, keys(), {"input_scale": F32(0.001)}, partial(round_nvfp4, scale=0.001)),
    "modelopt-16": (MODELOPT, keys(quant_algo="W4A16_NVFP4"), STATIC, np.array),
    "fp8-dynamic": (
        WEIGHTS["fp8-block"],
        keys(activation_scheme="dynamic"),
        {},
        INPUTS["fp8-group"][1],
    ),
    "fp8-powers": (
        WEIGHTS["fp8-block"],
        keys(activation_scheme="dynamic", scale_fmt="ue8m0"),
        {},
        partial(round_powers, bits=8, size=128, round_up=True),
    ),
    "fp8-static": (
        WEIGHTS["fp8-block"],
        keys(activation_scheme="static"),
        STATIC,
        round_static_fp8,
    ),
    "fp8-16": (WEIGHTS["fp8-block"], keys(), STATIC, np.array),
}


def save(folder, weights, edit, extras):
    layer = weights.make(256, 24)
    config, tensors = oracle.export(weights.writer, layer)
    edit(config)
    oracle.save(folder, config, tensors | {f"proj.{name}": t for name, t in extras.items()})
    return layer


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_a_checkpoint_gets_what_it_asks_for(tmp_path, name):
    *contents, rounded = CHECKPOINTS[name]
    layer, x = save(tmp_path, *contents), uneven_input(5, 256, F16, "cpu")
    assert_close(quant_opt.load_linears(tmp_path)["proj"](x), rounded(to_float64(x)) @ layer.weight)
    assert quant_opt.load_linears(tmp_path, quantize_activations=False)["proj"].activations is None


@pytest.mark.parametrize(
    ("edit", "extras", "message"),
    [
        (compressed(type="float"), {}, "proj.input_scale: missing"),
        (compressed(), {"input_scale": F32([0])}, "proj.input_scale: expected a positive scale"),
        (compressed(), {"input_scale": F32([1, 2])}, r"proj.input_scale: expected shape \[1\]"),
        (compressed(symmetric=False), STATIC, "proj.input_zero_point: missing"),
        (compressed(strategy="channel"), STATIC, 'input_activations: strategy: expected "tensor"'),
        (
            compressed(type="float", num_bits=6, dynamic=True),
            {},
            "num_bits: expected 4 or 8, got 6",
        ),
    ],
)
def test_refuses_bad_settings_unless_they_are_turned_off(tmp_path, edit, extras, message):
    layer = save(tmp_path, WEIGHTS["fp8-tensor"], edit, extras)
    with pytest.raises(CheckpointError, match=message):
        quant_opt.load_linears(tmp_path)
    linear = quant_opt.load_linears(tmp_path, quantize_activations=False)["proj"]
    x = random_input((2, 256), F16)
    oracle.assert_product(linear(x), x, layer.weight)


def test_refuses_schemes_that_do_not_suit_an_input():
    with pytest.raises(ValueError, match=r"expected blocks within a row.*\[128, 128\]"):
        Activations(Scheme.fp8((128, 128)))
    with pytest.raises(ValueError, match="expected a scale to go with the zero point"):
        Activations(Scheme.int8(zero_point=3))
