"""Turns Python that emits IR into functions that are ready to call."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch

from ._native import DeviceFunction
from .builder import Function, Type, Value
from .compiler import CompiledFunction, CompileError, cause, compile
from .library import constant, is_traced

Emitter = Callable[..., Sequence[Value]]
"""Takes an empty `Function` and some settings, fills it in, and returns its results."""


def build(emit: Emitter, *settings: object) -> tuple[CompiledFunction, Function]:
    """Raises `ValueError` if the verifier refuses the types or sizes in `settings`."""
    f = Function(emit.__name__.lstrip("_"))
    try:
        return compile(f.text(*emit(f, *settings))), f
    except CompileError as error:
        raise ValueError(cause(error)) from None


def load(emit: Emitter, device: torch.device, *settings: Hashable) -> Callable[..., Any]:
    """After the first time, this costs no more than to hash and compare its arguments."""
    if is_traced():
        return functools.partial(_call_operator, *_describe(emit, *settings))
    return _load(emit, device, *settings)


@functools.cache
def _load(emit: Emitter, device: torch.device, *settings: Hashable) -> DeviceFunction:
    return build(emit, *settings)[0].load(device)


@constant
def _describe(emit: Emitter, *settings: Hashable) -> tuple[str, int, tuple[Type, ...]]:
    """The IR, the position of an argument that has the row count if any does, and the results."""
    f = build(emit, *settings)[1]
    position = next((i for i, value in enumerate(f.arguments) if None in value.type.shape), 0)
    return f.text(*f.results), position, tuple(value.type for value in f.results)


def _call_operator(
    ir: str,
    position: int,
    types: tuple[Type, ...],
    *arguments: torch.Tensor,
    out: torch.Tensor | None = None,
    in_place: int | None = None,
) -> Any:
    """Stands in for a `DeviceFunction` under `torch.compile`."""
    x = arguments[position]

    def allocate(type: Type) -> torch.Tensor:
        count = (x.shape[0] + type.rows_each - 1) // type.rows_each
        return x.new_empty(
            [count if size is None else size for size in type.shape], dtype=type.dtype
        )

    results = [allocate(type) for type in types] if out is None else [out]
    torch.ops.quant_opt.function(ir, [t.detach() for t in arguments], results)
    return results[0] if len(results) == 1 else tuple(results)


def bind_held(
    function: CompiledFunction, held: dict[int, torch.Tensor], device: torch.device
) -> DeviceFunction:
    """A function of the arguments that are not `held`, which must be the first.

    It reads a bias or a norm's weight where that lies, if it is on the device already.
    """
    weights = [held[position].to(device) for position in function.weight_arguments]
    others = [
        tensor.detach().to(device)
        for position, tensor in held.items()
        if position not in function.weight_arguments
    ]
    # A tensor names the device in full, as "cuda" alone does not.
    loaded = function.load(torch.empty(0, device=device).device)
    return (loaded.bind(*weights) if weights else loaded).hold(*others)
