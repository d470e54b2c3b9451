"""quant-opt's modules, built from each format's checkpoint tensors."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

import quant_opt
from blocks import (
    EPSILON,
    ROTATION_GROUP,
    Block,
    Fanout,
    Mlp,
    NormedProjection,
    Projection,
    ResidualProjection,
    Rotation,
    Run,
    weights_of,
)
from formats import Inputs
from implementation import ONLY_SETTING, Implementation
from steps import Step
from weights import Weight, transposed


def quantized(weight: Weight) -> quant_opt.QuantizedWeight:
    format = weight.format
    if format.code == "uint":
        return quant_opt.gptq_weight(
            weight.words,
            weight.scales,
            weight.stored_zeros(),
            group_size=format.group_size,
            bits=format.bits,
            g_idx=weight.groups,
        )
    codes, scales = weight.row_bytes(), transposed(weight.scales)
    if format.code == "e4m3":
        block = (format.columns, format.group_size)
        return quant_opt.fp8_weight(codes.view(torch.float8_e4m3fn), scales, block=block)
    if weight.global_scale is None:
        return quant_opt.mxfp4_weight(codes, scales)
    return quant_opt.nvfp4_weight(codes, scales, weight.global_scale)


def scheme(inputs: Inputs) -> quant_opt.Scheme:
    block = 1, inputs.group_size
    if inputs.dtype.is_floating_point:
        return quant_opt.Scheme.fp8(block)
    return quant_opt.Scheme.int8(block)


def givens(rotation: Rotation) -> quant_opt.GivensRotation:
    tensors = rotation.pairs.clone(), rotation.angles.clone(), rotation.scales.clone()
    return quant_opt.GivensRotation(*tensors, ROTATION_GROUP)


class Ours(Implementation):
    def __init__(self, target: str | None) -> None:
        self._target = target
        self._on_host: WeakKeyDictionary[Weight, quant_opt.QuantizedWeight] = WeakKeyDictionary()

    def compilations(
        self, blocks: Sequence[Block], row_counts: Sequence[int]
    ) -> Iterable[Callable[[], object]]:
        return [partial(self._run, block) for block in blocks]

    def load(self, blocks: Sequence[Block]) -> dict[str, list[Run]]:
        return {ONLY_SETTING: [self._run(block) for block in blocks]}

    def _run(self, block: Block) -> Run:
        """Compiles the function that the block's module would, for any number of rows."""
        weight = weights_of([block])[0]
        module = self._module(block).to(weight.codes.device)
        function = module.specialize(weight.format.activations)
        checked = block.projections if isinstance(block, Fanout) else [block]

        def run(*inputs: Tensor) -> list[Step]:
            results = function(*inputs)
            outputs = [results] if isinstance(results, Tensor) else results
            return [Step(y, each.exact, inputs) for y, each in zip(outputs, checked, strict=True)]

        return run

    def _module(
        self, block: Block
    ) -> quant_opt.Linear | quant_opt.Projections | quant_opt.ResidualLinear | quant_opt.GatedMLP:
        match block:
            case Fanout([Projection(weight, rotation)]):
                return self._linear(weight, rotation)
            case Fanout(projections):
                linears = [self._linear(each.weight, each.rotation) for each in projections]
                return quant_opt.Projections(linears)
            case NormedProjection(norm, weight):
                rms_norm = quant_opt.RMSNorm(norm.weight.clone(), EPSILON)
                return quant_opt.Projections([self._linear(weight)], norm=rms_norm)
            case ResidualProjection(weight):
                return quant_opt.ResidualLinear(self._linear(weight))
            case Mlp(norm, gate_up, down):
                rms_norm = quant_opt.RMSNorm(norm.weight.clone(), EPSILON)
                return quant_opt.GatedMLP(
                    self._linear(gate_up), None, self._linear(down), norm=rms_norm, residual=True
                )

    def _linear(self, weight: Weight, rotation: Rotation | None = None) -> quant_opt.Linear:
        # Layers keep their tensors on the host, where the copies of a weight can share them.
        if weight not in self._on_host:
            self._on_host[weight] = quantized(weight).to("cpu")
        ours = givens(rotation) if rotation else None
        inputs = weight.format.inputs
        return quant_opt.Linear(
            self._on_host[weight],
            target=self._target,
            rotation=ours,
            activations=scheme(inputs) if inputs else None,
        )
