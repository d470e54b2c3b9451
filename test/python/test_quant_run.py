"""The quant-run tool, on NumPy's own files."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

from formats import FORMATS, givens_rotation
from oracle import relative_error
from oracle_ops import random_givens
from test_compile import ADD, LAYER, LINEAR, K, elementwise, tensors
from test_raise import mxfp4_layer, mxfp4_matmul, nvfp4, super_blocks
from upstream import Function

TOOL = Path(__file__).parents[2] / "build" / "bin" / "quant-run"
pytestmark = pytest.mark.skipif(not TOOL.exists(), reason="needs build/bin/quant-run")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs the tool on `ir` in an empty folder, and returns what it prints."""
    monkeypatch.chdir(tmp_path)

    def run(ir, *options, inputs=(), status=0, **environment):
        Path("f.mlir").write_text(ir)
        for i, array in enumerate(inputs):
            np.save(f"{i}.npy", array)
        command = [TOOL, "f.mlir", *(f"--input={i}.npy" for i in range(len(inputs))), *options]
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return run


def test_reads_and_writes_arrays(run, device):
    x = np.random.default_rng(0).standard_normal((5, K)).astype(np.float16)
    codes, scales, zeros, bias = (tensor.numpy() for tensor in tensors("cpu"))
    inputs = np.asfortranarray(x), codes.view(np.uint32), scales.astype(">f2"), zeros, bias
    run(LINEAR, f"--device={device}", "--output=y.npy", inputs=inputs)
    y = np.load("y.npy")
    assert (y.shape, y.dtype) == ((5, 48), np.float16)
    assert relative_error(y, x @ LAYER.weight + LAYER.bias) < 1e-3


def test_float32_files_stand_for_bf16(run):
    x = np.arange(16, dtype=np.float32).reshape(2, 8)
    raw = (x.view(np.uint32) >> 16).astype(np.uint16).view("V2")
    ir = elementwise("%r = arith.addf %a, %b : bf16", "bf16", "bf16")
    run(ir, "--device=cpu", "--output=y.npy", inputs=[x, raw])
    np.testing.assert_array_equal(np.load("y.npy"), 2 * x, strict=True)


def test_checks_and_times_random_inputs(run, device):
    text = run(LINEAR, f"--device={device}", "--rows=33", "--check", "--bench", "--output=y.npy")
    assert f"device: {device}" in text
    # Rounding to f16 alone costs about 2e-4, so the reference is not the same code.
    assert 1e-4 < float(re.search(r"passed: relative error (\S+),", text)[1]) < 1e-3
    assert float(re.search(r"median time: (\S+) us", text)[1]) > 0
    y = np.load("y.npy")
    assert len(y) == 33
    assert 0.5 < y.std() < 3
    run(LINEAR, f"--device={device}", "--rows=33", "--output=again.npy")
    np.testing.assert_array_equal(np.load("again.npy"), y)


@pytest.mark.parametrize(
    "name",
    ["gptq4-act-order", "gptq4-uneven", "gptq8", "hqq4", "nvfp4-compressed", "fp8-block-e8m0"],
)
def test_random_inputs_suit_the_format(run, load, name, device):
    linear = load(FORMATS[name].make(256, 64), FORMATS[name].writer)
    linear.rotation = givens_rotation(random_givens(256))
    run(linear.ir(torch.float16, 40), f"--device={device}", "--check", "--output=y.npy")
    assert 0.3 < np.load("y.npy").std() < 3


@pytest.mark.parametrize("form", [mxfp4_matmul, mxfp4_layer, nvfp4, super_blocks])
def test_random_inputs_suit_raised_ir(run, form, device):
    f = Function()
    run(f.finish(form(f)[0]), f"--device={device}", "--check", "--output=y.npy")
    assert 0.1 < np.load("y.npy").std() < 10


def test_the_check_says_when_the_inputs_are_to_blame(run):
    ir = elementwise("%r = math.sqrt %a : f32", "f32", "f32")
    assert "not finite either" in run(ir, "--device=cpu", "--check", status=1)


@pytest.mark.parametrize("rows", [1, 7, 33, 200])
def test_the_tiled_level_runs_on_the_cpu(run, rows):
    passes = ["--quant-lay-out", "--quant-hoist-initializer", "--quant-schedule", "--quant-tile"]
    tiled = subprocess.check_output([TOOL.with_name("quant-opt"), *passes], input=LINEAR, text=True)
    assert "scf.forall" in tiled
    x = np.random.default_rng(0).standard_normal((rows, K)).astype(np.float16)
    run(tiled, "--device=cpu", "--output=y.npy", inputs=[x, *(t.numpy() for t in tensors("cpu"))])
    assert relative_error(np.load("y.npy"), x @ LAYER.weight + LAYER.bias) < 1e-3


def test_the_check_fails_on_lost_precision(run):
    body = """%big = arith.constant 512.0 : f16
              %sum = arith.addf %a, %big : f16
              %r = arith.subf %sum, %big : f16"""
    assert "failed" in run(elementwise(body, "f16", "f16"), "--device=cpu", "--check", status=1)


def test_falls_back_to_the_cpu_only_if_allowed(run):
    assert "device: cpu (no usable GPU: " in run(ADD, CUDA_VISIBLE_DEVICES="")
    text = run(ADD, "--device=cuda", status=1, CUDA_VISIBLE_DEVICES="")
    assert re.fullmatch("error: .*, or run on the CPU\n", text)


@pytest.mark.parametrize(
    ("inputs", "option", "message"),
    [
        ([np.ones((2, 8))], "--check", "0.npy: expected dtype 'f4', got 'f8'"),
        ([np.ones((2, 9), "f4")], "--check", "expected tensor<?x8xf32>, got tensor<2x9xf32>"),
        ([np.ones((2, 8), "f4")], "--rows=3", "argument 1: expected 2 rows"),
        ([np.ones((2, 8), "f4")] * 3, "--check", "expected at most 2 --input files, got 3"),
        ([], "--input=f.mlir", "f.mlir: not a .npy file"),
        ([], "--input=none.npy", "none.npy: No such file"),
        ([], "--output=none/y.npy", "cannot write 'none/y.npy'"),
        ([], "--rows=-1", "expected --rows from 0 to 2147482624, got -1"),
        ([], "--function=g", "(@add), got @g"),
    ],
)
def test_bad_input_is_named(run, inputs, option, message):
    assert message in run(ADD, "--device=cpu", option, inputs=inputs, status=1)


def test_tunes_and_traces(run, gpu, tmp_path):
    options = "--tune-rows=3,130", "--tune-candidates=2", "--tune-report=r.json", "--trace=t.json"
    text = run(LINEAR, "--tune", "--check", *options, QUANT_OPT_CACHE_DIR=str(tmp_path))
    assert re.search(r"\[2/2\] @\w+, 130 rows: default .* us, tuned .* us", text)
    assert [entry["rows"] for entry in json.loads(Path("r.json").read_text())] == [3, 130]
    assert json.loads(Path("t.json").read_text())["traceEvents"]
    assert list(tmp_path.glob("tuning/*/*.json"))


def test_clears_tuning_records_and_nothing_else(run, tmp_path):
    for folder in "tuning/gpu", "modules":
        (tmp_path / folder).mkdir(parents=True)
    run(LINEAR, "--device=cpu", "--clear-tuning", QUANT_OPT_CACHE_DIR=str(tmp_path))
    assert not (tmp_path / "tuning").exists()
    assert (tmp_path / "modules").exists()


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--tune", "expected IR and a GPU"),
        ("--trace=t.json", "expected IR and a GPU"),
        ("--tune-rows=1", "expected --tune with"),
    ],
)
def test_tuning_and_tracing_need_a_gpu(run, option, message):
    assert message in run(LINEAR, "--device=cpu", option, status=1)
