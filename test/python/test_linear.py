"""Layers compute what the oracle does, and behave as modules."""

import copy
import gc
import itertools
import random

import pytest
import torch

import oracle
import quant_opt
from oracle import assert_product, random_input, random_layer

HALVES = (torch.float16, torch.bfloat16)
ROWS = (0, 1, 2, 7, 8, 9, 16, 33, 64, 100, 129, 500, 2051)
# The CPU runs plain loops, so it takes only products up to this many multiplications.
CPU_WORK = 20_000_000

# Each writer, with what its K and N must be multiples of and its least zero point.
WRITERS = [
    (oracle.gptq_v1, 1, 1, 1),
    (oracle.gptqmodel_v1, 1, 1, 0),
    (oracle.gptq_v2, 1, 1, 0),
    (oracle.awq_gemm, 1, 8, 0),
    (oracle.awq_gemv, 8, 1, 0),
]
SHAPES = [(96, 8), (200, 24), (256, 128), (576, 67), (100, 200), (1024, 264), (384, 577)]


def random_cases():
    """Every format with every group size and type, the other properties taking turns."""
    rng = random.Random(0)
    shapes = itertools.cycle(SHAPES)
    for seed, (entry, group_size, dtype) in enumerate(
        itertools.product(WRITERS, [32, 64, 128, -1], HALVES)
    ):
        writer, k_step, n_step, least_zero = entry
        k, n = next(shapes)
        k, n = k + -k % k_step, n + -n % n_step
        zeros = rng.choice([(8, 8), (least_zero, 15), (least_zero, 15)])
        bias = rng.random() < 0.5
        name = f"{writer.__name__}-{k}x{n}-g{group_size}-z{zeros[0]}..{zeros[1]}-{bias=}-{dtype}"
        yield pytest.param(writer, (k, n, group_size, zeros, bias, seed), dtype, id=name)


@pytest.fixture
def load(tmp_path_factory):
    def load(layer, writer=oracle.gptq_v2, **options):
        exported = oracle.export(writer, layer, **options)
        return quant_opt.load_linears(oracle.save(tmp_path_factory.mktemp("m"), *exported))["proj"]

    return load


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


@pytest.mark.parametrize(("writer", "properties", "dtype"), list(random_cases()))
def test_random_layers(load, writer, properties, dtype, device):
    layer = random_layer(*properties)
    assert_all_rows(load(layer, writer), layer, dtype, device)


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


@pytest.mark.parametrize("word", ["int8", "int16"])
def test_narrow_words(load, word, device):
    layer = random_layer(130, 37, 64, zeros=(0, 15))
    assert_all_rows(load(layer, oracle.gptqmodel_v1, word=word), layer, torch.float16, device)


@pytest.mark.parametrize("writer", [oracle.gptq_v1, oracle.awq_gemm, oracle.awq_gemv])
def test_dequantize_rounds_once(load, layer, writer, dtype, device):
    actual = load(layer, writer).to(device).dequantize(dtype)
    expected = torch.from_numpy(layer.weight.T).to(dtype).to(device)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("stored", [torch.bfloat16, torch.float32], ids=str)
def test_other_types_of_scales_and_bias(layer, stored, dtype, device):
    _, tensors = oracle.export(oracle.gptq_v2, layer)
    qweight, scales, qzeros, bias = (
        torch.from_numpy(tensors[f"proj.{name}"]).to(device)
        for name in ["qweight", "scales", "qzeros", "bias"]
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


@pytest.mark.parametrize("shape", [(3, 128), (2, 3, 512)], ids=str)
def test_refuses_input_of_another_width(load, layer, shape, device):
    with pytest.raises(ValueError, match=f"256.*{shape[-1]}"):
        load(layer).to(device)(random_input(shape, torch.float16, device))


def test_refuses_input_of_another_type(load, layer):
    with pytest.raises(TypeError, match=r"got torch\.int32"):
        load(layer)(torch.zeros(1, 256, dtype=torch.int32))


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
