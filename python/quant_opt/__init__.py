"""Compiles quantized layers for the GPU and runs them on torch tensors."""

from . import ops
from .activations import Activations
from .awq import awq_weight
from .checkpoint import load_linears
from .compiler import CompiledFunction, CompileError, compile
from .floats import fp8_weight, mxfp4_weight, nvfp4_weight
from .fused import GatedMLP, Projections, ResidualLinear, RMSNorm
from .gptq import gptq_weight
from .linear import Linear, Lora
from .rotations import GivensRotation, HadamardRotation
from .scheme import Scheme
from .signed import int8_weight, packed_weight
from .tracing import Trace
from .validation import CheckpointError
from .weight import QuantizedWeight

__all__ = [
    "Activations",
    "CheckpointError",
    "CompileError",
    "CompiledFunction",
    "GatedMLP",
    "GivensRotation",
    "HadamardRotation",
    "Linear",
    "Lora",
    "Projections",
    "QuantizedWeight",
    "RMSNorm",
    "ResidualLinear",
    "Scheme",
    "Trace",
    "awq_weight",
    "compile",
    "fp8_weight",
    "gptq_weight",
    "int8_weight",
    "load_linears",
    "mxfp4_weight",
    "nvfp4_weight",
    "ops",
    "packed_weight",
]
