"""Random programs on each device, against NumPy and each other. `--programs` sets how many."""

import pytest

from differential import check, check_against_numpy, run
from oracle import to_float64
from programs import Program
from upstream import run_tool


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(metafunc.config.getoption("programs")))


def test_the_cpu_agrees_with_numpy(seed, load, memory):
    program = Program(seed, load)
    check_against_numpy(program, run(program, "cpu", memory))


def test_the_gpu_agrees_with_numpy_and_the_cpu(seed, load, memory, gpu):
    program = Program(seed, load)
    on_gpu = run(program, gpu, memory)
    check_against_numpy(program, on_gpu)
    for results, others in zip(on_gpu, run(program, "cpu", memory), strict=True):
        for y, other, node in zip(results, others, program.results, strict=True):
            if not node.is_fp8:
                check(y, node, to_float64(other))


@pytest.mark.parametrize("chip", ["sm_80", "sm_86", "sm_89", "sm_90a", "sm_100a", "sm_120a"])
def test_every_target_takes_a_program(chip, load):
    programs = (Program(f"{chip} {i}", load) for i in range(100))
    program = next(p for p in programs if p.rows and not p.has_schedule)
    ptx = run_tool("quant-compile", program.text(), f"--target={chip}", "--emit=ptx").stdout
    assert f".target {chip}" in ptx
