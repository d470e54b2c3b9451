"""The matmul whose operands are both in FP4."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import oracle
import quant_opt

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
