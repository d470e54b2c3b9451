"""The matmul whose operands are both in FP4."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import oracle
import oracle_ops
import quant_opt
from formats import run_each
from quant_opt import Activations, Linear, Scheme, ops

NAMES = {torch.float16: "f16", torch.bfloat16: "bf16"}
# A random operand, the block size, the scales' type and the global scale's role.
KINDS = {
    "nvfp4": (oracle.random_nvfp4, 16, "f8E4M3FN", "multiply"),
    "nvfp4-divided": (oracle.random_nvfp4, 16, "f8E4M3FN", "divide"),
    "mxfp4": (oracle.random_mxfp4, 32, "f8E8M0FNU", None),
}
# M, N, and K in blocks.
SHAPES = [(1, 8, 1), (7, 67, 37), (16, 200, 8), (33, 25, 5), (130, 264, 64)]


def matmul_ir(kind, m, n, k, dtype, scale_storage=None):
    _, block, scale, role = KINDS[kind]
    arguments, body = [], []
    for name, rows in [("a", m), ("b", n)]:
        codes = f"tensor<{rows}x{k // 2}xi8>"
        scales = f"tensor<{rows}x{k // block}x{scale_storage or scale}>"
        arguments += [f"%{name}_codes: {codes}", f"%{name}_scales: {scales}"]
        arguments += [f"%{name}_global: tensor<f32>"] if role else []
        body.append(f"""
          %{name} = quant_ext.dequantize %{name}_codes, %{name}_scales
              {f"global(%{name}_global : tensor<f32>)" if role else ""} format(#fp4)
              : {codes}, {scales} -> tensor<{rows}x{k}x{NAMES[dtype]}>""")
    a, b, y = (f"tensor<{r}x{c}x{NAMES[dtype]}>" for r, c in [(m, k), (n, k), (m, n)])
    return f"""
        #fp4 = #quant_ext.format<code = f4E2M1FN, packing = <axis = 1>, block = [1, {block}],
                                 scale = {scale}{f", global = {role}" if role else ""}>
        func.func @matmul({", ".join(arguments)}) -> {y} {{{"".join(body)}
          %c0 = arith.constant 0 : index
          %rows = tensor.dim %a_codes, %c0 : tensor<{m}x{k // 2}xi8>
          %empty = tensor.empty({"%rows" if m == "?" else ""}) : {y}
          %y = quant_ext.matmul transposed ins(%a, %b : {a}, {b}) outs(%empty : {y}) -> {y}
          return %y : {y}
        }}"""


def operands(kind, layer, device, as_bytes=False):
    role = KINDS[kind][3]
    scales = torch.from_numpy(layer.scales)
    if not as_bytes:
        scales = scales.view(torch.float8_e4m3fn if role else torch.float8_e8m0fnu)
    tensors = [torch.from_numpy(oracle.pack(layer.codes, "uint8")), scales]
    if role:
        tensors.append(torch.tensor(layer.factor if role == "multiply" else 1 / layer.factor))
    return [tensor.to(device) for tensor in tensors]


def assert_matmul(y, a, b, dtype):
    assert y.dtype == dtype
    oracle.assert_close(y, a.weight.T @ b.weight)


@pytest.mark.parametrize("kind", KINDS)
def test_fixed_shapes(kind, backend):
    device, target = backend
    make, block, *_ = KINDS[kind]

    def check(seed):
        m, n, blocks = SHAPES[seed]
        k, dtype = blocks * block, list(NAMES)[(seed + bool(target)) % 2]
        a, b = make(k, m, seed=seed), make(k, n, seed=seed + 100)
        function = quant_opt.compile(matmul_ir(kind, m, n, k, dtype), target=target)
        y = function(*operands(kind, a, device), *operands(kind, b, device))
        assert_matmul(y, a, b, dtype)

    with ThreadPoolExecutor(len(SHAPES)) as pool:
        list(pool.map(check, range(len(SHAPES))))


@pytest.mark.parametrize(("kind", "dtype"), [("nvfp4", torch.float16), ("mxfp4", torch.bfloat16)])
def test_any_rows_with_a_bound_weight(kind, dtype, device):
    make, k, n = KINDS[kind][0], 352, 72
    function, b = quant_opt.compile(matmul_ir(kind, "?", n, k, dtype, "i8")), make(k, n, seed=9)
    bound = function.bind(*operands(kind, b, device, as_bytes=True))
    for m in [1, 7, 16, 33, 130, 515]:
        a = make(k, m, seed=m)
        assert_matmul(bound(*operands(kind, a, device, as_bytes=True)), a, b, dtype)


@pytest.mark.parametrize("m", [7, 130])
def test_sums_beyond_f16_are_scaled_before_they_narrow(m, backend):
    device, target = backend
    a, b = oracle.random_nvfp4(512, m, seed=1), oracle.random_nvfp4(512, 48, seed=2)
    assert np.median(np.abs(a.weight.T @ b.weight)) / (a.factor * b.factor) > 65504
    function = quant_opt.compile(matmul_ir("nvfp4", m, 48, 512, torch.float16), target=target)
    y = function(*operands("nvfp4", a, device), *operands("nvfp4", b, device))
    assert_matmul(y, a, b, torch.float16)


@pytest.mark.parametrize("m", ["?", 7])
def test_quantized_activations_are_not_weights(m):
    assert quant_opt.compile(matmul_ir("nvfp4", m, 8, 32, torch.float16)).weight_arguments == (
        3,
        4,
        5,
    )


def quantized_input(kind, x, global_scale=None):
    values = oracle.to_float64(x)
    if kind == "mxfp4":
        return oracle_ops.quantize_powers(values, 4, (1, 32))
    return oracle_ops.quantize_nvfp4(values, global_scale, divide=kind == "nvfp4-divided")


@pytest.mark.parametrize(("kind", "scheme"), [("nvfp4", Scheme.nvfp4()), ("mxfp4", Scheme.mxfp4())])
def test_the_op_takes_what_quantize_makes(kind, scheme, device):
    w = oracle.random_input((40, 96), torch.bfloat16, device, seed=1)
    for rows in 1, 33:
        x = oracle.random_input((rows, 96), torch.bfloat16, device)
        y = ops.block_scaled_matmul(ops.quantize(x, scheme), ops.quantize(w, scheme))
        assert_matmul(y, quantized_input(kind, x), quantized_input(kind, w), torch.bfloat16)


@pytest.mark.parametrize(
    ("kind", "writer", "input_scale", "dtype"),
    [
        ("nvfp4", oracle.modelopt, None, torch.float16),
        ("nvfp4-divided", oracle.nvfp4_pack_quantized, 1000.0, torch.bfloat16),
        ("mxfp4", oracle.mxfp4_pack_quantized, None, torch.float16),
    ],
)
def test_a_layer_quantizes_its_input(load, kind, writer, input_scale, dtype, backend):
    device, target = backend
    layer = KINDS[kind][0](352, 67, bias=True)
    loaded, scale = load(layer, writer), input_scale and torch.tensor([input_scale])
    scheme = Scheme.mxfp4() if kind == "mxfp4" else Scheme.nvfp4(divide=kind == "nvfp4-divided")
    linear = Linear(loaded.quantized, loaded.bias, activations=Activations(scheme, scale))
    inputs = [oracle.random_input((rows, 352), dtype, device) for rows in (3, 130)]
    for x, y in zip(inputs, run_each(linear, inputs, target), strict=True):
        rounded = quantized_input(kind, x, input_scale).weight.T
        oracle.assert_close(y, rounded @ layer.weight + layer.bias)


def test_other_operands_are_refused():
    x = torch.ones(8, 64)
    nvfp4, fp8 = (ops.quantize(x, scheme) for scheme in (Scheme.nvfp4(), Scheme.fp8()))
    for call, message in [
        (
            lambda: ops.block_scaled_matmul(nvfp4, fp8),
            "b: expected NVFP4 or MXFP4, got codes of f8",
        ),
        (
            lambda: ops.block_scaled_matmul(nvfp4, ops.quantize(x[:, :32], Scheme.nvfp4())),
            "expected .*64.*got .*32",
        ),
        (lambda: Activations(Scheme.mxfp4(), x[0, 0]), "input_scale: expected only in"),
        (lambda: Activations(Scheme.nvfp4(), x[0]), "input_scale: expected shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
