"""PyTorch modules that run as one compiled function."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self
from weakref import WeakSet

import torch
from torch import Tensor, is_grad_enabled
from torch.autograd.function import once_differentiable
from torch.compiler import is_dynamo_compiling

from . import library
from ._native import DeviceFunction
from .builder import Function, Type, Value
from .compiler import compile
from .dispatch import bind_held
from .library import is_traced
from .source import Tensors
from .validation import check_input, check_tensor


class Layer(torch.nn.Module, ABC):
    """A module that computes in the type of its input, and returns matrices of some `widths`.

    It moves with `.to()`. The first call with each input type compiles the layer, and copies or
    repacks its tensors onto the device, so make that call before capturing a CUDA graph. The
    quantized tensors are neither parameters nor buffers, so `.to(dtype)` cannot round them.
    """

    _settings: ClassVar[tuple[str, ...]] = ("target",)
    """The attributes that the function is built from, so that to set one binds it again."""

    def __init__(
        self, in_features: int, widths: Sequence[int], device: torch.device, target: str | None
    ) -> None:
        # Not the next class in line, which for a Linear would allocate a dense weight.
        torch.nn.Module.__init__(self)
        self.in_features = in_features
        self.widths = tuple(widths)
        self.device = device
        self._start()
        self.target = target

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in self._settings:
            self._changed()

    def ir(self, dtype: torch.dtype, rows: int | None = None) -> str:
        """The function that `forward` runs for input of this type, or one fixed to `rows`.

        Its arguments are the inputs, then the layer's own tensors.
        """
        return self._build(dtype, rows)[1]

    def specialize(self, dtype: torch.dtype, rows: int | None = None) -> DeviceFunction:
        """`ir` compiled and bound, a function of matrices with its own copy of the weights.

        With fixed `rows`, only the kernels for that many are compiled.
        """
        f, text = self._build(dtype, rows)
        return bind_held(compile(text, target=self.target), f.held, self.device)

    def bound(self, dtype: torch.dtype) -> Callable[..., Any]:
        """The function that calls use, which lasts until the layer moves or changes."""
        if dtype not in self._bound:
            for part in self._parts():
                part._users.add(self)
            self._bound.setdefault(dtype, self._bind(dtype).map_rows)
        return self._bound[dtype]

    def input_gradient(self, gradient: Tensor) -> Tensor:
        """What the gradient of the result of `bound` makes that of its input."""
        raise NotImplementedError(f"a {type(self).__name__} has gradients only through its parts")

    @abstractmethod
    def _emit(self, f: Function, x: Value) -> Sequence[Value]:
        """Appends the layer to `f`, and returns its results."""

    def _compose(self, *inputs: Tensor) -> Any:
        """The same results, from steps that autograd and autocast can follow."""
        return self._call(*inputs)

    def _needs_gradient(self, inputs: Sequence[Tensor]) -> bool:
        return inputs[0].requires_grad or inputs[-1].requires_grad

    def _has_live_adapter(self) -> bool:
        """Whether some matrix may change between calls, so that it cannot be repacked."""
        return any(part._has_live_adapter() for part in self._parts() if part is not self)

    def _stored(self) -> Tensors:
        """The layer's own part of `state_dict`."""
        return {}

    def _restore(self, tensors: Tensors) -> None:
        """Takes tensors of the names, types and shapes of `_stored`."""

    def _start(self) -> None:
        self.key = library.enrol(self)
        """What `torch.ops.quant_opt` know this layer by."""
        self._users: WeakSet[Layer] = WeakSet([self])
        self._unbind()

    def _unbind(self) -> None:
        self._bound: dict[torch.dtype, Callable[..., Any]] = {}
        # Those of them that a call without gradients may use with no further questions.
        self._ready: dict[torch.dtype, Callable[..., Any]] = {}

    def _changed(self) -> None:
        for user in self._users:
            user._unbind()

    def _parts(self) -> list["Layer"]:
        return [module for module in self.modules() if isinstance(module, Layer)]

    def _build(self, dtype: torch.dtype, rows: int | None) -> tuple[Function, str]:
        f = Function(type(self).__name__.lower())
        x = f.argument("x", Type((rows, self.in_features), check_input(dtype)))
        return f, f.text(*self._emit(f, x))

    def _bind(self, dtype: torch.dtype) -> DeviceFunction:
        return self.specialize(dtype)

    def _run(self, *inputs: Tensor) -> Any:
        """The whole of an eager call's path through Python, so each step here shows in its time."""
        x = inputs[0]
        is_watched = is_traced() or (is_grad_enabled() and self._needs_gradient(inputs))
        if not is_watched and (function := self._ready.get(x.dtype)):
            return function(*inputs)
        self._check(x)
        is_cast = x.dtype == torch.float32 and torch.is_autocast_enabled(x.device.type)
        if (
            is_cast
            or self._has_live_adapter()
            or (is_grad_enabled() and self._needs_gradient(inputs))
        ):
            return self._compose(*inputs)
        if not is_traced() and x.dtype != torch.float32:
            self._ready[x.dtype] = self.bound(x.dtype)
        return self._call(*inputs)

    def _check(self, x: Tensor) -> None:
        """The function checks its arguments too, but only once it has been compiled and bound."""
        check_input(x.dtype)
        if x.device != self.device:
            raise ValueError(f"x: expected a tensor on {self.device}, got {x.device}")
        if x.ndim == 0 or x.shape[-1] != self.in_features:
            raise ValueError(f"x: expected shape [..., {self.in_features}], got {list(x.shape)}")

    def _call(self, *inputs: Tensor) -> Any:
        """Calls `bound`, by way of its operator if PyTorch is tracing."""
        x = inputs[0]
        if is_traced():
            library.check_not_exported()
            if is_dynamo_compiling():
                library.bind_while_tracing(self.key, x.dtype)
            return _map_rows(self._call_operator, inputs)
        if x.requires_grad and is_grad_enabled():
            return _Differentiable.apply(x, self)  # type: ignore[no-untyped-call]
        return self.bound(x.dtype)(*inputs)

    def _call_operator(self, *inputs: Tensor) -> Any:
        results = torch.ops.quant_opt.layer(list(inputs), self.key, self.widths)
        return results[0] if len(results) == 1 else tuple(results)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # Every move and cast of a module, or of its parent, arrives here as a function on
        # tensors. Only its device matters.
        device = fn(torch.empty(0, device=self.device)).device
        if device != self.device:
            self.device = device
            self._unbind()
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        return self

    def _save_to_state_dict(self, destination: Tensors, prefix: str, keep_vars: bool) -> None:
        destination.update({prefix + name: t.detach() for name, t in self._stored().items()})

    def _load_from_state_dict(
        self,
        state_dict: Tensors,
        prefix: str,
        local_metadata: Any,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        own = self._stored()
        given = {name: state_dict.pop(prefix + name) for name in own if prefix + name in state_dict}
        missing_keys += [prefix + name for name in own if name not in given]
        try:
            for name, tensor in given.items():
                check_tensor(name, tensor, [own[name].dtype], own[name].shape)
            if given:
                self._restore(own | {n: t.detach().to("cpu", copy=True) for n, t in given.items()})
                self._changed()
        except ValueError as error:
            error_msgs.append(f"{prefix}{error}")
        lists = missing_keys, unexpected_keys, error_msgs
        super()._load_from_state_dict(state_dict, prefix, local_metadata, strict, *lists)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_bound": {}, "_ready": {}, "_users": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start()


class _Differentiable(torch.autograd.Function):
    """An eager call that autograd can follow. The operator would take five times as long."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: Layer) -> Any:
        ctx.layer = layer
        return layer.bound(x.dtype)(x)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _map_rows(ctx.layer.input_gradient, [gradient]), None


def _map_rows(function: Callable[..., Any], inputs: Sequence[Tensor]) -> Any:
    """Calls a function of matrices with the leading axes of all its inputs as rows."""
    if inputs[0].ndim == 2:
        return function(*inputs)
    leading = inputs[0].shape[:-1]
    results = function(*[x.reshape(-1, x.shape[-1]) for x in inputs])
    if isinstance(results, tuple):
        return tuple(y.view(*leading, y.shape[1]) for y in results)
    return results.view(*leading, results.shape[1])
