"""Runs one of the random programs on guarded memory, and checks its results."""

import numpy as np
import torch

from oracle import TOLERANCES, assert_close, to_float64
from oracle_ops import to_bytes
from quant_opt import CompileError
from quant_opt.compiler import CompiledFunction, cause

MOST_REFUSALS = 200


def compile_for(program, device):
    """Only a schedule may be refused, and then with a reason."""
    for _ in range(MOST_REFUSALS):
        text = program.text()
        try:
            function = CompiledFunction(text, target=program.target)
            function.load(device)
        except CompileError as error:
            if not (program.has_schedule and cause(error).startswith("expected ")):
                print(text)
                raise
        else:
            print(program.target, program.row_counts, text, sep="\n")
            return function
    raise AssertionError(f"no schedule suits\n{text}")


def assert_same_bits(tensors, others):
    for a, b in zip(tensors, others, strict=True):
        np.testing.assert_array_equal(to_bytes(a.flatten()), to_bytes(b.flatten()))


def run_rows(function, given, device, memory):
    """The results, once it is known that they repeat and that a NaN stays in its row."""
    arguments = [memory.copy(tensor, device) for tensor in given]
    bound = function.bind(*(arguments[i] for i in function.weight_arguments))

    def call():
        count = len(memory.buffers)
        if device.type == "cuda":
            torch.cuda._sleep(2_000_000)  # The launches queue up behind it, and so overlap.
        y = bound(*(x for i, x in enumerate(arguments) if i not in function.weight_arguments))
        assert len(memory.buffers) > count, "the results did not come from guarded memory"
        return [result.cpu() for result in (y if isinstance(y, tuple) else [y])]

    results = call()
    assert_same_bits(results, call())
    assert_same_bits(arguments, given)
    rows = torch.arange(len(given[0]))
    spoilt, kept = arguments[0][1::3], rows[rows % 3 != 1]
    spoilt[::2, 0], spoilt[1::2, -1] = torch.nan, -torch.inf
    assert_same_bits([y[kept] for y in results], [y[kept] for y in call()])
    return results


def run(program, device, memory):
    """The results for each row count."""
    device = torch.empty(0, device=device).device
    function = compile_for(program, device)
    results = [run_rows(function, program.arguments(n), device, memory) for n in program.row_counts]
    memory.check()
    return results


def check(y, node, expected):
    """Compares `y` with `expected`, which are the first rows of what `node` stands for."""
    # The error of a few numbers is measured against the size of many.
    rest = node.exact[len(y) :][: max(len(node.exact) // node.value.width - len(y), 0)]
    y, expected = torch.cat([y, torch.from_numpy(rest).to(y.dtype)]), np.vstack([expected, rest])
    if node.roundings == 1:
        assert_close(y, expected)
        return
    # A chain can magnify the rounding of its links, and NumPy's own shows by how much.
    errors, unavoidable = np.abs(to_float64(y) - expected), np.abs(node.rounded - node.exact)
    if node.is_fp8:
        errors = (errors - np.abs(expected) / 16 - np.abs(expected).max() / 2**17).clip(0)
    tolerance = 2 * TOLERANCES[y.dtype]
    assert rms(errors) <= max(tolerance * rms(expected), 4 * rms(unavoidable))
    assert errors.max() <= max(2 * tolerance * np.abs(expected).max(), 4 * unavoidable.max())


def rms(values):
    return np.sqrt(np.square(values).mean())


def check_against_numpy(program, all_results):
    for rows, results in zip(program.row_counts, all_results, strict=True):
        for y, node in zip(results, program.results, strict=True):
            assert y.shape == (rows, node.value.width)
            check(y, node, node.exact[:rows])
