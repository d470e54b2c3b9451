"""Writes the IR of a layer."""

from collections.abc import Iterable

import torch

from .weight import Packing, QuantizedWeight

_ELEMENT_TYPES = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float8_e4m3fn: "f8E4M3FN",
    torch.float8_e8m0fnu: "f8E8M0FNU",
    torch.int8: "i8",
    torch.uint8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
}


def dequantize_ir(weight: QuantizedWeight, dtype: torch.dtype) -> str:
    """A function from the weight's operands to its values."""
    result = tensor_type(weight.shape, dtype)
    return f"""\
#format = {format_attribute(weight)}
func.func @dequantize({_arguments(weight.operands)}) -> {result} {{
  %w = {_dequantize(weight, dtype)}
  return %w : {result}
}}
"""


def linear_ir(
    weight: QuantizedWeight,
    bias: torch.Tensor | None,
    dtype: torch.dtype,
    schedule: str | None,
    rows: int | None,
) -> str:
    """A function from the input, the weight's operands and any bias to the layer's output."""
    height = "?" if rows is None else rows
    x = tensor_type((height, weight.in_features), dtype)
    y = tensor_type((height, weight.out_features), dtype)
    tensors = weight.operands
    matmul = ["quant_ext.matmul"]
    if weight.transposed:
        matmul.append("transposed")
    if schedule is not None:
        matmul.append(f"{{schedule = {schedule}}}")
    matmul.append(f"ins(%x, %w : {x}, {tensor_type(weight.shape, dtype)})")
    if bias is not None:
        tensors["bias"] = bias
        matmul.append(f"bias(%bias : {tensor_type(bias.shape, bias.dtype)})")
    return f"""\
#format = {format_attribute(weight)}
func.func @linear(%x: {x}, {_arguments(tensors)}) -> {y} {{
  %w = {_dequantize(weight, dtype)}
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : {x}
  %empty = tensor.empty({"%rows" if rows is None else ""}) : {y}
  %y = {" ".join(matmul)} outs(%empty : {y}) -> {y}
  return %y : {y}
}}
"""


def tensor_type(shape: Iterable[int | str], dtype: torch.dtype) -> str:
    return f"tensor<{'x'.join([*map(str, shape), _ELEMENT_TYPES[dtype]])}>"


def _arguments(tensors: dict[str, torch.Tensor]) -> str:
    return ", ".join(f"%{name}: {tensor_type(t.shape, t.dtype)}" for name, t in tensors.items())


def _packing(packing: Packing) -> str:
    order = f", order = {list(packing.order)}" if packing.order else ""
    return f"<axis = {packing.axis}{order}>"


def format_attribute(weight: QuantizedWeight) -> str:
    fmt = weight.format
    fields = [
        f"code = {fmt.code}",
        f"packing = {_packing(fmt.packing)}",
        f"block = {list(fmt.block)}",
        f"scale = {_ELEMENT_TYPES[weight.scales.dtype]}",
    ]
    if fmt.zero_packing:
        fields.append(f"zero_packing = {_packing(fmt.zero_packing)}")
    if fmt.zero_offset:
        fields.append(f"zero_offset = {fmt.zero_offset}")
    if weight.zeros is not None and not fmt.zero_packing:
        fields.append(f"zero = {_ELEMENT_TYPES[weight.zeros.dtype]}")
    if weight.groups is not None:
        fields.append(f"groups = {'uneven' if fmt.uneven else 'even'}")
    if weight.global_scale is not None:
        fields.append(f"global = {'divide' if fmt.divides else 'multiply'}")
    return f"#quant_ext.format<{', '.join(fields)}>"


def _dequantize(weight: QuantizedWeight, dtype: torch.dtype) -> str:
    types = {name: tensor_type(t.shape, t.dtype) for name, t in weight.operands.items()}
    clauses = "".join(
        f" {keyword}(%{name} : {types.pop(name)})"
        for name, keyword in [("groups", "groups"), ("global_scale", "global")]
        if name in types
    )
    values = ", ".join(f"%{name}" for name in types)
    signature = f"{', '.join(types.values())} -> {tensor_type(weight.shape, dtype)}"
    return f"quant_ext.dequantize {values}{clauses} format(#format) : {signature}"
