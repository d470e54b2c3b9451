"""Compiles quantized layers for the GPU and runs them on torch tensors."""

from .awq import awq_weight
from .checkpoint import load_linears
from .compiler import CompiledFunction, CompileError, compile
from .gptq import gptq_weight
from .linear import Linear
from .validation import CheckpointError
from .weight import QuantizedWeight

__all__ = [
    "CheckpointError",
    "CompileError",
    "CompiledFunction",
    "Linear",
    "QuantizedWeight",
    "awq_weight",
    "compile",
    "gptq_weight",
    "load_linears",
]
