"""The Triton and PyTorch files in the folder that `--reference` names."""

import argparse
import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from blocks import Block, Mlp, weights_of
from formats import Format
from peer import Kernel, Peer
from peers import fits_awq
from weights import Weight, transposed

FILES = ("activations.py", "awq_gemm.py", "nvfp4.py")
# The decode plan reads all the weights again for every four rows.
DECODE_ROWS = 64


def add_reference_folder(text: str) -> Path:
    """Makes the files importable."""
    for file in FILES:
        if not Path(text, file).is_file():
            raise argparse.ArgumentTypeError(f"expected {file} in '{text}', found none")
    sys.path.append(text)
    return Path(text)


def reference_function(module: str, name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(importlib.import_module(module), name)
    return function


def awq_plans(weight: Weight) -> dict[str, Kernel]:
    awq_gemm = importlib.import_module("awq_gemm")
    tensors = weight.awq()
    return {
        "decode": lambda x: awq_gemm.paroquant_gemm_triton_decode(x, *tensors),
        "prefill": lambda x: awq_gemm.paroquant_gemm_triton_prefill(x, *tensors),
        "dense": lambda x: torch.matmul(x, awq_gemm.paroquant_dequantize_triton(*tensors)),
    }


def nvfp4_plans(weight: Weight) -> dict[str, Kernel]:
    dequantize = reference_function("nvfp4", "dequantize_nvfp4")
    tensors = weight.row_bytes(), transposed(weight.scales), weight.global_scale
    # Its own fallback makes these two calls, but in bf16 only.
    return {"fallback": lambda x: torch.matmul(x, dequantize(*tensors, x.dtype).T)}


class Reference(Peer):
    """The plans of `awq_gemm.py`, and the fallback of `nvfp4.py`."""

    def __init__(self, swiglu: Kernel | None, row_counts: Sequence[int] | None) -> None:
        super().__init__(swiglu)
        self._row_counts = row_counts

    def takes_format(self, format: Format) -> bool:
        return format.has_global_scale or (fits_awq(format) and not format.act_order)

    def takes_rows(self, setting: str, rows: int) -> bool:
        is_hopeless = setting.startswith("decode") and rows > DECODE_ROWS
        return not is_hopeless and rows in (self._row_counts or [rows])

    def compilations(
        self, blocks: Sequence[Block], row_counts: Sequence[int]
    ) -> Iterator[Callable[[], object]]:
        # Triton has a kernel for one row, for multiples of 16 and for the rest, whatever the shape.
        weight = weights_of(blocks)[0]

        def zeros(rows: int, width: int) -> Tensor:
            return weight.codes.new_zeros(rows, width, dtype=weight.format.activations)

        for plan in self.matmuls(weight).values():
            yield partial(list, map(plan, [zeros(rows, weight.k) for rows in (1, 2, 16)]))
        for width in (block.gate_up.n for block in blocks if isinstance(block, Mlp)):
            yield from (partial(each, zeros(1, width)) for each in self._shared_swiglus.values())

    def matmuls(self, weight: Weight) -> dict[str, Kernel]:
        return nvfp4_plans(weight) if weight.format.has_global_scale else awq_plans(weight)
