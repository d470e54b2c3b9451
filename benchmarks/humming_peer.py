"""Humming, vLLM's kernel library.

It compiles a kernel for each format, shape, row count and setting, some seconds each, in processes
of its own, and keeps them under `HUMMING_CACHE_DIR`.
"""

import importlib
import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from blocks import Block, Mlp, weights_of
from formats import WHOLE, Inputs
from peer import Kernel, Matmul, Peer
from weights import Weight, transposed

# Each setting says, by row count, whether to use programmatic dependent launch.
EVERY_SETTING: dict[str, Callable[[int], bool]] = {
    "no pdl": lambda rows: False,
    "pdl": lambda rows: True,
}
# On `stack`, this is within 1% of the better of those two from 1 to 4096 rows.
LIKELY_SETTING: dict[str, Callable[[int], bool]] = {"pdl to 256": lambda rows: rows <= 256}

SCALE_TYPES = {torch.float8_e4m3fn: "float8e4m3", torch.float8_e8m0fnu: "float8e8m0"}
INPUT_TYPES = {torch.float8_e4m3fn: "float8e4m3", torch.int8: "int8"}
SWIGLU = "__fdividef(a, 1.0f + __expf(-a)) * b"


def schema_and_tensors(weight: Weight) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The weight in Humming's own form, as its readers of checkpoints would leave it."""
    format = weight.format
    code = f"uint{format.bits}" if format.code == "uint" else f"float{format.bits}{format.code}"
    schema: dict[str, Any] = {
        "dtype": code,
        "scale_dtype": SCALE_TYPES.get(weight.scales.dtype),
        "group_size": 0 if format.group_size in (WHOLE, weight.k) else format.group_size,
    }
    scales = transposed(weight.scales)
    if format.columns == WHOLE:
        schema |= {"scale_type": "tensor", "scale_dtype": "float32"}
        scales = scales.flatten()
    elif scales.dtype == torch.float32:
        scales = scales.to(format.activations).repeat_interleave(format.columns, 0)
    tensors = {"weight": transposed(weight.words), "weight_scale": scales}
    if format.zeros in ("packed", "float"):
        schema |= {"has_zero_point": True, "is_fp_zero_point": format.zeros == "float"}
        tensors["zero_point"] = transposed(weight.stored_zeros())
    if weight.global_scale is not None:
        schema["scale_2_type"] = "tensor"
        tensors["weight_scale_2"] = weight.global_scale
    return schema, tensors


def input_schema(inputs: Inputs) -> dict[str, Any]:
    return {"dtype": INPUT_TYPES[inputs.dtype], "group_size": max(inputs.group_size, 0)}


def make_layer(weight: Weight) -> Any:
    from humming.layer import HummingLayer

    schema, tensors = schema_and_tensors(weight)
    with weight.codes.device:
        layer = HummingLayer(
            shape_n=weight.n,
            shape_k=weight.k,
            weight_config=schema,
            input_config=input_schema(weight.format.inputs) if weight.format.inputs else None,
            pad_n_to_multiple=128,
            pad_k_to_multiple=128,
            torch_dtype=weight.format.activations,
        )
    layer.load_from_tensors(tensors)
    layer.transform()
    return layer


def tuning(config: Any, rows: int, use_pdl: bool) -> str:
    """Left to itself, a layer compiles a kernel for every range of rows, timed or not."""
    from humming.tune import get_heuristics_config

    return json.dumps({**get_heuristics_config(config, rows), "use_pdl": use_pdl})


def quantize(config: Any, x: Tensor, use_pdl: bool) -> tuple[Tensor, Tensor]:
    """The first of the two kernels that a layer with inputs of 8 bits launches."""
    from humming.forward import may_quant_input

    codes, scales = may_quant_input(config, x, use_pdl=use_pdl)
    return codes, scales


def swiglu(gate_up: Tensor, use_pdl: bool) -> Tensor:
    from humming.ops import process_input

    gated: Tensor = process_input(
        gate_up, activation_type="binary_split", activation_impl=SWIGLU, use_pdl=use_pdl
    )[0]
    return gated


class Humming(Peer):
    """It has no act-order, so there it is given sorted weights and a gather of its inputs."""

    def __init__(self, shared_swiglu: Kernel | None, quick: bool) -> None:
        super().__init__(shared_swiglu)
        importlib.import_module("humming.layer")
        self._settings = LIKELY_SETTING if quick else EVERY_SETTING

    def compilations(
        self, blocks: Sequence[Block], row_counts: Sequence[int]
    ) -> Iterator[Callable[[], object]]:
        from humming.kernel.humming import HummingKernel

        cases = [(rows, pdl(rows)) for rows in row_counts for pdl in self._settings.values()]
        for weight in weights_of(blocks):
            config = make_layer(weight.sorted[0]).humming_config
            for text in dict.fromkeys(tuning(config, *case) for case in cases):
                yield partial(HummingKernel.prepare_kernels, config.to_str(), None, text)
            for rows, use_pdl in cases if weight.format.inputs else ():
                x = weight.codes.new_empty(rows, weight.k, dtype=weight.format.activations)
                yield partial(quantize, config, x, use_pdl)
        for weight in (block.gate_up for block in blocks if isinstance(block, Mlp)):
            x = weight.codes.new_zeros(1, weight.n, dtype=weight.format.activations)
            for use_pdl in {use_pdl for _, use_pdl in cases}:
                yield partial(swiglu, x, use_pdl)

    def matmuls(self, weight: Weight) -> dict[str, Matmul]:
        natural, order = weight.sorted
        layer = make_layer(natural)

        def matmul(uses_pdl: Callable[[int], bool], x: Tensor) -> Any:
            config, use_pdl = layer.humming_config, uses_pdl(len(x))
            run = partial(layer, tuning_config=tuning(config, len(x), use_pdl))
            if not weight.format.inputs:
                return run(x if order is None else x.index_select(1, order))
            codes, scales = quantize(config, x, use_pdl)
            return run(codes, input_scale=scales), codes.view(torch.uint8), scales

        return {name: partial(matmul, uses_pdl) for name, uses_pdl in self._settings.items()}

    def swiglus(self, setting: str) -> dict[str, Kernel]:
        uses_pdl = self._settings[setting]
        return {"own swiglu": lambda x: swiglu(x, uses_pdl(len(x))), **self._shared_swiglus}
