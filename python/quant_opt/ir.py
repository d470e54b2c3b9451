"""Writes the IR of a layer."""

from collections.abc import Iterable

import torch

from .weight import Packing, QuantizedWeight

_ELEMENT_TYPES = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
}


def dequantize_ir(weight: QuantizedWeight, dtype: torch.dtype) -> str:
    """A function from the weight's operands to its values."""
    result = _type(weight.shape, dtype)
    return f"""\
#format = {_format(weight)}
func.func @dequantize({_arguments(weight.operands)}) -> {result} {{
  %w = {_dequantize(weight, dtype)}
  return %w : {result}
}}
"""


def linear_ir(
    weight: QuantizedWeight, bias: torch.Tensor | None, dtype: torch.dtype, schedule: str | None
) -> str:
    """A function from the input, the weight's operands and any bias to the layer's output."""
    x = _type(("?", weight.in_features), dtype)
    y = _type(("?", weight.out_features), dtype)
    tensors = weight.operands
    matmul = ["quant_ext.matmul"]
    if weight.transposed:
        matmul.append("transposed")
    if schedule is not None:
        matmul.append(f"{{schedule = {schedule}}}")
    matmul.append(f"ins(%x, %w : {x}, {_type(weight.shape, dtype)})")
    if bias is not None:
        tensors["bias"] = bias
        matmul.append(f"bias(%bias : {_type(bias.shape, bias.dtype)})")
    return f"""\
#format = {_format(weight)}
func.func @linear(%x: {x}, {_arguments(tensors)}) -> {y} {{
  %w = {_dequantize(weight, dtype)}
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : {x}
  %empty = tensor.empty(%rows) : {y}
  %y = {" ".join(matmul)} outs(%empty : {y}) -> {y}
  return %y : {y}
}}
"""


def _type(shape: Iterable[int | str], dtype: torch.dtype) -> str:
    return f"tensor<{'x'.join(map(str, shape))}x{_ELEMENT_TYPES[dtype]}>"


def _arguments(tensors: dict[str, torch.Tensor]) -> str:
    return ", ".join(f"%{name}: {_type(t.shape, t.dtype)}" for name, t in tensors.items())


def _packing(packing: Packing) -> str:
    order = f", order = {list(packing.order)}" if packing.order else ""
    return f"<axis = {packing.axis}{order}>"


def _format(weight: QuantizedWeight) -> str:
    fmt = weight.format
    fields = [
        f"code = ui{fmt.bits}",
        f"packing = {_packing(fmt.packing)}",
        f"block = {list(fmt.block)}",
        f"scale = {_ELEMENT_TYPES[weight.scales.dtype]}",
    ]
    if fmt.zero_packing:
        fields.append(f"zero_packing = {_packing(fmt.zero_packing)}")
    if fmt.zero_offset:
        fields.append(f"zero_offset = {fmt.zero_offset}")
    return f"#quant_ext.format<{', '.join(fields)}>"


def _dequantize(weight: QuantizedWeight, dtype: torch.dtype) -> str:
    values = ", ".join(f"%{name}" for name in weight.operands)
    types = ", ".join(_type(t.shape, t.dtype) for t in weight.operands.values())
    result = _type(weight.shape, dtype)
    return f"quant_ext.dequantize {values} format(#format) : {types} -> {result}"
