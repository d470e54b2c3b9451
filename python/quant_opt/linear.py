"""The quantized linear layer as a PyTorch module."""

from dataclasses import dataclass, replace

import torch

from . import ir, ops
from .builder import Function, Value
from .floats import check_fp4, check_global_scale
from .layer import Layer
from .rotations import Rotation
from .scheme import Scheme
from .validation import FLOATS, TensorError, check_tensor
from .weight import QuantizedWeight


@dataclass(frozen=True, eq=False)
class Lora:
    """An adapter that adds `scale * x @ a.T @ b.T`, where `a` is [rank, in] and `b` [out, rank].

    Both are cast to the type of `x`.
    """

    a: torch.Tensor
    b: torch.Tensor
    scale: float = 1.0

    def emit(self, f: Function, x: Value, y: Value) -> Value:
        for name, matrix in ("lora_a", self.a), ("lora_b", self.b):
            x = ir.matmul(f, x, f.hold(name, matrix.to(x.dtype)), transposed=True)
        return ir.add(f, y, x, self.scale)


class Linear(Layer):
    """Computes `rotation(x) @ dequantize().T + bias`, plus the term of any adapter.

    The layer starts on the device of the weight's codes. Only the repacked weight takes GPU
    memory: `quantized` stays on the host.

    `lora` reads the input after a Hadamard rotation but before a Givens rotation, as
    GPTQModel's GPTQ and ParoQuant layers have it. `schedule` is the text of a
    `#quant_ext.schedule` attribute, which overrides the compiler's own choice. `target` is as
    for `compile`.
    """

    def __init__(
        self,
        weight: QuantizedWeight,
        bias: torch.Tensor | None = None,
        schedule: str | None = None,
        target: str | None = None,
        *,
        rotation: Rotation | None = None,
        lora: Lora | None = None,
    ) -> None:
        super().__init__(weight.in_features, weight.codes.device, target)
        self.out_features = weight.out_features
        if bias is not None:
            check_tensor("bias", bias, FLOATS, [self.out_features])
        if rotation:
            rotation.check(self.in_features)
        self.quantized = weight.to("cpu")
        self.bias = bias
        self.schedule = schedule
        self.rotation = rotation
        self.lora = lora

    @property
    def lora(self) -> Lora | None:
        """The adapter, on the host. Setting another makes the next call bind the layer again."""
        return self._lora

    @lora.setter
    def lora(self, lora: Lora | None) -> None:
        if lora:
            check_tensor("lora.a", lora.a, FLOATS, ["rank", self.in_features])
            check_tensor("lora.b", lora.b, FLOATS, [self.out_features, len(lora.a)])
        self._lora = lora and replace(lora, a=lora.a.detach().cpu(), b=lora.b.detach().cpu())
        self._bound = {}

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y: torch.Tensor = self._run(x)
        return y

    def dequantize(self, dtype: torch.dtype | None = None) -> torch.Tensor:
        """The [out, in] weight as stored, on the layer's device. `dtype` is as for the op."""
        values = ops.dequantize(self.quantized.to(self.device), dtype)
        return values if self.quantized.transposed else values.T.contiguous()

    def emit(self, f: Function, x: Value) -> Value:
        """Appends the layer to a function that may hold others."""
        rotated = self.rotation.emit(f, x) if self.rotation else x
        operands = {name: f.hold(name, tensor) for name, tensor in self.quantized.operands.items()}
        y = ir.matmul(
            f,
            self._emit_operand(f, rotated),
            ir.dequantize(f, self.quantized.layout, operands, x.dtype),
            transposed=self.quantized.transposed,
            bias=None if self.bias is None else f.hold("bias", self.bias),
            schedule=self.schedule,
        )
        source = rotated if self.rotation and self.rotation.precedes_lora else x
        return self.lora.emit(f, source, y) if self.lora else y

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"code={self.quantized.format.code}, bias={self.bias is not None}"
        )

    def _emit(self, f: Function, x: Value) -> list[Value]:
        return [self.emit(f, x)]

    def _emit_operand(self, f: Function, x: Value) -> Value:
        """What the weight multiplies, given the rotated input."""
        return x


class BlockScaledLinear(Linear):
    """A layer that quantizes its input to the format of its NVFP4 or MXFP4 weight.

    `input_scale` is the input's global scale in NVFP4, which multiplies or divides as the
    weight's does. Without it, each call computes one from the whole input.
    """

    def __init__(
        self,
        weight: QuantizedWeight,
        bias: torch.Tensor | None = None,
        schedule: str | None = None,
        target: str | None = None,
        *,
        rotation: Rotation | None = None,
        lora: Lora | None = None,
        input_scale: torch.Tensor | None = None,
    ) -> None:
        super().__init__(weight, bias, schedule, target, rotation=rotation, lora=lora)
        check_fp4("weight", weight.format)
        is_nvfp4 = weight.global_scale is not None
        if input_scale is not None and not is_nvfp4:
            raise TensorError("input_scale: expected only with a weight in NVFP4")
        if input_scale is not None:
            check_global_scale("input_scale", input_scale, divide=weight.format.divides)
        self.scheme = Scheme.nvfp4(divide=weight.format.divides) if is_nvfp4 else Scheme.mxfp4()
        self.input_scale = input_scale

    def _emit_operand(self, f: Function, x: Value) -> Value:
        scale = None if self.input_scale is None else f.hold("input_scale", self.input_scale)
        operands = ir.quantize(f, x, self.scheme, scale)
        return ir.dequantize(f, self.scheme.layout(x.rows, x.width), operands, x.dtype)
