"""Refuses tensors that do not fit their format, by name."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch

from .weight import QuantizedWeight, ceil_div

FLOATS = (torch.float16, torch.bfloat16, torch.float32)
INTEGER_BITS = (2, 3, 4, 8)


class CheckpointError(ValueError):
    """A file, key or tensor is damaged, or describes something that cannot be run."""


class TensorError(CheckpointError):
    """A fault in one of a layer's tensors. The message starts with the tensor's name."""


class LayerTensors(dict[str, torch.Tensor]):
    """One module's tensors, by the last part of their names."""

    def __missing__(self, name: str) -> torch.Tensor:
        raise TensorError(f"{name}: missing from the checkpoint")


Modules = dict[str, LayerTensors]
"""A checkpoint's tensors, by module name."""

Reader = Callable[[str, LayerTensors], QuantizedWeight]
"""Makes a weight of a module's name and tensors."""


@contextmanager
def stored_as(**names: str) -> Iterator[None]:
    """Makes errors about a constructor's parameters name the checkpoint's tensors."""
    try:
        yield
    except TensorError as error:
        name, _, message = str(error).partition(": ")
        raise TensorError(f"{names.get(name, name)}: {message}") from None


def check_tensor(
    name: str, tensor: torch.Tensor, dtypes: Sequence[torch.dtype], shape: Sequence[int | str]
) -> None:
    """Checks a tensor's type and shape. A string in `shape` stands for any positive size."""
    if tensor.dtype not in dtypes:
        raise TensorError(f"{name}: expected {' or '.join(map(str, dtypes))}, got {tensor.dtype}")
    if tensor.dim() != len(shape) or not all(
        actual > 0 if isinstance(size, str) else actual == size
        for size, actual in zip(shape, tensor.shape, strict=True)
    ):
        expected = ", ".join(map(str, shape))
        raise TensorError(f"{name}: expected shape [{expected}], got {list(tensor.shape)}")


def check_shape(name: str, actual: torch.Size, expected: torch.Size) -> None:
    if actual != expected:
        raise CheckpointError(f"{name}: expected shape {list(expected)}, got {list(actual)}")


def check_matrix(name: str, tensor: torch.Tensor) -> None:
    if tensor.dim() != 2:
        raise ValueError(f"{name}: expected 2 axes, got shape {list(tensor.shape)}")


def check_input(dtype: torch.dtype, among: Sequence[torch.dtype] = FLOATS) -> torch.dtype:
    """Checks the type of a call's input or result."""
    if dtype not in among:
        raise TypeError(f"expected {' or '.join(map(str, among))}, got {dtype}")
    return dtype


def check_values(name: str, tensor: torch.Tensor, bad: torch.Tensor, expected: str) -> None:
    """Reports the first element of `tensor` at which `bad` is true."""
    if bad.any():
        at = bad.nonzero()[0].tolist()
        raise TensorError(f"{name}: expected {expected}, got {tensor[tuple(at)].item()} at {at}")


def check_finite(name: str, tensor: torch.Tensor) -> None:
    """For a tensor of `FLOATS`. Its extremes tell as much as a test of each element, and sooner."""
    if not all(end.isfinite() for end in tensor.aminmax()):
        check_values(name, tensor, ~tensor.isfinite(), "finite numbers")


def check_bits(bits: int) -> None:
    if bits not in INTEGER_BITS:
        raise CheckpointError(f"bits: expected {' or '.join(map(str, INTEGER_BITS))}, got {bits}")


def per_block(
    name: str,
    tensor: torch.Tensor,
    dtypes: Sequence[torch.dtype],
    shape: Sequence[int],
    block: tuple[int, int],
) -> torch.Tensor:
    """Checks that `tensor` has an element for each block of `shape`, and returns it as a matrix.

    A single column may be stored as a vector, and a single element as a scalar.
    """
    grid = [ceil_div(size, step) for size, step in zip(shape, block, strict=True)]
    if tensor.dim() < 2 and grid == [tensor.numel(), 1]:
        tensor = tensor.reshape(grid)
    check_tensor(name, tensor, dtypes, grid)
    return tensor


def block_shape(block: tuple[int, int], shape: tuple[int, int]) -> tuple[int, int]:
    """The shape of a full block, where a size of -1 means the whole axis."""
    return group_rows(block[0], shape[0]), group_rows(block[1], shape[1])


def group_rows(group_size: int, in_features: int) -> int:
    """The number of inputs in a full group, where a size of -1 means a whole column."""
    if group_size == -1:
        return in_features
    if group_size <= 0:
        raise CheckpointError(f"group_size: expected -1 or a positive size, got {group_size}")
    return min(group_size, in_features)
