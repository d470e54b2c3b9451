"""The laid-out and the tiled level compute what the NumPy oracle does."""

# RUN: %python %s %t

import subprocess
import sys
from pathlib import Path

import torch
from layer import layer_ir
from running import run_on_cpu

import oracle

STREAM = "family = stream, rows = {}, records = {}, warps_n = {}, warps_k = 2, scaling = sum"
TILE = "family = tile, rows = {}, records = {}, warps_n = {}, scaling = fragment"

# Rows, K, N, format, group, schedule and other options. Each size ends inside a tile somewhere,
# and inside a record.
CASES = [
    (8, 256, 64, "gptq", 128, STREAM.format(8, 1, 2), {}),
    (3, 576, 83, "gptq", 64, STREAM.format(1, 2, 1), {"bias": True}),
    (11, 200, 40, "awq", 32, STREAM.format(8, 1, 1), {"bias": True}),
    (5, 328, 50, "transposed", 128, STREAM.format(4, 1, 3), {}),
    (1, 24, 1, "symmetric", -1, STREAM.format(8, 2, 4), {}),
    (70, 320, 136, "awq", 128, TILE.format(32, 1, 4), {}),
    (33, 416, 150, "gptq", -1, TILE.format(16, 2, 4), {"dtype": "bf16"}),
    (9, 192, 65, "transposed", 32, TILE.format(8, 1, 4), {"bias": True}),
    (20, 288, 72, "gptq", 96, TILE.format(16, 1, 4), {"rows": "20"}),
    (17, 640, 70, "symmetric", 256, TILE.format(64, 1, 4), {"bias": True}),
]
LEVELS = {
    "quant_ext.fused_matmul": ["--quant-lay-out"],
    "scf.forall": ["--quant-lay-out", "--quant-schedule", "--quant-tile"],
}


def store(layer, format):
    """The operands of `dequantize`."""
    writer = oracle.awq_gemm if format == "awq" else oracle.gptq_v2
    tensors = writer(layer)[1]
    operands = [tensors["qweight"], tensors["scales"], tensors["qzeros"]]
    if format == "transposed":
        return [operand.T for operand in operands]
    return operands[:2] if format == "symmetric" else operands


def check(rows, k, n, format, group, schedule, options, folder):
    zeros = (8, 8) if format == "symmetric" else (0, 15)
    layer = oracle.random_layer(k, n, group, zeros, options.get("bias", False))
    is_bf16 = options.get("dtype") == "bf16"
    x = oracle.random_input((rows, k), torch.bfloat16 if is_bf16 else torch.float16)
    arrays = [(x.float() if is_bf16 else x).numpy(), *store(layer, format)]
    if layer.bias is not None:
        arrays.append(layer.bias)

    source = layer_ir(k, n, format, group, schedule=schedule, **options)
    for op, passes in LEVELS.items():
        print(rows, k, n, format, schedule, *passes, flush=True)
        ir = subprocess.check_output(["quant-opt", *passes], input=source, text=True)
        assert op in ir
        y = run_on_cpu(ir, arrays, folder).to(x.dtype)
        oracle.assert_product(y, x, layer.weight, layer.bias)


scratch = Path(sys.argv[1])
scratch.mkdir(exist_ok=True)
for case in CASES:
    check(*case, scratch)
