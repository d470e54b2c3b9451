"""quant-opt's `Linear`, built from each format's checkpoint tensors."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import torch

import quant_opt
from implementation import ONLY_SETTING, Implementation, Matmul, Settings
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


class Ours(Implementation):
    def __init__(self, target: str | None) -> None:
        self._target = target
        self._on_host: WeakKeyDictionary[Weight, quant_opt.QuantizedWeight] = WeakKeyDictionary()

    def precompile(self, weight: Weight) -> None:
        # A layer compiles at its first call, outside the interpreter's lock.
        x = weight.codes.new_zeros(1, weight.k, dtype=weight.format.activations)
        self._layer(weight)(x)

    def load(self, weights: Sequence[Weight]) -> Settings:
        return {ONLY_SETTING: [self._layer(weight) for weight in weights]}

    def _layer(self, weight: Weight) -> Matmul:
        # Layers keep their tensors on the host, where the copies of a weight can share them.
        if weight not in self._on_host:
            self._on_host[weight] = quantized(weight).to("cpu")
        layer = quant_opt.Linear(self._on_host[weight], target=self._target)
        return layer.to(weight.codes.device)
