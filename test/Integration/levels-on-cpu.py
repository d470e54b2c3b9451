"""The laid-out and the tiled level compute what the NumPy oracle does."""

# RUN: %python %s %t

import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from layer import layer_ir

import oracle

STREAM = "family = stream, rows = {}, records = {}, warps_n = {}, warps_k = 2, scaling = sum"
TILE = "family = tile, rows = {}, records = {}, warps_n = {}, scaling = fragment"

# Rows, K, N, and the layer. Each size ends inside a tile somewhere, and inside a record.
CASES = [
    (8, 256, 64, dict(format="gptq", group=128, schedule=STREAM.format(8, 1, 2))),
    (3, 576, 83, dict(format="gptq", group=64, bias=True, schedule=STREAM.format(1, 2, 1))),
    (11, 200, 40, dict(format="awq", group=32, bias=True, schedule=STREAM.format(8, 1, 1))),
    (5, 328, 50, dict(format="transposed", group=128, schedule=STREAM.format(4, 1, 3))),
    (1, 24, 1, dict(format="symmetric", group=-1, schedule=STREAM.format(8, 2, 4))),
    (70, 320, 136, dict(format="awq", group=128, schedule=TILE.format(32, 1, 4))),
    (33, 416, 150, dict(format="gptq", group=-1, dtype="bf16", schedule=TILE.format(16, 2, 4))),
    (9, 192, 65, dict(format="transposed", group=32, bias=True, schedule=TILE.format(8, 1, 4))),
    (20, 288, 72, dict(format="gptq", group=96, rows="20", schedule=TILE.format(16, 1, 4))),
    (17, 640, 70, dict(format="symmetric", group=256, bias=True, schedule=TILE.format(64, 1, 4))),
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


def run(ir, arrays, folder):
    (folder / "layer.mlir").write_text(ir)
    command = ["quant-run", "layer.mlir", "--device=cpu", "--output=y.npy"]
    for i, array in enumerate(arrays):
        np.save(folder / f"{i}.npy", array)
        command.append(f"--input={i}.npy")
    subprocess.run(command, cwd=folder, check=True)
    return torch.from_numpy(np.load(folder / "y.npy"))


def check(rows, k, n, options, folder):
    zeros = (8, 8) if options["format"] == "symmetric" else (0, 15)
    layer = oracle.random_layer(k, n, options["group"], zeros, options.get("bias", False))
    is_bf16 = options.get("dtype") == "bf16"
    x = oracle.random_input((rows, k), torch.bfloat16 if is_bf16 else torch.float16)
    arrays = [(x.float() if is_bf16 else x).numpy(), *store(layer, options["format"])]
    if layer.bias is not None:
        arrays.append(layer.bias)

    source = layer_ir(k, n, **options)
    for op, passes in LEVELS.items():
        print(rows, k, n, options, *passes, flush=True)
        ir = subprocess.check_output(["quant-opt", *passes], input=source, text=True)
        assert op in ir
        oracle.assert_product(run(ir, arrays, folder).to(x.dtype), x, layer.weight, layer.bias)


scratch = Path(sys.argv[1])
scratch.mkdir(exist_ok=True)
for case in CASES:
    check(*case, scratch)
