"""The quantized linear layer as a PyTorch module."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from . import ir, ops
from ._native import DeviceFunction
from .activations import Activations
from .builder import Function, Value
from .floats import check_scales
from .layer import Layer
from .lazy import LazyTensor
from .library import check_not_exported, is_traced
from .matmuls import matmul_backward
from .rotate import Rotate
from .rotations import GivensRotation, Rotation
from .scheme import Scheme
from .source import Source, Tensors
from .validation import FLOATS, check_tensor, stored_as
from .weight import QuantizedWeight

_GIVENS_NAMES = {"pairs": "pairs", "angles": "theta", "scales": "channel_scales"}


@dataclass(frozen=True, eq=False)
class Lora:
    """An adapter that adds `scale * x @ a.T @ b.T`, where `a` is [rank, in] and `b` [out, rank].

    Both are cast to the type of `x`. Plain tensors are constants, and join the layer's kernel.
    Parameters are read anew by each call, through PyTorch's own matmuls, and so can be trained.
    """

    a: Tensor
    b: Tensor
    scale: float = 1.0

    @property
    def is_live(self) -> bool:
        return any(isinstance(t, nn.Parameter) or t.requires_grad for t in (self.a, self.b))

    def emit(self, f: Function, x: Value, y: Value) -> Value:
        for name, matrix in ("lora_a", self.a), ("lora_b", self.b):
            x = ir.matmul(f, x, f.hold(name, matrix.detach().to(x.dtype)), transposed=True)
        return ir.add(f, y, x, self.scale)

    def add_to(self, y: Tensor, x: Tensor) -> Tensor:
        return y.add(x @ self.a.to(x).T @ self.b.to(x).T, alpha=self.scale)

    def to(self, device: torch.device | str) -> Self:
        return replace(self, a=self.a.to(device), b=self.b.to(device))


class Linear(Layer, nn.Linear):
    """Computes `rotation(x) @ dequantize().T + bias`, plus the term of any adapter.

    The layer starts on the device of the weight's codes. Only the repacked weight takes GPU
    memory: `quantized` stays on the host. It is an `nn.Linear` so that libraries such as PEFT
    find it.

    `lora` reads the input after a Hadamard rotation but before a Givens rotation, as
    GPTQModel's GPTQ and ParoQuant layers have it. `schedule` is the text of a
    `#quant_ext.schedule` attribute, which overrides the compiler's own choice. `target` is as
    for `compile`.
    """

    bias: Tensor | None  # type: ignore[assignment]
    _copies: tuple[QuantizedWeight, Lora | None] | None
    _settings = (
        *Layer._settings,
        "quantized",
        "bias",
        "schedule",
        "rotate",
        "_lora",
        "_activations",
    )
    # Keeps transformers from filling the bias with zeros, as it does an nn.Linear's.
    _is_hf_initialized = True

    def __init__(
        self,
        weight: QuantizedWeight,
        bias: Tensor | None = None,
        schedule: str | None = None,
        target: str | None = None,
        *,
        rotation: Rotation | None = None,
        lora: Lora | None = None,
        activations: Activations | Scheme | None = None,
    ) -> None:
        if not isinstance(weight, QuantizedWeight):
            raise TypeError(
                "weight: expected a QuantizedWeight, such as ops.quantize gives, "
                f"got {type(weight).__name__}"
            )
        super().__init__(weight.in_features, [weight.out_features], weight.codes.device, target)
        self.out_features = weight.out_features
        if bias is not None:
            check_tensor("bias", bias, FLOATS, [self.out_features])
        dtype = weight.scales.dtype if weight.scales.element_size() == 2 else torch.bfloat16
        self._element = torch.full([1], torch.nan, dtype=dtype, device=self.device)
        self.quantized = weight.to("cpu")
        self.bias = None if bias is None else bias.detach().to(self.device)
        self.schedule = schedule
        self.source: Source[Linear] | None = None
        """All that a checkpoint holds for this layer, if it came from one."""
        self.rotation = rotation
        self.lora = lora
        self.activations = activations

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        """`dense_weight` in the module's type, computed only if its values are read. Read-only."""
        shape = self.out_features, self.in_features
        if is_traced():
            check_not_exported()
            values: Tensor = torch.ops.quant_opt.weight(self._element, self.key, shape)
            return values
        return LazyTensor.of(self._element, shape, partial(self.dense_weight, self._element.dtype))

    @property
    def rotation(self) -> Rotation | None:
        return self.rotate.rotation if self.rotate else None

    @rotation.setter
    def rotation(self, rotation: Rotation | None) -> None:
        self.rotate = Rotate(rotation, self.in_features, self.device) if rotation else None

    @property
    def activations(self) -> Activations | None:
        """How the rotated input is quantized, if it is. Set None to keep it in 16 bits."""
        return self._activations

    @activations.setter
    def activations(self, value: Activations | Scheme | None) -> None:
        if not isinstance(value, Activations | Scheme | None):
            raise TypeError(f"activations: expected a Scheme, Activations or None, got {value!r}")
        self._activations = Activations(value) if isinstance(value, Scheme) else value

    @property
    def lora(self) -> Lora | None:
        """The adapter. Constants are kept on the host, and parameters move with the layer."""
        return self._lora

    @lora.setter
    def lora(self, lora: Lora | None) -> None:
        matrices = {"a": lora.a, "b": lora.b} if lora else {}
        if lora:
            check_tensor("lora.a", lora.a, FLOATS, ["rank", self.in_features])
            check_tensor("lora.b", lora.b, FLOATS, [self.out_features, len(lora.a)])
        parameters = {name: t for name, t in matrices.items() if isinstance(t, nn.Parameter)}
        self.adapter = nn.ParameterDict(parameters).to(self.device) if parameters else None
        self._lora = lora.to("cpu") if lora and not lora.is_live else lora

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self._run(x)
        return y

    def dequantize(self, dtype: torch.dtype | None = None) -> Tensor:
        """The [out, in] weight as stored, on the layer's device. `dtype` is as for the op."""
        return _out_by_in(self.quantized.to(self.device), dtype)

    def dense_weight(self, dtype: torch.dtype) -> Tensor:
        """What an `nn.Linear` would hold: `dequantize` with the rotation folded in."""
        values = _out_by_in(self._on_device()[0], dtype)
        return self.rotate.input_gradient(values) if self.rotate else values

    def with_parts(self, **parts: Any) -> "Linear":
        """A new layer on this device, with some of the constructor's arguments replaced."""
        names = "bias", "schedule", "target", "rotation", "lora", "activations"
        own = {name: getattr(self, name) for name in names} | parts
        return Linear(own.pop("weight", self.quantized), **own).to(self.device)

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
        return self.lora.emit(f, rotated if self._rotates_first() else x, y) if self.lora else y

    def input_gradient(self, gradient: Tensor) -> Tensor:
        """Gradients pass straight through the rounding of `activations`.

        The repacked weight serves sums over the inputs only. So this keeps the stored one on the
        device too, and decodes it for the length of each call.
        """
        weight, lora = self._on_device()

        def add_adapter(result: Tensor) -> Tensor:
            if not lora:
                return result
            low = ops.matmul(gradient, lora.b.to(gradient), transposed=False)
            return result.add_(ops.matmul(low, lora.a.to(low), transposed=False), alpha=lora.scale)

        result = matmul_backward(gradient, weight)
        if not self.rotate:
            return add_adapter(result)
        if self._rotates_first():
            return self.rotate.input_gradient(add_adapter(result))
        return add_adapter(self.rotate.input_gradient(result))

    def reset_parameters(self) -> None:
        """A quantized weight has no initial value to return to."""

    def extra_repr(self) -> str:
        inputs = f", activations={self.activations.scheme.format.code}" if self.activations else ""
        return f"{super().extra_repr()}, code={self.quantized.format.code}{inputs}"

    def _emit(self, f: Function, x: Value) -> list[Value]:
        return [self.emit(f, x)]

    def _on_device(self) -> tuple[QuantizedWeight, Lora | None]:
        """The weight as it is stored, and any constant adapter, which stay from their first use."""
        if self._copies is None:
            lora = self.lora if self.lora and not self.lora.is_live else None
            self._copies = self.quantized.to(self.device), lora and lora.to(self.device)
        return self._copies

    def _rotates_first(self) -> bool:
        return self.rotation is not None and self.rotation.precedes_lora

    def _has_live_adapter(self) -> bool:
        return self.lora is not None and self.lora.is_live

    def _bind(self, dtype: torch.dtype) -> DeviceFunction:
        return (self.with_parts(lora=None) if self._has_live_adapter() else self).specialize(dtype)

    def _compose(self, *inputs: Tensor) -> Any:
        (x,) = inputs
        if x.dtype == torch.float32 and torch.is_autocast_enabled(x.device.type):
            x = x.to(torch.get_autocast_dtype(x.device.type))
        y = self._call(x)
        if not (self.lora and self.lora.is_live):
            return y
        return self.lora.add_to(y, self.rotate(x) if self.rotate and self._rotates_first() else x)

    def _unbind(self) -> None:
        super()._unbind()
        self._copies = None

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self._element = fn(self._element)
        if self.bias is not None and self.bias.device != self._element.device:
            # Nothing comes back from the meta device.
            self.bias = self.bias.to("cpu" if self._element.is_meta else self._element.device)
        return super()._apply(fn, recurse)

    def _stored(self) -> Tensors:
        tensors = dict(self.source.tensors if self.source else self.quantized.stored)
        tensors.pop("bias", None)
        if self.bias is not None:
            tensors["bias"] = self.bias.cpu()
        if self.source:
            return tensors
        if isinstance(self.rotation, GivensRotation):
            tensors |= {name: getattr(self.rotation, key) for key, name in _GIVENS_NAMES.items()}
        if self.activations and self.activations.scale is not None:
            tensors[self.activations.scale_name] = self.activations.scale
        return tensors

    def _restore(self, tensors: Tensors) -> None:
        new = self.source.read(tensors) if self.source else self._assemble(tensors)
        self.quantized, self.source = new.quantized, new.source
        self.bias = None if new.bias is None else new.bias.to(self.device)
        if isinstance(new.rotation, GivensRotation):
            self.rotation = new.rotation
        if self.activations and new.activations and new.activations.scale is not None:
            self.activations = new.activations

    def _assemble(self, tensors: Tensors) -> "Linear":
        rotation, activations = self.rotation, self.activations
        if isinstance(rotation, GivensRotation):
            tables: dict[str, Any] = {key: tensors[name] for key, name in _GIVENS_NAMES.items()}
            with stored_as(**_GIVENS_NAMES):
                rotation = replace(rotation, **tables)
        if activations and activations.scale is not None:
            activations = replace(activations, scale=tensors[activations.scale_name])
        weight = self.quantized.restored(tensors)
        check_scales(weight.scales)
        return Linear(weight, tensors.get("bias"), rotation=rotation, activations=activations)


def _out_by_in(weight: QuantizedWeight, dtype: torch.dtype | None) -> Tensor:
    values = ops.dequantize(weight, dtype)
    return values if weight.transposed else values.T.contiguous()
