"""Says how to quantize a tensor."""

from typing import NamedTuple, Self

import torch

from .builder import Type
from .floats import MXFP4_GROUP, NVFP4_GROUP
from .validation import block_shape, check_bits
from .weight import Format, Layout, Packing, ceil_div

_ALONG_ROWS = Packing(1)


class Scheme(NamedTuple):
    """A format for [rows, K] tensors, and the rounding that `quant_ext.quantize` takes to it."""

    format: Format
    """A size of -1 in its block is the whole axis."""
    word: torch.dtype
    scale: torch.dtype
    float_zeros: bool = False
    has_global_scale: bool = False
    ties_toward_zero: bool = False
    round_scales_up: bool = False
    """A scale that is a power of two is the least under which no code saturates."""
    min_scale: float = 0.0

    @classmethod
    def nvfp4(cls, *, divide: bool = False, ties_toward_zero: bool = False) -> Self:
        """The global scale multiplies, as Model Optimizer's, or with `divide` is its reciprocal."""
        fmt = Format(4, _ALONG_ROWS, (1, NVFP4_GROUP), floating=True, divides=divide)
        return cls(
            fmt,
            torch.int8,
            torch.float8_e4m3fn,
            has_global_scale=True,
            ties_toward_zero=ties_toward_zero,
        )

    @classmethod
    def mxfp4(cls, *, round_scales_up: bool = False) -> Self:
        """Scales follow the OCP specification, under which a block's largest may saturate."""
        fmt = Format(4, _ALONG_ROWS, (1, MXFP4_GROUP), floating=True)
        return cls(fmt, torch.int8, torch.float8_e8m0fnu, round_scales_up=round_scales_up)

    @classmethod
    def fp8(
        cls, block: tuple[int, int] = (1, -1), scale_dtype: torch.dtype = torch.float32
    ) -> Self:
        """E4M3 codes with a scale for each `block`: (1, -1) is a row, and (-1, -1) the tensor."""
        fmt = Format(8, _ALONG_ROWS, (block[0], block[1]), floating=True)
        return cls(fmt, torch.float8_e4m3fn, scale_dtype)

    @classmethod
    def int8(cls, block: tuple[int, int] = (1, -1), zero_point: int = 0) -> Self:
        """Bytes that stand for -128 to 127 less `zero_point`, in blocks as for `fp8`.

        A zero point other than 0 suits only a scale that is given, not one that is computed.
        """
        if not -128 <= zero_point < 128:
            raise ValueError(f"zero_point: expected -128 to 127, got {zero_point}")
        fmt = Format(8, _ALONG_ROWS, (block[0], block[1]), zero_offset=128 + zero_point)
        return cls(fmt, torch.int8, torch.float32)

    @classmethod
    def integer(
        cls,
        bits: int,
        group_size: int = 128,
        *,
        symmetric: bool = False,
        float_zeros: bool = False,
        scale_dtype: torch.dtype = torch.float16,
    ) -> Self:
        """Unsigned codes in int32 words. Zero points are packed likewise, or are floats."""
        check_bits(bits)
        if symmetric and float_zeros:
            raise ValueError("expected no float_zeros in a symmetric scheme")
        zero_packing = None if symmetric or float_zeros else _ALONG_ROWS
        zero_offset = 2 ** (bits - 1) if symmetric else 0
        fmt = Format(bits, _ALONG_ROWS, (1, group_size), zero_packing, zero_offset)
        return cls(fmt, torch.int32, scale_dtype, float_zeros)

    def layout(self, rows: int | None, width: int) -> Layout:
        """What a tensor becomes. `rows` may be left open if each has its own scales."""
        block = block_shape(self.format.block, (rows or 1, width))
        fmt = self.format._replace(block=block)
        grid = rows and ceil_div(rows, block[0]), ceil_div(width, block[1])
        operands = {
            "codes": fmt.packing.words((rows, width), fmt.bits, self.word),
            "scales": Type(grid, self.scale),
        }
        if fmt.zero_packing:
            operands["zeros"] = fmt.zero_packing.words(grid, fmt.bits, self.word)
        if self.float_zeros:
            operands["zeros"] = operands["scales"]
        if self.has_global_scale:
            operands["global_scale"] = Type((), torch.float32)
        return Layout(fmt, (rows, width), tuple(operands.items()))
