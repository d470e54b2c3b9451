"""Tiles, vectors and threads change no bit of what the CPU computes."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

import oracle
import quant_opt
from formats import FORMATS
from quant_opt import ops


def sum_in_order(x, weight):
    """Products of 16-bit floats are exact in f32, so only the order of the sum can round."""
    sums = torch.zeros(len(x), weight.shape[1])
    for inputs, weights in zip(x.float().T, weight.float(), strict=True):
        sums += inputs[:, None] * weights
    return sums.to(x.dtype)


@pytest.mark.parametrize("name", FORMATS)
def test_a_layer_adds_its_terms_in_order(name, load):
    """Each size has whole tiles, whole vectors and a remainder."""
    layer = FORMATS[name].make(280, 150)
    linear = load(layer, FORMATS[name].writer)
    x = oracle.random_input((271, linear.in_features), torch.float16)
    expected = sum_in_order(x, linear.dequantize(x.dtype).T)
    oracle.assert_product(expected, x, layer.weight)
    for rows in 0, 1, 2, 6, 265, 271:
        assert torch.equal(linear(x[:rows]), expected[:rows]), rows


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("k", "n"), [(1, 1), (129, 1), (7, 17), (256, 128), (131, 65)])
def test_dense_weights_of_any_shape(k, n, transposed):
    x = oracle.random_input((13, k), torch.bfloat16)
    weight = oracle.random_input((k, n), torch.bfloat16, seed=1)
    stored = weight.T.contiguous() if transposed else weight
    expected = sum_in_order(x, weight)
    for rows in 1, 13:
        assert torch.equal(ops.matmul(x[:rows], stored, transposed=transposed), expected[:rows])


def lookup(index, size):
    """Each result is the element of a table at `index`, given %i, %j and the argument's %a."""
    return quant_opt.compile(f"""
    !t = tensor<?x{size}xi32>
    #each = affine_map<(i, j) -> (i, j)>
    func.func @f(%x: !t, %table: tensor<4096xi32>) -> !t {{
      %y = linalg.generic {{indexing_maps = [#each, #each],
                           iterator_types = ["parallel", "parallel"]}} ins(%x : !t) outs(%x : !t) {{
      ^bb0(%a: i32, %unused: i32):
        %i = linalg.index 0 : index
        %j = linalg.index 1 : index
        {index}
        %value = tensor.extract %table[%at] : tensor<4096xi32>
        linalg.yield %value : i32
      }} -> !t
      return %y : !t
    }}""")


@pytest.mark.parametrize("seed", range(12))
def test_lanes_follow_index_arithmetic(seed):
    rng = np.random.default_rng(seed)
    rules = {"addi": np.add, "subi": np.subtract, "muli": np.multiply}
    rules |= {"divui": np.floor_divide, "remui": np.remainder, "minui": np.minimum}
    steps = [(rng.choice(list(rules)), rng.choice([2, 3, 8, 16, 24, 32, 48])) for _ in range(3)]
    lines, at = ["%v0 = arith.addi %j, %j : index"], 2 * np.arange(100, dtype=np.uint64)
    for i, (op, number) in enumerate([*steps, ("remui", 4096)]):
        result = "%at" if i == len(steps) else f"%v{i + 1}"
        lines += [f"%c{i} = arith.constant {number} : index"]
        lines += [f"{result} = arith.{op} %v{i}, %c{i} : index"]
        at = rules[op](at, np.uint64(number))
    table = torch.arange(4096, dtype=torch.int32)
    y = lookup("\n".join(lines), 100)(torch.zeros(1, 100, dtype=torch.int32), table)
    assert y[0].tolist() == at.tolist(), steps


def test_a_fault_in_any_task_is_an_error():
    function = lookup("%at = arith.index_cast %a : i32 to index", 1000)
    table = torch.arange(4096, dtype=torch.int32)
    x = torch.arange(3000 * 1000, dtype=torch.int32).view(3000, 1000) % 4096
    for place in (0, 0), (1500, 517), (2999, 999):
        bad = x.clone()
        bad[place] = 1 << 30
        with pytest.raises(ValueError, match="index out of bounds"):
            function(bad, table)
        assert torch.equal(function(x, table), x)


THREADS = """
import os
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import torch
from quant_opt import ops

rng = np.random.default_rng(0)
x, w = (torch.from_numpy(rng.integers(-9, 9, (n, 512)).astype("float32")) for n in (600, 1024))
expected = np.einsum("mk,nk->mn", x.numpy(), w.numpy())

def run():
    for _ in range(5):
        assert np.array_equal(ops.matmul(x, w).numpy(), expected)
    count = count_threads()
    with ThreadPoolExecutor(4) as callers:
        for y in callers.map(ops.matmul, [x] * 12, [w] * 12):
            assert np.array_equal(y.numpy(), expected)
    return count

def count_threads():
    tasks = "/proc/self/task"
    return sum("llvm-worker" in open(f"{tasks}/{t}/comm").read() for t in os.listdir(tasks))

print(run(), flush=True)
if os.fork() == 0:
    print(run(), flush=True)
    os._exit(0)
assert os.wait()[1] == 0
"""


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two processors")
@pytest.mark.parametrize("threads", [1, 2])
def test_threads_are_those_of_torch_until_a_fork(threads):
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "PYTHONPATH": ":".join(sys.path)}
    command = [sys.executable, "-c", THREADS]
    counts = subprocess.check_output(command, env=environment, text=True, timeout=120).split()
    assert counts == ["0", str(threads - 1)]


def test_sixteen_rows_are_summed_side_by_side(dtype):
    """Their elements are gathered, which LLVM cannot do for every type."""
    x, weight = (oracle.random_input(shape, dtype) for shape in [(16, 1152), 1152])
    linear = quant_opt.Linear(ops.quantize(torch.eye(1152)[:16], quant_opt.Scheme.fp8()))
    layer = quant_opt.Projections([linear], norm=quant_opt.RMSNorm(weight))
    values = oracle.to_float64(x)
    expected = values / np.sqrt(np.mean(values**2, 1, keepdims=True)) * oracle.to_float64(weight)
    oracle.assert_close(layer.specialize(dtype, 16)(x), expected[:, :16])
