"""Quantizes a layer's input, for checkpoints and users that ask for it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from . import ir
from .builder import Function, Value
from .floats import check_global_scale
from .scheme import Scheme
from .validation import FLOATS, LayerTensors, TensorError, check_tensor, check_values

WHOLE_INPUT = (-1, -1)


@dataclass(frozen=True, eq=False)
class Activations:
    """Inputs are rounded to `scheme`, whose blocks are rows, parts of rows or the whole input.

    `scale` is a number found by calibration: NVFP4's global scale, or the only scale of a scheme
    of 8 bits whose block is the whole input. Without it, each call computes that from its input.
    """

    scheme: Scheme
    scale: torch.Tensor | None = None

    def __post_init__(self) -> None:
        fmt, scale = self.scheme.format, self.scale
        if fmt.block[0] != 1 and not self._has_one_scale:
            raise ValueError(
                "activations: expected blocks within a row, or one scale for all of an input of "
                f"8 bits, got blocks of {list(fmt.block)} codes of {fmt.code}"
            )
        is_centred = fmt.zero_offset in (0, 2 ** (fmt.bits - 1))
        if scale is None and not is_centred:
            raise ValueError("activations: expected a scale to go with the zero point, got none")
        if scale is None:
            return
        if self.scheme.has_global_scale:
            check_global_scale("input_scale", scale, divide=fmt.divides)
        elif self._has_one_scale:
            check_tensor("input_scale", scale, FLOATS, [1] * scale.dim())
            check_values(
                "input_scale", scale, ~(scale.isfinite() & (scale > 0)), "a positive scale"
            )
        else:
            raise TensorError("input_scale: expected only in NVFP4 or as the input's one scale")

    def emit(self, f: Function, x: Value) -> Value:
        """The rounded input. Layers that round one input in one way share the work."""
        key = x, self.scheme, None if self.scale is None else self.scale.item()
        if key not in f.shared:
            f.shared[key] = self._emit(f, x)
        return f.shared[key]

    @property
    def scale_name(self) -> str:
        """What checkpoints call `scale`."""
        return "input_global_scale" if self.scheme.format.divides else "input_scale"

    @property
    def _has_one_scale(self) -> bool:
        fmt = self.scheme.format
        has_zeros = fmt.zero_packing or self.scheme.float_zeros
        return fmt.block == WHOLE_INPUT and fmt.bits == 8 and not has_zeros

    def _emit(self, f: Function, x: Value) -> Value:
        scheme, scale = self.scheme, None
        if self.scale is not None:
            scale = f.hold("input_scale", self.scale.float().reshape(()))
        if self._has_one_scale:
            # Each row gets a copy of the scale, so the matmul is that of a scale for each row.
            word = torch.float8_e4m3fn if scheme.format.floating else torch.int8
            scheme = Scheme(scheme.format._replace(block=(1, -1)), word, torch.float32)
            operands = ir.quantize_with(f, x, scheme, scale or ir.whole_scale(f, x, scheme))
        else:
            operands = ir.quantize(f, x, scheme, scale)
        return ir.dequantize(f, scheme.layout(x.rows, x.width), operands, x.dtype)


ActivationReader = Callable[[str, LayerTensors], Activations | None]
"""Finds how a module quantizes its input, given its name and tensors."""
