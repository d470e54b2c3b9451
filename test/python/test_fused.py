"""A fused module equals its parts run one by one, and both equal the oracle."""

import copy
import gc
import itertools
from dataclasses import dataclass

import numpy as np
import pytest
import torch

import oracle_ops
import quant_opt
from formats import FORMATS, givens_rotation, run_each
from oracle import assert_close, random_input, random_layer, to_float64
from quant_opt import GatedMLP, Linear, Lora, Projections, ResidualLinear, RMSNorm, ops

F16, BF16 = torch.float16, torch.bfloat16
ROWS = (1, 3, 8, 16, 33, 130)
EPSILON = 0.125


@dataclass
class Part:
    """What one `Linear` is to have."""

    format: str = "awq-gemm"
    rotation: str | None = None
    rank: int = 0
    bias: bool = False


@pytest.fixture
def make(load):
    """Makes a `Linear` and the function that it is to compute, with a new seed each time."""
    seeds = itertools.count()

    def make(part, k, n):
        seed, fmt = next(seeds), FORMATS[part.format]
        layer = fmt.random(k, n, bias=part.bias, seed=seed)
        rotation, rotate, lora = None, np.copy, None
        if part.rotation == "givens":
            rotate = oracle_ops.random_givens(k, 64 if k % 128 else 128, seed=seed)
            rotation = givens_rotation(rotate)
        elif part.rotation:
            block = 32 if part.rotation == "blocks" else None
            rotation = quant_opt.HadamardRotation(block)
            rotate = lambda x: oracle_ops.hadamard(x, block)  # noqa: E731
        if part.rank:
            shapes = (part.rank, k), (n, part.rank)
            lora = Lora(*(random_input(shape, F16, seed=seed) / 8 for shape in shapes), scale=0.3)

        def expected(x):
            y = rotate(x) @ layer.weight + (layer.bias if part.bias else 0)
            if lora:
                source = x if part.rotation == "givens" else rotate(x)
                y += lora.scale * source @ to_float64(lora.a).T @ to_float64(lora.b).T
            return y

        loaded = load(layer, fmt.writer)
        return Linear(loaded.quantized, loaded.bias, rotation=rotation, lora=lora), expected

    return make


def make_norm(k):
    norm = RMSNorm(1 + random_input(k, F16, seed=7) / 4, EPSILON)
    return norm, lambda x: oracle_ops.rms_norm(x, to_float64(norm.weight), EPSILON)


def unfused_norm(norm, x):
    return ops.rms_norm(x, norm.weight.to(x.device), norm.epsilon) if norm else x


def unfused_linear(linear, x):
    """The layer as one call for each step."""
    rotated, lora = x, linear.lora
    if is_givens := isinstance(linear.rotation, quant_opt.GivensRotation):
        rotated = ops.rotate_givens(x, linear.rotation)
    elif linear.rotation:
        rotated = ops.rotate_hadamard(x, linear.rotation.block)
    (y,) = run_each(Linear(linear.quantized, linear.bias), [rotated])
    if lora:
        a, b = (matrix.to(x.device).float() for matrix in (lora.a, lora.b))
        y = (y + lora.scale * ((x if is_givens else rotated).float() @ a.T @ b.T)).to(x.dtype)
    return y


def assert_agree(module, unfused, expected, widths, name, backend):
    """`widths` are those of the inputs.

    To bound the number of kernels, a GPU gives a case every other row count unless it is plain,
    gives it two on an older target, and runs it unfused once.
    """
    (device, target), turn = backend, sum(name.encode())
    counts = ROWS if device == "cpu" or name == "plain" else ROWS[turn % 2 :: 2]
    counts = ROWS[(turn + 1) % 3 :: 3] if target else counts
    dtype = BF16 if (turn // 2 + bool(target)) % 2 else F16
    calls = [
        tuple(random_input((rows, k), dtype, device, rows + i) for i, k in enumerate(widths))
        for rows in counts
    ]

    def as_tuple(results):
        return results if isinstance(results, tuple) else (results,)

    for inputs, results in zip(calls, run_each(module, calls, target), strict=True):
        values = as_tuple(expected(*map(to_float64, inputs)))
        for y, value in zip(as_tuple(results), values, strict=True):
            assert y.dtype == dtype
            assert_close(y, value, chained=True)
        if device == "cpu" or (not target and inputs is calls[turn % len(calls)]):
            for y, step_by_step in zip(as_tuple(results), as_tuple(unfused(*inputs)), strict=True):
                assert_close(y, to_float64(step_by_step), chained=True)


# K, whether there is a norm, and each projection with its N.
PROJECTIONS = {
    "plain": (512, True, [(Part(), 256), (Part(bias=True), 64), (Part(), 64)]),
    "awkward": (200, True, [(Part("gptq4", bias=True), 67), (Part("gptq4"), 5)]),
    "global-scales": (
        320,
        False,
        [
            (Part("nvfp4-modelopt"), 72),
            (Part("nvfp4-modelopt"), 24),
            (Part("nvfp4-compressed"), 40),
        ],
    ),
    "bits": (256, True, [(Part("gptq2"), 48), (Part("gptq8"), 24), (Part("fp8-channel"), 40)]),
    "act-order": (
        384,
        True,
        [(Part("gptq4-act-order"), 64), (Part("gptq4-act-order"), 32), (Part("gptq4-uneven"), 24)],
    ),
    "paroquant": (384, True, [(Part(rotation="givens"), n) for n in (128, 32, 40)]),
    "some-rotated": (
        192,
        False,
        [(Part(rotation="givens"), 32), (Part(), 48), (Part(rotation="hadamard"), 16)],
    ),
    "lora": (256, True, [(Part(rank=16), 64), (Part(), 32), (Part(rank=5, bias=True), 24)]),
}


@pytest.mark.parametrize("name", PROJECTIONS)
def test_projections(make, name, backend):
    k, has_norm, parts = PROJECTIONS[name]
    linears, functions = zip(*(make(part, k, n) for part, n in parts), strict=True)
    norm, normalize = make_norm(k) if has_norm else (None, np.copy)
    assert_agree(
        Projections(linears, norm=norm),
        lambda x: tuple(unfused_linear(linear, unfused_norm(norm, x)) for linear in linears),
        lambda x: tuple(function(normalize(x)) for function in functions),
        [k],
        name,
        backend,
    )


RESIDUALS = {
    "plain": (Part(), 1024, 256),
    "awkward": (Part("gptq3-act-order", bias=True), 200, 67),
    "lora-before-givens": (Part(rotation="givens", rank=8), 256, 72),
    "lora-after-hadamard": (Part("gptq4", "hadamard", rank=64, bias=True), 448, 40),
}


@pytest.mark.parametrize("name", RESIDUALS)
def test_residual(make, name, backend):
    part, k, n = RESIDUALS[name]
    linear, function = make(part, k, n)
    assert_agree(
        ResidualLinear(linear),
        lambda x, residual: unfused_linear(linear, x) + residual,
        lambda x, residual: function(x) + residual,
        [k, n],
        name,
        backend,
    )


# K, the inner width, the activation, whether there are a norm and a residual, and the three parts.
MLPS = {
    "plain": (256, 704, "silu", True, Part(), Part(), Part()),
    "double-width": (256, 384, "silu", True, Part(bias=True), None, Part()),
    "awkward-halves": (72, 67, "gelu", False, Part("gptq4", bias=True), None, Part("gptq4")),
    "global-scales": (96, 208, "gelu_tanh", False, *[Part("nvfp4-modelopt", bias=True)] * 3),
    "formats": (192, 128, "silu", True, Part("gptq4-act-order"), Part("packed8"), Part("mxfp4")),
    "paroquant": (256, 384, "silu", True, *[Part(rotation="givens")] * 3),
    "hadamard": (128, 448, "gelu", True, *[Part("gptq4")] * 2, Part("gptq4", "hadamard")),
    "lora": (128, 96, "silu", False, Part(rank=8), Part(rank=8), Part("gptq4", "blocks", rank=16)),
}


@pytest.mark.parametrize("name", MLPS)
def test_gated_mlp(make, name, backend):
    k, inner, activation, whole, gate_part, up_part, down_part = MLPS[name]
    first = [
        make(part, k, inner if up_part else 2 * inner) for part in (gate_part, up_part) if part
    ]
    down, project_down = make(down_part, inner, k)
    norm, normalize = make_norm(k) if whole else (None, np.copy)

    def unfused(x):
        halves = torch.cat(
            [unfused_linear(linear, unfused_norm(norm, x)) for linear, _ in first], 1
        )
        return unfused_linear(down, getattr(ops, f"{activation}_and_mul")(halves)) + whole * x

    def expected(x):
        halves = np.hstack([function(normalize(x)) for _, function in first])
        return project_down(oracle_ops.gated(activation, halves)) + whole * x

    gate, up = first[0][0], first[1][0] if up_part else None
    module = GatedMLP(gate, up, down, activation=activation, norm=norm, residual=whole)
    assert_agree(module, unfused, expected, [k], name, backend)


@pytest.fixture
def mlp(make):
    """A module with a norm and a residual, and what it is to compute."""
    (gate, project), (down, project_down) = make(Part(), 512, 2048), make(Part(), 1024, 512)
    norm, normalize = make_norm(512)
    module = GatedMLP(gate, None, down, norm=norm, residual=True)
    return module, lambda x: project_down(oracle_ops.gated("silu", project(normalize(x)))) + x


def test_one_function_takes_any_rows_and_leading_axes(mlp, device):
    module, expected = mlp
    model = copy.deepcopy(torch.nn.Sequential(module)).to(device).float()
    for leading in [(), (0,), (2, 3), *((rows,) for rows in ROWS)]:
        x = random_input((*leading, 512), F16, device)
        assert_close(model(x), expected(to_float64(x)), chained=True)


def test_holds_one_copy_and_replays_in_a_cuda_graph(mlp, gpu):
    module, expected = mlp
    x = random_input((8, 512), F16, gpu)
    gc.collect()
    before = torch.cuda.memory_allocated()
    module.to(gpu)(x)
    assert torch.cuda.memory_allocated() - before < 1.1 * 512 * 3072 * (4 + 20 / 128) / 8
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = module(x)
    x.copy_(random_input(x.shape, F16, gpu, seed=1))
    graph.replay()
    assert_close(y, expected(to_float64(x)), chained=True)
    assert torch.equal(y, module(x))


def test_results_keep_the_leading_axes(make):
    (linear, function), x = make(Part(), 128, 24), random_input((2, 3, 128), F16)
    expected = function(to_float64(x))
    for count in 1, 2:
        results = Projections([linear] * count)(x)
        assert len(results) == count
        assert_close(results[-1], expected)
    assert_close(ResidualLinear(linear)(x, results[0]), 2 * expected)


def test_an_adapter_comes_and_goes(make):
    (linear, function), x = make(Part(rank=4), 128, 24), random_input((3, 128), F16)
    lora, adapted = linear.lora, linear(x)
    assert_close(adapted, function(to_float64(x)))
    linear.lora = None
    assert_close(linear(x), to_float64(x) @ to_float64(linear.dequantize(torch.float32)).T)
    linear.lora = lora
    assert torch.equal(linear(x), adapted)


def test_parts_that_do_not_fit_are_named(load):
    wide, back = (load(random_layer(k, n)) for k, n in [(64, 96), (96, 64)])
    ones = torch.ones
    for build, message in [
        (lambda: Projections([]), "expected at least one Linear"),
        (lambda: Projections([wide, back]), "linear 1: expected 64 inputs, got 96"),
        (
            lambda: Projections([wide], norm=RMSNorm(ones(96))),
            r"norm.weight: expected shape \[64\]",
        ),
        (lambda: GatedMLP(wide, None, back), "gate: expected 192 outputs, got 96"),
        (lambda: GatedMLP(wide, back, back), "up: expected 64 inputs, got 96"),
        (lambda: GatedMLP(wide, wide, back, activation="relu"), "expected silu or .* got 'relu'"),
        (
            lambda: GatedMLP(wide, wide, load(random_layer(96, 8)), residual=True),
            "down: expected 64 outputs, got 8",
        ),
        (
            lambda: ResidualLinear(wide)(ones(2, 3, 64), ones(3, 2, 96)),
            r"residual: expected shape \[2, 3, 96\], got \[3, 2, 96\]",
        ),
        (lambda: ResidualLinear(wide)(ones(2, 64), ones(1, 96)), "expected 2 rows .* got 1"),
        (
            lambda: Linear(wide.quantized, lora=Lora(ones(4, 64), ones(4, 96))),
            r"lora.b: expected shape \[96, 4\], got \[4, 96\]",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            build()
