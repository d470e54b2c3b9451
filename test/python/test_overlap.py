"""Kernels that run at the same time as those around them."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
import torch

import oracle_ops
import quant_opt
from formats import givens_rotation
from oracle import assert_close, random_input, random_layer, to_float64
from programs import with_gain
from quant_opt import ops

F16 = torch.float16
# Wide enough to fill the card, and short enough for each kernel to meet the next.
WIDTH, HIDDEN = 2048, 4096
ROWS = (1, 8, 16, 33, 130, 600)


def make_linear(load, k, n, seed, **parts):
    layer = with_gain(random_layer(k, n, 128, seed=seed, bias=seed % 2))
    return layer, load(layer).with_parts(**parts)


def make_block(load, kind):
    """A block whose result can be its next input, without end."""
    parts = [{}] * 3
    if kind == "fp8":
        parts = [{"activations": quant_opt.Scheme.fp8()}] * 3
    if kind == "givens":
        tables = [oracle_ops.random_givens(k, seed=i) for i, k in enumerate([WIDTH, WIDTH, HIDDEN])]
        parts = [{"rotation": givens_rotation(table)} for table in tables]
    shapes = (WIDTH, HIDDEN), (WIDTH, HIDDEN), (HIDDEN, WIDTH)
    linears = [make_linear(load, *shapes[i], i, **parts[i])[1] for i in range(3)]
    norm = quant_opt.RMSNorm(torch.ones(WIDTH, dtype=F16))
    if kind == "linear":
        return quant_opt.Projections([make_linear(load, WIDTH, WIDTH, 1)[1]], norm=norm)
    return quant_opt.GatedMLP(*linears, norm=norm, residual=True)


def queued(work):
    """Keeps the GPU busy while `work` is enqueued, so that its kernels meet."""
    torch.cuda._sleep(20_000_000)
    return work()


def captured(work):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()
    graph.replay()
    return result


@pytest.fixture(params=[queued, captured], ids=["queued", "captured"])
def overlapped(request):
    return request.param


def run_chain(function, x, steps, between=lambda: None):
    """Each call reads what the last one wrote, and writes what that one read."""
    source, target = x.clone(), torch.empty_like(x)
    for _ in range(steps):
        source, target = function(source, out=target), source
        between()
    return source


@pytest.mark.parametrize("kind", ["linear", "mlp", "givens", "fp8"])
def test_a_chain_equals_its_calls_one_by_one(load, kind, gpu):
    function = make_block(load, kind).to(gpu).specialize(F16)
    for rows in ROWS:
        x = random_input((rows, WIDTH), F16, gpu)
        expected = run_chain(function, x, 24, torch.cuda.synchronize)
        assert expected.isfinite().all()
        for overlapped in queued, captured:
            actual = overlapped(lambda x=x: run_chain(function, x, 24))
            assert torch.equal(actual, expected), f"{rows} rows, {overlapped.__name__}"


@pytest.mark.parametrize("rows", [1, 16, 130])
def test_a_call_sees_the_weights_repacked_just_before(load, rows, overlapped, gpu):
    """The last repack's memory is free by then, so a call that reads early finds the wrong one."""
    layers, linears = zip(*(make_linear(load, WIDTH, WIDTH, 2 * i) for i in range(3)), strict=True)
    function = quant_opt.compile(linears[0].ir(F16, rows))
    stored = [[t.to(gpu) for t in linear.quantized.operands.values()] for linear in linears]
    x = random_input((rows, WIDTH), F16, gpu)
    function(x, *stored[0])

    def work():
        unbound = [function(x, *stored[i % 3]) for i in range(12)]
        return unbound + [function.bind(*stored[i % 3])(x) for i in range(6)]

    expected = [to_float64(x) @ layer.weight for layer in layers]
    for i, y in enumerate(overlapped(work)):
        assert_close(y, expected[i % 3])


@pytest.mark.parametrize("rows", [1, 130])
def test_a_call_sees_a_weight_that_our_own_kernel_just_wrote(load, rows, overlapped, gpu):
    layers, linears = zip(*(make_linear(load, 1024, 1024, 2 * i) for i in range(2)), strict=True)
    weights = [linear.quantized.to(gpu) for linear in linears]
    x = random_input((rows, 1024), F16, gpu)

    def work():
        decoded = (ops.dequantize(weights[i % 2], F16) for i in range(8))
        return [ops.matmul(x, values, transposed=False) for values in decoded]

    work()
    for i, y in enumerate(overlapped(work)):
        assert_close(y, to_float64(x) @ layers[i % 2].weight)


@pytest.mark.parametrize("rows", [1, 16, 130])
def test_a_call_sees_a_bias_and_a_norm_that_were_just_written(load, rows, overlapped, gpu):
    """Both are fetched into the cache before the kernel waits for its predecessor."""
    layer, linear = make_linear(load, WIDTH, WIDTH, 0)
    vector = torch.zeros(WIDTH, dtype=F16, device=gpu)
    norm = quant_opt.RMSNorm(vector)
    linear.to(gpu).bias = vector
    function = quant_opt.Projections([linear], norm=norm).specialize(F16, rows)
    x, sources = random_input((rows, WIDTH), F16, gpu), random_input((8, WIDTH), F16, gpu, seed=1)

    def work():
        results = []
        for source in sources.split(1):
            ops.rotate_hadamard(source, 128, out=vector.view(1, -1))
            results.append(function(x))
        return results

    work()
    for y, values in zip(
        overlapped(work), oracle_ops.hadamard(to_float64(sources), 128), strict=True
    ):
        expected = oracle_ops.rms_norm(to_float64(x), values, norm.epsilon) @ layer.weight + values
        assert_close(y, expected, chained=True)


@pytest.mark.parametrize("is_live", [False, True], ids=["replaced", "in-place"])
def test_a_call_sees_the_adapter_set_just_before(load, is_live, device):
    layer, linear = make_linear(load, 512, 512, 0)
    x = random_input((5, 512), F16, device)
    a = random_input((16, 512), F16) / 16
    updates = [random_input((512, 16), F16, device, seed) / 4 for seed in range(4)]
    if is_live:
        linear.lora = quant_opt.Lora(*map(torch.nn.Parameter, (a, torch.zeros(512, 16))))
    linear.to(device)
    results = []
    with torch.no_grad():
        for b in updates:
            if is_live:
                linear.lora.b.copy_(b)
            else:
                linear.lora = quant_opt.Lora(a, b)
            results.append(linear(x))
    for y, b in zip(results, updates, strict=True):
        weight = layer.weight + to_float64(a).T @ to_float64(b).T
        assert_close(y, to_float64(x) @ weight, chained=True)


@pytest.mark.parametrize("kind", ["mlp", "fp8"])
def test_streams_share_a_module(load, kind, gpu):
    """From 130 rows up, blocks wait for each other, while other streams' take their SMs."""
    function = make_block(load, kind).to(gpu).specialize(F16)
    inputs = [random_input((rows, WIDTH), F16, gpu, seed=rows) for rows in (*ROWS, 300, 600, 1100)]
    expected = [run_chain(function, x, 12, torch.cuda.synchronize) for x in inputs]
    streams, results = [torch.cuda.Stream() for _ in inputs], []
    torch.cuda._sleep(100_000_000)
    for stream, x in zip(streams, inputs, strict=True):
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            results.append(run_chain(function, x, 12))
    torch.cuda.synchronize()
    assert [torch.equal(*pair) for pair in zip(results, expected, strict=True)] == [True] * 9


def test_threads_share_a_module_from_its_first_call(load, device):
    layer, linear = make_linear(load, 640, 392, 1)
    linear.to(device)
    inputs = [random_input((rows, 640), F16, device, seed=rows) for rows in (*ROWS, 2, 300)]
    start = Barrier(len(inputs))

    def work(x):
        with torch.cuda.stream(torch.cuda.Stream() if x.is_cuda else None):
            start.wait()
            return [y.cpu() for y in [linear(x) for _ in range(200 if x.is_cuda else 5)]]

    with ThreadPoolExecutor(len(inputs)) as pool:
        for x, (first, *others) in zip(inputs, pool.map(work, inputs), strict=True):
            assert_close(first, to_float64(x) @ layer.weight + layer.bias)
            assert all(torch.equal(y, first) for y in others)


@pytest.mark.parametrize(("kind", "rows"), [("mlp", 1), ("givens", 16), ("fp8", 33), ("mlp", 300)])
def test_replays_of_a_graph_give_the_same_bits(load, kind, rows, gpu):
    function = make_block(load, kind).to(gpu).specialize(F16, rows)
    x = random_input((rows, WIDTH), F16, gpu)
    expected = function(function(x))
    assert expected.isfinite().all()
    matches = torch.zeros((), dtype=torch.int64, device=gpu)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = function(function(x))
        matches += (y.view(torch.int32) == expected.view(torch.int32)).all()
        y.fill_(torch.nan)
    for _ in range(100_000):
        graph.replay()
    assert matches.item() == 100_000
