"""Compiles quantized layers for the GPU and runs them on torch tensors."""

from typing import TYPE_CHECKING, Any

from . import ops
from .activations import Activations
from .awq import awq_weight
from .checkpoint import load_linears
from .compiler import CompiledFunction, CompileError, compile
from .floats import fp8_weight, mxfp4_weight, nvfp4_weight
from .fused import GatedMLP, Projections, ResidualLinear, RMSNorm
from .gptq import gptq_weight
from .linear import Linear, Lora
from .parallel import ColumnParallel, RowParallel
from .ptxas import use_packaged_ptxas
from .rotations import GivensRotation, HadamardRotation
from .scheme import Scheme
from .signed import int8_weight, packed_weight
from .tracing import Trace
from .tuning import clear_tuning, tune
from .validation import CheckpointError
from .weight import QuantizedWeight

if TYPE_CHECKING:
    from .pretrained import from_pretrained

__all__ = [
    "Activations",
    "CheckpointError",
    "ColumnParallel",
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
    "RowParallel",
    "Scheme",
    "Trace",
    "awq_weight",
    "clear_tuning",
    "compile",
    "fp8_weight",
    "from_pretrained",
    "gptq_weight",
    "int8_weight",
    "load_linears",
    "mxfp4_weight",
    "nvfp4_weight",
    "ops",
    "packed_weight",
    "tune",
]

use_packaged_ptxas()

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """transformers takes seconds to import, so only those who load a model pay for it."""
        if name != "from_pretrained":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .pretrained import from_pretrained

        return from_pretrained
