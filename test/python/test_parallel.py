"""Layers split by outputs and by inputs, alone and among processes on gloo."""

from datetime import timedelta
from itertools import pairwise

import numpy as np
import pytest
import torch
from torch import distributed, multiprocessing

import oracle_ops
from formats import FORMATS, givens_rotation, run_each
from oracle import assert_close, assert_product, random_input, random_layer, to_float64
from quant_opt import ColumnParallel, HadamardRotation, Lora, RowParallel
from quant_opt.shards import select_inputs, select_outputs

F16 = torch.float16


@pytest.mark.parametrize("name", FORMATS)
def test_any_part_keeps_its_values(load, name):
    layer = FORMATS[name].make(320, 200)
    linear, weight = load(layer, FORMATS[name].writer), layer.weight
    for start, stop in pairwise([0, 37, 192]):
        part = range(start, stop)
        inputs, outputs = select_inputs(linear, part), select_outputs(linear, part)
        assert_close(inputs.dequantize(torch.float32).T, weight[start:stop])
        assert_close(outputs.dequantize(torch.float32).T, weight[:, start:stop])


@pytest.mark.parametrize(
    ("name", "start", "stop"),
    [
        ("awq-gemm", 64, 320),
        ("awq-gemm", 72, 300),
        ("awq-gemv", 48, 200),
        ("gptq4-act-order", 160, 320),
        ("nvfp4-modelopt", 48, 248),
        ("fp8-block", 96, 320),
    ],
)
def test_parts_that_end_inside_a_group_run(load, name, start, stop, device):
    layer = FORMATS[name].make(320, 320)
    linear, part = load(layer, FORMATS[name].writer), range(start, stop)
    x = random_input((7, len(part)), F16, device)
    (y,) = run_each(select_outputs(select_inputs(linear, part), part), [x])
    assert_product(y, x, layer.weight[start:stop, start:stop])


def make_cases(load):
    """Layers of 512 inputs, each with the matrix and the bias that it amounts to."""
    givens, eye = oracle_ops.random_givens(512), np.eye(512)
    a, b = (random_input(shape, F16) / 8 for shape in [(4, 512), (72, 4)])
    term = to_float64(a).T @ to_float64(b).T
    for order, rotation, matrix in [
        ("shuffled", None, eye),
        (None, givens_rotation(givens), givens(eye)),
        (None, HadamardRotation(), oracle_ops.hadamard(eye)),
    ]:
        layer = random_layer(512, 72, 128, bias=True, order=order)
        linear = load(layer).with_parts(rotation=rotation, lora=Lora(a, b))
        before = matrix if isinstance(rotation, HadamardRotation) else eye
        yield linear, matrix @ layer.weight + before @ term, layer.bias


def check(module, weight, bias, inputs=slice(None), outputs=slice(None)):
    """`module` takes and returns these columns."""
    whole, gradient = random_input((2, 3, 512), F16), random_input((2, 3, 72), F16, seed=1)
    x = whole[..., inputs].clone().requires_grad_()
    expected = (to_float64(whole) @ weight + bias)[..., outputs]
    assert_close(module(x.detach()), expected, chained=True)
    module(x).backward(gradient[..., outputs])
    assert_close(x.grad, (to_float64(gradient) @ weight.T)[..., inputs], chained=True)


def work(rank, count, file, cases):
    torch.set_num_threads(1)
    store, timeout = distributed.FileStore(file, count), timedelta(minutes=3)
    distributed.init_process_group(
        "gloo", store=store, rank=rank, world_size=count, timeout=timeout
    )
    # Four processes split evenly, and two inside a group.
    sizes, ends = ([200, 312], [0, 200, 512]) if count == 2 else (None, range(0, 513, 128))
    for index, (linear, weight, bias) in enumerate(cases):
        check(RowParallel(linear, sizes=sizes), weight, bias, inputs=slice(*ends[rank : rank + 2]))
        own = slice(None) if index else slice(72 // count * rank, 72 // count * (rank + 1))
        check(ColumnParallel(linear, gather=index > 0), weight, bias, outputs=own)
    with pytest.raises(ValueError, match=f"expected {count} positive sizes that add up to 512"):
        RowParallel(cases[0][0], sizes=[500, 1])
    distributed.destroy_process_group()


@pytest.mark.parametrize("count", [2, 4])
def test_processes_agree_with_the_whole_layer(load, count, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    arguments = count, str(tmp_path / "store"), list(make_cases(load))
    # These imports take longer than the work, so the processes share them.
    multiprocessing.set_forkserver_preload(["torch._dynamo"])
    multiprocessing.start_processes(work, arguments, count, start_method="forkserver")
