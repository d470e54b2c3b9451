"""Sizes and values at which 32-bit offsets, grids and 16-bit floats give out."""

import numpy as np
import pytest
import torch

import oracle
import oracle_ops
import quant_opt
from formats import FORMATS, givens_rotation, run_each
from narrow_inputs import INPUTS, WEIGHTS, round_fp8
from oracle import TOLERANCES, assert_close, random_input, random_layer, to_float64
from programs import with_gain
from quant_opt import Scheme, ops

F16 = torch.float16
# No offset that wraps around at a power of two lands on a copy of the same row.
PERIOD = 251
ROWS = (1, 16, 130)
SOME_FORMATS = ["gptq4", "gptq3-act-order", "gptq8", "hqq4", "nvfp4-modelopt", "mxfp4", "fp8-block"]


@pytest.fixture
def roomy(gpu):
    if torch.cuda.mem_get_info()[0] < 20 << 30:
        pytest.skip("needs 20 GiB of free GPU memory")
    yield gpu
    torch.cuda.empty_cache()


def repeated(x, rows):
    return x.repeat(-(-rows // len(x)), 1)[:rows]


def assert_repeats(y, expected):
    """Checks every row of `y` against those of `expected`, repeated."""
    assert_close(y[: len(expected)], expected, chained=True)
    limit = 4 * TOLERANCES[y.dtype] * np.abs(expected).max()
    count = len(expected) * max(2**26 // expected.size, 1)
    wanted = repeated(torch.from_numpy(expected).to(y.device, torch.float32), min(count, len(y)))
    for i, part in enumerate(y.split(count)):
        assert (part - wanted[: len(part)]).abs().max() < limit, f"from row {i * count} on"


def make_linear(load, format, k, n, **options):
    layer = with_gain(format.make(k, n, **options))
    return layer, load(layer, format.writer)


@pytest.mark.parametrize(
    ("rows", "k", "n", "inputs"),
    [
        pytest.param(2**20 + 77, 2304, 128, None, id="input"),
        pytest.param(2**20 + 77, 128, 2304, None, id="result"),
        pytest.param(2**21 + 77, 2304, 128, "fp8-group", id="8-bit-input"),
        pytest.param(2**25 + 77, 32, 24, None, id="rows"),
    ],
)
@pytest.mark.parametrize("target", [None, "sm_80"])
def test_activations_past_2_to_the_31(load, rows, k, n, inputs, target, roomy):
    layer, linear = make_linear(load, WEIGHTS["int4-group-zeros"], k, n, bias=True)
    scheme, quantize = INPUTS.get(inputs, (None, lambda x: x))
    linear = linear.with_parts(activations=scheme, target=target).to(roomy)
    x = random_input((PERIOD, k), F16, roomy)
    expected = quantize(to_float64(x)) @ layer.weight + layer.bias
    assert_repeats(linear(repeated(x, rows)), expected)


@pytest.mark.parametrize("bits", [4, 8])
def test_a_weight_past_2_to_the_32_bytes(load, bits, roomy):
    k, n, copies = 4096, 8 * PERIOD, 4200 // bits + 3
    layer = with_gain(random_layer(k, n, 128, bits=bits))
    small = load(layer).quantized
    tensors = {name: t.to(roomy).repeat(1, copies) for name, t in small.operands.items()}
    assert tensors["codes"].nbytes > 2**32
    for rows in 1, 130:
        x = random_input((rows, k), F16, roomy)
        types = [f"{'x'.join(map(str, t.shape))}x" for t in tensors.values()]
        operands = f"tensor<{types[0]}i32>, tensor<{types[1]}f16>, tensor<{types[2]}i32>"
        function = quant_opt.compile(f"""
            !x = tensor<{rows}x{k}xf16>
            !w = tensor<{k}x{n * copies}xf16>
            !y = tensor<{rows}x{n * copies}xf16>
            func.func @f(%x: !x, %codes: tensor<{types[0]}i32>, %scales: tensor<{types[1]}f16>,
                         %zeros: tensor<{types[2]}i32>) -> !y {{
              %w = quant_ext.dequantize %codes, %scales, %zeros format(<code = ui{bits},
                  packing = <axis = 0>, block = [128, 1], scale = f16, zero_packing = <axis = 1>>)
                  : {operands} -> !w
              %empty = tensor.empty() : !y
              %y = quant_ext.matmul ins(%x, %w : !x, !w) outs(%empty : !y) -> !y
              return %y : !y
            }}""")
        y = function(x, *tensors.values())
        assert_repeats(y.T, (to_float64(x) @ layer.weight).T)


GIVENS = oracle_ops.random_givens(2048)
OPS = {
    "rms_norm": (lambda x: ops.rms_norm(x, x[0]), lambda x: oracle_ops.rms_norm(x, x[0], 1e-5)),
    "silu_and_mul": (ops.silu_and_mul, lambda x: oracle_ops.gated("silu", x)),
    "hadamard": (ops.rotate_hadamard, oracle_ops.hadamard),
    "givens": (lambda x: ops.rotate_givens(x, givens_rotation(GIVENS).to(x.device)), GIVENS),
    "quantize": (
        lambda x: ops.dequantize(ops.quantize(x, Scheme.fp8((1, 128))), F16),
        lambda x: round_fp8(x, (1, 128)),
    ),
}


@pytest.mark.parametrize("name", OPS)
def test_an_op_past_2_to_the_31(name, roomy):
    op, expected = OPS[name]
    x = random_input((PERIOD, 2048), F16, roomy)
    assert_repeats(op(repeated(x, 2**20 + 999)), expected(to_float64(x)))


def test_more_tiles_of_rows_than_a_grid_has_along_y(load, device):
    layer, linear = make_linear(load, FORMATS["gptq4"], 64, 24)
    fields = "family = stream, rows = 1, records = 1, warps_n = 1, scaling = sum"
    linear = linear.with_parts(schedule=f"#quant_ext.schedule<{fields}>").to(device)
    x = random_input((PERIOD, 64), F16, device)
    assert_repeats(linear(repeated(x, 70_000)), to_float64(x) @ layer.weight)


@pytest.mark.parametrize("name", SOME_FORMATS)
def test_one_output_column(load, name, backend):
    device, target = backend
    layer, linear = make_linear(load, FORMATS[name], 640, 1, bias=True)
    # With the weight's own signs, the one sum cannot cancel to nothing.
    signs = torch.from_numpy(np.sign(layer.weight.T)).to(F16)
    inputs = [(random_input((rows, 640), F16).abs() * signs).to(device) for rows in ROWS]
    for x, y in zip(inputs, run_each(linear, inputs, target), strict=True):
        oracle.assert_product(y, x, layer.weight, layer.bias)


def large_input(rows, k, device):
    """Of one sign, so that the squares and the sums of a group are far beyond f16."""
    values = np.random.default_rng(rows).uniform(2e4, 6e4, (rows, k))
    return torch.from_numpy(values).to(F16).to(device)


@pytest.mark.parametrize("name", SOME_FORMATS)
def test_large_activations(load, name, backend):
    device, target = backend
    layer = with_gain(FORMATS[name].make(640, 72), 2**-5)
    inputs = [large_input(rows, 640, device) for rows in ROWS]
    results = run_each(load(layer, FORMATS[name].writer), inputs, target)
    for x, y in zip(inputs, results, strict=True):
        oracle.assert_product(y, x, layer.weight)


@pytest.mark.parametrize("name", SOME_FORMATS)
def test_large_weights_and_small_activations(load, name, backend):
    device, target = backend
    layer = FORMATS[name].make(640, 72)
    gain = 2**14 / np.abs(with_gain(layer).weight).max()
    layer = with_gain(layer, gain)
    inputs = [random_input((rows, 640), F16, device) / 1024 for rows in ROWS]
    results = run_each(load(layer, FORMATS[name].writer), inputs, target)
    for x, y in zip(inputs, results, strict=True):
        oracle.assert_product(y, x, layer.weight)


@pytest.mark.parametrize("inputs", ["fp8-token", "int8-group"])
def test_large_activations_in_8_bits(load, inputs, device):
    format, (scheme, quantize) = WEIGHTS["int4-group-zeros"], INPUTS[inputs]
    layer = with_gain(format.make(640, 72), 2**-5)
    linear = load(layer, format.writer).with_parts(activations=scheme)
    given = [large_input(rows, 640, device) for rows in ROWS]
    for x, y in zip(given, run_each(linear, given), strict=True):
        assert_close(y, quantize(to_float64(x)) @ layer.weight)


def test_large_activations_through_a_norm_and_a_rotation(load, backend):
    """No step's own result overflows, though the sums inside each would in f16."""
    device, target = backend
    layer, linear = make_linear(load, FORMATS["gptq4"], 512, 72)
    linear.rotation = quant_opt.HadamardRotation(128)
    norm = quant_opt.RMSNorm(torch.full([512], 2000.0, dtype=F16))
    inputs = [large_input(rows, 512, device) for rows in ROWS]
    results = run_each(quant_opt.Projections([linear], norm=norm), inputs, target)
    for x, y in zip(inputs, results, strict=True):
        rotated = oracle_ops.hadamard(oracle_ops.rms_norm(to_float64(x), 2000, 1e-5), 128)
        assert_close(y[0] if isinstance(y, tuple) else y, rotated @ layer.weight, chained=True)


@pytest.mark.parametrize("kind", ["plain", "givens", "hadamard", "fp8-token", "int8-group"])
def test_an_infinity_or_a_nan_shows_in_its_row_alone(load, kind, device):
    """The width ends inside a step, so what follows a row in memory is the next one."""
    k = 384 if kind == "givens" else 320
    _, linear = make_linear(load, WEIGHTS["int4-group-zeros"], k, 72)
    if kind == "givens":
        linear.rotation = givens_rotation(oracle_ops.random_givens(k))
    elif kind == "hadamard":
        linear.rotation = quant_opt.HadamardRotation(64)
    elif kind in INPUTS:
        linear.activations = INPUTS[kind][0]
    linear.to(device)
    for rows in 7, 16, 33, 130:
        function = linear.specialize(F16, rows)
        x = random_input((rows, k), F16, device)
        clean = function(x).cpu()
        x[1, 0], x[3, -1], x[-1, 130] = torch.nan, torch.inf, -torch.inf
        y, spoilt = (
            function(x).cpu(),
            torch.isin(torch.arange(rows), torch.tensor([1, 3, rows - 1])),
        )
        # Codes saturate, so in 8 bits an infinity times a weight of 0 is no NaN.
        assert y[1].isnan().all()
        assert not y[spoilt].isfinite().all(dim=1).any()
        assert torch.equal(y[~spoilt], clean[~spoilt])


@pytest.mark.parametrize("scheme", [Scheme.fp8((-1, -1)), Scheme.nvfp4()], ids=["fp8", "nvfp4"])
def test_one_scale_for_the_whole_input_passes_no_nan_on(load, scheme, device):
    _, linear = make_linear(load, FORMATS["nvfp4-modelopt"], 256, 72)
    function = linear.with_parts(activations=scheme).to(device).specialize(F16, 33)
    x = random_input((33, 256), F16, device)
    x[:2] /= 2
    clean = function(x).cpu()
    x[0, 5], x[1, 77] = torch.nan, torch.inf
    y = function(x).cpu()
    assert y[0].isnan().all()
    assert torch.equal(y[2:], clean[2:])
