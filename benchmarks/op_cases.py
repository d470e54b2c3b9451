"""The ops that are timed alone. A new one is an entry in `CASES`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import gelu, silu

import op_checks
import quant_opt
from blocks import EPSILON, random_norm, random_rotation
from formats import FORMATS
from op_checks import Pair
from ours import givens, quantized
from peer import gptqmodel_rotation
from quant_opt import Scheme, ops
from reference import reference_function
from weights import pack, random_weight

WIDTH = 4096
SWIGLU_LIMIT = 2.0
GPTQ_DEQUANT = "gptqmodel.nn_modules.triton_utils.dequant"

Op = Callable[..., Tensor | Sequence[Tensor]]


@dataclass(frozen=True)
class Case:
    """Both ops take copies of `inputs`, which they may overwrite. `check` takes their results."""

    inputs: Sequence[Tensor]
    ours: Op
    check: Callable[..., list[Pair]]
    reference: Op | None = None
    # What must be read besides the inputs, once each.
    extra_bytes: int = 0
    # The reference times itself at its first call, for which it needs the GPU to itself.
    reference_tunes: bool = False


def reference_op(module: str, name: str) -> Op:
    """Imports its file only if it is called."""
    return lambda *inputs: reference_function(module, name)(*inputs)


def equals(expected: Callable[[], Tensor]) -> Callable[[Tensor], list[Pair]]:
    return lambda result: [(result, expected())]


def gaussian(rows: int, device: torch.device, width: int = WIDTH) -> Tensor:
    return torch.randn(rows, width, dtype=torch.float16, device=device)


def dequantize_case(
    weight: quant_opt.QuantizedWeight, dense: Callable[[], Tensor], reference: Op | None
) -> Case:
    def ours(*tensors: Tensor) -> Tensor:
        operands: dict[str, Any] = dict(zip(weight.operands, tensors, strict=True))
        return ops.dequantize(replace(weight, **operands), torch.float16)

    return Case(list(weight.operands.values()), ours, equals(dense), reference)


def dequantize_gptq(name: str, rows: int, device: torch.device) -> Case:
    format = FORMATS[name]
    weight = random_weight(format, rows, WIDTH, device)
    natural = torch.arange(rows, dtype=torch.int32, device=device) // format.group_size
    tables = weight.stored_zeros(), natural if weight.groups is None else weight.groups

    def reference(codes: Tensor, scales: Tensor, *_: Tensor) -> Tensor | Sequence[Tensor]:
        sizes = format.bits, 32, 2**format.bits - 1
        return reference_op(GPTQ_DEQUANT, "dequant")(torch.float16, codes, scales, *tables, *sizes)

    return dequantize_case(quantized(weight), lambda: weight.dense, reference)


def dequantize_awq(rows: int, device: torch.device) -> Case:
    weight = random_weight(FORMATS["int4"], rows, WIDTH, device)
    stored = quant_opt.awq_weight(*weight.awq(), group_size=weight.format.group_size)
    reference = reference_op("awq_gemm", "paroquant_dequantize_triton")
    return dequantize_case(stored, lambda: weight.dense, reference)


def dequantize_floats(name: str, rows: int, device: torch.device) -> Case:
    weight = random_weight(FORMATS[name], WIDTH, rows, device)

    def nvfp4(*tensors: Tensor) -> Tensor | Sequence[Tensor]:
        return reference_op("nvfp4", "dequantize_nvfp4")(*tensors, torch.float16)

    reference = nvfp4 if name == "nvfp4" else None
    return dequantize_case(quantized(weight), lambda: weight.dense.T, reference)


def random_codes(rows: int, width: int, levels: int, device: torch.device) -> Tensor:
    return torch.randint(levels, (rows, width), dtype=torch.uint8, device=device)


def pack_case(rows: int, device: torch.device) -> Case:
    codes = random_codes(rows, WIDTH, 16, device)
    return Case([codes], partial(ops.pack, bits=4), equals(lambda: pack(codes, 4, 1)))


def unpack_case(rows: int, device: torch.device) -> Case:
    codes = random_codes(rows, WIDTH, 16, device)
    return Case([pack(codes, 4, 1)], partial(ops.unpack, bits=4), equals(lambda: codes))


def quantizer(scheme: Scheme) -> Op:
    return lambda x: list(ops.quantize(x, scheme).operands.values())


def quantize(
    scheme: Scheme, check: Callable[..., list[Pair]], rows: int, device: torch.device
) -> Case:
    x = gaussian(rows, device)
    return Case([x], quantizer(scheme), partial(check, x))


def quantize_nvfp4(rows: int, device: torch.device) -> Case:
    """Finding the global scale takes a pass of its own over the input."""
    case = quantize(Scheme.nvfp4(), op_checks.check_nvfp4, rows, device)
    reference = reference_op("nvfp4", "quantize_act_nvfp4")
    return replace(case, reference=reference, extra_bytes=case.inputs[0].nbytes)


def quantize_nvfp4_calibrated(rows: int, device: torch.device) -> Case:
    x, scheme = gaussian(rows, device), Scheme.nvfp4()
    scale = op_checks.nvfp4_global_scale(x)

    def ours(x: Tensor, scale: Tensor) -> list[Tensor]:
        result = ops.quantize(x, scheme, scale)
        return [result.codes, result.scales]

    return Case([x, scale], ours, partial(op_checks.check_nvfp4, x, global_scale=scale))


def swizzle(rows: int, device: torch.device) -> Case:
    scales = random_codes(rows, WIDTH, 127, device).view(torch.float8_e4m3fn)

    def reference(scales: Tensor) -> Tensor | Sequence[Tensor]:
        return reference_op("nvfp4", "linear_to_triton_scale")(scales, rows, 16 * WIDTH)

    def check(tiles: Tensor) -> list[Pair]:
        return [(tiles.view(torch.uint8).flatten(), op_checks.swizzled(scales))]

    return Case([scales], ops.swizzle_scales, check, None if rows % 128 else reference)


def rotate_givens(rows: int, device: torch.device) -> Case:
    x, rotation = gaussian(rows, device), random_rotation(WIDTH, torch.float16, device)
    kernel = cache(partial(gptqmodel_rotation, rotation))
    return Case(
        [x],
        partial(ops.rotate_givens, rotation=givens(rotation)),
        equals(lambda: rotation.exact(x)),
        lambda x: kernel()(x),
        reference_tunes=True,
    )


def rotate_hadamard(block: int, order: int, rows: int, device: torch.device) -> Case:
    x = gaussian(rows, device, max(block, WIDTH))

    def expected() -> Tensor:
        # Any Hadamard matrix of this order will do here. The tests hold the op to GPTQModel's.
        stride = block // order
        impulses = x.new_zeros(order, x.shape[1])
        impulses[:, :block:stride] = torch.eye(order, device=device)
        signs = ops.rotate_hadamard(impulses, block)[:, :block:stride].T.float().sign()
        return op_checks.exact_hadamard(x, block, signs if order > 1 else signs.abs())

    return Case([x], partial(ops.rotate_hadamard, block=block), equals(expected))


def rms_norm(rows: int, device: torch.device) -> Case:
    x, norm = gaussian(rows, device), random_norm(WIDTH, torch.float16, device)
    op = partial(ops.rms_norm, epsilon=EPSILON)
    return Case([x, norm.weight], op, equals(lambda: norm.exact(x)))


def gated(
    op: Op,
    activation: Callable[[Tensor], Tensor],
    rows: int,
    device: torch.device,
    reference: Op | None = None,
) -> Case:
    x = gaussian(rows, device, 2 * WIDTH)
    return Case([x], op, equals(lambda: activation(x[:, :WIDTH].float()) * x[:, WIDTH:]), reference)


def sigmoid_mul(rows: int, device: torch.device) -> Case:
    x, gate = gaussian(rows, device), gaussian(rows, device)
    check = equals(lambda: x * gate.float().sigmoid())
    return Case([x, gate], ops.sigmoid_mul, check, reference_op("activations", "sigmoid_mul"))


def gate_and_add(rows: int, device: torch.device) -> Case:
    hidden, shared, final = (gaussian(rows, device) for _ in range(3))
    weight = gaussian(1, device)[0] / WIDTH**0.5
    return Case(
        [hidden, weight, shared, final],
        ops.fused_gate_sigmoid_mul_add,
        equals(lambda: final + (hidden.float() @ weight.float()).sigmoid()[:, None] * shared),
        reference_op("activations", "fused_gate_sigmoid_mul_add"),
    )


def swiglu_fp8(rows: int, device: torch.device) -> Case:
    x = gaussian(rows, device, 2 * WIDTH).bfloat16()
    return Case(
        [x],
        partial(ops.fused_swiglu_fp8_ue8m0, swiglu_limit=SWIGLU_LIMIT),
        partial(op_checks.check_swiglu_fp8, x, SWIGLU_LIMIT),
        lambda x: reference_op("activations", "fused_swiglu_fp8_ue8m0")(x, SWIGLU_LIMIT),
    )


# Each op's case for some rows, and the number that those must be a multiple of.
CASES: dict[str, tuple[Callable[[int, torch.device], Case], int]] = {
    "dequantize-awq": (dequantize_awq, 128),
    **{
        f"dequantize-{name}": (partial(dequantize_gptq, name), 128)
        for name in ("int3", "int4", "int4-act-order", "int8-symmetric")
    },
    "dequantize-nvfp4": (partial(dequantize_floats, "nvfp4"), 1),
    "dequantize-mxfp4": (partial(dequantize_floats, "mxfp4"), 1),
    "dequantize-fp8-block": (partial(dequantize_floats, "fp8-block"), 128),
    "pack": (pack_case, 1),
    "unpack": (unpack_case, 1),
    "quantize-nvfp4": (quantize_nvfp4, 1),
    "quantize-nvfp4-calibrated": (quantize_nvfp4_calibrated, 1),
    "quantize-mxfp4": (partial(quantize, Scheme.mxfp4(), op_checks.check_mxfp4), 1),
    "quantize-fp8-row": (partial(quantize, Scheme.fp8(), op_checks.check_fp8), 1),
    "quantize-fp8-g128": (partial(quantize, Scheme.fp8((1, 128)), op_checks.check_fp8), 1),
    "quantize-int4": (partial(quantize, Scheme.integer(4), op_checks.check_int4), 1),
    "swizzle": (swizzle, 1),
    "givens": (rotate_givens, 1),
    "hadamard-128": (partial(rotate_hadamard, 128, 1), 1),
    "hadamard-4096": (partial(rotate_hadamard, 4096, 1), 1),
    "hadamard-14336": (partial(rotate_hadamard, 14336, 28), 1),
    "rms-norm": (rms_norm, 1),
    "silu-and-mul": (
        partial(
            gated, ops.silu_and_mul, silu, reference=reference_op("activations", "silu_and_mul")
        ),
        1,
    ),
    "gelu-and-mul": (partial(gated, ops.gelu_and_mul, gelu), 1),
    "gelu-tanh-and-mul": (
        partial(gated, ops.gelu_tanh_and_mul, partial(gelu, approximate="tanh")),
        1,
    ),
    "sigmoid-mul": (sigmoid_mul, 1),
    "gate-sigmoid-mul-add": (gate_and_add, 1),
    "swiglu-fp8": (swiglu_fp8, 1),
}
