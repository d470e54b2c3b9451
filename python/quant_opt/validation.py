"""Refuses tensors that do not fit their format, by name."""

from collections.abc import Sequence

import torch

FLOATS = (torch.float16, torch.bfloat16, torch.float32)


class CheckpointError(ValueError):
    """A file, key or tensor is damaged, or describes something that cannot be run."""


class TensorError(CheckpointError):
    """A fault in one of a layer's tensors. The message starts with the tensor's name."""


class LayerTensors(dict[str, torch.Tensor]):
    """One module's tensors, by the last part of their names."""

    def __missing__(self, name: str) -> torch.Tensor:
        raise TensorError(f"{name}: missing from the checkpoint")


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


def group_rows(group_size: int, in_features: int) -> int:
    """The number of inputs in a full group, where a size of -1 means a whole column."""
    if group_size == -1:
        return in_features
    if group_size <= 0:
        raise CheckpointError(f"group_size: expected -1 or a positive size, got {group_size}")
    return min(group_size, in_features)
