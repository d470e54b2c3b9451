"""The quantized linear layer as a PyTorch module."""

from collections.abc import Callable
from typing import Any, Self

import torch

from .compiler import compile
from .ir import dequantize_ir, linear_ir
from .validation import FLOATS, check_tensor
from .weight import QuantizedWeight


class Linear(torch.nn.Module):
    """Computes `x @ dequantize().T + bias` in the type of `x`, for inference.

    The layer starts on the device of the weight's codes and moves with `.to()`. The first
    call with each input type compiles the layer and repacks its weight, so make that call
    before capturing a CUDA graph. Only the repacked weight takes GPU memory: `quantized`
    stays on the host. It and the bias are neither parameters nor buffers, so `.to(dtype)`
    cannot round them, and `state_dict()` does not hold them.

    `schedule` is the text of a `#quant_ext.schedule` attribute, which overrides the
    compiler's own choice. `target` is as for `compile`.
    """

    def __init__(
        self,
        weight: QuantizedWeight,
        bias: torch.Tensor | None = None,
        schedule: str | None = None,
        target: str | None = None,
    ) -> None:
        super().__init__()
        self.in_features = weight.in_features
        self.out_features = weight.out_features
        self.device = weight.codes.device
        self.quantized = weight.to("cpu")
        if bias is not None:
            check_tensor("bias", bias, FLOATS, [self.out_features])
            # A fresh copy is aligned, unlike a view of a file, so calls need not copy it.
            bias = bias.detach().to(self.device, copy=True)
        self.bias = bias
        self.schedule = schedule
        self.target = target
        self._bound: dict[torch.dtype, Callable[..., Any]] = {}

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        bound = self._bound.get(x.dtype) or self._bind(x.dtype)
        is_matrix = x.dim() == 2
        rows = x if is_matrix else x.reshape(-1, x.shape[-1])
        y: torch.Tensor = bound(rows) if self.bias is None else bound(rows, self.bias)
        return y if is_matrix else y.view(*x.shape[:-1], self.out_features)

    def dequantize(self, dtype: torch.dtype | None = None) -> torch.Tensor:
        """The [out, in] weight on the layer's device.

        The default type is that of the scales, or bfloat16 if they have 8 bits.
        """
        weight = self.quantized.to(self.device)
        default = weight.scales.dtype if weight.scales.dtype in FLOATS else torch.bfloat16
        function = compile(dequantize_ir(weight, _checked(dtype or default)), target=self.target)
        values = function(*weight.operands.values())
        assert isinstance(values, torch.Tensor)
        return values if weight.transposed else values.T.contiguous()

    def ir(self, dtype: torch.dtype, rows: int | None = None) -> str:
        """The function that `forward` runs for input of this type, or one fixed to `rows`."""
        return linear_ir(self.quantized, self.bias, _checked(dtype), self.schedule, rows)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"code={self.quantized.format.code}, bias={self.bias is not None}"
        )

    def _bind(self, dtype: torch.dtype) -> Callable[..., Any]:
        function = compile(self.ir(dtype), target=self.target)
        weights = self.quantized.to(self.device).operands.values()
        return self._bound.setdefault(dtype, function.bind(*weights))

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        # Every move and cast of a module, or of its parent, arrives here as a function on
        # tensors. Only its device matters.
        device = fn(torch.empty(0, device=self.device)).device
        if device != self.device:
            self.bias = None if self.bias is None else self.bias.to(device)
            self.device = device
            self._bound = {}
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_bound": {}}


def _checked(dtype: torch.dtype) -> torch.dtype:
    if dtype not in FLOATS:
        raise TypeError(f"expected {' or '.join(map(str, FLOATS))}, got {dtype}")
    return dtype
