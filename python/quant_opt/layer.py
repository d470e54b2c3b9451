"""PyTorch modules that run as one compiled function."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self

import torch

from .builder import Function, Type, Value
from .compiler import compile
from .dispatch import bind_held
from .validation import check_input


class Layer(torch.nn.Module, ABC):
    """A module for inference, which computes in the type of its input.

    It moves with `.to()`. The first call with each input type compiles the layer, and copies or
    repacks its tensors onto the device, so make that call before capturing a CUDA graph. Later
    changes to the tensors may not be seen. They are neither parameters nor buffers, so
    `.to(dtype)` cannot round them, and `state_dict()` does not hold them.
    """

    def __init__(self, in_features: int, device: torch.device, target: str | None) -> None:
        super().__init__()
        self.in_features = in_features
        self.device = device
        self.target = target
        self._bound: dict[torch.dtype, Callable[..., Any]] = {}

    def ir(self, dtype: torch.dtype, rows: int | None = None) -> str:
        """The function that `forward` runs for input of this type, or one fixed to `rows`.

        Its arguments are the inputs, then the layer's own tensors.
        """
        return self._build(dtype, rows)[1]

    def specialize(self, dtype: torch.dtype, rows: int | None = None) -> Callable[..., Any]:
        """`ir` compiled and bound, a function of matrices with its own copy of the weights.

        With fixed `rows`, only the kernels for that many are compiled.
        """
        f, text = self._build(dtype, rows)
        return bind_held(compile(text, target=self.target), f.held, self.device)

    @abstractmethod
    def _emit(self, f: Function, x: Value) -> Sequence[Value]:
        """Appends the layer to `f`, and returns its results."""

    def _build(self, dtype: torch.dtype, rows: int | None) -> tuple[Function, str]:
        f = Function(type(self).__name__.lower())
        x = f.argument("x", Type((rows, self.in_features), check_input(dtype)))
        return f, f.text(*self._emit(f, x))

    def _run(self, x: torch.Tensor, *others: torch.Tensor) -> Any:
        """Calls the function with the leading axes of all its inputs as rows."""
        bound = self._bound.get(x.dtype)
        if bound is None:
            bound = self._bound.setdefault(x.dtype, self.specialize(x.dtype))
        if x.dim() == 2:
            return bound(x, *others)
        results = bound(*[t.reshape(-1, t.shape[-1]) for t in (x, *others)])
        if isinstance(results, tuple):
            return tuple(y.view(*x.shape[:-1], y.shape[1]) for y in results)
        return results.view(*x.shape[:-1], results.shape[1])

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        # Every move and cast of a module, or of its parent, arrives here as a function on
        # tensors. Only its device matters.
        device = fn(torch.empty(0, device=self.device)).device
        if device != self.device:
            self.device = device
            self._bound = {}
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_bound": {}}
