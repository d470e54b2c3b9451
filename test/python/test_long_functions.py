"""Functions of many layers, whose equal steps share their kernels and their temporaries."""

import random
import re

import numpy as np
import pytest
import torch

import oracle_ops
import quant_opt
from differential import check_against_numpy, run
from oracle import to_float64
from programs import Program
from quant_opt import ir
from quant_opt.builder import Function
from upstream import run_tool

WIDTH = 128


class Layers(Program):
    """Each layer has values of its own, and the formats, rotations and adapters of all others."""

    def __init__(self, seed, load, count, rows):
        self.random, self.values = random.Random(seed), random.Random(seed)
        self.load, self.dtype, self.target = load, torch.float16, None
        self.takes_schedule = self.has_schedule = False
        self.rows, self.row_counts = rows, [rows] if rows else [1, 9, 40]
        self.f, self.inputs, self.nodes, self.results = Function("layers"), [], [], []
        likes = [self.seed() for _ in range(3)]
        x, attention = self.input(WIDTH), self.input(WIDTH)
        for number in range(count):
            x = self.add(self.linear(attention, WIDTH, likes[0]), x)
            x = self.add(self.linear(self.hidden(x, likes[1]), WIDTH, likes[2]), x)
            # A result that the next layer reads.
            if number == 1:
                self.results.append(x)
        self.results += [x, x]
        self.body = self.f.text(*(node.value for node in self.results))

    def seed(self):
        return self.values.randrange(2**32)

    def add(self, x, y):
        return self.node(ir.add(self.f, x.value, y.value), x.expected + y.expected, x, y)

    def hidden(self, x, like):
        weight = self.constant(WIDTH)
        normed = quant_opt.RMSNorm(weight, 1e-5).emit(self.f, x.value)
        x = self.node(normed, oracle_ops.rms_norm(x.expected, to_float64(weight), 1e-5), x)
        gate, up = (self.linear(x, WIDTH, like) for _ in range(2))
        both = np.hstack([gate.expected, up.expected])
        y = ir.gate(self.f, "silu", gate.value, up.value, self.dtype, None)
        return self.node(y, oracle_ops.gated("silu", both), gate, up)


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("programs") // 4))


def test_the_gpu_agrees_with_numpy(seed, load, memory, gpu):
    # With this many weights, the initializer has steps too.
    program = Layers(seed, load, 12, [None, 1, 7, 70, 1][seed % 5])
    check_against_numpy(program, run(program, gpu, memory))


@pytest.mark.parametrize("kind", range(3))
def test_more_layers_take_no_more_kernels_or_temporaries(kind, load):
    def count(layers):
        lowered = run_tool("quant-opt", Layers(kind, load, layers, 4).text(), "--quant-to-nvvm")
        calls = re.search(r"func.func @layers\(.*?\n  }\n", lowered.stdout, re.DOTALL)[0]
        assert "call @layers_step" in calls
        return lowered.stdout.count("gpu.module @matmul"), calls.count("memref.alloc")

    assert count(6) == count(12)
