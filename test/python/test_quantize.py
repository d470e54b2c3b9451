"""pack, unpack, quantize, dequantize and swizzle_scales give the oracle's bits."""

import numpy as np
import pytest
import torch

import oracle
import oracle_ops
import quant_opt
from formats import run_each
from oracle import E2M1, E4M3, E8M0, random_input, to_float64
from oracle_ops import to_bytes
from quant_opt import Scheme, ops

F16, BF16, F32 = torch.float16, torch.bfloat16, torch.float32
POWERS = torch.float8_e8m0fnu
assert_equal = np.testing.assert_array_equal


def varied_input(rows, width, dtype, device, seed=0):
    """Runs of 16 with magnitudes over 20 binades; a row of zeros, and one of each sign."""
    rng = np.random.default_rng(seed)
    sizes = (2.0 ** rng.uniform(-14, 6, (rows, width // 16 + 1))).repeat(16, 1)[:, :width]
    x = rng.normal(size=(rows, width)) * sizes
    x[1:2], x[2:3], x[3:4] = 0, np.abs(x[2:3]), -np.abs(x[3:4])
    x[:, 32:64] = 0
    return torch.from_numpy(x).to(dtype).to(device)


def assert_floats(actual, expected):
    """Checks the scales and codes of a quantized tensor against the oracle's `FloatLayer`."""
    assert actual.shape == expected.codes.shape
    scales = to_float64(actual.scales) if expected.scale_values is None else to_bytes(actual.scales)
    assert_equal(scales, expected.scales)
    assert_equal(to_bytes(actual.codes), oracle.pack(expected.codes, "uint8", bits=expected.bits))


def assert_dequantizes(actual, values):
    np.testing.assert_allclose(to_float64(ops.dequantize(actual, F32)), values, rtol=2**-22)


@pytest.mark.parametrize(
    ("bits", "word", "axis", "order"),
    [
        (2, "int8", 1, None),
        (3, "int32", 0, None),
        (3, "int16", 1, None),
        (4, "uint8", 1, None),
        (4, "int32", 1, oracle.AWQ_ORDER),
        (4, "int16", 0, None),
        (8, "int32", 0, None),
    ],
    ids=str,
)
def test_pack_and_unpack(bits, word, axis, order, device):
    for rows in [1, 130] if axis else [37]:
        codes = np.random.default_rng(rows).integers(0, 256, (rows, 75), np.uint8)
        low = codes % np.int64(2**bits)
        expected = oracle.pack(low if axis else low.T, word, order, bits)
        options = {"axis": axis, "order": order}
        words = ops.pack(
            torch.tensor(codes).to(device), bits, dtype=getattr(torch, word), **options
        )
        assert_equal(words.cpu().numpy(), expected if axis else expected.T, strict=True)
        unpacked = ops.unpack(words, bits, count=codes.shape[axis], **options)
        assert_equal(unpacked.cpu().numpy(), np.uint8(low), strict=True)


def test_unpack_takes_all_that_fit():
    words = np.random.default_rng(0).integers(-(2**31), 2**31, (3, 5), np.int32)
    assert_equal(ops.unpack(torch.tensor(words), 4), oracle.unpack(words))


@pytest.mark.parametrize(
    ("dtype", "width", "divide", "toward_zero"),
    [(F16, 592, False, False), (BF16, 4096, True, False), (F32, 80, False, True)],
    ids=str,
)
def test_nvfp4(dtype, width, divide, toward_zero, ops_device):
    scheme = Scheme.nvfp4(divide=divide, ties_toward_zero=toward_zero)
    for rows in 1, 7, 130:
        x = varied_input(rows, width, dtype, ops_device, rows)
        expected = oracle_ops.quantize_nvfp4(to_float64(x), None, divide, toward_zero)
        actual = ops.quantize(x, scheme)
        assert actual.global_scale.item() == oracle_ops.nvfp4_global_scale(to_float64(x), divide)
        assert_floats(actual, expected)
        assert_dequantizes(actual, expected.weight.T)


def around(values):
    """Each value, and its two neighbours in f32."""
    values = np.float32(values)
    return np.concatenate([np.nextafter(values, 0), values, np.nextafter(values, np.inf)])


def middles(magnitudes):
    return (magnitudes[1:] + magnitudes[:-1]) / 2


@pytest.mark.parametrize(
    ("toward_zero", "rounded"),
    [(False, [0, 1, 1, 2, 2, 4, 4]), (True, [0, 0.5, 1, 1.5, 2, 3, 4])],
    ids=["even", "toward-zero"],
)
def test_nvfp4_ties_under_every_scale(toward_zero, rounded, ops_device):
    ties = middles(E2M1[:8])
    x = np.outer(E4M3[:127], [6, -6, *ties, *-ties])
    scheme, one = Scheme.nvfp4(ties_toward_zero=toward_zero), torch.ones(1, device=ops_device)
    actual = ops.quantize(torch.tensor(x, dtype=F32, device=ops_device), scheme, one)
    assert_equal(to_bytes(actual.scales)[:, 0], np.arange(127))
    assert_floats(actual, oracle_ops.quantize_nvfp4(x, 1, toward_zero=toward_zero))
    assert_dequantizes(actual, np.outer(E4M3[:127], [6, -6, *rounded, *-np.array(rounded)]))


def test_nvfp4_scales_round_to_even_and_saturate(ops_device):
    amax = np.append(around(6 * middles(E4M3[:127])), [1e-30, 2800, 1e30])
    x = np.float32(np.outer(amax, np.linspace(-1, 0.9, 16)))
    one = torch.ones(1, device=ops_device)
    actual = ops.quantize(torch.tensor(x, device=ops_device), Scheme.nvfp4(), one)
    assert_floats(actual, oracle_ops.quantize_nvfp4(x, 1))


@pytest.mark.parametrize(
    "scheme",
    [Scheme.nvfp4(), Scheme.nvfp4(divide=True), Scheme.mxfp4(), Scheme.fp8(), Scheme.integer(4)],
    ids=["nvfp4", "nvfp4-divided", "mxfp4", "fp8", "int4"],
)
@pytest.mark.parametrize("rows", [0, 3])
def test_zeros_stay_zeros(scheme, rows):
    quantized = ops.quantize(torch.zeros(rows, 256), scheme)
    assert not to_bytes(quantized.codes).any()
    assert torch.equal(ops.dequantize(quantized, F32), torch.zeros(rows, 256))


@pytest.mark.parametrize(("dtype", "round_up"), [(F16, False), (BF16, True)], ids=str)
def test_mxfp4(dtype, round_up, ops_device):
    for rows in 1, 33:
        x = varied_input(rows, 608, dtype, ops_device, rows)
        expected = oracle_ops.quantize_powers(to_float64(x), 4, (1, 32), round_up)
        actual = ops.quantize(x, Scheme.mxfp4(round_scales_up=round_up))
        assert_floats(actual, expected)
        assert_dequantizes(actual, expected.weight.T)


@pytest.mark.parametrize("round_up", [False, True])
def test_mxfp4_at_the_edges_of_every_scale(round_up, device):
    amax = around(np.outer(E8M0[:253], [4, 6]).flatten())
    x = np.float32(np.outer(amax, np.linspace(-1, 15 / 16, 32)))
    actual = ops.quantize(torch.tensor(x, device=device), Scheme.mxfp4(round_scales_up=round_up))
    assert_floats(actual, oracle_ops.quantize_powers(x, 4, (1, 32), round_up))


@pytest.mark.parametrize(
    ("dtype", "block", "scale"),
    [
        (F16, (1, -1), F32),
        (BF16, (1, 128), F32),
        (F16, (1, 32), POWERS),
        (F32, (1, -1), F16),
        (BF16, (128, 128), F32),
        (F16, (-1, -1), BF16),
    ],
    ids=str,
)
def test_fp8(dtype, block, scale, device):
    x = varied_input(130, 328, dtype, device)
    if scale == POWERS:
        expected = oracle_ops.quantize_powers(to_float64(x), 8, block)
    else:
        expected = oracle_ops.quantize_fp8(to_float64(x), block, scale)
    actual = ops.quantize(x, Scheme.fp8(block, scale))
    assert (actual.codes.dtype, actual.scales.dtype) == (torch.float8_e4m3fn, scale)
    assert_floats(actual, expected)
    assert_dequantizes(actual, expected.weight.T)


def test_fp8_rounds_to_even_between_all_codes(ops_device):
    magnitudes = np.concatenate([E4M3[:127], around(middles(E4M3[:127]))])
    x = np.stack([magnitudes, -magnitudes * 2**-40])
    actual = ops.quantize(torch.tensor(x, dtype=F32, device=ops_device), Scheme.fp8())
    assert actual.scales.flatten().tolist() == [1, 2**-40]
    assert_floats(actual, oracle_ops.quantize_fp8(x, (1, -1), F32))


@pytest.mark.parametrize(
    ("bits", "group_size", "scale", "options"),
    [
        (2, 16, F16, {}),
        (3, 64, F32, {}),
        (4, 128, F16, {}),
        (4, 32, BF16, {"symmetric": True}),
        (4, 64, F16, {"float_zeros": True}),
        (8, -1, F32, {"symmetric": True}),
        (8, 128, F16, {}),
    ],
    ids=str,
)
def test_integers(bits, group_size, scale, options, device):
    x = varied_input(33, 300, BF16 if bits % 3 == 2 else F16, device)
    codes, scales, zeros = oracle_ops.quantize_integers(
        to_float64(x), bits, group_size, scale, **options
    )
    actual = ops.quantize(x, Scheme.integer(bits, group_size, scale_dtype=scale, **options))
    assert_equal(to_float64(actual.scales), scales)
    if "symmetric" in options:
        assert actual.zeros is None
    else:
        assert_equal(actual.zeros.cpu(), zeros if options else oracle.pack(zeros, bits=bits))
    assert_equal(actual.codes.cpu(), oracle.pack(codes, bits=bits))
    assert_dequantizes(actual, oracle.Layer(codes.T, zeros.T, scales.T, group_size).weight.T)


def test_integer_ties_go_to_even_before_the_zero_point(device):
    x = torch.tensor([[-3, 12, -2.5, -1.5, -0.5, 0.5, 1.5, 2.5]], device=device)
    values = ops.dequantize(ops.quantize(x, Scheme.integer(4, 8)))
    assert values.tolist() == [[-3, 12, -2, -2, 0, 0, 2, 2]]


def test_a_slice_of_columns_with_leading_axes(device):
    x = varied_input(6, 256, F16, device).view(2, 3, 256)[..., 64:192]
    expected = oracle_ops.quantize_nvfp4(to_float64(x).reshape(6, 128))
    assert_floats(ops.quantize(x, Scheme.nvfp4()), expected)


@pytest.mark.parametrize(
    ("scheme", "error"),
    [
        (Scheme.nvfp4(), 0.11),
        (Scheme.mxfp4(), 0.13),
        (Scheme.fp8((128, 128)), 0.03),
        (Scheme.integer(4, 64), 0.1),
    ],
    ids=["nvfp4", "mxfp4", "fp8", "int4"],
)
def test_the_result_is_a_layers_weight(scheme, error, device):
    original = random_input((72, 320), F16, device, seed=1)
    linear, x = (
        quant_opt.Linear(ops.quantize(original, scheme)),
        random_input((7, 320), F16, device),
    )
    weight = to_float64(linear.dequantize(F32))
    assert oracle.relative_error(weight, to_float64(original)) < error
    oracle.assert_product(*run_each(linear, [x]), x, weight.T)


@pytest.mark.parametrize(
    ("dtype", "columns"), [(torch.float8_e4m3fn, 10), (POWERS, 64), (torch.uint8, 1)], ids=str
)
def test_swizzle_scales(dtype, columns, device):
    for rows in 0, 1, 127, 128, 300:
        scales = np.random.default_rng(rows).integers(1, 256, (rows, columns), np.uint8)
        actual = ops.swizzle_scales(torch.tensor(scales, device=device).view(dtype))
        assert actual.dtype == dtype
        assert_equal(to_bytes(actual), oracle_ops.swizzle(scales), strict=True)


BYTES, X = torch.zeros(4, 16, dtype=torch.uint8), torch.ones(4, 64)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: ops.pack(X, 4),
            TypeError,
            "expected torch.uint8 or torch.int8, got torch.float32",
        ),
        (lambda: ops.pack(BYTES, 4, axis=2), ValueError, "axis: expected 0 or 1, got 2"),
        (lambda: ops.pack(BYTES[0], 4), ValueError, r"codes: expected 2 axes, got shape \[16\]"),
        (lambda: ops.pack(BYTES, 4, order=[0, 0]), ValueError, "^expected .*order"),
        (lambda: ops.unpack(BYTES, 0), ValueError, "^expected .*bits.*got 0"),
        (lambda: ops.unpack(BYTES, 4, count=40), ValueError, "^expected .*got"),
        (lambda: ops.quantize(X.double(), Scheme.fp8()), TypeError, "got torch.float64"),
        (lambda: ops.quantize(X, Scheme.mxfp4(), X[0, :1]), ValueError, "global_scale: expected"),
        (lambda: ops.quantize(X, Scheme.nvfp4(), X[0]), ValueError, "expected .*global"),
        (lambda: ops.quantize(X, Scheme.integer(4, 0)), ValueError, "group_size: expected -1 or"),
        (lambda: Scheme.integer(5), ValueError, "bits: expected 2 or 3 or 4 or 8, got 5"),
        (lambda: Scheme.integer(4, symmetric=True, float_zeros=True), ValueError, "float_zeros"),
        (lambda: ops.swizzle_scales(X), TypeError, "got torch.float32"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
