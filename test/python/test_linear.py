"""Layers compute what the oracle does, and behave as modules."""

import copy
import gc
import pickle

import pytest
import torch

import oracle
import oracle_ops
import quant_opt
from formats import FORMATS
from oracle import assert_product, random_input, random_layer

HALVES = (torch.float16, torch.bfloat16)
ROWS = (0, 1, 2, 7, 8, 9, 16, 33, 64, 100, 129, 500, 2051)
# The CPU runs plain loops, so it takes only products up to this many multiplications.
CPU_WORK = 20_000_000


@pytest.fixture
def layer():
    return random_layer(256, 72, 64, bias=True)


def assert_all_rows(linear, layer, dtype, device):
    linear, weight = linear.to(device), layer.weight
    for rows in ROWS:
        if device == "cuda" or rows <= 1 or rows * weight.size <= CPU_WORK:
            x = random_input((rows, len(weight)), dtype, device, seed=rows)
            assert_product(linear(x), x, weight, layer.bias)


def assert_runs(linear, layer, dtype, device, leading=(5,)):
    x = random_input((*leading, len(layer.codes)), dtype, device)
    assert_product(linear(x), x, layer.weight, layer.bias)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("gptq2", torch.float16),
        ("gptq3-act-order", torch.bfloat16),
        ("gptq4-uneven", torch.float16),
        ("packed8", torch.bfloat16),
        ("hqq4", torch.float16),
        ("nvfp4-modelopt", torch.bfloat16),
        ("mxfp4", torch.float16),
        ("fp8-block", torch.bfloat16),
    ],
    ids=str,
)
def test_one_function_takes_any_rows(load, name, dtype, device):
    layer = FORMATS[name].make(576, 200, bias=True)
    assert_all_rows(load(layer, FORMATS[name].writer), layer, dtype, device)


@pytest.mark.parametrize("name", ["gptq4-act-order", "nvfp4-modelopt"])
def test_a_layer_runs_on_its_target(load, name, backend):
    device, target = backend
    layer = FORMATS[name].make(576, 200)
    linear = quant_opt.Linear(load(layer, FORMATS[name].writer).quantized, target=target)
    assert_all_rows(linear, layer, torch.float16, device)


def test_refuses_an_unknown_target(load, layer, gpu):
    linear = quant_opt.Linear(load(layer).quantized, target="sm_1").to(gpu)
    with pytest.raises(ValueError, match=r"sm_80.*got 'sm_1'"):
        linear(random_input((1, 256), torch.float16, gpu))


@pytest.mark.parametrize(
    ("writer", "k", "n", "group_size"),
    [
        (oracle.gptq_v1, 10944, 136, 128),
        (oracle.awq_gemm, 128, 10944, 64),
        (oracle.gptq_v2, 576, 576, 128),
        (oracle.gptq_v2, 200, 24, -1),
        (oracle.awq_gemm, 96, 8, -1),
    ],
)
def test_awkward_shapes(load, writer, k, n, group_size, dtype, device):
    layer = random_layer(k, n, group_size, bias=True)
    assert_all_rows(load(layer, writer), layer, dtype, device)


@pytest.mark.parametrize("writer", [oracle.gptq_v1, oracle.awq_gemm, oracle.awq_gemv])
def test_dequantize_rounds_once(load, layer, writer, dtype, device):
    actual = load(layer, writer).to(device).dequantize(dtype)
    expected = torch.from_numpy(layer.weight.T).to(dtype).to(device)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("stored", [torch.bfloat16, torch.float32], ids=str)
def test_other_types_of_scales_and_bias(layer, stored, dtype, device):
    _, tensors = oracle.export(oracle.gptq_v2, layer)
    qweight, scales, qzeros, bias = (
        tensors[f"proj.{name}"].to(device) for name in ["qweight", "scales", "qzeros", "bias"]
    )
    scales, bias = scales.to(stored), bias.to(stored)
    layer.scales, layer.bias = oracle.to_float64(scales), oracle.to_float64(bias)
    linear = quant_opt.Linear(quant_opt.gptq_weight(qweight, scales, qzeros, group_size=64), bias)
    assert_runs(linear, layer, dtype, device)


def test_f32_input_on_the_cpu(load, layer):
    assert_runs(load(layer), layer, torch.float32, "cpu")


@pytest.mark.parametrize("leading", [(), (2, 3), (1, 1, 4), (3, 0)], ids=str)
def test_leading_dimensions(load, layer, leading, device):
    assert_runs(load(layer).to(device), layer, torch.float16, device, leading)


def test_strided_and_misaligned_input(load, layer, device):
    linear = load(layer).to(device)
    flat = random_input(6 * 512 + 1, torch.float16, device)
    for x in [flat[1:].view(12, 256), flat[:-1].view(6, 512)[:, ::2], flat[:-1].view(256, 12).T]:
        assert_product(linear(x), x, layer.weight, layer.bias)


def test_casts_of_a_parent_leave_the_stored_values(load, layer, device):
    linear = load(layer)
    model = torch.nn.Sequential(linear).bfloat16().to(device, torch.float32).half()
    assert torch.equal(linear.dequantize().cpu(), torch.from_numpy(layer.weight.T).half())
    assert torch.equal(linear.bias.cpu(), torch.from_numpy(layer.bias))
    assert_runs(model, layer, torch.float16, device)


def test_one_layer_takes_both_types_and_copies(load, layer, device):
    linear = load(layer).to(device)
    for dtype in HALVES:
        assert_runs(linear, layer, dtype, device)
    assert_runs(copy.deepcopy(linear), layer, torch.float16, device)


def test_a_layer_of_8_bit_floats_is_pickled(load):
    layer = oracle.random_mxfp4()
    linear = pickle.loads(pickle.dumps(load(layer, oracle.mxfp4_pack_quantized)))
    assert torch.equal(linear.dequantize(), torch.from_numpy(layer.weight.T).bfloat16())


@pytest.mark.parametrize("shape", [(3, 128), (2, 3, 512)], ids=str)
def test_refuses_input_of_another_width(load, layer, shape, device):
    with pytest.raises(ValueError, match=f"256.*{shape[-1]}"):
        load(layer).to(device)(random_input(shape, torch.float16, device))


def test_refuses_input_of_another_type(load, layer):
    with pytest.raises(TypeError, match=r"got torch\.int32"):
        load(layer)(torch.zeros(1, 256, dtype=torch.int32))


def test_refuses_parts_of_another_kind(load, layer):
    with pytest.raises(TypeError, match=r"weight: expected a QuantizedWeight.*got Tensor"):
        quant_opt.Linear(torch.ones(8, 128))
    with pytest.raises(TypeError, match="activations: expected a Scheme"):
        load(layer).activations = "fp8"


def test_parts_that_are_set_take_effect(load, layer, device):
    linear, other = load(layer).to(device), random_layer(256, 72, 64, bias=True, seed=1)
    fused, x = quant_opt.Projections([linear]), random_input((3, 256), torch.float16, device)
    for name, weight in ("bias", layer.weight), ("quantized", other.weight):
        linear(x), fused(x)
        setattr(linear, name, getattr(load(other), name))
        for y in linear(x), *fused(x):
            assert_product(y, x, weight, other.bias)
    assert torch.equal(linear.state_dict()["bias"], torch.from_numpy(other.bias))


@pytest.mark.parametrize("rotation", [None, quant_opt.HadamardRotation(64)], ids=str)
def test_the_weight_reads_as_an_nn_linears(load, layer, rotation, device):
    linear = load(layer).with_parts(rotation=rotation).to(device)
    x = random_input((3, 256), torch.float16, device)
    weight = linear.weight
    assert (weight.shape, weight.dtype, weight.device) == ((72, 256), x.dtype, x.device)
    rotated = oracle_ops.hadamard(oracle.to_float64(x), 64) if rotation else oracle.to_float64(x)

    def multiply(x):
        return torch.nn.functional.linear(x, linear.weight, linear.bias)

    for function in multiply, torch.compile(multiply, fullgraph=True, backend="aot_eager"):
        oracle.assert_close(function(x), rotated @ layer.weight + layer.bias, chained=True)


@pytest.mark.parametrize(
    "change",
    [
        lambda weight: weight.data.add_(1),
        lambda weight: weight.__setitem__(0, 1),
        lambda weight: setattr(weight, "data", weight * 2),
        torch.nn.init.zeros_,
    ],
)
def test_the_weight_cannot_be_changed(load, layer, change):
    linear = load(layer)
    linear.weight.requires_grad = False
    with torch.inference_mode(), pytest.raises(RuntimeError, match="cannot be changed"):
        change(linear.weight)
    assert torch.equal(linear.weight, torch.from_numpy(layer.weight.T).half())


def test_the_schedule_reaches_the_compiler(load, layer):
    linear = quant_opt.Linear(load(layer).quantized, schedule="#quant_ext.schedule<nonsense = 1>")
    with pytest.raises(quant_opt.CompileError, match="nonsense"):
        linear(random_input((1, 256), torch.float16))


def test_moves_between_devices(load, layer, gpu):
    linear = load(layer)
    for device in ["cpu", gpu, "cpu"]:
        assert_runs(linear.to(device), layer, torch.float16, device)


def test_refuses_input_on_another_device(load, layer, gpu):
    with pytest.raises(ValueError, match=r"cpu|CPU"):
        load(layer).to(gpu)(random_input((1, 256), torch.float16))


@pytest.fixture(scope="module")
def large():
    """A layer whose few columns and many inputs invite a split of the sum over blocks."""
    return random_layer(4096, 512, 128)


def test_holds_one_copy_of_the_weight(load, large, gpu):
    linear = load(large)
    stored = sum(tensor.nbytes for tensor in linear.quantized.operands.values())
    gc.collect()
    before = torch.cuda.memory_allocated()
    assert_runs(linear.to(gpu), large, torch.float16, gpu)
    assert torch.cuda.memory_allocated() - before < 1.1 * stored


@pytest.mark.parametrize("rows", [1, 16, 100, 500])
def test_repeats_bit_for_bit(load, large, rows, dtype, gpu):
    linear, x = load(large).to(gpu), random_input((rows, 4096), dtype, gpu)
    first, *others = [linear(x) for _ in range(20)]
    assert_product(first, x, large.weight)
    assert all(torch.equal(first, other) for other in others)


@pytest.mark.parametrize("rows", [1, 33, 500])
def test_a_chain_replays_in_a_cuda_graph(load, large, rows, gpu):
    last = random_layer(512, 256, 64, bias=True)
    model = torch.nn.Sequential(load(large), load(last)).to(gpu)
    x = random_input((rows, 4096), torch.float16, gpu)
    model(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        hidden = model[0](x)
        y = model[1](hidden)
    for seed in [1, 2]:
        x.copy_(random_input(x.shape, x.dtype, gpu, seed))
        graph.replay()
        assert_product(hidden, x, large.weight)
        assert_product(y, hidden, last.weight, last.bias)
        assert torch.equal(y, model(x))
