"""Keeps the tensors that something was built from, so that it can give them back unchanged."""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, ParamSpec, TypeVar

import torch

P = ParamSpec("P")
T = TypeVar("T")

Tensors = dict[str, torch.Tensor]
Names = Mapping[str, str]
"""What a checkpoint calls each of a constructor's tensors."""


class Picklable:
    """PyTorch cannot unpickle a tensor of 8-bit floats, so such travel as bytes."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: _wrapped(value) for name, value in vars(self).items()}


@dataclass(frozen=True)
class _Bytes:
    tensor: torch.Tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return _viewed, (self.tensor.view(torch.uint8), self.tensor.dtype)


def _viewed(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    return tensor.view(dtype)


def _wrapped(value: object) -> object:
    if isinstance(value, dict):
        return {name: _wrapped(each) for name, each in value.items()}
    is_narrow = isinstance(value, torch.Tensor) and value.element_size() == 1
    return _Bytes(value) if is_narrow and isinstance(value, torch.Tensor) else value


@dataclass(frozen=True, eq=False)
class Source(Picklable, Generic[T]):
    """`tensors` by their names in a checkpoint, and how to `read` others of the same kind."""

    tensors: Tensors
    read: Callable[[Tensors], T]


def recorded(
    names: Names | Callable[[Mapping[str, Any]], Names],
) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Gives a constructor's result its `source`. The names may depend on the arguments."""

    def decorate(build: Callable[P, T]) -> Callable[P, T]:
        signature = inspect.signature(build)

        @functools.wraps(build)
        def construct(*args: P.args, **options: P.kwargs) -> T:
            built: Any = build(*args, **options)
            settings = signature.bind(*args, **options).arguments
            stored = names(settings) if callable(names) else names
            given = {key: name for key, name in stored.items() if settings.get(key) is not None}
            tensors = {name: settings.pop(key) for key, name in given.items()}
            read = functools.partial(_construct_again, construct, given, settings)
            result: T = replace(built, source=Source(tensors, read))
            return result

        return construct

    return decorate


def _construct_again(
    construct: Callable[..., T], names: Names, settings: Mapping[str, Any], tensors: Tensors
) -> T:
    return construct(**settings, **{key: tensors[name] for key, name in names.items()})
