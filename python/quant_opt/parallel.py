"""Tensor parallelism: each process of a `torch.distributed` group holds a part of a layer.

Every process passes the same whole layer, of which it keeps only its part. Gradients follow the
usual rule, that whatever is not split is computed alike by all.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor, distributed

from .linear import Linear
from .rotate import Rotate
from .shards import select_inputs, select_outputs, select_rotation

Group = distributed.ProcessGroup | None


class _Sharded(torch.nn.Module):
    local: Linear
    """This process's part, which a fused layer can also take."""

    def __init__(
        self, linear: Linear, group: Group, sizes: Sequence[int] | None, total: int
    ) -> None:
        super().__init__()
        if linear.lora and linear.lora.is_live:
            raise ValueError("lora: expected constants, as parameters cannot be split")
        count, rank = distributed.get_world_size(group), distributed.get_rank(group)
        if rank < 0:
            raise ValueError("group: expected one that this process belongs to")
        if sizes is None:
            sizes = [total * (i + 1) // count - total * i // count for i in range(count)]
        if len(sizes) != count or sum(sizes) != total or min(sizes) < 1:
            raise ValueError(
                f"sizes: expected {count} positive sizes that add up to {total}, got {list(sizes)}"
            )
        self.group = group
        self.parts = [range(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
        self.part = self.parts[rank]

    def _sum(self, y: Tensor) -> Tensor:
        """The sum of every process's `y`, which this may overwrite."""
        if y.requires_grad:
            total: Tensor = _Sum.apply(y, self.group)  # type: ignore[no-untyped-call]
            return total
        return _all_reduce(y, self.group)

    def _share(self, x: Tensor) -> Tensor:
        """Marks `x` as the same in every process, each of which makes another use of it."""
        return _Share.apply(x, self.group) if x.requires_grad else x  # type: ignore[no-untyped-call]

    def _gather(self, x: Tensor) -> Tensor:
        """As a sum with zeros, which unlike `all_gather` takes parts of different sizes."""
        padding = self.part.start, self.parts[-1].stop - self.part.stop
        return self._sum(torch.nn.functional.pad(x, padding))


class ColumnParallel(_Sharded):
    """Splits the outputs. Takes the whole input, and returns this process's part of the result.

    `sizes` gives each process's number of outputs, by default about the same. With `gather`,
    all get the whole result.
    """

    def __init__(
        self,
        linear: Linear,
        group: Group = None,
        *,
        sizes: Sequence[int] | None = None,
        gather: bool = False,
    ) -> None:
        super().__init__(linear, group, sizes, linear.out_features)
        self.local = select_outputs(linear, self.part)
        self.gather = gather

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.local(self._share(x))
        return self._gather(y) if self.gather else y


class RowParallel(_Sharded):
    """Splits the inputs. Takes this process's part of the input, and returns the whole result.

    `sizes` is as for `ColumnParallel`. A rotation that mixes the parts costs a gather of the
    input. Quantized activations get their dynamic scales from each part alone.
    """

    def __init__(
        self, linear: Linear, group: Group = None, *, sizes: Sequence[int] | None = None
    ) -> None:
        super().__init__(linear, group, sizes, linear.in_features)
        self.local = select_inputs(linear, self.part)
        self.rotate, self.lora = None, None
        rotation = linear.rotation
        # All must agree to gather, even those whose own part has its own rotation.
        if rotation and not all(select_rotation(rotation, part) for part in self.parts):
            self.rotate = Rotate(rotation, linear.in_features, linear.device)
            self.local.rotation = None
            if not rotation.precedes_lora:
                self.lora, self.local.lora = self.local.lora, None

    def forward(self, x: Tensor) -> Tensor:
        if not self.rotate:
            return self._sum(self.local(x))
        if x.shape[-1:] != (len(self.part),):
            raise ValueError(f"x: expected shape [..., {len(self.part)}], got {list(x.shape)}")
        rotated = self.rotate(self._share(self._gather(x)))
        y = self.local(rotated[..., self.part.start : self.part.stop])
        if self.lora:
            self.lora = self.lora.to(x.device)
            y = self.lora.add_to(y, x)
        return self._sum(y)


def _all_reduce(x: Tensor, group: Group) -> Tensor:
    distributed.all_reduce(x, group=group)
    return x


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, y: Tensor, group: Group) -> Tensor:
        return _all_reduce(y.clone(), group)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient, None


class _Share(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, group: Group) -> Tensor:
        ctx.group = group
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _all_reduce(gradient.clone(memory_format=torch.contiguous_format), ctx.group), None
