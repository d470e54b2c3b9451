"""The weight formats that are timed. A new one is an entry in `FORMATS`."""

from dataclasses import dataclass
from typing import Literal

import torch

WHOLE = -1  # A block size that spans its axis.


@dataclass(frozen=True)
class Inputs:
    """Activations of 8 bits, with a float32 scale for each `group_size` inputs of a row."""

    dtype: torch.dtype
    group_size: int = WHOLE


@dataclass(frozen=True)
class Format:
    """A weight is `(code - zero) * scale * global_scale`, with one scale for each block.

    A block is `group_size` inputs by `columns` outputs. With `act_order`, each group's inputs
    are scattered along K.
    """

    code: Literal["uint", "e2m1", "e4m3"]
    bits: int
    group_size: int
    columns: int = 1
    # "middle" is 2 ** (bits - 1) throughout, and is not stored.
    zeros: Literal["packed", "float", "middle"] | None = None
    # None stands for the activations' type.
    scale_type: torch.dtype | None = None
    has_global_scale: bool = False
    act_order: bool = False
    activations: torch.dtype = torch.float16
    inputs: Inputs | None = None


FP8, INT8 = torch.float8_e4m3fn, torch.int8

FORMATS = {
    "int2-g64": Format("uint", 2, 64, zeros="packed"),
    "int3": Format("uint", 3, 128, zeros="packed"),
    "int4": Format("uint", 4, 128, zeros="packed"),
    "int4-act-order": Format("uint", 4, 128, zeros="packed", act_order=True),
    "int4-bf16": Format("uint", 4, 128, zeros="packed", activations=torch.bfloat16),
    "int4-g32": Format("uint", 4, 32, zeros="packed"),
    "int4-g64-float-zeros": Format("uint", 4, 64, zeros="float"),
    "int4-symmetric": Format("uint", 4, 128, zeros="middle"),
    "int8-symmetric": Format("uint", 8, 128, zeros="middle"),
    "nvfp4": Format("e2m1", 4, 16, scale_type=torch.float8_e4m3fn, has_global_scale=True),
    "mxfp4": Format("e2m1", 4, 32, scale_type=torch.float8_e8m0fnu),
    "fp8-block": Format("e4m3", 8, 128, columns=128, scale_type=torch.float32),
    "fp8-channel": Format("e4m3", 8, WHOLE, scale_type=torch.float32),
    "fp8-tensor": Format("e4m3", 8, WHOLE, columns=WHOLE, scale_type=torch.float32),
    "w4a8-fp8": Format("uint", 4, 128, zeros="middle", inputs=Inputs(FP8)),
    "w4a8-fp8-group": Format("uint", 4, 128, zeros="middle", inputs=Inputs(FP8, 128)),
    "w4a8-int8": Format("uint", 4, 128, zeros="middle", inputs=Inputs(INT8)),
    "w4a8-int8-group": Format("uint", 4, 128, zeros="middle", inputs=Inputs(INT8, 128)),
    "w8a8-fp8": Format("e4m3", 8, WHOLE, scale_type=torch.float32, inputs=Inputs(FP8)),
    "w8a8-fp8-group": Format(
        "e4m3", 8, 128, columns=128, scale_type=torch.float32, inputs=Inputs(FP8, 128)
    ),
    "w8a8-int8": Format("uint", 8, WHOLE, zeros="middle", inputs=Inputs(INT8)),
}
