"""Layers written in upstream ops: what they are raised to, and what they compute."""

import re

import numpy as np
import pytest
import torch

import quant_opt
from oracle import E2M1, E4M3, E8M0, as_e4m3, assert_close, pack, random_input, to_float64
from oracle_ops import nearest
from upstream import Function, Tensor, run_tool

K, N, GROUP, ROWS = 256, 48, 64, 6
G = K // GROUP
RNG = np.random.default_rng(0)
CODES = RNG.integers(0, 16, (N, G, GROUP))
SIGNED = (CODES ^ 8) - 8
SCALES = RNG.uniform(0.01, 0.03, (N, G, 1)).astype(np.float16)
ZEROS = RNG.uniform(6, 9, (N, G, 1)).astype(np.float16)
WEIGHT = ((CODES - ZEROS.astype(float)) * SCALES).reshape(N, K)
X = random_input((ROWS, K), torch.float16)

TO_FLOAT = "%wide = arith.extui %a : i4 to i32\n%code = arith.uitofp %wide : i32 to f16\n"
CENTER = TO_FLOAT + "%centered = arith.subf %code, %c : f16\n%r = arith.mulf %centered, %b : f16"
OFFSET = TO_FLOAT + "%scaled = arith.mulf %b, %code : f16\n%r = arith.addf %c, %scaled : f16"
SUM = """%x = arith.extf %a : f16 to f32\n%y = arith.extf %b : f16 to f32
%term = arith.mulf %x, %y : f32\n%r = arith.addf %out, %term : f32"""
HALF_SUM = "%term = arith.mulf %a, %b : f16\n%r = arith.addf %term, %out : f16"


def to_bytes(codes, bits=4):
    lines = codes.reshape(-1, codes.shape[-1]) % 2**bits
    return pack(lines, "int8", bits=bits).reshape(*codes.shape[:-1], -1)


STORED = [to_bytes(CODES), SCALES, ZEROS]


def run(ir, arrays, device):
    tensors = [torch.as_tensor(x).contiguous().to(device) for x in arrays]
    return quant_opt.compile(ir)(*tensors)


def grouped_weight(f, body=CENTER, scales="ng0"):
    shape = [N, G, 1][: len(scales)]
    parts = [f.argument("i4", N, G, GROUP), f.argument("f16", *shape), f.argument("f16", *shape)]
    return f.generic(f"ngk,{scales},{scales}->ngk", parts, "f16", body)


def linear(f, x, w):
    """`x` times an `[N, K]` weight, as PyTorch's exporters write it."""
    columns, depth = w.shape
    w = f.named("transpose", [w], f.empty([depth, columns], "f16"), "permutation = [1, 0]")
    y = f.named("matmul", [x, w], f.zeros([x.shape[0], columns], "f32"))
    return f.convert(y, "truncf", "f16")


def product(weight, x=X):
    return to_float64(x) @ weight.T


# Each form returns its result, its arguments, and what the result should be.


def iree_vector(f):
    x, w = f.argument("f16", G, GROUP), grouped_weight(f, scales="ng")
    arrays = [X[0].reshape(G, GROUP), STORED[0], SCALES[..., 0], ZEROS[..., 0]]
    return f.generic("gk,ngk->n", [x, w], "f16", HALF_SUM), arrays, product(WEIGHT)[0]


def torch_mlir(f):
    x = f.expand(f.argument("f16", 2, 3, K), 2, G, GROUP)
    codes = f.expand(f.argument("i4", N, K), 1, G, GROUP)
    parts = [codes, f.argument("f16", N, G, 1), f.argument("f16", N, G, 1)]
    w = f.generic("ngk,ng0,ng0->ngk", parts, "f16", CENTER)
    arrays = [X.reshape(2, 3, K), STORED[0].reshape(N, -1), SCALES, ZEROS]
    y = f.generic("bmgk,ngk->bmn", [x, w], "f16", HALF_SUM)
    return y, arrays, product(WEIGHT).reshape(2, 3, N)


def shark(f, batch="?"):
    x = f.expand(f.argument("f16", batch, "?", K), 2, G, GROUP)
    y = f.generic("bmgk,ngk->bmn", [x, grouped_weight(f, OFFSET)], "f32", SUM)
    # Blocks of equal values have a scale of 0, or nearly so.
    scales, offsets = SCALES.copy(), -SCALES * ZEROS
    scales[::5, 1], scales[1::5, 2] = 0, 2e-7
    weight = (CODES * scales.astype(float) + offsets).reshape(N, K)
    y = f.named("copy", [y], f.empty(y.shape, "f16"))
    return y, [X, STORED[0], scales, offsets], product(weight)


def shark_static_batch(f):
    return shark(f, batch=2)


def shark_batch_of_one(f):
    y, arrays, expected = shark(f, batch=1)
    return y, [X[None], *arrays[1:]], expected[None]


def normalized_batch(f):
    """A reduction over each row comes first, and a residual last."""
    x, residual = f.argument("f16", "?", "?", K), f.argument("f16", "?", "?", N)
    body = "%size = math.absf %a : f16\n%r = arith.maximumf %size, %out : f16"
    parts = [x, f.generic("bmk->bm", [x], "f16", body)]
    x = f.generic("bmk,bm->bmk", parts, "f16", "%r = arith.divf %a, %b : f16")
    y = f.generic("bmgk,ngk->bmn", [f.expand(x, 2, G, GROUP), grouped_weight(f)], "f16", HALF_SUM)
    y = f.make(f"arith.addf {y.name}, {residual.name} :", y.shape, "f16")
    expected = product(WEIGHT, X.double() / X.abs().amax(1, keepdim=True)) + to_float64(X[:, :N])
    return y, [X, X[:, :N], *STORED], expected


def signed_bytes(f):
    codes = RNG.integers(-128, 128, (N, G, GROUP)).astype(np.int8)
    x = f.expand(f.argument("f16", "?", K), 1, G, GROUP)
    body = "%code = arith.sitofp %b : i8 to f16\n%r = arith.mulf %code, %a : f16"
    parts = [f.argument("f16", N, G), f.argument("i8", N, G, GROUP)]
    y = f.generic("ngk,mgk->mn", [f.generic("ng,ngk->ngk", parts, "f16", body), x], "f16", HALF_SUM)
    return y, [X, SCALES[..., 0], codes], product((codes * SCALES.astype(float)).reshape(N, K))


def super_blocks(f):
    """Scales that are themselves quantized."""
    steps = RNG.integers(1, 16, (N, 2, 2))
    x = f.expand(f.argument("f16", "?", K), 1, 2, 2, GROUP)
    parts = [f.argument("i4", N, 2, 2, GROUP), f.argument("f16", N, 2), f.argument("i4", N, 2, 2)]
    body = """%step = arith.uitofp %c : i4 to f16\n%scale = arith.mulf %b, %step : f16
    %code = arith.sitofp %a : i4 to f16\n%r = arith.mulf %scale, %code : f16"""
    w = f.generic("nghk,ng,ngh->nghk", parts, "f16", body)
    scales = SCALES[:, :2]
    weight = SIGNED.reshape(N, 2, 2, GROUP) * (scales.astype(float) * steps)[..., None]
    arrays = [X, STORED[0].reshape(N, 2, 2, -1), scales[..., 0], to_bytes(steps)]
    return (
        f.generic("mghk,nghk->mn", [x, w], "f16", HALF_SUM),
        arrays,
        product(weight.reshape(N, K)),
    )


def op_by_op(f):
    """One generic for each operator, and a bias, between reshapes of a batch."""
    batch = f.argument("f16", "?", "?", K)
    w = f.convert(f.argument("i4", N, G, GROUP), "uitofp", "f16")
    scales, zeros = f.argument("f16", N, G, 1), f.argument("f16", N, G, 1)
    w = f.generic("ngk,ng0->ngk", [w, zeros], "f16", "%r = arith.subf %a, %b : f16")
    w = f.generic("ng0,ngk->ngk", [scales, w], "f16", "%r = arith.mulf %a, %b : f16")
    y = linear(f, f.collapse(batch, 0, 2), f.collapse(w, 1, 2))
    y = f.generic("mn,n->mn", [y, f.argument("f16", N)], "f16", "%r = arith.addf %a, %b : f16")
    bias = ZEROS[:, 0, 0] / 8
    return f.expand(y, 0, *batch.shape[:2]), [X, *STORED, bias], product(WEIGHT) + bias


def any_reshape(f):
    def reshape(x, *shape):
        sizes = f.make(f"arith.constant dense<{list(shape)}> :", [len(shape)], "i64")
        op = f"tensor.reshape {x.name}({sizes.name}) : ({x.type}, {sizes.type}) ->"
        return f.make(op, shape, x.element)

    x = reshape(f.argument("f16", 3, 2 * K), ROWS, K)
    y = reshape(linear(f, x, reshape(grouped_weight(f), N, K)), 3, 2 * N)
    return y, [X.reshape(3, -1), *STORED], product(WEIGHT).reshape(3, -1)


def whole_zeros(f):
    """Integers are subtracted, and the weight is `[K, N]`."""
    zeros = RNG.integers(0, 16, (G, N))
    x = f.argument("f16", "?", K)
    parts = [f.argument("i4", G, GROUP, N), f.argument("f16", G, N), f.argument("i4", G, N)]
    body = """%code = arith.extui %a : i4 to i32\n%zero = arith.extui %c : i4 to i32
    %whole = arith.subi %code, %zero : i32\n%real = arith.sitofp %whole : i32 to f16
    %r = arith.mulf %real, %b : f16"""
    w = f.collapse(f.generic("gkn,gn,gn->gkn", parts, "f16", body), 0, 2)
    y = f.named("matmul", [x, w], f.zeros([x.shape[0], N], "f16"))
    arrays = [X, to_bytes(CODES.transpose(1, 2, 0)), SCALES[..., 0].T, to_bytes(zeros)]
    weight = (CODES - zeros.T[..., None]) * SCALES.astype(float)
    return y, arrays, product(weight.reshape(N, K))


def shuffled(f):
    """Every tensor has another order, and the sums start from an argument."""
    x = f.argument("f16", GROUP, ROWS, G)
    parts = [f.argument("i4", GROUP, N, G), f.argument("f16", G, N), f.argument("f16", N, G)]
    w = f.generic("anz,zn,nz->zan", parts, "f16", CENTER)
    y = f.generic("zan,amz->nm", [w, x], "f16", HALF_SUM, init=f.argument("f16", N, ROWS))
    start = random_input((N, ROWS), torch.float16, seed=1)
    arrays = [X.reshape(ROWS, G, GROUP).permute(2, 0, 1), to_bytes(CODES.transpose(2, 0, 1))]
    arrays += [SCALES[..., 0].T, ZEROS[..., 0], start]
    return y, arrays, product(WEIGHT).T + to_float64(start)


def fused_by_host(f):
    x = f.argument("f16", "?", G, GROUP)
    parts = [f.argument("i4", N, G, GROUP), f.argument("f16", N, G, 1), f.argument("f16", N, G, 1)]
    body = CENTER.replace("%r", "%w") + "\n%r = math.fma %w, %d, %out : f16"
    y = f.generic("ngk,ng0,ng0,mgk->mn", [*parts, x], "f16", body)
    return y, [X.reshape(ROWS, G, GROUP), *STORED], product(WEIGHT)


def broadcast_weight(f):
    x, w = f.argument("f16", 2, 3, K), f.collapse(grouped_weight(f), 1, 2)
    w = f.named("transpose", [w], f.empty([K, N], "f16"), "permutation = [1, 0]")
    w = f.named("broadcast", [w], f.empty([2, K, N], "f16"), "dimensions = [0]")
    y = f.named("batch_matmul", [x, w], f.zeros([2, 3, N], "f16"))
    return y, [X.reshape(2, 3, K), *STORED], product(WEIGHT).reshape(2, 3, N)


def batch_of_weights(f):
    x, w = f.argument("f16", 2, 3, G, GROUP), f.expand(grouped_weight(f), 0, 2, N // 2)
    y = f.generic("bmgk,bngk->bmn", [x, w], "f16", HALF_SUM)
    expected = to_float64(X).reshape(2, 3, K) @ WEIGHT.reshape(2, -1, K).transpose(0, 2, 1)
    return y, [X.reshape(2, 3, G, GROUP), *STORED], expected


def quant_dialect(f):
    """Scales are in the type."""
    zeros = RNG.integers(-8, 8, (N, 3))
    lines = (
        "{" + ", ".join(f"{float(s):.12e}:{z}" for s, z in zip(*line, strict=True)) + "}"
        for line in zip(SCALES[:, :3, 0], zeros, strict=True)
    )
    type = f"!quant.uniform<i4:f16:{{0:1, 1:128}}, {{{', '.join(lines)}}}>"
    x, w = f.argument("f16", "?", 384), f.argument(type, N, 384)
    w = f.make(f"quant.dcast {w.name} : {w.type} to", w.shape, "f16")
    codes, values = RNG.integers(-8, 8, (N, 3, 128)), random_input((ROWS, 384), torch.float16)
    weight = ((codes - zeros[..., None]) * SCALES[:, :3].astype(float)).reshape(N, -1)
    return linear(f, x, w), [values, to_bytes(codes.reshape(N, -1))], product(weight, values)


def quant_constant(f):
    """A constant with a scale for each column, in f32."""
    scales, codes = SCALES[:, 0, 0].astype(float), CODES.reshape(N, K).T
    type = f"!quant.uniform<u4:f32:1, {{{', '.join(f'{s:.12e}:7' for s in scales)}}}>"
    x = f.argument("f32", "?", K)
    w = f.make(f"arith.constant dense<{codes.tolist()}> :", [K, N], "i4")
    w = f.make(f"quant.scast {w.name} : {w.type} to", w.shape, type)
    w = f.make(f"quant.dcast {w.name} : {w.type} to", w.shape, "f32")
    y = f.named("matmul", [x, w], f.zeros([x.shape[0], N], "f32"))
    return y, [X.float()], product(((codes - 7) * scales).T)


def nvfp4(f):
    scales, x = RNG.integers(40, 70, (N, 16), np.uint8), f.argument("f16", "?", K)
    parts = [f.argument("f4E2M1FN", N, 16, 16), f.argument("f8E4M3FN", N, 16), f.argument("f32")]
    body = """%code = arith.extf %a : f4E2M1FN to f32\n%own = arith.extf %b : f8E4M3FN to f32
    %scale = arith.mulf %own, %c : f32\n%w = arith.mulf %code, %scale : f32
    %r = arith.truncf %w : f32 to f16"""
    w = f.collapse(f.generic("ngk,ng,->ngk", parts, "f16", body), 1, 2)
    codes = CODES.reshape(N, 16, 16)
    weight = (E2M1[codes] * E4M3[scales][..., None] * 0.375).reshape(N, K)
    arrays = [X, to_bytes(codes), as_e4m3(scales), torch.tensor(0.375)]
    return linear(f, x, w), arrays, product(weight)


def scaled_matmul(f, x, scales):
    """The product of MXFP4 operands, and the arguments and the values of its weight."""
    codes, powers = CODES.reshape(N, 8, 32), RNG.integers(120, 126, (N, 8), np.int8)
    w = f.argument("f4E2M1FN", N, 8, 32)
    own = f.convert(f.argument("i8", N, 8), "bitcast", "f8E8M0FNU")
    body = """%x = arith.scaling_extf %a, %c : f4E2M1FN, f8E8M0FNU to f32
    %y = arith.scaling_extf %b, %d : f4E2M1FN, f8E8M0FNU to f32
    %term = arith.mulf %x, %y : f32\n%r = arith.addf %out, %term : f32"""
    y = f.generic("mgk,ngk,mg,ng->mn", [x, w, scales, own], "f32", body)
    return y, [to_bytes(codes), powers], (E2M1[codes] * E8M0[powers][..., None]).reshape(N, K)


def mxfp4_matmul(f):
    codes, powers = RNG.integers(0, 16, (ROWS, 8, 32)), RNG.integers(124, 128, (ROWS, 8), np.int8)
    x, scales = f.argument("f4E2M1FN", "?", 8, 32), f.argument("i8", "?", 8)
    y, arrays, weight = scaled_matmul(f, x, f.convert(scales, "bitcast", "f8E8M0FNU"))
    values = (E2M1[codes] * E8M0[powers][..., None]).reshape(ROWS, K)
    return y, [to_bytes(codes), powers, *arrays], values @ weight.T


def quantize_mxfp4(f, divisor, x=None):
    """The codes and scales of `x` or a new argument, and those that `X` would have."""
    x = f.convert(f.expand(x or f.argument("f16", "?", K), 1, 8, 32), "extf", "f32")
    body = "%size = math.absf %a : f32\n%r = arith.maximumf %size, %out : f32"
    amax = f.generic("mgk->mg", [x], "f32", body)
    divide = f"%by = arith.constant {divisor} : f32\n%scale = arith.divf %a, %by : f32\n"
    body = divide + "%r = arith.truncf %scale : f32 to f8E8M0FNU"
    scales = f.generic("mg->mg", [amax], "f8E8M0FNU", body)
    body = divide + "%r = arith.scaling_truncf %b, %scale : f32, f32 to f4E2M1FN"
    codes = f.generic("mg,mgk->mgk", [amax, x], "f4E2M1FN", body)

    blocks = to_float64(X).reshape(ROWS, 8, 32)
    exponents = np.floor(np.log2(np.abs(blocks).max(2, keepdims=True) / divisor))
    return codes, scales, np.sign(blocks) * E2M1[nearest(blocks / 2**exponents, E2M1)], exponents


def mxfp4_layer(f):
    codes, scales, values, exponents = quantize_mxfp4(f, 4.0)
    y, arrays, weight = scaled_matmul(f, codes, scales)
    return y, [X, *arrays], (values * 2**exponents).reshape(ROWS, K) @ weight.T


FORMS = [
    *(iree_vector, torch_mlir, shark, shark_static_batch, shark_batch_of_one, signed_bytes),
    *(normalized_batch, any_reshape),
    *(super_blocks, op_by_op, whole_zeros, shuffled, fused_by_host, broadcast_weight),
    *(batch_of_weights, quant_dialect, quant_constant, nvfp4, mxfp4_matmul, mxfp4_layer),
]


@pytest.mark.parametrize("form", FORMS)
def test_form(form, device):
    f = Function()
    y, arrays, expected = form(f)
    raised = run_tool("quant-opt", f.finish(y), "--quant-raise")
    assert "quant_ext.matmul" in raised.stdout
    sums = re.findall('"reduction"|linalg.(?:batch_)?matmul', raised.stdout)
    assert len(sums) == (form is normalized_batch)
    assert not raised.stderr
    assert_close(run(f.finish(y), arrays, device), expected, chained=True)


@pytest.mark.parametrize(("divisor", "is_raised"), [(4.0, True), (6.0, False)])
def test_mxfp4_activations(divisor, is_raised, device):
    f = Function()
    codes, scales, values, exponents = quantize_mxfp4(f, divisor)
    ir = f.finish(codes, f.convert(scales, "bitcast", "i8"))
    raised = run_tool("quant-opt", ir, "--quant-raise")
    assert ("quant_ext.quantize" in raised.stdout) == is_raised
    assert ("remark: this quantization is not raised" in raised.stderr) != is_raised
    words, powers = (x.cpu().numpy().view(np.uint8) for x in run(ir, [X], device))
    nibbles = np.stack([words & 15, words >> 4], -1).reshape(values.shape)
    np.testing.assert_array_equal(E2M1[nibbles], values)
    np.testing.assert_array_equal(powers, exponents[..., 0] + 127)


def test_each_layer_on_a_residual_stream_is_raised_alike():
    layers, f = 80, Function()
    x = f.argument("f16", "?", K)
    multiply = "%term = arith.mulf %a, %b : f32\n%r = arith.addf %out, %term : f32"
    for _ in range(layers):
        y = scaled_matmul(f, *quantize_mxfp4(f, 4.0, x)[:2])[0]
        y = f.generic("mn,nk->mk", [y, f.argument("f32", N, K)], "f32", multiply)
        x = f.generic(
            "mk,mk->mk", [x, f.convert(y, "truncf", "f16")], "f16", "%r = arith.addf %a, %b : f16"
        )
    raised = run_tool("quant-opt", f.finish(x), "--quant-raise").stdout
    assert raised.count("quant_ext.quantize") == layers
    assert raised.count("arith.addf") == 2 * layers


def test_near_miss_still_runs(device):
    f = Function()
    x = f.argument("f16", "?", K)
    body = CENTER.replace("%r", "%w") + "\n%r = math.absf %w : f16"
    ir = f.finish(linear(f, x, f.collapse(grouped_weight(f, body), 1, 2)))
    assert "quant_ext" not in run_tool("quant-opt", ir, "--quant-raise").stdout
    assert_close(run(ir, [X, *STORED], device), product(np.abs(WEIGHT)), chained=True)


@pytest.mark.parametrize(("bits", "shape"), [(4, (3, 5)), (2, (2, 8)), (3, (2, 8)), (6, (7,))])
def test_sub_byte_tensors_are_passed_packed(bits, shape, device):
    f = Function()
    narrow, wide = f.argument(f"i{bits}", *shape), f.argument("i8", *shape)
    ir = f.finish(f.convert(narrow, "extui", "i8"), f.convert(wide, "trunci", f"i{bits}"))
    codes = RNG.integers(0, 2**bits, shape, np.int8)
    words = to_bytes(codes if shape[-1] * bits % 8 == 0 else codes.ravel(), bits)
    unpacked, packed = run(ir, [words, codes], device)
    np.testing.assert_array_equal(unpacked.cpu(), codes)
    np.testing.assert_array_equal(packed.cpu(), words)


def in_our_dialect(rows):
    f = Function()
    x = f.argument("f16", rows, K)
    parts = [f.argument("i8", N, K // 2), f.argument("f16", N, G), f.argument("f16", N, G)]
    format = f"code = ui4, packing = <axis = 1>, block = [1, {GROUP}], scale = f16, zero = f16"
    names, types = (", ".join(getattr(part, key) for part in parts) for key in ("name", "type"))
    w = f.make(f"quant_ext.dequantize {names} format(<{format}>) : {types} ->", [N, K], "f16")
    init = f.empty([x.shape[0], N], "f16")
    operands = f"ins({x.name}, {w.name} : {x.type}, {w.type}) outs({init.name} : {init.type})"
    name = f.emit(f"quant_ext.matmul transposed {operands} -> {init.type}")
    return f.finish(Tensor(name, init.shape, "f16"))


def get_launched(ir):
    """The PTX of all kernels but the initializer's, without names or lists of parameters."""
    lowered = run_tool("quant-opt", ir, "--quant-to-nvvm").stdout
    body = re.search(r"func.func @f\(.*?\n  }\n", lowered, re.DOTALL)[0]
    ptx = run_tool("quant-compile", ir, "--emit=ptx").stdout
    kernels = [
        re.search(rf"\.entry {name}\(.*?\)(.*?\n}}\n)", ptx, re.DOTALL)[1].replace(name, "")
        for name in re.findall(r"launch_func\s+@(\w+)::", body)
    ]
    return [re.sub(r"(BB|_param_)\d+", r"\1", kernel) for kernel in kernels]


@pytest.mark.parametrize(("form", "rows"), [(iree_vector, 1), (torch_mlir, ROWS), (shark, "?")])
def test_raised_layer_launches_the_same_kernels(form, rows):
    f = Function()
    expected = get_launched(in_our_dialect(rows))
    assert expected
    assert get_launched(f.finish(form(f)[0])) == expected
