"""Layers and ops are operators that PyTorch can check, compile and capture."""

import numpy as np
import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

import oracle
import oracle_ops
import quant_opt
from formats import givens_rotation
from oracle import assert_close, assert_product, random_input, random_layer, to_float64
from quant_opt import Scheme, ops

F16 = torch.float16


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@pytest.fixture
def layer():
    return random_layer(128, 128, 32, bias=True)


def traced(function, **options):
    """Everything but Inductor's code generation, which takes seconds."""
    return torch.compile(function, fullgraph=True, backend="aot_eager", **options)


def test_operators_pass_opcheck(load, layer, device):
    linear = load(layer).to(device)
    both = quant_opt.Projections([linear, load(random_layer(128, 24))]).to(device)
    x, operators = random_input((5, 128), F16, device), torch.ops.quant_opt
    rotation = """func.func @rotate(%x: tensor<?x128xf16>) -> tensor<?x128xf16> {
      %y = quant_ext.rotate_hadamard %x block 128 : tensor<?x128xf16>
      return %y : tensor<?x128xf16>
    }"""
    for operator, *arguments in [
        (operators.layer, [x.clone().requires_grad_()], linear.key, [128]),
        (operators.layer, [x], both.key, [128, 24]),
        (operators.input_gradient, x, linear.key, 128),
        (operators.weight, x, linear.key, [128, 128]),
        (operators.function, rotation, [x], [torch.zeros_like(x)]),
    ]:
        assert set(torch.library.opcheck(operator.default, arguments).values()) == {"SUCCESS"}


def test_a_key_does_not_outlive_its_layer(load, layer):
    key = load(layer).key
    with pytest.raises(ValueError, match="expected that of a layer that still exists"):
        torch.ops.quant_opt.layer([random_input((1, 128), F16)], key, [128])


def test_inductor_compiles_a_layer_and_its_gradient_for_any_rows(load, layer, device):
    linear = load(layer).to(device)
    compiled = torch.compile(linear, fullgraph=True, dynamic=True)
    for rows in 3, 40:
        x = random_input((2, rows, 128), F16, device).requires_grad_()
        gradient = random_input(x.shape, F16, device, seed=1)
        with torch.compiler.set_stance("default" if rows == 3 else "fail_on_recompile"):
            y = compiled(x)
        assert_product(y.detach(), x.detach(), layer.weight, layer.bias)
        assert_product(torch.autograd.grad(y, x, gradient)[0], gradient, layer.weight.T)


def test_fused_layers_stay_whole(load, layer, device):
    first, second = load(layer), load(random_layer(128, 128, seed=1))
    norm = quant_opt.RMSNorm(torch.ones(128, dtype=F16))
    projections = quant_opt.Projections([first, second], norm=norm).to(device)
    output = quant_opt.ResidualLinear(second).to(device)
    mlp = quant_opt.GatedMLP(first, second, first, norm=norm, residual=True).to(device)
    graphs = []

    def block(x):
        return mlp(output(*projections(x)))

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    x = random_input((1, 3, 128), F16, device)
    assert torch.equal(torch.compile(block, fullgraph=True, backend=backend)(x), block(x))
    assert [node.target for node in graphs[0].graph.nodes].count(torch.ops.quant_opt.layer) == 3


def test_a_compiled_layer_trains_its_adapter(load, layer):
    a, b = (torch.nn.Parameter(random_input(shape, F16) / 8) for shape in [(4, 128), (128, 4)])
    linear, x = load(layer), random_input((5, 128), F16)
    linear.lora = quant_opt.Lora(a, b)
    traced(linear)(x).sum().backward()
    assert_close(b.grad, np.ones((128, 5)) @ to_float64(x) @ to_float64(a.detach()).T)


ROTATION = givens_rotation(oracle_ops.random_givens(256))
# Other tests check these against the oracle, so here it is enough that tracing changes nothing.
CALLS = {
    "rotations": lambda x: ops.rotate_hadamard(ops.rotate_givens(x, ROTATION), 64),
    "norm and gate": lambda x: ops.silu_and_mul(ops.rms_norm(x[None], x[0])[..., 128:]),
    "out": lambda x: ops.gelu_and_mul(x, out=x.new_empty(x.shape[0], 128)),
    "in place": lambda x: ops.sigmoid_mul(x.clone(), x.view(-1, 2, 128)),
    "shared expert": lambda x: ops.fused_gate_sigmoid_mul_add(x, x[0], x, x.clone()),
    "swiglu": lambda x: ops.fused_swiglu_fp8_ue8m0(x)[1],
    "packing": lambda x: ops.unpack(ops.pack(x.view(torch.uint8), 4), 4),
    "integers": lambda x: ops.dequantize(ops.quantize(x, Scheme.integer(4))),
    "matmuls": lambda x: (
        ops.matmul(x, x[:4])
        + ops.block_scaled_matmul(
            ops.quantize(x, Scheme.mxfp4()), ops.quantize(x[:4], Scheme.mxfp4()), F16
        )
    ),
    "fp4": lambda x: ops.swizzle_scales(ops.quantize(x, Scheme.nvfp4()).scales).view(torch.uint8),
}


@pytest.mark.parametrize("name", CALLS)
def test_ops_are_traced_whole(name):
    compiled = traced(CALLS[name], dynamic=True)
    for rows in 5, 131:
        x = random_input((rows, 256), F16)
        assert torch.equal(compiled(x), CALLS[name](x))


def test_other_tracers_see_the_operators(load, layer):
    linear, (x, other) = load(layer), random_input((2, 3, 128), F16)
    linear(x)
    y = make_fx(lambda x: ops.silu_and_mul(linear(x)))(x)(other)
    expected = oracle_ops.gated("silu", to_float64(other) @ layer.weight + layer.bias)
    assert_close(y, expected, chained=True)


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_tracers_that_save_their_graphs_are_refused(load, layer):
    linear, x = load(layer), random_input((3, 128), F16)
    linear(x)
    for strict in False, True:
        with pytest.raises(NotImplementedError, match=r"torch\.export cannot hold"):
            torch.export.export(linear, (x,), strict=strict)
    with pytest.raises(NotImplementedError, match=r"torch\.jit\.trace is not supported"):
        torch.jit.trace(linear, (x,))


def test_bad_input_is_refused_before_anything_is_compiled(load, layer):
    linear = quant_opt.Linear(load(layer).quantized, schedule="#quant_ext.schedule<nonsense = 1>")
    for x, error, message in [
        (torch.zeros(1, 128, dtype=F16, device="meta"), ValueError, "on cpu, got meta"),
        (torch.zeros(1, 128, dtype=torch.float64), TypeError, "got torch.float64"),
        (torch.zeros(1, 64, dtype=F16), ValueError, r"\[\.\.\., 128\], got \[1, 64\]"),
        (torch.zeros((), dtype=F16), ValueError, r"got \[\]"),
    ]:
        with pytest.raises(error, match=message):
            linear(x)


def test_side_streams_keep_their_order(load, layer, gpu):
    linear, x = load(layer).to(gpu), random_input((33, 128), F16, gpu)
    linear(x)
    late, stream = torch.zeros_like(x), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        torch.cuda._sleep(20_000_000)
        results = linear(late.copy_(x)), torch.ops.quant_opt.layer([late], linear.key, [128])[0]
    stream.synchronize()
    for y in results:
        assert_product(y, x, layer.weight, layer.bias)


def test_inductor_captures_a_layer_that_has_never_run(load, layer, gpu):
    compiled = torch.compile(load(layer).to(gpu), fullgraph=True, mode="reduce-overhead")
    for seed in range(4):
        x = random_input((5, 128), F16, gpu, seed)
        with torch.no_grad():
            oracle.assert_product(compiled(x), x, layer.weight, layer.bias)
