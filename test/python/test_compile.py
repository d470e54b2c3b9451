"""quant_opt.compile: arguments, results, binding, errors and the CPU back end's arithmetic."""

import copy
import os
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import quant_opt
from oracle import assert_product, pack, random_input, random_layer

NAMES = {torch.float16: "f16", torch.bfloat16: "bf16", torch.float32: "f32"}
K, N = 256, 48
LAYER = random_layer(K, N, group_size=128, bias=True)

LINEAR = """
#gptq = #quant_ext.format<code = ui4, packing = <axis = 0>, block = [128, 1], scale = f16,
                          zero_packing = <axis = 1>>
func.func @linear(%x: tensor<?x256xf16>, %codes: tensor<32x48xi32>, %scales: tensor<2x48xf16>,
                  %zeros: tensor<2x6xi32>, %bias: tensor<48xf16>) -> tensor<?x48xf16> {
  %w = quant_ext.dequantize %codes, %scales, %zeros format(#gptq)
      : tensor<32x48xi32>, tensor<2x48xf16>, tensor<2x6xi32> -> tensor<256x48xf16>
  %c0 = arith.constant 0 : index
  %rows = tensor.dim %x, %c0 : tensor<?x256xf16>
  %empty = tensor.empty(%rows) : tensor<?x48xf16>
  %y = quant_ext.matmul ins(%x, %w : tensor<?x256xf16>, tensor<256x48xf16>)
      bias(%bias : tensor<48xf16>) outs(%empty : tensor<?x48xf16>) -> tensor<?x48xf16>
  return %y : tensor<?x48xf16>
}
"""


def elementwise(body, source="f32", result="f32", name="f"):
    """A function of two tensors, whose elements `%a` and `%b` give `%r` in `body`."""
    x, y = f"tensor<?x8x{source}>", f"tensor<?x8x{result}>"
    return f"""
    func.func @{name}(%x: {x}, %y: {x}) -> {y} {{
      %c0 = arith.constant 0 : index
      %rows = tensor.dim %x, %c0 : {x}
      %empty = tensor.empty(%rows) : {y}
      %z = linalg.map ins(%x, %y : {x}, {x}) outs(%empty : {y})
        (%a: {source}, %b: {source}, %out: {result}) {{
          {body}
          linalg.yield %r : {result}
        }}
      return %z : {y}
    }}"""


ADD = elementwise("%r = arith.addf %a, %b : f32", name="add")
SUB = elementwise("%r = arith.subf %a, %b : f32", name="sub")


def tensors(device):
    """The weights and the bias of LAYER."""
    arrays = pack(LAYER.codes.T).T, LAYER.scales, pack(LAYER.zeros), LAYER.bias
    return [torch.tensor(np.ascontiguousarray(array), device=device) for array in arrays]


def activations(rows, device, seed=0):
    return random_input((rows, K), torch.float16, device, seed)


def check(y, x):
    assert_product(y, x, LAYER.weight, LAYER.bias)


@pytest.mark.parametrize("rows", [0, 1, 7, 33])
def test_bound_and_unbound_calls_agree(device, rows):
    function, x = quant_opt.compile(LINEAR), activations(rows, device)
    *weights, bias = tensors(device)
    y = function(x, *weights, bias)
    check(y, x)
    assert torch.equal(function.bind(*weights)(x, bias), y)


def test_weight_arguments_feed_only_a_dequantize():
    assert quant_opt.compile(LINEAR).weight_arguments == (1, 2, 3)
    assert quant_opt.compile(ADD).weight_arguments == ()


def test_an_argument_with_another_use_is_not_a_weight(device):
    ir = LINEAR.replace("-> tensor<?x48xf16> {", "-> (tensor<?x48xf16>, tensor<2x48xf16>) {")
    ir = ir.replace("%y : tensor<?x48xf16>", "%y, %scales : tensor<?x48xf16>, tensor<2x48xf16>")
    function, x = quant_opt.compile(ir), activations(3, device)
    codes, scales, zeros, bias = tensors(device)
    assert function.weight_arguments == (1, 3)
    y, returned = function.bind(codes, zeros)(x, scales, bias)
    check(y, x)
    assert torch.equal(returned, scales)
    assert returned.data_ptr() != scales.data_ptr()


def test_a_bound_function_outlives_its_weights(device):
    *weights, bias = tensors(device)
    bound, x = quant_opt.compile(LINEAR).bind(*weights), activations(2, device)
    for weight in weights:
        weight.data = torch.zeros_like(weight)
    check(bound(x, bias), x)


def test_strided_and_misaligned_tensors_are_copied(device):
    codes, scales, zeros, bias = tensors(device)
    bound = quant_opt.compile(LINEAR).bind(codes.T.contiguous().T, scales, zeros)
    flat = activations(6, device).flatten()
    for x in flat[1 : 5 * K + 1].view(5, K), flat.view(K, 6).T, flat[:K].expand(4, K):
        check(bound(x, bias), x)


def test_arguments_are_never_written(device):
    function = quant_opt.compile("""
    func.func @f(%x: tensor<?x8xf32>) -> tensor<?x8xf32> {
      %y = linalg.add ins(%x, %x : tensor<?x8xf32>, tensor<?x8xf32>)
          outs(%x : tensor<?x8xf32>) -> tensor<?x8xf32>
      return %y : tensor<?x8xf32>
    }""")
    x = torch.ones(3, 8, device=device)
    assert torch.equal(function(x), torch.full_like(x, 2))
    assert torch.equal(x, torch.ones_like(x))


def test_results_go_to_out(device):
    function, x = quant_opt.compile(LINEAR), activations(5, device)
    *weights, bias = tensors(device)
    out = x.new_empty(5, N)
    assert function(x, *weights, bias, out=out) is out
    check(out, x)
    original, bound = x.clone(), function.bind(*weights)
    for out in x.new_empty(N, 5).T, x.new_empty(5 * N + 1)[1:].view(5, N), x.view(-1, 16)[:15]:
        check(bound(x, bias, out=out.view(5, N)), original)


def test_out_is_a_tuple_for_several_results(device):
    function = quant_opt.compile("""
    func.func @f(%x: tensor<?xf32>, %y: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>) {
      return %y, %x : tensor<?xf32>, tensor<?xf32>
    }""")
    x, y = torch.zeros(4, device=device), torch.ones(4, device=device)
    function(x, y, out=(x, y))
    assert (x.sum(), y.sum()) == (4, 0)
    with pytest.raises(TypeError, match="expected 2 out tensors, got 1"):
        function(x, y, out=x)


def test_a_bad_out_is_named(device):
    add, x = quant_opt.compile(ADD), torch.ones(3, 8, device=device)
    for out, error, message in [
        (x[:1], ValueError, r"out 0: expected shape \[3, 8\], got \[1, 8\]"),
        (x.half(), ValueError, "out 0: expected a tensor of torch.float32, got torch.float16"),
        (x.to("meta"), ValueError, f"out 0: expected a tensor on {x.device}, got meta"),
        ([x], TypeError, "out 0: expected a torch.Tensor, got list"),
    ]:
        with pytest.raises(error, match=message):
            add(x, x, out=out)


def test_threads_share_a_function(device):
    function = quant_opt.compile(LINEAR + "// not compiled before")
    *weights, bias = tensors(device)

    def work(rows):
        x = activations(rows, device, seed=rows)
        check(function.bind(*weights)(x, bias), x)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 25, 3)))


def test_the_same_text_gives_the_same_function():
    function = quant_opt.compile(LINEAR)
    assert quant_opt.compile(LINEAR, None) is function
    assert copy.deepcopy(function) is function
    assert pickle.loads(pickle.dumps(function)) is function


def test_selects_a_function_by_name(device):
    x = torch.ones(2, 8, device=device)
    assert quant_opt.compile(ADD + SUB, "add")(x, x).sum() == 32
    assert quant_opt.compile(ADD + SUB, "sub").bind()(x, x).sum() == 0


@pytest.mark.parametrize(
    ("ir", "function", "message"),
    [
        ("\nfunc.fun @f()", None, r"<ir>:2:1: error: custom op 'func.fun' is unknown"),
        (LINEAR.replace("2x48xf16", "3x48xf16"), None, r"<ir>:6:8: error: .*expected .*got"),
        ("", None, "expected a public function, got none"),
        (ADD + SUB, None, r"expected the name of a function \(@add, @sub\), got none"),
        (ADD + SUB, "mul", r"\(@add, @sub\), got @mul"),
        (
            "func.func private @g()\nfunc.func @f() { call @g() : () -> ()\nreturn }",
            None,
            "<ir>:1:1: error: expected a body for @g",
        ),
    ],
    ids=["syntax", "verifier", "empty", "ambiguous", "unknown", "declaration"],
)
def test_bad_ir_raises_at_once(ir, function, message):
    with pytest.raises(quant_opt.CompileError, match=message):
        quant_opt.compile(ir, function)


def test_a_result_with_other_rows_is_refused(device):
    function = quant_opt.compile("""
    func.func @f(%x: tensor<?xf32>) -> tensor<?xf32> {
      %y = tensor.concat dim(0) %x, %x : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
      return %y : tensor<?xf32>
    }""")
    with pytest.raises(quant_opt.CompileError, match="expected each dimension of result 0"):
        function(torch.ones(4, device=device))


def test_an_op_that_the_cpu_lacks_is_named():
    body = "%id = gpu.thread_id x\n%r = arith.index_cast %id : index to i32"
    with pytest.raises(quant_opt.CompileError, match="op is not supported on the CPU"):
        quant_opt.compile(elementwise(body, result="i32"))(torch.ones(1, 8), torch.ones(1, 8))


def test_a_scalar_argument_is_refused():
    with pytest.raises(quant_opt.CompileError, match=r"expected ranked tensors .* got 'f32'"):
        quant_opt.compile("func.func @f(%x: f32) { return }")(torch.zeros(()))


def test_bad_arguments_are_named(device):
    add, x = quant_opt.compile(ADD), torch.ones(3, 8, device=device)
    for y, error, message in [
        (x[:, :4], ValueError, r"argument 1: expected tensor<\?x8xf32>, got tensor<3x4xf32>"),
        (x[0], ValueError, r"argument 1: expected tensor<\?x8xf32>, got tensor<8xf32>"),
        (x[:2], ValueError, "argument 1: expected 3 rows .*, got 2"),
        (x.bool(), ValueError, "argument 1: expected a tensor of torch.float32, got torch.bool"),
        (x.to("meta"), ValueError, f"argument 1: expected a tensor on {x.device}, got meta"),
        (None, TypeError, "argument 1: expected a torch.Tensor, got NoneType"),
    ]:
        with pytest.raises(error, match=message):
            add(x, y)
    with pytest.raises(TypeError, match="expected 2 arguments, got 1"):
        add(x)
    with pytest.raises(ValueError, match="expected tensors on cpu or cuda, got meta"):
        add(x.to("meta"), x)


def test_bad_weights_are_refused_when_bound(device):
    function = quant_opt.compile(LINEAR)
    codes, scales, zeros, _ = tensors(device)
    with pytest.raises(TypeError, match="expected 3 weights, got 2"):
        function.bind(codes, scales)
    with pytest.raises(ValueError, match="argument 3: expected tensor<2x6xi32>, got tensor<1x6x"):
        function.bind(codes, scales, zeros[:1])


def test_narrowing_rounds_to_nearest_even(device, dtype):
    name = NAMES[dtype]
    function = quant_opt.compile(elementwise(f"%r = arith.truncf %a : f32 to {name}", result=name))
    # Every sign and exponent, with the low bits at, just below and just above a tie.
    tie = 0x8000 if dtype == torch.bfloat16 else 0x1000
    bits = (np.arange(1 << 16)[:, None] << 16) + [0, tie - 1, tie, tie + 1]
    x = torch.from_numpy(bits.astype(np.uint32).view(np.float32)).view(-1, 8)
    y = function(x.to(device), x.to(device)).cpu()
    torch.testing.assert_close(y, x.to(dtype), rtol=0, atol=0, equal_nan=True)


def test_narrowing_from_f64_on_the_cpu(dtype):
    name = NAMES[dtype]
    function = quant_opt.compile(elementwise(f"%r = arith.truncf %a : f64 to {name}", "f64", name))
    x = random_input((99, 8), torch.float64)
    assert torch.equal(function(x, x), x.to(dtype))


def test_narrow_arithmetic_rounds_each_step(dtype):
    name = NAMES[dtype]
    body = f"%p = arith.mulf %a, %b : {name}\n%r = arith.addf %p, %a : {name}"
    x, y = (random_input((99, 8), dtype, seed=seed) for seed in (1, 2))
    assert torch.equal(quant_opt.compile(elementwise(body, name, name))(x, y), x * y + x)


@pytest.mark.parametrize("op", ["exp", "erf", "tanh", "rsqrt", "log", "cbrt"])
def test_math_on_the_cpu(op, dtype):
    name = NAMES[dtype]
    ir = elementwise(f"%r = math.{op} %a : {name}", name, name, name=f"{op}f")
    x = random_input((9, 8), dtype).abs() + 0.1
    expected = x.double() ** (1 / 3) if op == "cbrt" else getattr(torch, op)(x.double())
    torch.testing.assert_close(quant_opt.compile(ir)(x, x), expected.to(dtype))


def test_tiles_with_gpu_mappings_run_on_the_cpu():
    function = quant_opt.compile("""
    func.func @f(%x: tensor<?x6xf32>) -> tensor<?x6xf32> {
      %c0 = arith.constant 0 : index
      %rows = tensor.dim %x, %c0 : tensor<?x6xf32>
      %empty = tensor.empty(%rows) : tensor<?x6xf32>
      %y = scf.forall (%i, %j) = (0, 0) to (%rows, 6) step (4, 3)
          shared_outs(%out = %empty) -> tensor<?x6xf32> {
        %size = affine.min affine_map<(i)[rows] -> (4, rows - i)>(%i)[%rows]
        %from = affine.apply affine_map<(j) -> (3 - j)>(%j)
        %tile = tensor.extract_slice %x[%i, %from] [%size, 3] [1, 1]
            : tensor<?x6xf32> to tensor<?x3xf32>
        scf.forall.in_parallel {
          tensor.parallel_insert_slice %tile into %out[%i, %j] [%size, 3] [1, 1]
              : tensor<?x3xf32> into tensor<?x6xf32>
        }
      } {mapping = [#gpu.block<y>, #gpu.block<x>]}
      return %y : tensor<?x6xf32>
    }""")
    x = random_input((9, 6), torch.float32)
    assert torch.equal(function(x), x.roll(3, 1))


def test_the_extension_exports_no_llvm():
    command = ["nm", "-D", "--defined-only", quant_opt._native.__file__]
    symbols = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "PyInit__native" in symbols
    assert "llvm" not in symbols.lower()
    assert "mlir" not in symbols.lower()


def test_binding_keeps_only_the_repacked_weights(gpu):
    *weights, bias = tensors(gpu)
    bound, x = quant_opt.compile(LINEAR).bind(*weights), activations(2, gpu)
    storages = [weakref.ref(weight.untyped_storage()) for weight in weights]
    del weights
    assert [storage() for storage in storages] == [None] * 3
    check(bound(x, bias), x)


@pytest.mark.parametrize("rows", [1, 100])
@pytest.mark.parametrize("bind_in_graph", [False, True])
def test_replays_in_a_cuda_graph(gpu, rows, bind_in_graph):
    function, x = quant_opt.compile(LINEAR), activations(rows, gpu)
    *weights, bias = tensors(gpu)
    bound, graph = function.bind(*weights), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = (function.bind(*weights) if bind_in_graph else bound)(x, bias)
    for seed in (1, 2):
        x.copy_(activations(rows, gpu, seed))
        graph.replay()
        check(y, x)


def test_uses_the_current_stream(gpu):
    *weights, bias = tensors(gpu)
    bound, source = quant_opt.compile(LINEAR).bind(*weights), activations(4, gpu)
    x = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        check(bound(x.copy_(source), bias), source)


def test_another_process_needs_no_ptxas_with_a_warm_cache(gpu, tmp_path, monkeypatch):
    ptxas = tmp_path / "ptxas"
    ptxas.write_text(f'#!/bin/sh\nexec {os.environ.get("QUANT_OPT_PTXAS", "ptxas")} "$@"\n')
    ptxas.chmod(0o700)
    monkeypatch.setenv("QUANT_OPT_PTXAS", str(ptxas))
    x = torch.ones(1, 8, device=gpu)
    quant_opt.compile(ADD + "// on disk")(x, x)
    ptxas.write_text("#!/bin/sh\nexit 1\n")
    script = (
        "import sys, torch, quant_opt; x = torch.ones(1, 8, device='cuda');"
        "assert quant_opt.compile(sys.argv[1])(x, x).sum() == 16"
    )
    environment = {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", script, ADD + "// on disk"]
    subprocess.run(command, env=os.environ | environment, check=True)
