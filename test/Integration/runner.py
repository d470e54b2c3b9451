"""The examples agree with the oracle when the stock mlir-opt lowers them for mlir-runner."""

# RUN: %python %s %project/examples %lib quant-to-linalg
# RUN: %if hopper %{ %python %s %project/examples %lib quant-offload %}

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

import oracle
import oracle_ops

examples, libraries, first_pass = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
PIPELINE = (
    f"builtin.module({first_pass},func.func(quant-expand-narrow-floats),"
    "one-shot-bufferize{bufferize-function-boundaries},convert-linalg-to-loops,"
    "expand-strided-metadata,lower-affine,convert-scf-to-cf,convert-to-llvm,"
    "reconcile-unrealized-casts)"
)
TYPES = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float8_e4m3fn: "f8E4M3FN",
    torch.int32: "i32",
    torch.uint8: "i8",
}


def run(command, text=None):
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


def type_of(shape, dtype):
    return f"tensor<{'x'.join([*map(str, shape), TYPES[dtype]])}>"


def make_main(function, x, weights, columns):
    """Prints each element of `function(x, *weights)`."""
    lines, types = [], []
    for i, tensor in enumerate([x, *weights]):
        data = tensor.reshape(-1).view(torch.uint8).numpy().tobytes().hex()
        types.append(type_of(tensor.shape, tensor.dtype))
        lines.append(f'%a{i} = arith.constant dense<"0x{data}"> : {types[-1]}')
    dynamic, y = (type_of(["?", size], x.dtype) for size in (x.shape[1], columns))
    arguments = ", ".join(f"%a{i + 1}" for i in range(len(weights)))
    constants = "\n".join(lines)
    return f"""func.func @main() {{
      {constants}
      %x = tensor.cast %a0 : {types[0]} to {dynamic}
      %y = call @{function}(%x, {arguments}) : ({dynamic}, {", ".join(types[1:])}) -> {y}
      affine.for %m = 0 to {len(x)} {{
        affine.for %n = 0 to {columns} {{
          %value = tensor.extract %y[%m, %n] : {y}
          vector.print %value : {TYPES[x.dtype]}
        }}
      }}
      return
    }}"""


def check(example, x, weights, expected):
    ir = (examples / f"{example}.mlir").read_text()
    ir += make_main(re.search(r"func @(\w+)", ir)[1], x, weights, expected.shape[1])
    plugins = [
        f"--load-{kind}-plugin={libraries}/libQuantOptPlugin.so" for kind in ("dialect", "pass")
    ]
    lowered = run(["mlir-opt", *plugins, f"--pass-pipeline={PIPELINE}"], ir)
    printing = Path(run(["llvm-config", "--libdir"]).strip(), "libmlir_c_runner_utils.so")
    shared = f"--shared-libs={printing},{libraries}/libQuantOptRuntime.so"
    printed = run(["mlir-runner", "--entry-point-result=void", shared], lowered)
    y = torch.from_numpy(np.array(printed.split(), float).reshape(expected.shape))
    oracle.assert_close(y.to(x.dtype), expected)


layer = oracle.random_layer(1024, 512, 128, bias=True)
stored = oracle.export(oracle.gptq_v2, layer)[1]
weights = [stored[f"proj.{name}"] for name in ("qweight", "scales", "qzeros", "bias")]
x = oracle.random_input((19, 1024), torch.float16)
check("linear", x, weights, oracle.to_float64(x) @ layer.weight + layer.bias)

layer = oracle.random_nvfp4(1024, 512)
weights = list(oracle.export(oracle.modelopt, layer)[1].values())
x = oracle.random_input((3, 1024), torch.bfloat16)
quantized = oracle_ops.quantize_nvfp4(oracle.to_float64(x))
check("nvfp4_matmul", x, weights, quantized.weight.T @ layer.weight)
