"""Turns Python that emits IR into functions that are ready to call."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch

from ._native import DeviceFunction
from .builder import Function, Value
from .compiler import CompiledFunction, CompileError, cause, compile

Emitter = Callable[..., Sequence[Value]]
"""Takes an empty `Function` and some settings, fills it in, and returns its results."""


def build(emit: Emitter, *settings: object) -> tuple[CompiledFunction, Function]:
    """Raises `ValueError` if the verifier refuses the types or sizes in `settings`."""
    f = Function(emit.__name__.lstrip("_"))
    try:
        return compile(f.text(*emit(f, *settings))), f
    except CompileError as error:
        raise ValueError(cause(error)) from None


@functools.cache
def load(emit: Emitter, device: torch.device, *settings: Hashable) -> DeviceFunction:
    """After the first time, this costs no more than to hash and compare its arguments."""
    return build(emit, *settings)[0].load(device)


def bind_held(
    function: CompiledFunction, held: dict[int, torch.Tensor], device: torch.device
) -> Callable[..., Any]:
    """A function of the arguments that are not `held`, which must be the first."""
    weights = [held[position].to(device) for position in function.weight_arguments]
    # A fresh copy is aligned, unlike a view of a file, so calls need not copy it.
    others = [
        tensor.detach().to(device, copy=True, memory_format=torch.contiguous_format)
        for position, tensor in held.items()
        if position not in function.weight_arguments
    ]
    bound = function.bind(*weights)
    if not others:
        return bound
    return lambda *inputs, out=None: bound(*inputs, *others, out=out)
