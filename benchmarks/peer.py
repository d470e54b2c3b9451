"""Runs blocks on another library's matmuls, with one kernel for each operation between them."""

import importlib
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor

from blocks import (
    EPSILON,
    ROTATION_GROUP,
    ROTATION_ROUNDS,
    Block,
    Fanout,
    Mlp,
    Norm,
    NormedProjection,
    Part,
    ResidualProjection,
    Rotation,
    Run,
    exact_sum,
    exact_swiglu,
)
from implementation import Implementation
from steps import Step
from weights import Weight

Kernel = Callable[[Tensor], Tensor]
# One that quantizes its input returns the product, the bytes of the codes, and the scales.
Matmul = Callable[[Tensor], Tensor | tuple[Tensor, Tensor, Tensor]]


def torch_swiglu(gate_up: Tensor) -> Tensor:
    gate, up = gate_up.chunk(2, dim=1)
    return torch.nn.functional.silu(gate) * up


def torch_norm(norm: Norm) -> Kernel:
    weight = norm.weight.clone()
    return lambda x: torch.nn.functional.rms_norm(x, weight.shape, weight, EPSILON)


def gptqmodel_rotation(rotation: Rotation) -> Kernel:
    """It tunes itself at its first call with each shape."""
    paroquant = importlib.import_module("gptqmodel.utils.paroquant")
    # Without its extension, it would silently fall back to a loop in Python.
    if not paroquant.prewarm_paroquant_rotation_extension(
        fused_rotation=True, group_size=ROTATION_GROUP, krot=ROTATION_ROUNDS
    ):
        raise RuntimeError("GPTQModel could not build its rotation kernel")
    tensors = rotation.pairs.clone(), rotation.angles.clone(), rotation.scales.clone()
    return lambda x: paroquant.apply_paroquant_rotation(x, *tensors, ROTATION_GROUP)


def run_unfused(
    block: Block, kernels: Mapping[Part, Matmul], swiglu: Kernel, *inputs: Tensor
) -> list[Step]:
    steps: list[Step] = []

    def step(kernel: Callable[..., Tensor], exact: Callable[..., Tensor], *xs: Tensor) -> Tensor:
        steps.append(Step(kernel(*xs), exact, xs))
        return steps[-1].output

    def apply(part: Part, x: Tensor) -> Tensor:
        result = kernels[part](x)
        if isinstance(result, Tensor):
            exact = part.wide_product if isinstance(part, Weight) else part.exact
            steps.append(Step(result, exact, [x]))
        else:
            assert isinstance(part, Weight)
            steps.append(Step(result[0], part.narrow_product, [x, *result[1:]]))
        return steps[-1].output

    x = inputs[0]
    match block:
        case Fanout(projections):
            for each in projections:
                apply(each.weight, apply(each.rotation, x) if each.rotation else x)
        case NormedProjection(norm, weight):
            apply(weight, apply(norm, x))
        case ResidualProjection(weight):
            step(torch.add, exact_sum, apply(weight, x), inputs[1])
        case Mlp(norm, gate_up, down):
            gated = step(swiglu, exact_swiglu, apply(gate_up, apply(norm, x)))
            step(torch.add, exact_sum, apply(down, gated), x)
    return steps


class Peer(Implementation):
    """Norms and additions are torch's, and rotations GPTQModel's.

    `swiglu` is a fused kernel that any peer may use.
    """

    def __init__(self, swiglu: Kernel | None) -> None:
        self._shared_swiglus = {"reference swiglu": swiglu} if swiglu else {}

    @abstractmethod
    def matmuls(self, weight: Weight) -> Mapping[str, Matmul]:
        """For each setting, the product with a new copy of the weight.

        A library that keeps 16 bits where the format has 8 is checked on those, and competes.
        """

    def swiglus(self, setting: str) -> dict[str, Kernel]:
        """The activations to try with a setting of the matmuls."""
        return self._shared_swiglus or {"torch swiglu": torch_swiglu}

    def load(self, blocks: Sequence[Block]) -> dict[str, list[Run]]:
        parts = [part for block in blocks for part in block.parts]
        others: dict[Part, Matmul] = {
            part: torch_norm(part) if isinstance(part, Norm) else gptqmodel_rotation(part)
            for part in parts
            if not isinstance(part, Weight)
        }
        matmuls = {part: self.matmuls(part) for part in parts if isinstance(part, Weight)}
        is_gated = any(isinstance(block, Mlp) for block in blocks)

        runs: dict[str, list[Run]] = {}
        for setting in next(iter(matmuls.values())):
            kernels = others | {weight: each[setting] for weight, each in matmuls.items()}
            for name, swiglu in (self.swiglus(setting) if is_gated else {"": torch_swiglu}).items():
                label = ", ".join(filter(None, [setting, name]))
                runs[label] = [partial(run_unfused, block, kernels, swiglu) for block in blocks]
        return runs
