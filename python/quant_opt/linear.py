"""The quantized linear layer as a PyTorch module."""

from dataclasses import dataclass, replace

import torch

from . import ir, ops
from .activations import Activations
from .builder import Function, Value
from .layer import Layer
from .rotations import Rotation
from .scheme import Scheme
from .validation import FLOATS, check_tensor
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
        activations: Activations | Scheme | None = None,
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
        self.activations = activations

    @property
    def activations(self) -> Activations | None:
        """How the rotated input is quantized, if it is. Set None to keep it in 16 bits."""
        return self._activations

    @activations.setter
    def activations(self, value: Activations | Scheme | None) -> None:
        self._activations = Activations(value) if isinstance(value, Scheme) else value
        self._bound = {}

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
            self.activations.emit(f, rotated) if self.activations else rotated,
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
