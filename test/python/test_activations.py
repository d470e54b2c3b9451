"""Gated activations and the norm: values, layouts, strides, and writing in place."""

import numpy as np
import pytest
import torch

import oracle_ops
from oracle import E4M3, E8M0, assert_close, random_input, to_float64
from oracle_ops import gated, sigmoid, to_bytes
from quant_opt import ops
from quant_opt.rows import as_rows, heads_as_rows

F16, BF16, F32 = torch.float16, torch.bfloat16, torch.float32
ROWS = (0, 1, 3, 33, 130)


def assert_rounded(y, expected, slack=1e-6):
    """Each element is the nearest in its type, give or take `slack` and the error of f32."""
    assert y.shape == expected.shape
    tolerance = torch.finfo(y.dtype).eps / 2 + 1e-5
    np.testing.assert_allclose(to_float64(y), expected, rtol=tolerance, atol=slack)


@pytest.mark.parametrize("activation", oracle_ops.ACTIVATIONS)
@pytest.mark.parametrize(("dtype", "width"), [(F16, 1408), (BF16, 67), (F32, 12)], ids=str)
def test_gated_activations(activation, dtype, width, device):
    for rows in ROWS:
        x = 2 * random_input((rows, 2 * width), dtype, device, rows)
        y = getattr(ops, f"{activation}_and_mul")(x)
        assert y.dtype == dtype
        assert_rounded(y, gated(activation, to_float64(x)), slack=1e-5)


@pytest.mark.parametrize("activation", oracle_ops.ACTIVATIONS)
def test_every_finite_gate(activation, ops_device):
    gates = torch.arange(1 << 16).to(torch.int16).view(BF16).nan_to_num(0, 0, 0).view(-1, 64)
    x = torch.cat([gates, torch.ones_like(gates)], 1).to(ops_device)
    assert_rounded(getattr(ops, f"{activation}_and_mul")(x), gated(activation, to_float64(x)))


# Views of [6, 256], and whether a function can read them where they lie.
VIEWS = {
    "columns": (lambda t: t[:, 64:192], True),
    "misaligned-columns": (lambda t: t[1:, 3:131], True),
    "chunk-with-leading-axes": (lambda t: t.view(2, 3, 256).chunk(2, -1)[1], True),
    "every-other-row": (lambda t: t[::2, :128], True),
    "last-stride-is-short": (lambda t: t.view(-1)[:1408].as_strided((6, 128), (256, 1)), True),
    "storage-ends-early": (
        lambda t: t.view(-1)[:1408].clone().as_strided((6, 128), (256, 1)),
        False,
    ),
    "wraps-around-a-stride": (lambda t: t.view(-1)[192:1472].view(5, 256)[:, :128], False),
    "every-other-column": (lambda t: t[:, ::2], False),
    "transposed": (lambda t: t.view(128, 12).T, False),
    "expanded": (lambda t: t[:1, :128].expand(4, 128), False),
}


@pytest.mark.parametrize("name", VIEWS)
def test_strided_input(name, device):
    view, is_read_in_place = VIEWS[name]
    x = view(random_input((6, 256), F16, device))
    assert_rounded(ops.silu_and_mul(x), gated("silu", to_float64(x)))
    argument, _ = as_rows(x)
    shares_memory = argument.untyped_storage().data_ptr() == x.untyped_storage().data_ptr()
    assert (argument.is_contiguous() and shares_memory) == is_read_in_place


@pytest.mark.parametrize(
    "view",
    [
        lambda t: t.view(-1)[:384].view(6, 64),
        lambda t: t.view(-1)[1:385].view(6, 64),
        lambda t: t[:, 64:128],
        lambda t: t.view(-1)[:384].view(2, 3, 64),
        lambda t: t.view(2, 3, 256)[..., :64],
        lambda t: t.view(3, 2, 256).transpose(0, 1)[..., :64],
        lambda t: t[2, :64],
    ],
    ids=["dense", "misaligned", "columns", "3d", "3d-columns", "3d-transposed", "vector"],
)
def test_out_is_written_and_nothing_else(view, device):
    whole = torch.full((6, 256), 7.0, dtype=F16, device=device)
    out = view(whole)
    x = random_input((*out.shape[:-1], 128), F16, device)
    assert ops.silu_and_mul(x, out) is out
    assert_rounded(out, gated("silu", to_float64(x)))
    out.fill_(7)
    assert (whole == 7).all()


def test_out_may_overlap_the_input_or_have_another_type(device):
    x = random_input((130, 128), F16, device)
    expected = gated("silu", to_float64(x))
    assert_rounded(ops.silu_and_mul(x, torch.empty(130, 64, device=device)), expected)
    assert_rounded(ops.silu_and_mul(x, x.view(260, 64)[130:]), expected)


# Gates of [5, 4 * 24] in [5, 288], and whether a function can read them where they lie.
GATES = {
    "dense": (lambda t: t.view(-1)[:480].view(5, 96), True),
    "columns": (lambda t: t[:, 96:192], True),
    "dense-heads": (lambda t: t.view(-1)[:480].view(5, 4, 24), True),
    "chunk": (lambda t: t.view(-1)[:960].view(5, 4, 48).chunk(2, -1)[1], True),
    "chunk-of-a-split": (lambda t: t[:, 48:240].view(5, 4, 48).chunk(2, -1)[1], True),
    "heads-of-another-stride": (lambda t: t[:, :200].view(5, 4, 50)[..., :24], False),
    "heads-first": (lambda t: t.view(-1)[:480].view(4, 5, 24).transpose(0, 1), False),
}


@pytest.mark.parametrize("name", GATES)
def test_sigmoid_mul(name, device):
    view, is_read_in_place = GATES[name]
    dtype = BF16 if "chunk" in name else F16
    x, gate = random_input((5, 96), dtype, device), view(random_input((5, 288), dtype, device, 1))
    expected = to_float64(x) * sigmoid(to_float64(gate).reshape(5, 96))
    assert ops.sigmoid_mul(x, gate) is x
    assert_rounded(x, expected)
    argument, _ = heads_as_rows(gate) if gate.dim() == 3 else as_rows(gate)
    shares_memory = argument.untyped_storage().data_ptr() == gate.untyped_storage().data_ptr()
    assert (argument.is_contiguous() and shares_memory) == is_read_in_place


def test_sigmoid_mul_of_overlapping_and_strided_tensors(device):
    for x_of, gate_of in [
        (lambda t: t[1:], lambda t: t[:-1]),
        (lambda t: t, lambda t: t),
        (lambda t: t.view(20, 192)[:, :96], lambda t: t.view(20, 192)[:, 96:]),
        (lambda t: t[:0], lambda t: t[:0]),
    ]:
        whole = random_input((40, 96), F16, device)
        x, gate = x_of(whole), gate_of(whole)
        expected = to_float64(x) * sigmoid(to_float64(gate))
        assert_rounded(ops.sigmoid_mul(x, gate), expected)


@pytest.mark.parametrize(("dtype", "width"), [(F16, 2048), (BF16, 7168), (F32, 67)], ids=str)
def test_fused_gate_sigmoid_mul_add(dtype, width, device):
    weight = random_input(width, dtype, device) * width**-0.5
    for rows in ROWS:
        hidden, shared, final = (random_input((rows, width), dtype, device, i) for i in (1, 2, 3))
        gate = sigmoid(to_float64(hidden) @ to_float64(weight))
        expected = to_float64(final) + gate[:, None] * to_float64(shared)
        assert ops.fused_gate_sigmoid_mul_add(hidden, weight, shared, final) is final
        assert_rounded(final, expected, slack=1e-5)


def test_writing_in_place_allocates_nothing():
    x, gate, out = torch.ones(3, 64), torch.ones(3, 128), torch.ones(3, 64)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        ops.sigmoid_mul(x, gate[:, 64:])
        ops.silu_and_mul(gate, out)
        ops.fused_gate_sigmoid_mul_add(out, gate[0, :64], out, x)
    called = {event.name for event in profile.events()}
    assert "aten::as_strided" in called
    assert not called & {"aten::empty_strided", "aten::copy_"}


@pytest.mark.parametrize(
    ("dtype", "width", "limit"),
    [(BF16, 640, 0.0), (BF16, 1024, 7.0), (torch.float8_e4m3fn, 128, 2.5), (F16, 128, -1.0)],
    ids=str,
)
def test_fused_swiglu_fp8_ue8m0(dtype, width, limit, ops_device):
    for rows in ROWS:
        wider = 4 * random_input((rows, 2 * width + 64), F32, seed=rows)
        wider[1:2] = 0
        x = wider.to(dtype).to(ops_device)[:, : 2 * width]
        codes, scales = ops.fused_swiglu_fp8_ue8m0(x if limit else x.contiguous(), limit)
        values = gated("silu", to_float64(x), limit if limit > 0 else np.inf)
        padded_rows, words = rows + -rows % 4, -(-width // 512)
        assert (codes.shape, codes.dtype) == (values.shape, torch.float8_e4m3fn)
        assert (scales.shape, scales.dtype) == ((rows, words), torch.int32)
        if not rows:
            continue

        exponents = np.zeros((padded_rows, 4 * words), np.uint8)
        expected = oracle_ops.quantize_powers(values, 8, (1, 128), round_up=True, min_scale=1e-10)
        exponents[:rows, : width // 128] = expected.scales
        assert scales.stride() == (1, padded_rows)
        padded = scales.as_strided((padded_rows, words), scales.stride())
        np.testing.assert_array_equal(to_bytes(padded).reshape(padded_rows, -1), exponents)

        # A product within f32's error of a tie may go either way.
        steps = values / E8M0[expected.scales].repeat(128, 1)
        low, high = (E4M3[oracle_ops.nearest(steps * (1 + e), E4M3)] for e in (-1e-5, 1e-5))
        actual = E4M3[to_bytes(codes)] * np.where(steps < 0, -1, 1)
        assert ((actual == low) | (actual == high)).all()


@pytest.mark.parametrize(
    ("dtype", "stored", "width"), [(F16, F16, 4096), (BF16, F32, 577), (F32, BF16, 8)], ids=str
)
def test_rms_norm(dtype, stored, width, device):
    weight = random_input(width, stored, device, seed=9)
    for rows in ROWS:
        x = random_input((rows, width), dtype, device, rows)
        # Squares beyond f16, squares that the epsilon outweighs, and none at all.
        for row, factor in enumerate([1e4, 1e-3, 0]):
            x[row : row + 1] *= factor
        expected = oracle_ops.rms_norm(to_float64(x), to_float64(weight), 1e-5)
        assert_rounded(ops.rms_norm(x, weight), expected)
        assert_rounded(ops.rms_norm(x, weight, out=x), expected)


def test_rms_norm_of_a_slice(device):
    x, weight = random_input((2, 3, 256), F16, device)[..., 128:], random_input(128, F16, device)
    expected = oracle_ops.rms_norm(to_float64(x), to_float64(weight), 0.25)
    assert_rounded(ops.rms_norm(x, weight, 0.25), expected)


def test_ops_replay_in_a_cuda_graph(gpu):
    x, weight = random_input((33, 256), F16, gpu), random_input(256, F16, gpu)

    def chain():
        return ops.sigmoid_mul(ops.silu_and_mul(ops.rms_norm(x, weight)), x[:, :128])

    chain()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = chain()
    x.copy_(random_input(x.shape, F16, gpu, seed=1))
    graph.replay()
    normed = oracle_ops.rms_norm(to_float64(x), to_float64(weight), 1e-5)
    assert_close(y, gated("silu", normed) * sigmoid(to_float64(x)[:, :128]), chained=True)


X = torch.ones(4, 64)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ops.silu_and_mul(X[:, 1:]), ValueError, "last axis of even size, got 63"),
        (lambda: ops.silu_and_mul(X[0, 0]), ValueError, "at least one axis"),
        (lambda: ops.silu_and_mul(X.int()), TypeError, "got torch.int32"),
        (
            lambda: ops.silu_and_mul(X, X[:1, :32]),
            ValueError,
            r"expected shape \[4, 32\], got \[1,",
        ),
        (lambda: ops.silu_and_mul(X[None], X[:, :32]), ValueError, r"expected shape \[1, 4, 32\]"),
        (lambda: ops.silu_and_mul(X.to("meta")), ValueError, "on cpu or cuda, got meta"),
        (lambda: ops.sigmoid_mul(X[0], X[0]), ValueError, "x: expected 2 axes"),
        (lambda: ops.sigmoid_mul(X, X[0]), ValueError, "gate: expected 2 or 3 axes"),
        (lambda: ops.sigmoid_mul(X, X[:, :1]), ValueError, "gate: expected 64 elements .* got 1"),
        (lambda: ops.sigmoid_mul(X, X[:3]), ValueError, "expected 4 rows .* got 3"),
        (lambda: ops.fused_gate_sigmoid_mul_add(X, X[:, 0], X, X), ValueError, "64xf32.*<4xf32"),
        (lambda: ops.fused_swiglu_fp8_ue8m0(X), ValueError, "multiple of 256 columns, got 64"),
        (lambda: ops.rms_norm(X, X[0, :8]), ValueError, "64xf32.*<8xf32"),
        (lambda: ops.rms_norm(X, X[0], -1.0), ValueError, "epsilon"),
        (lambda: ops.rms_norm(X, X[0], float("nan")), ValueError, "expected a finite number"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
