"""Fused and tiled layers compute what the NumPy oracle does."""

# RUN: %python %s %t

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from layer import tensor
from running import run_on_cpu

import oracle
import oracle_ops

K, N = 256, 72
DUMP = ["--mlir-print-ir-after=quant-tile", "--mlir-print-ir-module-scope"]
ALIASES = f"""
#gptq = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [64, 1], scale = f16,
                          zero_packing = <axis = 1>>
#uneven = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [64, 1], scale = f16,
                            zero_packing = <axis = 1>, groups = uneven>
#nvfp4 = #quant_ext.format<code = f4E2M1FN, packing = <axis = 1>, block = [1, 16],
                           scale = f8E4M3FN, global = multiply>
!w = tensor<{K}x{N}xf16>
"""
ELEMENTS = {"float16": "f16", "float32": "f32", "int8": "i8", "int16": "i16", "int32": "i32"}


class Function:
    """Collects ops, and the arrays that are their arguments."""

    def __init__(self):
        self.arrays, self.lines, self.types = {}, [], {}

    def take(self, array):
        name = f"%argument{len(self.arrays)}"
        self.arrays[name] = array
        self.types[name] = tensor(array.shape, ELEMENTS[array.dtype.name])
        return name

    def add(self, op, type):
        name = f"%{len(self.lines)}"
        self.lines.append(f"{name} = {op}")
        self.types[name] = type
        return name

    def typed(self, *names, between=""):
        return f"{', '.join(names)} {between} : {', '.join(self.types[name] for name in names)}"

    def dequantize(self, layer):
        stored = oracle.gptq_v2(layer)[1]
        operands = [self.take(stored[name]) for name in ("qweight", "scales", "qzeros")]
        format = "format(#gptq)"
        if layer.g_idx is not None:
            format = f"groups({self.typed(self.take(stored['g_idx']))}) format(#uneven)"
        return self.add(f"quant_ext.dequantize {self.typed(*operands, between=format)} -> !w", "!w")

    def dequantize_fp4(self, layer):
        codes = self.take(oracle.pack(layer.codes, "int8"))
        scales = self.take(layer.scales.view(np.int8))
        format = f"global({self.typed(self.take(np.float32([layer.factor])))}) format(#nvfp4)"
        type = tensor(layer.codes.shape, "f32")
        operands = self.typed(codes, scales, between=format)
        return self.add(f"quant_ext.dequantize {operands} -> {type}", type)

    def matmul(self, x, w, shape, element="f16", kind=""):
        type = tensor(shape, element)
        init = self.add(f"tensor.empty() : {type}", type)
        operands = f"ins({self.typed(x, w)}) outs({self.typed(init)})"
        return self.add(f"quant_ext.matmul {kind} {operands} -> {type}", type)

    def run(self, result, signs, chip="sm_90a"):
        """Runs the tiled level, which must show each of `signs`."""
        arguments = ", ".join(f"{name}: {self.types[name]}" for name in self.arrays)
        body = "\n".join([*self.lines, f"return {self.typed(result)}"])
        source = f"{ALIASES}func.func @f({arguments}) -> {self.types[result]} {{\n{body}\n}}"
        command = ["quant-opt", f"--quant-to-nvvm=chip={chip}", "--mlir-disable-threading", *DUMP]
        log = subprocess.run(command, input=source, capture_output=True, text=True, check=True)
        ir = re.split("// -----// IR Dump.*", log.stderr)[-1]
        for sign in ["scf.forall", *signs]:
            assert sign in ir, (sign, ir)
        return run_on_cpu(ir, self.arrays.values(), scratch)


def random_half(shape, seed=0, scale=1):
    return oracle.random_input(shape, torch.float16, seed=seed).numpy() * np.float16(scale)


def check_gate_and_up_with_adapters(rows):
    f, x = Function(), random_half((rows, K))
    input, halves, expected = f.take(x), [], []
    for seed in (1, 2):
        layer = oracle.random_layer(K, N, 64, seed=seed)
        a, b = random_half((K, 8), seed, 0.1), random_half((8, N), seed + 2, 0.2)
        base = f.matmul(input, f.dequantize(layer), (rows, N))
        update = f.matmul(f.matmul(input, f.take(a), (rows, 8)), f.take(b), (rows, N))
        type = f.types[base]
        halves.append(f.add(f"arith.addf {base}, {update} : {type}", type))
        expected.append(np.float64(x) @ (layer.weight + np.float64(a) @ b))
    y = f.add(f"quant_ext.gate silu {f.typed(*halves)} -> {type}", type)
    y = f.run(y, ["fused_matmul paired", "(d0, d1, d2) -> (d2, d1)"])
    oracle.assert_close(y, oracle_ops.gated("silu", np.hstack(expected)), chained=True)


def check_act_order(rows):
    f, x = Function(), random_half((rows, K))
    layer = oracle.random_layer(K, N, 64, order="uneven")
    y = f.run(f.matmul(f.take(x), f.dequantize(layer), (rows, N)), ["group = 16"])
    oracle.assert_close(y, np.float64(x) @ layer.weight)


def check_givens(rows):
    f, x = Function(), random_half((rows, K))
    layer, rotation = oracle.random_layer(K, N, 64), oracle_ops.random_givens(K, 64, rounds=3)
    operands = [f.take(array) for array in (x, rotation.pairs, rotation.angles, rotation.scales)]
    op = f"quant_ext.rotate_givens {f.typed(*operands, between='group 64')}"
    y = f.matmul(f.add(op, f.types[operands[0]]), f.dequantize(layer), (rows, N))
    y = f.run(y, ["fused_matmul diagonal"])
    oracle.assert_close(y, rotation(np.float64(x)) @ layer.weight, chained=True)


def check_panels(rows):
    """K and N end inside their second panel."""
    f, x, w = Function(), oracle.random_nvfp4(144, rows), oracle.random_nvfp4(144, 150, seed=1)
    y = f.matmul(f.dequantize_fp4(x), f.dequantize_fp4(w), (rows, 150), "f32", "transposed")
    oracle.assert_close(f.run(y, ["family = panel"], "sm_100a"), x.weight.T @ w.weight)


scratch = Path(sys.argv[1])
scratch.mkdir(exist_ok=True)
for check in (check_gate_and_up_with_adapters, check_act_order, check_givens, check_panels):
    for rows in (3, 130):
        print(check.__name__, rows, flush=True)
        check(rows)
