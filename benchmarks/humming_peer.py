"""Humming, vLLM's kernel library.

It compiles a kernel for each format, shape, row count and setting, some seconds each. Other
processes fill its disk cache, so that the GPU can meanwhile time the formats that are ready.
"""

import importlib
import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any

import torch
from torch import Tensor

from formats import WHOLE
from implementation import Implementation, Matmul, Settings
from weights import Weight, transposed

# Each setting says, by row count, whether to use programmatic dependent launch.
EVERY_SETTING: dict[str, Callable[[int], bool]] = {
    "no pdl": lambda rows: False,
    "pdl": lambda rows: True,
}
# On `stack`, this is within 1% of the better of those two from 1 to 4096 rows.
LIKELY_SETTING: dict[str, Callable[[int], bool]] = {"pdl to 256": lambda rows: rows <= 256}

SCALE_TYPES = {torch.float8_e4m3fn: "float8e4m3", torch.float8_e8m0fnu: "float8e8m0"}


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


def make_layer(weight: Weight) -> Any:
    from humming.layer import HummingLayer

    schema, tensors = schema_and_tensors(weight)
    with weight.codes.device:
        layer = HummingLayer(
            shape_n=weight.n,
            shape_k=weight.k,
            weight_config=schema,
            pad_n_to_multiple=128,
            pad_k_to_multiple=128,
            torch_dtype=weight.format.activations,
        )
    layer.load_from_tensors(tensors)
    layer.transform()
    return layer


def compile_kernels(config: str, ranges: list[Any]) -> None:
    """Fills the cache, with a compiler process for each range of rows."""
    from humming.kernel.humming import HummingKernel

    HummingKernel.prepare_kernels(config, tuning_config=ranges)


class Humming(Implementation):
    """It has no act-order, so there it is given sorted weights and a gather of its inputs."""

    def __init__(self, row_counts: Sequence[int], quick: bool) -> None:
        importlib.import_module("humming.layer")
        self._row_counts = row_counts
        self._settings = LIKELY_SETTING if quick else EVERY_SETTING
        kernels_per_task = len(row_counts) * len(self._settings)
        self._pool = ProcessPoolExecutor(
            max_workers=(os.cpu_count() or 1) // kernels_per_task + 2,
            mp_context=multiprocessing.get_context("spawn"),
            # The thread that feeds the GPU must never wait for a core.
            initializer=os.nice,
            initargs=(19,),
        )
        self._tasks: dict[str, Future[None]] = {}

    def precompile(self, weight: Weight) -> None:
        config = make_layer(weight.sorted[0]).humming_config
        ranges = [
            [rows - 1, rows, tuning]
            for setting in self._settings
            for rows, tuning in self._tunings(config, setting).items()
        ]
        if config.to_str() not in self._tasks:
            task = self._pool.submit(compile_kernels, config.to_str(), ranges)
            self._tasks[config.to_str()] = task

    def load(self, weights: Sequence[Weight]) -> Settings:
        layers = [(make_layer(weight.sorted[0]), weight.sorted[1]) for weight in weights]
        for layer, _ in layers:
            self._tasks[layer.humming_config.to_str()].result()
        return {
            setting: [self._matmul(layer, order, setting) for layer, order in layers]
            for setting in self._settings
        }

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _tunings(self, config: Any, setting: str) -> dict[int, dict[str, Any]]:
        """Left to itself, a layer compiles a kernel for every range of rows, timed or not."""
        from humming.tune import get_heuristics_config

        return {
            rows: {**get_heuristics_config(config, rows), "use_pdl": self._settings[setting](rows)}
            for rows in self._row_counts
        }

    def _matmul(self, layer: Any, order: Tensor | None, setting: str) -> Matmul:
        tunings = self._tunings(layer.humming_config, setting)
        return lambda x: layer(
            x if order is None else x.index_select(1, order), tuning_config=tunings[len(x)]
        )
