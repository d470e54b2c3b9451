"""A tensor whose values are computed only if something reads them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

_PROPERTIES = (
    *("dtype", "device", "shape", "ndim", "layout", "itemsize", "is_cuda", "is_cpu", "is_meta"),
    *("requires_grad", "grad", "grad_fn", "is_leaf"),
)
_METHODS = "size", "dim", "numel", "nelement", "element_size", "is_floating_point", "__len__"
_METADATA = {
    *(getattr(Tensor, name).__get__ for name in _PROPERTIES),
    *(getattr(Tensor, name) for name in _METHODS),
}
_ALIASES = Tensor.data.__get__, Tensor.detach  # type: ignore[attr-defined]
_READ_ONLY = "a quantized weight cannot be changed, and nothing can be merged into it"


class LazyTensor(Tensor):
    """Its type, shape and device cost nothing. To change it raises `RuntimeError`."""

    _compute: Callable[[], Tensor]
    _dense: Tensor | None

    @staticmethod
    def of(element: Tensor, shape: Sequence[int], compute: Callable[[], Tensor]) -> "LazyTensor":
        """`element` fills it for native code that reads it behind PyTorch's back."""
        lazy = element.expand(*shape).as_subclass(LazyTensor)
        lazy._compute, lazy._dense = compute, None
        return lazy

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func in _METADATA:
            with torch._C.DisableTorchFunctionSubclass():
                return func(*args, **kwargs or {})
        if func in _ALIASES:
            return args[0]
        if func.__name__ == "__set__" and isinstance(args[0], cls):
            if args[1] is False or args[1] is None:  # To freeze it, or to clear its gradient.
                return None
            raise RuntimeError(_READ_ONLY)
        read: list[tuple[Tensor, int]] = []

        def values(lazy: LazyTensor) -> Tensor:
            if lazy._dense is None:
                # An inference tensor would not count its changes.
                with torch.inference_mode(False):
                    lazy._dense = lazy._compute()
            read.append((lazy._dense, lazy._dense._version))
            return lazy._dense

        args, kwargs = tree_map_only(cls, values, (args, kwargs or {}))
        result = func(*args, **kwargs)
        if any(tensor._version != version for tensor, version in read):
            raise RuntimeError(_READ_ONLY)
        return result
