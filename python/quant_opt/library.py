"""The operators that PyTorch sees, under `torch.ops.quant_opt`.

Only tracers, such as `torch.compile`, go through them. Any other call spares itself
the dispatcher, which takes longer than a launch.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakValueDictionary

import torch
from torch import Tensor
from torch._C import _is_tracing, _len_torch_dispatch_stack
from torch.compiler import is_dynamo_compiling

from .compiler import compile

if TYPE_CHECKING:
    from .layer import Layer

F = TypeVar("F", bound=Callable[..., Any])

# An operator takes no objects, and a layer's repacked weights are no tensors. So it gets a key.
_layers: "WeakValueDictionary[int, Layer]" = WeakValueDictionary()
_keys = itertools.count()


def enrol(layer: "Layer") -> int:
    key = next(_keys)
    _layers[key] = layer
    return key


def find(key: int) -> "Layer":
    if (layer := _layers.get(key)) is None:
        raise ValueError(f"key: expected that of a layer that still exists, got {key}")
    return layer


def constant(function: F) -> F:
    """As `torch.compiler.assume_constant_result`, which takes seconds to import the compiler."""
    function._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return function


def is_traced() -> bool:
    """Whether something records operators, and so would miss a direct launch."""
    if is_dynamo_compiling():
        return True
    if _is_tracing():
        raise NotImplementedError("torch.jit.trace is not supported: use torch.compile")
    return _len_torch_dispatch_stack() > 0


@constant
def check_not_exported() -> bool:
    """In another process, a saved key would name another layer."""
    if torch.compiler.is_exporting():
        raise NotImplementedError(
            "torch.export cannot hold a layer's repacked weight: use torch.compile"
        )
    return True


@constant
def bind_while_tracing(key: int, dtype: torch.dtype) -> bool:
    """The first run may be inside a CUDA graph's memory pool, where weights cannot stay."""
    find(key).bound(dtype)
    return True


@torch.library.custom_op("quant_opt::function", mutates_args=["results"])
def function(ir: str, arguments: Sequence[Tensor], results: Sequence[Tensor]) -> None:
    """Runs the only function of `ir`."""
    compile(ir)(*arguments, out=tuple(results))


@torch.library.custom_op("quant_opt::layer", mutates_args=[])
def layer(inputs: Sequence[Tensor], key: int, widths: Sequence[int]) -> list[Tensor]:
    """A layer's results, which are matrices of these `widths`."""
    results = find(key).bound(inputs[0].dtype)(*inputs)
    return [results] if isinstance(results, Tensor) else list(results)


@torch.library.custom_op("quant_opt::input_gradient", mutates_args=[])
def input_gradient(gradient: Tensor, key: int, width: int) -> Tensor:
    """The gradient of a linear layer's input, given that of its result."""
    return find(key).input_gradient(gradient)


@torch.library.custom_op("quant_opt::weight", mutates_args=[])
def weight(like: Tensor, key: int, shape: Sequence[int]) -> Tensor:
    """A linear layer's dense weight, in the type and on the device of `like`."""
    linear: Any = find(key)
    values: Tensor = linear.dense_weight(like.dtype)
    return values


@weight.register_fake
def _weight_shape(like: Tensor, key: int, shape: Sequence[int]) -> Tensor:
    return like.new_empty(shape)


@layer.register_fake
def _layer_shapes(inputs: Sequence[Tensor], key: int, widths: Sequence[int]) -> list[Tensor]:
    return [inputs[0].new_empty(inputs[0].shape[0], width) for width in widths]


@input_gradient.register_fake
def _gradient_shape(gradient: Tensor, key: int, width: int) -> Tensor:
    return gradient.new_empty(gradient.shape[0], width)


def _remember(ctx: Any, inputs: tuple[Sequence[Tensor], int, Sequence[int]], output: Any) -> None:
    # Holding the layer keeps its key good until the backward pass.
    ctx.layer, ctx.key = find(inputs[1]), inputs[1]


def _backward(ctx: Any, gradients: Sequence[Tensor]) -> tuple[list[Tensor], None, None]:
    return [input_gradient(gradients[0], ctx.key, ctx.layer.in_features)], None, None


layer.register_autograd(_backward, setup_context=_remember)
