"""Prints the IR of one linear layer: `layer.py 4096x6144 [--format=awq] ...`."""

import argparse
from typing import NamedTuple


class Format(NamedTuple):
    packing: str
    zero_packing: str | None = None
    transposed: bool = False
    code: str = "ui4"
    bits: int = 4
    scale: str = "f16"


AWQ = "axis = 1, order = [0, 2, 4, 6, 1, 3, 5, 7]"
FORMATS = {
    "gptq": Format("axis = 0", "axis = 1"),
    "gptq2": Format("axis = 0", "axis = 1", code="ui2", bits=2),
    "gptq3": Format("axis = 0", "axis = 1", code="ui3", bits=3),
    "gptq8": Format("axis = 0", "axis = 1", code="ui8", bits=8),
    "awq": Format(AWQ, AWQ),
    "symmetric": Format("axis = 0"),
    "transposed": Format("axis = 1", "axis = 0", True),
    "nvfp4": Format("axis = 1", None, True, "f4E2M1FN", 4, "f8E4M3FN"),
    "mxfp4": Format("axis = 1", None, True, "f4E2M1FN", 4, "f8E8M0FNU"),
    "fp8": Format("axis = 1", None, True, "f8E4M3FN", 8, "f32"),
}


def tensor(shape, element):
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


def words(shape, packing, bits):
    axis = int(packing.startswith("axis = 1"))
    sizes = [-(-size * bits // 32) if i == axis else size for i, size in enumerate(shape)]
    return tensor(sizes, "i32")


def layer_ir(k, n, format="gptq", group=128, dtype="f16", bias=False, rows="?", schedule=None):
    """@linear(x, codes, scales[, zeros][, bias]). A group of -1 is a whole column."""
    packing, zero_packing, transposed, code, bits, scale = FORMATS[format]
    group = k if group == -1 else group
    step = -1 if transposed else 1
    shape, block, groups = [k, n][::step], [group, 1][::step], [-(-k // group), n][::step]
    x, w, y = tensor([rows, k], dtype), tensor(shape, dtype), tensor([rows, n], dtype)

    stored = {"%codes": words(shape, packing, bits), "%scales": tensor(groups, scale)}
    fields = f"code = {code}, packing = <{packing}>, block = {block}, scale = {scale}"
    if zero_packing:
        stored["%zeros"] = words(groups, zero_packing, bits)
        fields += f", zero_packing = <{zero_packing}>"
    elif code == "ui4":
        fields += ", zero_offset = 8"
    arguments = {"%x": x, **stored} | ({"%bias": tensor([n], "f16")} if bias else {})
    header = "quant_ext.matmul" + " transposed" * transposed
    if schedule:
        header += f" {{schedule = #quant_ext.schedule<{schedule}>}}"

    return f"""
#format = #quant_ext.format<{fields}>
func.func @linear({", ".join(f"{name}: {type}" for name, type in arguments.items())}) -> {y} {{
  %w = quant_ext.dequantize {", ".join(stored)} format(#format)
      : {", ".join(stored.values())} -> {w}
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : {x}
  %empty = tensor.empty({"%rows" if rows == "?" else ""}) : {y}
  %y = {header} ins(%x, %w : {x}, {w})
      {f"bias(%bias : {arguments['%bias']})" if bias else ""} outs(%empty : {y}) -> {y}
  return %y : {y}
}}"""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, argument_default=argparse.SUPPRESS)
    parser.add_argument("shape", help="KxN")
    parser.add_argument("--format", choices=FORMATS)
    parser.add_argument("--group", type=int)
    parser.add_argument("--dtype")
    parser.add_argument("--bias", action="store_true")
    parser.add_argument("--rows")
    parser.add_argument("--schedule")
    options = vars(parser.parse_args())
    print(layer_ir(*map(int, options.pop("shape").split("x")), **options))
