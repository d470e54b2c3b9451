"""Compiles IR into functions on torch tensors."""

import functools
import re
import threading
from collections.abc import Callable
from typing import Any

import torch

from ._native import CompileError, DeviceFunction, Program

__all__ = ["CompileError", "CompiledFunction", "cause", "compile"]


class CompiledFunction:
    """A verified function, whose code for a device is generated at its first use there.

    Arguments are tensors on one device, the CPU or a CUDA GPU. They are never modified, and
    gradients do not flow through a call. A wrong device, type or shape raises `ValueError`,
    which names the argument by its position in the IR. An `i8` argument takes int8 or uint8.
    """

    weight_arguments: tuple[int, ...]
    """The positions of the arguments that feed nothing but a matmul's weight or a rotation."""

    source: tuple[str, str | None, str | None]
    """The arguments of `compile` that made it."""

    def __init__(self, ir: str, function: str | None = None, target: str | None = None) -> None:
        self.source = (ir, function, target)
        self._target = target
        self._program = Program(ir, function)
        self._loaded: dict[torch.device, DeviceFunction] = {}
        self._lock = threading.Lock()
        self.weight_arguments = tuple(self._program.weight_arguments)

    def __call__(
        self, *tensors: torch.Tensor, out: torch.Tensor | tuple[torch.Tensor, ...] | None = None
    ) -> Any:
        """Takes all arguments and returns a tensor or a tuple. A GPU repacks on each call.

        Results go to `out` if it is given. That costs a copy only where a tensor of it is
        strided or misaligned, or overlaps another tensor of the call.
        """
        return self._load_for(tensors)(*tensors, out=out)

    def bind(self, *weights: torch.Tensor) -> Callable[..., Any]:
        """Prepares the weight arguments once, and returns a function of the other arguments.

        On a GPU, a call of that function uses the current stream, never synchronizes and can be
        captured in a CUDA graph. Weights that need no repack are not copied, so bind again
        after changing any.
        """
        if not weights and not self.weight_arguments:
            return self
        if len(weights) != len(self.weight_arguments):
            raise TypeError(f"expected {len(self.weight_arguments)} weights, got {len(weights)}")
        return self._load_for(weights).bind(*weights)

    def load(self, device: torch.device) -> DeviceFunction:
        """This function for the device of some tensor, which is cheaper to call."""
        if device not in self._loaded:
            if device.type not in ("cpu", "cuda"):
                raise ValueError(f"expected tensors on cpu or cuda, got {device}")
            with self._lock:
                if device not in self._loaded:
                    self._loaded[device] = DeviceFunction(self._program, device, self._target)
        return self._loaded[device]

    def __reduce__(self) -> tuple[Any, ...]:
        return compile, self.source

    def _load_for(self, tensors: tuple[torch.Tensor, ...]) -> DeviceFunction:
        devices = (tensor.device for tensor in tensors if isinstance(tensor, torch.Tensor))
        return self.load(next(devices, torch.device("cpu")))


# Nothing is ever evicted: a captured CUDA graph may still hold the kernels.
_compile = functools.cache(CompiledFunction)


def compile(ir: str, function: str | None = None, target: str | None = None) -> CompiledFunction:
    """Parses and verifies `ir`, or raises `CompileError` with the diagnostics.

    `function` may be left out if there is only one public function. The same text gives the
    same object, and GPU code is also cached on disk, under `QUANT_OPT_CACHE_DIR` if that is set.

    `target` names an older chip, such as "sm_80", whose code is to run on the GPU in place of
    its own. The CPU ignores it.
    """
    return _compile(ir, function, target)


def cause(error: CompileError) -> str:
    """The first diagnostic without its place and its op, for a caller who wrote no IR."""
    match = re.search(r"error: (?:'[\w.]+' op |custom op '[\w.]+' )?(.*)", str(error))
    return match[1] if match else str(error)
