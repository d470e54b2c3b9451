"""A user's own ops after a matmul compute what they say, fused or not."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import oracle
import oracle_ops
import quant_opt
from oracle import assert_close, random_input, random_layer, to_float64
from quant_opt.builder import Function, Type
from upstream import run_tool

K, N = 256, 72
LAYER = random_layer(K, N, group_size=128)

FUNCTION = """
#gptq = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16,
                          zero_packing = <axis = 1>>
#each = affine_map<(m, n) -> (m, n)>
!y = tensor<ROWSx72xf16>
!wide = tensor<ROWSx72xf32>
func.func @f(%x: tensor<ROWSx256xf16>, %other: !y, %by_row: tensor<ROWSxf32>,
             %by_column: tensor<72xf16>, %codes: tensor<32x72xi32>, %scales: tensor<2x72xf16>,
             %zeros: tensor<2x9xi32>) -> (RESULTS) {
  %w = quant_ext.dequantize %codes, %scales, %zeros format(#gptq)
      : tensor<32x72xi32>, tensor<2x72xf16>, tensor<2x9xi32> -> tensor<256x72xf16>
  %empty = tensor.empty() : !y
  %y = quant_ext.matmul ins(%x, %w : tensor<ROWSx256xf16>, tensor<256x72xf16>)
      outs(%empty : !y) -> !y
  BODY
}"""

# The ops after the matmul, and their results given y, `other`, `by_row` and `by_column`.
EPILOGUES = {
    "named-ops": (
        """%t = linalg.tanh ins(%y : !y) outs(%empty : !y) -> !y
           %p = linalg.mul ins(%t, %other : !y, !y) outs(%empty : !y) -> !y
           %r = linalg.max ins(%p, %y : !y, !y) outs(%empty : !y) -> !y
           return %r : !y""",
        lambda y, other, *_: [np.maximum(np.tanh(y) * other, y)],
    ),
    "broadcasts-into-f32": (
        """%init = tensor.empty() : !wide
           %r = linalg.generic {iterator_types = ["parallel", "parallel"], indexing_maps = [
                  #each, affine_map<(m, n) -> (m)>, affine_map<(m, n) -> (n)>, #each]}
               ins(%y, %by_row, %by_column : !y, tensor<ROWSxf32>, tensor<72xf16>)
               outs(%init : !wide) {
           ^bb0(%v: f16, %row: f32, %column: f16, %unused: f32):
             %shifted = arith.subf %v, %column : f16
             %wide = arith.extf %shifted : f16 to f32
             %scaled = arith.mulf %wide, %row : f32
             linalg.yield %scaled : f32
           } -> !wide
           %narrow = arith.truncf %r : !wide to !y
           return %narrow : !y""",
        lambda y, _, by_row, by_column: [(y - by_column) * by_row[:, None]],
    ),
    "positions": (
        """%r = linalg.generic {iterator_types = ["parallel", "parallel"],
                                indexing_maps = [#each, #each, #each]}
               ins(%y, %other : !y, !y) outs(%empty : !y) {
           ^bb0(%v: f16, %o: f16, %unused: f16):
             %m = linalg.index 0 : index
             %n = linalg.index 1 : index
             %below = arith.cmpi ule, %m, %n : index
             %chosen = arith.select %below, %v, %o : f16
             linalg.yield %chosen : f16
           } -> !y
           return %r : !y""",
        lambda y, other, *_: [np.triu(y) + np.tril(other, -1)],
    ),
    "the-product-is-kept": (
        """%r = arith.mulf %y, %y : !y
           return %y, %r : !y, !y""",
        lambda y, *_: [y, y * y],
    ),
    "columns-are-mirrored": (
        """%r = linalg.generic {iterator_types = ["parallel", "parallel"], indexing_maps = [
                  #each, affine_map<(m, n) -> (m, 71 - n)>, #each]}
               ins(%y, %y : !y, !y) outs(%empty : !y) {
           ^bb0(%v: f16, %mirrored: f16, %unused: f16):
             %difference = arith.subf %v, %mirrored : f16
             linalg.yield %difference : f16
           } -> !y
           return %r : !y""",
        lambda y, *_: [y - y[:, ::-1]],
    ),
    "gate-and-norm": (
        """%g = quant_ext.gate gelu_tanh %y, %other limit 1.0 : !y, !y -> !y
           %r = quant_ext.rms_norm %g, %by_column epsilon 1.0e-2 : !y, tensor<72xf16>
           return %r : !y""",
        lambda y, other, _, by_column: [
            oracle_ops.rms_norm(
                oracle_ops.gated("gelu_tanh", np.hstack([y, other]), 1), by_column, 0.01
            )
        ],
    ),
}


def run(body, rows, device):
    """The results, and in float64 the product and the other inputs."""
    results = body.rpartition(":")[2]
    ir = FUNCTION.replace("BODY", body).replace("RESULTS", results).replace("ROWS", str(rows))
    shapes = (rows, K), (rows, N), rows, N
    x, *others = (
        random_input(shape, torch.float32 if i == 2 else torch.float16, device, seed=i)
        for i, shape in enumerate(shapes)
    )
    weights = oracle.pack(LAYER.codes.T).T, LAYER.scales, oracle.pack(LAYER.zeros)
    results = quant_opt.compile(ir)(x, *others, *(torch.tensor(w).to(device) for w in weights))
    inputs = [to_float64(x) @ LAYER.weight, *map(to_float64, others)]
    return results if isinstance(results, tuple) else (results,), inputs


@pytest.mark.parametrize("name", EPILOGUES)
def test_elementwise_ops(name, device):
    body, expected = EPILOGUES[name]
    with ThreadPoolExecutor(2) as pool:
        for results, inputs in pool.map(lambda rows: run(body, rows, device), [3, 130]):
            for y, values in zip(results, expected(*inputs), strict=True):
                assert_close(y, values, chained=True)


@pytest.mark.parametrize("rows", [1, 3, 13, 130])
@pytest.mark.parametrize(("gated", "block"), [(False, 72), (False, 24), (True, 36), (True, 12)])
def test_output_quantization(rows, gated, block, device):
    n = N // 2 if gated else N
    source, types = (
        f"tensor<ROWSx{n}xf16>",
        f"tensor<ROWSx{n}xf8E4M3FN>, tensor<ROWSx{n // block}xf32>",
    )
    halves = f"""%g = tensor.extract_slice %y[0, 0] [ROWS, {n}] [1, 1] : !y to {source}
                 %u = tensor.extract_slice %y[0, {n}] [ROWS, {n}] [1, 1] : !y to {source}
                 %h = quant_ext.gate silu %g, %u : {source}, {source} -> {source}"""
    fp8 = f"<code = f8E4M3FN, packing = <axis = 1>, block = [1, {block}], scale = f32>"
    body = f"""{halves if gated else ""}
               %c, %s = quant_ext.quantize {"%h" if gated else "%y"} format({fp8})
                   : {source} -> {types}
               return %c, %s : {types}"""
    (codes, scales), (y, *_) = run(body, rows, device)
    if gated:
        y = y[:, :n] * oracle_ops.sigmoid(y[:, :n]) * y[:, n:]
    amax = np.abs(y).reshape(rows, -1, block).max(2)
    # What the values in f16 may be off by, after one rounding or after three.
    slack = 3e-3 if gated else 1e-3
    np.testing.assert_allclose(448 * to_float64(scales), amax, rtol=slack)
    # That, and half a step of E4M3.
    error = np.abs(to_float64(codes) * to_float64(scales).repeat(block, 1) - y)
    assert (error <= np.abs(y) / 16 + slack * amax.repeat(block, 1)).all()


def test_a_norm_between_matmuls_joins_only_one(load, device):
    """At one row, it suits both the first one's epilogue and the second one's prologue."""
    first, second = random_layer(192, 128), random_layer(128, 512, seed=1)
    f, weight = Function("chain"), torch.full([128], 2, dtype=torch.float16)
    y = load(first).emit(f, f.argument("x", Type((1, 192), torch.float16)))
    y = load(second).emit(f, quant_opt.RMSNorm(weight, 1e-5).emit(f, y))
    ir, x = f.text(y), random_input((1, 192), torch.float16, device)
    assert run_tool("quant-opt", ir, "--quant-to-nvvm").stdout.count("gpu.module @matmul") == 2
    normed = oracle_ops.rms_norm(to_float64(x) @ first.weight, 2, 1e-5)
    y = quant_opt.compile(ir)(x, *(tensor.to(device) for tensor in f.held.values()))
    assert_close(y, normed @ second.weight, chained=True)
